"""Judges an executed reduce descriptor from its bytes, with its scaler, epsilon, gamma and beta."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families.reduce import PROGRAMS, ConstantTile
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat
from tilewire_conformance.models.execution import Execution, differs, elements
from tilewire_conformance.ops.replica_places import output_places

_CHAIN_FIELDS = ("pass_count", "source", "center", "gamma", "scale", "beta")
_PASS_FIELDS = ("pool", "map", "verb", "add_eps")
_TAKE_A_MEAN = ("rms-norm", "layer-norm")
_TILE = (TILE_ROWS, TILE_ROWS)
_SCALER_ERROR = {TileFormat.BF16: 2.0**-8, TileFormat.FP32: 2.0**-22}


def judge(run: Execution) -> None:
    """The owned columns must be the function that the block's passes and chain spell out."""
    block, tile_format = run.block, run.build.format
    function = _function(run)
    if block.probe_no_write:
        run.decline("probe_no_write leaves no result")
    columns, height = block.tile_cols * TILE_ROWS, FACE_ROWS if block.half_tile else TILE_ROWS
    shape = (block.tile_count // block.tile_cols, height, columns)
    x = run.tensor("input", shape, tile_format).read(run.before)
    is_live = x.any(axis=2) if x.any() else np.ones(shape[:2], bool)
    live_rows = np.asarray(is_live.any(axis=0))[:, None]
    arrays = {"x": x[is_live]}
    for number, name in enumerate(("gamma", "beta")):
        if getattr(block, name):
            first_tile = ConstantTile.STREAM + number * block.tile_cols
            arrays[name] = _same_in_every_row(run, name, first_tile, columns, live_rows)
    width = _width(run, arrays, columns) if function in _TAKE_A_MEAN else columns
    terms = width if function in _TAKE_A_MEAN else 1
    run.expect_operand(
        f"the scaler of {function}" + (f" over {width} columns" if terms > 1 else ""),
        run.tensor("constants", _TILE, tile_format, first_tile=ConstantTile.SCALER),
        1 / terms,
        relative=0 if terms == 1 else _SCALER_ERROR[tile_format],
    )
    epsilon = _epsilon(run, live_rows) / terms
    options = {"function": function, "program": str(tile_format), "epsilon": epsilon}
    arrays = {name: array[..., :width] for name, array in arrays.items()}
    is_own = np.isin(np.arange(width) // TILE_ROWS - block.first_owned_col, range(block.owned_cols))
    for place in output_places(run):
        tiles = run.tensor(place, shape, tile_format)
        y = elements(tiles, ("live row", "column"), lambda rows: rows[is_live][:, :width])
        run.expect_op("reduce", arrays, {"y": y}, where=is_own, **options)


def _function(run: Execution) -> str:
    """Name the function that the block's passes and chain spell out, or decline to judge it."""
    passes = [f"{name}{n}" for name in _PASS_FIELDS for n in range(run.block.pass_count)]
    used = {field: getattr(run.block, field) for field in (*_CHAIN_FIELDS, *passes)}
    names = [
        name for name, fields in PROGRAMS.items() if used == {f: fields.get(f, 0) for f in used}
    ]
    if not names:
        run.decline(f"its passes and chain are none of {', '.join(PROGRAMS)}")
    return names[0]


def _same_in_every_row(
    run: Execution, name: str, first_tile: int, columns: int, live_rows: NDArray[Any]
) -> NDArray[Any]:
    """Read gamma or beta, and check that every live row of its tiles repeats row 0."""
    shape = (len(live_rows), columns)
    tiles = run.tensor("constants", shape, run.build.format, first_tile=first_tile)
    values: NDArray[Any] = tiles.read(run.before)[0]
    run.expect_operand(f"{name}, which repeats its row 0,", tiles, values, where=live_rows)
    return values


def _width(run: Execution, arrays: dict[str, NDArray[Any]], columns: int) -> int:
    """Infer the true width, which no field holds, from where x, gamma and beta turn to zeros."""
    is_used = np.any([np.atleast_2d(array).any(axis=0) for array in arrays.values()], axis=0)
    scaler = run.tensor("constants", _TILE, run.build.format).read(run.before)[0, 0]
    if not is_used.any():
        return int(np.clip(np.nan_to_num(np.rint(1 / scaler)), 1, columns))  # nothing else tells
    width = int(np.flatnonzero(is_used)[-1]) + 1
    # Zeros at the end may be pruned columns and not padding: one, and as many as lie elsewhere.
    widest = min(width + 1 + int(np.count_nonzero(~is_used[:width])), columns)
    widths = np.arange(width, widest + 1)
    fitting = widths[~differs(scaler, 1 / widths, relative=_SCALER_ERROR[run.build.format])]
    if fitting.size and fitting[0] != width:
        run.decline(
            f"the scaler is for {fitting[0]} columns and all is zero after {width}, so either "
            "the last columns are pruned or the scaler counts padding"
        )
    return width


def _epsilon(run: Execution, live_rows: NDArray[Any]) -> float:
    """What the epsilon tile adds to each row's sum, if any pass adds it."""
    block = run.block
    if not (block.add_eps0 or (block.pass_count == 2 and block.add_eps1)):
        return 0.0
    shape = (len(live_rows), TILE_ROWS)
    tile = run.tensor("constants", shape, run.build.format, first_tile=ConstantTile.EPS)
    element = abs(float(tile.read(run.before)[0, 0]))
    what = "epsilon, which is one value of at least 0 throughout,"
    run.expect_operand(what, tile, element, where=live_rows)
    run.take_on_trust("that each norm's epsilon is the model's own")
    return TILE_ROWS * element

"""Judges an executed gdnc descriptor from its bytes, with the tiles that its host built."""

import numpy as np

from tilewire.families.gdnc import Conv
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models.execution import Execution
from tilewire_conformance.ops.deltanet import table_judge, tensors
from tilewire_conformance.ops.deltanet.tensors import FP32
from tilewire_conformance.ops.gdnc import gate_judge

_ROW, _COLUMN = np.indices((TILE_ROWS, TILE_ROWS))
_CONSTANTS = {
    "the identity": _ROW == _COLUMN,
    "twice the identity": 2 * (_ROW == _COLUMN),
    "the mask below the diagonal": _ROW > _COLUMN,
}


def judge(run: Execution) -> None:
    """The live rows and the new window or state must be those of the plain recurrence."""
    if isinstance(run.block, Conv):
        _judge_conv(run)
    else:
        _judge_delta(run)


def _judge_conv(run: Execution) -> None:
    block, first, taps = run.block, run.block.first_owned_col, run.block.conv_taps
    weights = tensors.planes(run, "constants", first, taps).read(run.before)
    for tap, values in enumerate(weights):
        plane = tensors.plane(run, "constants", first, tap, block.chunk_rows)
        run.expect_operand(f"the weights of tap {tap}, which repeat their row 0,", plane, values)
    # A tap reads the sample so many rows back: in the chunk, or else in the window before it.
    back = (taps - 1 - np.arange(taps))[:, None, None]
    from_chunk = _ROW - back == _COLUMN
    from_window = (back > _ROW) & (taps - 1 + _ROW - back == _COLUMN)
    shape = (taps, 2, TILE_ROWS, TILE_ROWS)
    run.expect_operand(
        lambda at: f"the band tile that selects tap {at[0]} from the {('chunk', 'window')[at[1]]}",
        run.tensor("constants", shape, FP32, first_tile=taps * block.conv_tile_cols),
        np.stack([from_chunk, from_window], axis=1).astype(float),
    )
    rows, window = slice(block.chunk_rows), tensors.planes(run, "state", first, taps - 1)
    x = tensors.strip_rows(run, "input", first, rows).read(run.before)
    arrays = {"x": x, "weight": weights.T, "window": window.read(run.before)}
    outputs = {"y": tensors.strip_rows(run, "output", first, rows), "window": window}
    run.expect_op("gdnc-conv", arrays, outputs)


def _judge_delta(run: Execution) -> None:
    block, size = run.block, run.block.state_tiles * TILE_ROWS
    if block.first_row + block.chunk_rows > TILE_ROWS:
        run.decline("its rows are not within a strip")
    for tile, (what, values) in enumerate(_CONSTANTS.items()):
        held = run.tensor("constants", _ROW.shape, FP32, first_tile=tile)
        run.expect_operand(what, held, values.astype(float))
    column = run.tensor("constants", (TILE_ROWS, 1), FP32, first_tile=len(_CONSTANTS))
    run.expect_operand(f"the scale, 1/sqrt({size}),", column, size**-0.5, relative=2.0**-21)
    rows = slice(block.first_row, block.first_row + block.chunk_rows)
    if getattr(block, "table", 0):
        gate_judge.require_scale(run)
        decay, beta = table_judge.looked_up(run, rows, block.band).swapaxes(1, 2)
    elif block.compact:
        decay, beta = gate_judge.from_compact_block(run)
    else:
        decay, beta = gate_judge.from_full_block(run, rows)
    run.expect_op(
        "gdnc-delta",
        tensors.delta_inputs(run, rows) | {"decay": decay.T, "beta": beta.T},
        {"y": tensors.delta_output(run, rows), "state": tensors.state(run, "state")},
        chunk_rows=block.chunk_rows,
        sub_chunks=False,
        state_round=bool(getattr(block, "state_round", 0)),
    )
    if block.first_row:  # A later sub-chunk must keep the rows of the earlier one.
        earlier = tensors.delta_output(run, slice(block.first_row))
        run.expect("the earlier rows of y", earlier, earlier.read(run.before))

"""The ops, cases and seeded faults of the fused modes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tilewire.families import matmul
from tilewire.families.eltwise import ROW0_ROWS
from tilewire.staging import BANKS, Buffer, Image
from tilewire.staging import fused as stager
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import Fault, edit_blocks
from tilewire_conformance.models.model import (
    Arrays,
    Choose,
    Input,
    Op,
    Option,
    Options,
    Staged,
    Trial,
)
from tilewire_conformance.ops.matmul import oracle
from tilewire_conformance.ops.matmul.tolerances import product_scale, swiglu_scale

_OPTIONS = (
    Option("cores", int, 1, "How many cores share the columns."),
    Option("column_block", int, None, "NB: tile columns in a pass."),
    Option("depth", int, None, "K tiles in a fetch."),
    Option("row0", bool, False, "Multiply only rows 0-15."),
)


def _stage(
    stage: Callable[..., Buffer], names: str, image: Image, arrays: Arrays, options: Options
) -> Staged:
    buffers = {
        name: image.upload(name, arrays[name], "bf16", at=bank)
        if name in ("a", "residual")
        else image.upload(name, arrays[name], "bfp8", at=bank, column_major=True)
        for name, bank in zip(names.split(), BANKS, strict=False)
    }
    c = stage(image, *buffers.values(), **options)
    return Staged({name: image.uploaded(b) for name, b in buffers.items()}, {"c": Output.of(c)})


def _swiglu_tolerance(trial: Trial) -> Tolerance:
    scale = swiglu_scale(*(trial.stored[name] for name in ("a", "gate", "up")))
    why = "the sums and the bf16 store of each product, and two more stores"
    return Tolerance(4 * parts.BF16_ROUNDING, why, scale)


def _residual_tolerance(trial: Trial) -> Tolerance:
    scale = product_scale(trial.stored["a"], trial.stored["b"]) + np.abs(trial.stored["residual"])
    return Tolerance(3 * parts.BF16_ROUNDING, "the product's sums, and two bf16 stores", scale)


def _gated(rows: int, inner: int, columns: int) -> parts.Make:
    weights = parts.normal(spread=inner**-0.5, gate=(inner, columns), up=(inner, columns))
    return lambda rng: {**parts.normal(a=(rows, inner))(rng), **weights(rng)}


def _added(rows: int, inner: int, columns: int) -> parts.Make:
    rest = parts.normal(a=(rows, inner), residual=(rows, columns))
    return lambda rng: {**rest(rng), **parts.normal(spread=inner**-0.5, b=(inner, columns))(rng)}


def _draw(inputs: Callable[..., parts.Make], choose: Choose) -> tuple[Arrays, Options]:
    rows, inner, columns = (choose(1, tiles * TILE_ROWS) for tiles in (2, 6, 10))
    tile_inner = -(-inner // TILE_ROWS)
    options = {
        "cores": choose(1, 4),
        "column_block": choose(1, 8),
        "depth": parts.pick(choose, [d for d in range(1, tile_inner + 1) if tile_inner % d == 0]),
        "row0": rows <= FACE_ROWS and parts.flip(choose),
    }
    return inputs(rows, inner, columns)(parts.seeded(choose)), options


OPS = (
    Op(
        "matmul-swiglu",
        "c = SiLU(a gate) (a up), fused",
        inputs=(Input("a", ("M", "K")), Input("gate", ("K", "N")), Input("up", ("K", "N"))),
        options=_OPTIONS,
        stage=partial(_stage, stager.swiglu, "a gate up"),
        oracle=lambda arrays, _: {"c": oracle.swiglu(arrays["a"], arrays["gate"], arrays["up"])},
        tolerance=_swiglu_tolerance,
        draw=partial(_draw, _gated),
    ),
    Op(
        "matmul-residual",
        "c = residual + a b, fused",
        inputs=(Input("a", ("M", "K")), Input("b", ("K", "N")), Input("residual", ("M", "N"))),
        options=_OPTIONS,
        stage=partial(_stage, stager.add_residual, "a b residual"),
        oracle=lambda arrays, _: {
            "c": arrays["residual"] + oracle.matmul(arrays["a"], arrays["b"])
        },
        tolerance=_residual_tolerance,
        draw=partial(_draw, _added),
    ),
)


def _four_rows_oracle(arrays: Arrays, options: Options) -> Arrays:
    """Under `silu_row0`, the rows after the fourth are the plain product of gate and up."""
    gate, up = (oracle.matmul(arrays["a"], arrays[name]) for name in ("gate", "up"))
    gate[:ROW0_ROWS] *= oracle.sigmoid(gate[:ROW0_ROWS])
    return {"c": gate * up}


_FOUR_ROWS = parts.overriding(
    stage=parts.staged_with(OPS[0], parts.with_fields(matmul.FAMILY, silu_row0=1)),
    oracle=_four_rows_oracle,
)
_swiglu = parts.case_maker("matmul-swiglu", _gated)
_residual = parts.case_maker("matmul-residual", _added)
_TINY = parts.TINY | {"precisions": ("fp32", "tf32", "tensix")}
CASES = (
    _swiglu("tiny", (3, 64, 64), _TINY, column_block=1, depth=1),
    _swiglu("tiny-silu-row0", (6, 32, 32), {**_TINY, **_FOUR_ROWS}),
    _residual("tiny", (3, 64, 64), _TINY, cores=2, row0=True),
    _swiglu("ragged", (40, 100, 210), cores=2, column_block=3, depth=2),
    _swiglu("decode-row", (1, 256, 160), column_block=4, row0=True),
    _residual("ragged", (40, 100, 210), cores=2, column_block=3, depth=2),
    _residual("decode-row", (1, 256, 160), column_block=4, row0=True),
)


def _first_cores_residual(image: Image) -> None:
    start = image.buffers["residual"].address
    edit_blocks(image, matmul.FAMILY, lambda b, d: (b, d._replace(a1=start)))


FAULTS = (
    Fault(
        "silu-on-four-rows",
        "SiLU is limited to rows 0-3 although more are live",
        "matmul-swiglu/ragged",
        upload=parts.with_fields(matmul.FAMILY, silu_row0=1),
    ),
    Fault(
        "residual-not-sliced",
        "Every core adds the residual's first columns",
        "matmul-residual/ragged",
        upload=_first_cores_residual,
    ),
)

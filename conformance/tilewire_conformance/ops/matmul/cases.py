"""The matmul family's op, cases and seeded faults."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilewire.families import matmul
from tilewire.staging import BANKS, Image
from tilewire.staging import matmul as stager
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import Fault, edit_blocks
from tilewire_conformance.models.model import (
    Arrays,
    Choose,
    Input,
    Model,
    Op,
    Option,
    Options,
    Staged,
    Trial,
)
from tilewire_conformance.ops.matmul import (
    expert_scenarios,
    fused_cases,
    fused_scenarios,
    kernel,
    moe_cases,
    oracle,
    plain_scenarios,
    router_scenarios,
)
from tilewire_conformance.ops.matmul.judge import judge
from tilewire_conformance.ops.matmul.tiny_cases import tiny_cases
from tilewire_conformance.ops.matmul.tolerances import product_tolerance
from tilewire_conformance.precision import Fidelity, Precision

_WEIGHTS = ("bf16", "bfp8", "bfp4")
_FIDELITIES = tuple(fidelity.name.lower() for fidelity in Fidelity)
_SYNC_MODES = tuple(mode.name.lower() for mode in matmul.DstSync)
_OPTIONS = (
    Option("weights", _WEIGHTS, "bf16", "The format in which b is stored."),
    Option("c_format", ("bf16", "fp32"), "bf16", "The format in which c is stored."),
    Option("order", ("n-major", "k-major"), "n-major", "The order of b's tiles."),
    Option("cores", int, 1, "How many cores share the columns."),
    Option("row_block", int, None, "MB: tile rows in a pass."),
    Option("column_block", int, None, "NB: tile columns in a pass."),
    Option("depth", int, None, "K tiles in a fetch."),
    Option("dst_sync", _SYNC_MODES, "full", "The program's DST mode: full allows MB x NB of 8."),
    Option("fidelity", _FIDELITIES, "hifi4", "The multiplier's phases, at tensix."),
    Option("a_reuse", bool, False, "Fetch each row of a once."),
    Option("row0", bool, False, "Multiply only rows 0-15."),
)


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    n_major = options["order"] == "n-major"
    a = image.upload("a", arrays["a"], "bf16", at=BANKS[0])
    b = image.upload("b", arrays["b"], options["weights"], at=BANKS[1], column_major=n_major)
    shape = len(arrays["a"]), arrays["b"].shape[1]
    c = stager.stage(
        image,
        a,
        b,
        out=image.allocate("c", shape, options["c_format"], at=BANKS[6]),
        dst_sync=matmul.DstSync[options["dst_sync"].upper()],
        fidelity=Fidelity[options["fidelity"].upper()],
        **{
            name: options[name]
            for name in ("cores", "row_block", "column_block", "depth", "a_reuse", "row0")
        },
    )
    return Staged({"a": image.uploaded(a), "b": image.uploaded(b)}, {"c": Output.of(c)})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    return {"c": oracle.matmul(arrays["a"], arrays["b"])}


def _tolerance(trial: Trial) -> Tolerance:
    a, b, options = trial.stored["a"], trial.stored["b"], trial.options
    return product_tolerance(trial, a, b, options["fidelity"], options["c_format"])


def _normal(rows: int, inner: int, columns: int) -> parts.Make:
    return parts.normal(a=(rows, inner), b=(inner, columns))


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    pick: Callable[[tuple[Any, ...]], Any] = partial(parts.pick, choose)
    rows, inner, columns = (choose(1, tiles * TILE_ROWS) for tiles in (5, 6, 10))
    order, dst_sync = pick(("n-major", "k-major")), pick(_SYNC_MODES)
    dst_tiles = matmul.Build(matmul.DstSync[dst_sync.upper()]).dst_tiles
    row_block, tile_inner = choose(1, dst_tiles), -(-inner // TILE_ROWS)
    can_pipeline = order == "n-major" and row_block == 1
    options = {
        "weights": pick(_WEIGHTS),
        "c_format": pick(("bf16", "fp32")),
        "order": order,
        "cores": choose(1, 4) if order == "n-major" else 1,
        "row_block": row_block,
        "column_block": choose(1, dst_tiles // row_block),
        "depth": pick(tuple(d for d in range(1, tile_inner + 1) if tile_inner % d == 0)),
        "dst_sync": dst_sync,
        "fidelity": pick(_FIDELITIES[::-1]),
        "a_reuse": can_pipeline and parts.flip(choose),
        "row0": can_pipeline and rows <= FACE_ROWS and parts.flip(choose),
    }
    if options["depth"] == tile_inner:  # a reused row must hold two fetches
        options["a_reuse"] = False
    return _normal(rows, inner, columns)(parts.seeded(choose)), options


_case = parts.case_maker("matmul", _normal)
_CASES = (
    _case("tiny", (32, 64, 32), parts.TINY, weights="bfp8"),
    _case("ragged-blocks", (90, 250, 200), row_block=2, column_block=2, depth=4, dst_sync="half"),
    _case("k-major", (64, 128, 160), order="k-major", weights="bfp8", row_block=2, column_block=4),
    _case("column-slices", (96, 128, 224), cores=3, weights="bfp8", row_block=2, column_block=2),
    _case("mixed-weights", (32, 160, 288), weights="bfp4", column_block=8),
    _case("decode-row", (1, 512, 320), weights="bfp8", column_block=4, a_reuse=True, row0=True),
    _case("fp32-output", (40, 200, 70), c_format="fp32", dst_sync="half_serial"),
    _case("lofi", (32, 128, 64), {"precisions": (Precision.TENSIX,)}, fidelity="lofi"),
    _case(
        "minicpm-gate",
        (1, 1536, 4608),
        parts.REAL,
        weights="bfp8",
        cores=16,
        a_reuse=True,
        row0=True,
    ),
    _case("ornith-prefill", (64, 4096, 512), parts.REAL, weights="bfp8", cores=2),
)


_FAULTS = (
    Fault(
        "b-stride-one",
        "Compute steps through B's pages by 1, not by the depth",
        "matmul/ragged-blocks",
        patch=(kernel, "b_page", lambda _, column, step, depth: column + step),
    ),
    Fault(
        "b-k-major-in-l1",
        "The reader lays a chunk of B out row by row",
        "matmul/k-major",
        patch=(
            kernel,
            "b_landing_page",
            lambda _, column, step, depth, width: step * width + column,
        ),
    ),
    Fault(
        "a-row-zero",
        "Every row of a pass uses the first row of A",
        "matmul/ragged-blocks",
        patch=(kernel, "a_page", lambda original, row, step, depth: original(0 * row, step, depth)),
    ),
    Fault(
        "running-counter-writer",
        "The writer numbers tiles as they come, which is wrong for MB above 1",
        "matmul/ragged-blocks",
        patch=(kernel, "output_tiles", lambda _, block, d, rows, columns: np.arange(rows.size)),
    ),
    Fault(
        "dropped-pitch",
        "Column slices are sent with a2 = 0",
        "matmul/column-slices",
        upload=lambda image: edit_blocks(image, matmul.FAMILY, lambda b, d: (b, d._replace(a2=0))),
    ),
    Fault(
        "wrong-order",
        "K-major B is read as N-major",
        "matmul/k-major",
        upload=parts.with_fields(matmul.FAMILY, n_major=1),
    ),
    Fault(
        "wrong-weight-format",
        "Bfp4_b weights are sent without their bit",
        "matmul/mixed-weights",
        upload=parts.with_fields(matmul.FAMILY, weight_bfp4=0),
    ),
    Fault(
        "row0-on-live-rows",
        "Row0 is set although rows 16-31 hold data",
        "matmul/tiny",
        upload=parts.with_fields(matmul.FAMILY, pipelined=1, row0=1),
    ),
)

OP = Op(
    "matmul",
    "c = a b, in tiles",
    inputs=(Input("a", ("M", "K")), Input("b", ("K", "N"))),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=_tolerance,
    draw=_draw,
)
MODEL = Model(
    matmul.FAMILY,
    kernel.KERNEL,
    ops=[OP, *fused_cases.OPS, moe_cases.OP],
    cases=[*_CASES, *fused_cases.CASES, *moe_cases.CASES, *tiny_cases(OP)],
    faults=[*_FAULTS, *fused_cases.FAULTS, *moe_cases.FAULTS],
    judge=judge,
    scenarios=[
        *plain_scenarios.SCENARIOS,
        *fused_scenarios.SCENARIOS,
        *expert_scenarios.SCENARIOS,
        *router_scenarios.SCENARIOS,
    ],
)

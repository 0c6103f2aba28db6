"""The rope family's op, cases and seeded faults."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families import rope
from tilewire.staging import BANKS, Image
from tilewire.staging import rope as stager
from tilewire.staging.operands import require_within
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Tolerance
from tilewire_conformance.models.faults import Fault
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
from tilewire_conformance.ops.rope import compute, kernel, oracle
from tilewire_conformance.ops.rope.judge import judge
from tilewire_conformance.ops.rope.scenarios import SCENARIOS
from tilewire_conformance.ops.rope.tiny_cases import tiny_cases

_OPTIONS = (
    Option("theta", float, 10000.0, "The base of the angles."),
    Option("rope_dim", int, None, "How many features of each head rotate; by default all."),
    Option("first_position", int, 0, "The position of x's first row."),
    Option("in_row_0", bool, False, "Put a single token in row 0, not at its position mod 32."),
    Option("prefetch", int, 4, "The most tiles in a fetch."),
)


def _rope_dim(x: NDArray[Any], options: Options) -> int:
    return int(x.shape[-1] if options["rope_dim"] is None else options["rope_dim"])


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    (count, _, head_dim), first = arrays["x"].shape, options["first_position"]
    require_within("rope", "first_position", first, 0, 1 << 32)
    if options["in_row_0"]:
        require_within("rope", "with in_row_0, the number of positions", count, 1, 1)
        row, positions = 0, range(first, first + 1)
    else:
        row, end = first % TILE_ROWS, first + count
        # One block earlier than needed, so that the table's offset matters.
        positions = range(max(first - row - TILE_ROWS, 0), end + -end % TILE_ROWS)
    rope_dim, theta = _rope_dim(arrays["x"], options), options["theta"]
    require_within("rope", "rope_dim", rope_dim, 1, head_dim)
    table = stager.upload_table(image, positions, rope_dim=rope_dim, theta=theta, at=BANKS[1])
    x = image.upload("x", parts.as_rows(arrays["x"], first_row=row), "bf16", at=BANKS[0])
    out = image.allocate("y", x.shape or (), "bf16", at=BANKS[6])
    settings = {"head_dim": head_dim, "position": first - row, "prefetch": options["prefetch"]}
    stager.stage(image, x, table, out=out, **settings)
    stored = image.uploaded(x)[row:].reshape(arrays["x"].shape)
    return Staged({"x": stored}, {"y": parts.by_head(out, head_dim, first_row=row)})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    settings = {name: options[name] for name in ("theta", "rope_dim", "first_position")}
    return {"y": oracle.rope(arrays["x"], **settings)}


def _tolerance(trial: Trial) -> Tolerance:
    """A feature is judged by the length of its pair. One that does not rotate must be exact."""
    x = trial.stored["x"].astype(np.float64)
    rope_dim = _rope_dim(x, trial.options)
    scale = np.full_like(x, parts.FLUSHED)
    scale[..., :rope_dim] += np.tile(np.hypot(*np.split(x[..., :rope_dim], 2, axis=-1)), 2)
    limit = 3 * parts.BF16_ROUNDING + parts.TF32_CUT
    return Tolerance(limit, "the table, the products and their sum are each stored as bf16", scale)


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    count, rot_tiles = choose(1, 70), 2 * choose(1, 2)
    options = {
        "theta": parts.pick(choose, (1e4, 5e6)),
        "rope_dim": rot_tiles * TILE_ROWS,
        "first_position": choose(0, 131072),
        "in_row_0": count == 1 and parts.flip(choose),
        "prefetch": choose(0, 8),
    }
    shape = count, choose(1, 3), (rot_tiles + choose(0, 3)) * TILE_ROWS
    return parts.normal(x=shape)(parts.seeded(choose)), options


_case = parts.case_maker("rope", lambda *shape: parts.normal(x=shape))
_CASES = (
    _case("tiny", (17, 1, 64), parts.TINY),
    _case("partial", (70, 3, 192), rope_dim=128, first_position=77, prefetch=6),
    _case("token-in-row-0", (1, 2, 64), first_position=1001, in_row_0=True),
    _case("minicpm", (64, 16, 128), parts.REAL, theta=5e6, first_position=131008),
    _case("qwen", (1, 24, 256), parts.REAL, theta=1e7, rope_dim=64, first_position=39),
)
_FAULTS = (
    Fault(
        "interleaved-pairs",
        "Feature 2i is paired with 2i + 1",
        "rope/partial",
        patch=(compute, "partners", lambda _, x: x[..., np.arange(x.shape[-1]) ^ 1]),
    ),
    Fault(
        "one-table-block",
        "Every row block uses the first one's angles",
        "rope/partial",
        patch=(kernel, "table_block", lambda _, block, head: 0 * head),
    ),
    Fault(
        "table-not-advanced",
        "The table's address is not moved to the first position",
        "rope/partial",
        upload=parts.with_fields(
            rope.FAMILY, table_address=lambda b: b.table_address - rope.table_offset(b.rot_tiles, 1)
        ),
    ),
    Fault(
        "position-off-by-one",
        "The table is built for the next position",
        "rope/token-in-row-0",
        patch=(stager, "table_rows", lambda rows, at, **shape: rows(np.add(at, 1), **shape)),
    ),
)

OP = Op(
    "rope",
    "The NeoX rotary embedding of x",
    inputs=(Input("x", ("positions", "heads", "head_dim")),),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=_tolerance,
    draw=_draw,
)
MODEL = Model(
    rope.FAMILY,
    kernel.KERNEL,
    ops=[OP],
    cases=[*_CASES, *tiny_cases(OP)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)

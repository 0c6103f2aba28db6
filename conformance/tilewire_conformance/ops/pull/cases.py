"""The pull family's op, cases and seeded faults. Its program makes a core reverse rows."""

from tilewire.families import pull, row_copy
from tilewire.staging import BANKS, Image, puller
from tilewire.staging.operands import require_within
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.faults import Fault
from tilewire_conformance.models.model import (
    Arrays,
    Choose,
    Input,
    Model,
    Op,
    Options,
    Staged,
)
from tilewire_conformance.ops.pull import kernel, tiny_cases
from tilewire_conformance.ops.pull.scenarios import SCENARIOS
from tilewire_conformance.ops.puller import judge


def _stage(image: Image, arrays: Arrays, _options: Options) -> Staged:
    rows = len(arrays["x"])
    require_within("pull", "the number of rows", rows, 2, TILE_ROWS)
    x = image.upload("x", arrays["x"], "bf16", at=BANKS[1])
    y = image.allocate("y", arrays["x"].shape, "bf16", at=BANKS[4], zero=True)
    first, second = (puller.row_copy_block(x, rows - 1 - step, y, step) for step in (0, 1))
    target = image.load(puller.PROGRAM)
    puller.stage_replay(image, target, row_copy.FAMILY, first, second, steps=rows)
    return Staged({"x": image.uploaded(x)}, {"y": Output.of(y)})


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    return parts.normal(x=(choose(2, TILE_ROWS), choose(1, 100)))(parts.seeded(choose)), {}


OP = Op(
    "pull",
    "Reverse the rows of x, by one replayed program that sends a core a ROWCOPY in each step",
    inputs=(Input("x", ("rows", "columns")),),
    stage=_stage,
    oracle=lambda arrays, _options: {"y": arrays["x"][::-1]},
    tolerance=parts.exactly,
    draw=_draw,
)
_case = parts.case_maker("pull", lambda *shape: parts.normal(x=shape), **parts.ANY_PRECISION)
_CASES = (
    _case("tiny", (3, 32), parts.TINY),
    _case("tiny-ring-wraps", (18, 2), parts.TINY),
    _case("tiny-group", (17, 2), tiny_cases.BY_A_GROUP),
    _case("tiny-dry-run", (2, 2), tiny_cases.DRY_RUN),
    _case("twice-round-the-ring", (32, 70)),
)
_FAULTS = (
    Fault(
        "patches-ignored",
        "Every step sends the first one's block",
        "pull/tiny",
        patch=(kernel, "patched", lambda patched, entry, step: patched(entry, 0)),
    ),
    Fault(
        "wrong-token",
        "The first descriptor's token is not from the target's nonce",
        "pull/tiny",
        upload=parts.with_fields(pull.FAMILY, red_token=1),
    ),
    Fault(
        "no-await",
        "The next step overwrites the block before the target has read it",
        "pull/tiny",
        upload=parts.with_fields(pull.FAMILY, last_segment=0),
    ),
)
MODEL = Model(
    pull.FAMILY,
    kernel.KERNEL,
    ops=[OP],
    cases=_CASES,
    faults=_FAULTS,
    judge=judge.judge_pull,
    scenarios=SCENARIOS,
)

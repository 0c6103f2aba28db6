"""The fill family's op, cases and seeded faults."""

import numpy as np

from tilewire.families import fill
from tilewire.staging import BANKS, Image, puller
from tilewire.staging.operands import require_within
from tilewire_conformance.device import Kernel
from tilewire_conformance.models import parts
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
)
from tilewire_conformance.ops.excerpts import checking_only
from tilewire_conformance.ops.fill.scenarios import SCENARIOS
from tilewire_conformance.ops.puller import judge, movers


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    words = arrays["words"].astype("<u4")
    require_within("fill", "first", options["first"], 0, len(words) - 1)
    buffer = image.upload_bytes("words", words, at=BANKS[2])
    count = len(words) - options["first"] if options["count"] is None else options["count"]
    require_within("fill", "count", count, 1)
    puller.stage_fill(image, buffer.part(4 * options["first"], 4 * count), options["value"])
    return Staged({"words": words}, {"words": parts.words_of(buffer)})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    words = arrays["words"].copy()
    words[options["first"] :][: options["count"]] = options["value"]
    return {"words": words}


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    before, count, after = (16 * choose(low, 600) for low in (0, 1, 0))
    options = {"first": before, "count": count, "value": choose(0, 2**32 - 1)}
    return {"words": np.arange(before + count + after)}, options


OP = Op(
    "fill",
    "Store one value in a run of words",
    inputs=(Input("words", ("words",), "integer"),),
    options=(
        Option("value", int, 0, "The word to store."),
        Option("first", int, 0, "The first word of the run, a multiple of 16."),
        Option("count", int, None, "Its length, a multiple of 16; by default all the rest."),
    ),
    stage=_stage,
    oracle=_oracle,
    tolerance=parts.exactly,
    draw=_draw,
)
_case = parts.case_maker(
    "fill", lambda count: lambda _: {"words": np.arange(count)}, **parts.ANY_PRECISION
)
_WRITE_WORDS = 8192
"""A card fills a longer run in several writes."""
_ENDS = checking_only(OP, words=[[*range(32), *range(_WRITE_WORDS, _WRITE_WORDS + 80)]])
_CASES = (
    _case("tiny", (64,), parts.TINY, first=16, count=32, value=0x3F801234),
    _case(
        "tiny-two-writes",
        lambda _: {"words": np.zeros(_WRITE_WORDS + 80, int)},
        _ENDS,
        first=16,
        count=_WRITE_WORDS + 48,
        value=0x80010203,
    ),
    _case("two-writes", (9000 + 8,), value=1),
)
_FAULTS = (
    Fault(
        "size-in-words",
        "The size is sent in words",
        "fill/tiny",
        upload=parts.with_fields(fill.FAMILY, size_bytes=lambda block: block.size_bytes // 4),
    ),
)
MODEL = Model(
    fill.FAMILY,
    Kernel(movers.fill),
    ops=[OP],
    cases=_CASES,
    faults=_FAULTS,
    judge=judge.judge_fill,
    scenarios=SCENARIOS,
)

"""The copy family's op, cases and seeded faults."""

import numpy as np

from tilewire.families import copy
from tilewire.staging import BANKS, Image, puller
from tilewire_conformance.device import Kernel
from tilewire_conformance.models import parts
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
from tilewire_conformance.ops.copy.scenarios import PIECE_BYTES, SCENARIOS
from tilewire_conformance.ops.excerpts import excerpt
from tilewire_conformance.ops.puller import judge, movers


def _stage(image: Image, arrays: Arrays, _options: Options) -> Staged:
    words = arrays["words"].astype("<u4")
    source = image.upload_bytes("source", words, at=BANKS[1])
    out = image.allocate_bytes("destination", words.nbytes, at=BANKS[5], zero=True)
    puller.stage_copy(image, source, out)
    return Staged({"words": words}, {"words": parts.words_of(out)})


def _words(count: int) -> parts.Make:
    return lambda rng: {"words": rng.integers(0, 2**32, count)}


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    return _words(16 * choose(1, 1200))(parts.seeded(choose)), {}


OP = Op(
    "copy",
    "Copy words, a multiple of 16, from one bank to another",
    inputs=(Input("words", ("words",), "integer"),),
    stage=_stage,
    oracle=lambda arrays, _options: arrays,
    tolerance=parts.exactly,
    draw=_draw,
)
_PIECE_WORDS = 6144
"""A card copies a longer run in several pieces."""
_ENDS = [*range(16), *range(_PIECE_WORDS - 16, _PIECE_WORDS + 64)]


def _words_at_the_ends(rng: np.random.Generator) -> Arrays:
    words = np.zeros(_ENDS[-1] + 1, np.int64)
    words[_ENDS] = rng.integers(1, 2**32, len(_ENDS))
    return {"words": words}


def _stage_all_but_16(image: Image, arrays: Arrays, _options: Options) -> Staged:
    """The last 16 words lie behind the run, so the destination must keep its zeros there."""
    source = image.upload_bytes("source", arrays["words"].astype("<u4"), at=BANKS[1])
    out = image.allocate_bytes("destination", source.size_bytes, at=BANKS[5], zero=True)
    puller.stage_copy(image, source.part(0, source.size_bytes - 64), out)
    return Staged(arrays, {"words": excerpt(parts.words_of(out), _ENDS)})


_ALL_BUT_16 = parts.overriding(
    stage=_stage_all_but_16,
    oracle=lambda arrays, _options: {"words": np.pad(arrays["words"][_ENDS[:-16]], (0, 16))},
)
_case = parts.case_maker("copy", _words, **parts.ANY_PRECISION)
_CASES = (
    _case("tiny", (48,), parts.TINY),
    _case("tiny-two-pieces", _words_at_the_ends, {**parts.TINY, **_ALL_BUT_16}),
    _case("three-pieces", (16384,)),
)
_FAULTS = (
    Fault(
        "last-piece-dropped",
        "The size is rounded down to whole pieces of 24,576 bytes",
        "copy/three-pieces",
        upload=parts.with_fields(copy.FAMILY, size_bytes=2 * PIECE_BYTES),
    ),
)
MODEL = Model(
    copy.FAMILY,
    Kernel(movers.copy),
    ops=[OP],
    cases=_CASES,
    faults=_FAULTS,
    judge=judge.judge_copy,
    scenarios=SCENARIOS,
)

"""The copy family's op, cases and seeded faults."""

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
_case = parts.case_maker("copy", _words, **parts.ANY_PRECISION)
_CASES = (_case("tiny", (48,), parts.TINY), _case("three-pieces", (16384,)))
_FAULTS = (
    Fault(
        "last-piece-dropped",
        "The size is rounded down to whole pieces of 24,576 bytes",
        "copy/three-pieces",
        upload=parts.with_fields(copy.FAMILY, size_bytes=2 * 24576),
    ),
)
MODEL = Model(
    copy.FAMILY, Kernel(movers.copy), ops=[OP], cases=_CASES, faults=_FAULTS, judge=judge.judge_copy
)

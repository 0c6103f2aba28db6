"""The small embedding cases that are published as execution vectors."""

import numpy as np

from tilewire.families import embedding
from tilewire.staging import Image
from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Arrays, Case, Op, Options, Staged
from tilewire_conformance.ops.excerpts import checking_only


def _inputs(vocabulary: int, width: int, tokens: int) -> parts.Make:
    def make(rng: np.random.Generator) -> Arrays:
        table = rng.standard_normal((vocabulary, width), np.float32)
        table[:, 0] = -0.0  # which arithmetic would turn into 0
        return {
            "table": table,
            "ids": np.append(rng.integers(vocabulary, size=tokens - 1), vocabulary - 1),
        }

    return make


def _not_gathered(op: Op) -> Options:
    """The table's rows 4 to 6, whatever the ids are."""
    edit = parts.with_fields(embedding.FAMILY, gather=0, source_row=4)

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        stored = op.stage(Image(), {**arrays, "ids": np.arange(4, 7)}, options).stored
        return parts.staged_with(op, edit)(image, arrays, options)._replace(stored=stored)

    return parts.overriding(stage=stage, oracle=lambda arrays, _: {"y": arrays["table"][4:7]})


def tiny_cases(op: Op) -> list[Case]:
    """Both formats, rows that are kept or cleared, and a table that is not gathered."""
    case = parts.tiny_case_maker(op, _inputs)
    return [
        case("two-bands", (9, 64, 6), first_row=29),
        case("zero-fill", (5, 32, 2), first_row=3, zero_fill=True),
        case("fp32", (5, 64, 3), program="fp32"),
        case("consecutive-rows", (8, 32, 3), _not_gathered(op)),
        case("whole-band", (9, 32, 32), checking_only(op, y=(range(14, 32), [1]))),
    ]

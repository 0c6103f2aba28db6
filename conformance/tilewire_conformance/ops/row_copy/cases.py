"""The row-copy family's op, cases and seeded faults."""

import numpy as np

from tilewire.families import row_copy
from tilewire.staging import BANKS, Image, puller
from tilewire_conformance.device import Kernel
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output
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
from tilewire_conformance.ops.puller import judge, movers
from tilewire_conformance.ops.row_copy.scenarios import SCENARIOS


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    source = image.upload("source", arrays["source"], "bf16", at=BANKS[1])
    out = image.upload("destination", arrays["destination"], "bf16", at=BANKS[4])
    puller.stage_row_copy(image, source, options["row"], out, options["to_row"])
    stored = {"source": image.uploaded(source), "destination": image.uploaded(out)}
    return Staged(stored, {"destination": Output.of(out)})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    out = np.array(arrays["destination"], np.float64)
    out[options["to_row"]] = arrays["source"][options["row"]]
    return {"destination": out}


def _matrices(rows: int, to_rows: int, width: int) -> parts.Make:
    return parts.normal(source=(rows, width), destination=(to_rows, width))


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    rows, to_rows = choose(1, 70), choose(1, 70)
    options = {"row": choose(0, rows - 1), "to_row": choose(0, to_rows - 1)}
    return _matrices(rows, to_rows, choose(1, 200))(parts.seeded(choose)), options


OP = Op(
    "row-copy",
    "Copy a row of one bf16 matrix into another",
    inputs=(Input("source", ("rows", "columns")), Input("destination", ("to_rows", "columns"))),
    options=(
        Option("row", int, 0, "The row to read."),
        Option("to_row", int, 0, "The row to write."),
    ),
    stage=_stage,
    oracle=_oracle,
    tolerance=parts.exactly,
    draw=_draw,
)
_BATCH_COLUMNS = 256 * 32
"""A card copies a longer row in several batches."""
_ENDS = [*range(32), *range(_BATCH_COLUMNS - 32, _BATCH_COLUMNS + 32)]


def _values_at_the_ends(rng: np.random.Generator) -> Arrays:
    source = np.zeros((1, _ENDS[-1] + 1))
    source[0, _ENDS] = rng.integers(1, 200, len(_ENDS))
    return {"source": source, "destination": np.zeros_like(source)}


_case = parts.case_maker("row-copy", _matrices, **parts.ANY_PRECISION)
_CASES = (
    _case("tiny", (6, 19, 64), parts.TINY, row=5, to_row=18),
    _case("tiny-above-another-tile", (54, 36, 3), parts.TINY, row=21, to_row=3),
    _case("tiny-two-batches", _values_at_the_ends, checking_only(OP, destination=([0], _ENDS))),
    _case("two-batches", (40, 2, 300 * 32), row=39, to_row=1),
)
_FAULTS = (
    Fault(
        "rows-are-contiguous",
        "A tile is taken to lie row by row, and not in faces",
        "row-copy/tiny",
        patch=(
            movers,
            "row_offsets",
            lambda _, tiles, row: np.add.outer(2048 * tiles, [64 * row, 64 * row + 32]),
        ),
    ),
)
MODEL = Model(
    row_copy.FAMILY,
    Kernel(movers.row_copy),
    ops=[OP],
    cases=_CASES,
    faults=_FAULTS,
    judge=judge.judge_row_copy,
    scenarios=SCENARIOS,
)

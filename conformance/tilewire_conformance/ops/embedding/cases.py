"""The embedding family's op, cases and seeded faults."""

import numpy as np

from tilewire.families import embedding
from tilewire.formats import quantize
from tilewire.staging import BANKS, Image
from tilewire.staging import embedding as stager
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
    Option,
    Options,
    Staged,
)
from tilewire_conformance.ops.embedding import oracle
from tilewire_conformance.ops.embedding.scenarios import SCENARIOS
from tilewire_conformance.ops.embedding.tiny_cases import tiny_cases
from tilewire_conformance.ops.kv_append.judge import judge
from tilewire_conformance.ops.memory import kernel

_OPTIONS = (
    Option("program", tuple(embedding.BUILDS), "bf16", "The format of the table and the output."),
    Option("first_row", int, 0, "The row of y that gets the first token; earlier rows hold 7."),
    Option("zero_fill", bool, False, "Clear the other rows of each tile that is written."),
)
_EARLIER = 7.0
"""What the rows before `first_row` hold, so that keeping a row differs from clearing it."""


def _rows(arrays: Arrays, options: Options) -> int:
    return int(options["first_row"]) + len(arrays["ids"])


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    require_within("embedding", "first_row", options["first_row"], 0, 1 << 16)
    table = stager.upload_table(image, arrays["table"], options["program"], at=BANKS[1])
    earlier = np.full((_rows(arrays, options), table.width), _EARLIER, np.float32)
    out = image.upload("y", earlier, table.tile_format, at=BANKS[6])
    settings = {name: options[name] for name in ("first_row", "zero_fill")}
    stager.stage(image, table, arrays["ids"], out=out, **settings)
    stored, used = np.array(arrays["table"], np.float32), np.unique(arrays["ids"])
    stored[used] = quantize(stored[used], table.tile_format)
    return Staged({"table": stored}, {"y": Output.of(out)})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    first = options["first_row"]
    y = np.full((_rows(arrays, options), arrays["table"].shape[1]), _EARLIER)
    if options["zero_fill"]:
        y[first - first % TILE_ROWS :] = 0
    y[first:] = oracle.embedding(arrays["table"], arrays["ids"])
    return {"y": y}


def _inputs(vocabulary: int, width: int, tokens: int) -> parts.Make:
    return lambda rng: {
        "table": rng.random((vocabulary, width), np.float32) - np.float32(0.5),
        "ids": np.append(rng.integers(vocabulary, size=tokens - 1), vocabulary - 1),
    }


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    options = {
        "program": parts.pick(choose, tuple(embedding.BUILDS)),
        "first_row": choose(0, 70),
        "zero_fill": parts.flip(choose),
    }
    make = _inputs(choose(1, 200), TILE_ROWS * choose(1, 5), choose(1, 80))
    return make(parts.seeded(choose)), options


_case = parts.case_maker("embedding", _inputs, **parts.ANY_PRECISION)
_CASES = (
    _case("tiny", (8, 32, 3), parts.TINY, first_row=14),
    _case("three-bands", (300, 96, 70), first_row=13),
    _case("zero-fill", (50, 64, 4), first_row=45, zero_fill=True),
    _case("fp32", (50, 64, 40), program="fp32"),
    _case("minicpm-width", (4096, 1536, 64), {"real": True}),
)
_FAULTS = (
    Fault(
        "ids-ignored",
        "GATHER is clear, so the table's first rows are copied",
        "embedding/three-bands",
        upload=parts.with_fields(embedding.FAMILY, gather=0),
    ),
    Fault(
        "rows-cleared",
        "DST_WHOLE_TILES is set, and wipes the rows that were to be kept",
        "embedding/three-bands",
        upload=parts.with_fields(embedding.FAMILY, whole_tiles=1),
    ),
    Fault(
        "row-major-tiles",
        "A row is placed as if tiles had no faces",
        "embedding/fp32",
        patch=(kernel, "piece_numbers", lambda _, rows: 2 * rows[:, None] + np.arange(2)),
    ),
)

OP = Op(
    "embedding",
    "y = table[ids], in tiles",
    inputs=(Input("table", ("vocabulary", "width")), Input("ids", ("tokens",), "integer")),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=parts.exactly,
    draw=_draw,
)
MODEL = Model(
    embedding.FAMILY,
    kernel.KERNEL,
    ops=[OP],
    cases=[*_CASES, *tiny_cases(OP)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)

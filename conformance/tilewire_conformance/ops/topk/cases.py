"""The topk family's op, cases and seeded faults."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.families import topk
from tilewire.families.selection import records
from tilewire.formats import quantize
from tilewire.staging import BANKS, Buffer, Image, Memory
from tilewire.staging import topk as stager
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
from tilewire_conformance.ops.topk import compute, oracle
from tilewire_conformance.ops.topk.judge import judge
from tilewire_conformance.ops.topk.kernel import KERNEL
from tilewire_conformance.ops.topk.scenarios import SCENARIOS
from tilewire_conformance.ops.topk.tiny_cases import tiny_cases

COUNT = Option("count", int, 40, "How many logits top-k keeps, at most 64.")
_OPTIONS = (
    COUNT,
    Option("row", int, 0, "The tile row that holds the first row of logits."),
    Option("helper", bool, False, "Give the scan a helper area."),
    Option("prefetch", int, 48, "The most tiles in a fetch."),
)


def load_logits(
    image: Image, logits: NDArray[Any], count: int, *, row: int = 0, **settings: Any
) -> tuple[Buffer, stager.Selector, NDArray[np.float32]]:
    """Upload logits from tile row `row` on, padded with -inf, and load a core to scan them.

    Returns the buffer, the selector, and the logits as they are stored.
    """
    require_within("topk", "count", count, 1, records.MAX_SELECT)
    vocabulary = logits.shape[1]
    padding = -vocabulary % (2 * TILE_ROWS)
    rows = np.pad(logits.astype(np.float32), [(row, 0), (0, padding)], constant_values=-np.inf)
    buffer = image.upload("logits", rows, "bf16", at=BANKS[1])
    stored = image.uploaded(buffer)[row:, :vocabulary]
    if np.isnan(stored).any():
        at = np.argwhere(np.isnan(stored))[0].tolist()
        raise InputError(f"topk: logits{at} is NaN, which the oracle cannot rank")
    count = min(count, vocabulary)
    return (
        buffer,
        stager.load(image, vocabulary=vocabulary + padding, count=count, **settings),
        stored,
    )


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    (rows, vocabulary), row = arrays["logits"].shape, options["row"]
    require_within("topk", "row", row, 0, TILE_ROWS - 1)
    settings = {name: options[name] for name in ("row", "helper", "prefetch")}
    logits, selector, values = load_logits(image, arrays["logits"], options["count"], **settings)
    stored, keys = {"logits": values}, []
    if "edges" in arrays:
        edges = stored["edges"] = quantize(arrays["edges"][None], "bf16")[0]
        if not np.isfinite(edges).all():
            raise InputError("topk: the edges must be finite")
        keys = records.rank_keys(edges.view(np.uint32) >> 16).tolist()
    stager.stage(image, logits, selector, row=row, rows=rows, tail_keys=keys)

    def output(axis: str, word: int, step: int, take: Callable[[Any], Any]) -> Output:
        def read(memory: Memory) -> Any:
            bins = len(keys) if axis == "bin" else 0
            results = (selector.read(memory, row=r, tail_bins=bins) for r in range(rows))
            return np.stack([take(result) for result in results])

        def locate(index: tuple[int, ...]) -> Any:
            offset = index[0] * records.RESULT_BYTES + 4 * (word + step * index[1])
            return selector.results.endpoint, selector.results.address + offset

        return Output(read, ("row", axis), locate)

    pairs = records.ResultWord.PAIRS
    outputs = {
        "indices": output("rank", pairs, 2, lambda result: result.indices),
        "values": output("rank", pairs + 1, 2, lambda result: result.values),
    }
    if keys:
        padding = np.zeros(len(keys) + 1, np.int64)
        padding[-1] = -vocabulary % (2 * TILE_ROWS)  # the -inf that pad the row count in this bin
        counts = records.ResultWord.TAIL_COUNTS
        outputs["counts"] = output("bin", counts, 1, lambda result: result.tail_counts - padding)
    return Staged(stored, outputs)


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    logits = arrays["logits"]
    indices = np.array([oracle.topk(row, options["count"]) for row in logits])
    expected = {"indices": indices, "values": np.take_along_axis(logits, indices, axis=1)}
    if "edges" in arrays:
        expected["counts"] = np.array([oracle.tail_counts(logits[0], arrays["edges"].tolist())])
    return expected


def _inputs(rows: int, vocabulary: int, bins: int = 0) -> parts.Make:
    edges = {"edges": np.linspace(6, -2, bins)} if bins else {}
    return lambda rng: {**parts.normal(logits=(rows, vocabulary), spread=3)(rng), **edges}


def _ties(rng: np.random.Generator) -> Arrays:
    return {"logits": rng.choice([-2.5, -1.0, -0.0, 0.0, 1.5], (2, 64))}


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    rows = choose(1, records.MAX_ROWS)
    options = {
        "count": choose(1, records.MAX_SELECT),
        "row": choose(0, TILE_ROWS - rows),
        "helper": parts.flip(choose),
        "prefetch": choose(0, 8),
    }
    bins = choose(0, records.MAX_TAIL_BINS) if rows == 1 else 0
    return _inputs(rows, choose(1, 1000), bins)(parts.seeded(choose)), options


_case = parts.case_maker("topk", _inputs, **parts.ANY_PRECISION)
_CASES = (
    _case("tiny", _inputs(1, 64), parts.TINY, count=4),
    _case("ties-and-signed-zeros", _ties, count=64),
    _case("four-rows", _inputs(4, 1000), row=14, helper=True),
    _case("tail", _inputs(1, 2000, 17), row=31),
    _case("minicpm", _inputs(1, 130560), {"real": True}, helper=True),
)
_FAULTS = (
    Fault(
        "last-of-equals",
        "Among equal logits the highest index comes first",
        "topk/ties-and-signed-zeros",
        patch=(compute, "ranking", lambda rank, bits: len(bits) - 1 - rank(bits[::-1])),
    ),
    Fault(
        "negatives-by-magnitude",
        "A key only flips the sign bit, so -2 ranks above -1",
        "topk/ties-and-signed-zeros",
        patch=(compute, "rank_keys", lambda _, bits: bits ^ 0x8000),
    ),
    Fault(
        "row-off-by-one",
        "The logits are taken from the row after",
        "topk/four-rows",
        upload=parts.with_fields(topk.FAMILY, row=lambda b: b.row + 1),
    ),
    Fault(
        "edge-excluded",
        "A logit that equals a tail key counts in the next bin",
        "topk/tail",
        patch=(compute, "tail_counts", lambda count, bits, keys: count(bits, keys + 1)),
    ),
)

OP = Op(
    "topk",
    "The largest of up to four rows of logits, and a histogram between edges",
    inputs=(Input("logits", ("rows", "vocabulary")), Input("edges", ("bins",), optional=True)),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=parts.exactly,
    draw=_draw,
)
MODEL = Model(
    topk.FAMILY,
    KERNEL,
    ops=[OP],
    cases=[*_CASES, *tiny_cases(OP)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)

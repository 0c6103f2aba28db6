"""The small top-k cases that are published as execution vectors."""

from typing import Any

import numpy as np

from tilewire.families import topk
from tilewire.families.selection import records
from tilewire.families.selection.records import ResultWord
from tilewire.staging import Image
from tilewire.staging.image import Await, Enqueue
from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Arrays, Case, Op, Options, Staged


def _ties(rows: int, vocabulary: int, edges: tuple[float, ...] = ()) -> parts.Make:
    """Few values, among them both zeros and the edges themselves."""
    values = [-2.5, -1.0, -0.0, 0.0, 1.5, 3.0]
    extra = {"edges": np.array(edges)} if edges else {}
    return lambda rng: {"logits": rng.choice(values, (rows, vocabulary)), **extra}


def _with_headers(op: Op, *, has_counts: bool = True, **fields: int) -> Options:
    """The keywords of a case that sends its descriptor twice and checks the result's header too.

    `fields` are changed in the block. Words that must be overwritten, or kept, start as 9.
    """
    is_drained = bool(fields.get("drain_only"))

    def kept(outputs: Any) -> dict[str, Any]:
        if is_drained:
            return {}
        return {name: each for name, each in outputs.items() if has_counts or name != "counts"}

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = parts.staged_with(op, parts.with_fields(topk.FAMILY, **fields))(
            image, arrays, options
        )
        results, outputs = image.buffers["results"], kept(staged.outputs)
        sends = [step for step in image.steps if isinstance(step, Enqueue | Await)]
        for row in range(len(arrays["logits"])):
            result = results.part(row * records.RESULT_BYTES, records.RESULT_BYTES)
            # As if a token had been drawn, and counts taken, since the first time.
            image.write_bytes(result, np.array([1], "<u4"), offset=4 * ResultWord.TOKEN_VALID)
            outputs[f"header {row}"] = parts.words_of(result.part(0, 4 * ResultWord.TOKEN))
        status = results.part(4 * ResultWord.TAIL_STATUS, 4)
        image.write_bytes(status, np.array([9], "<u4"))
        outputs["tail status"] = parts.words_of(status)
        if "counts" in outputs:
            bins = len(arrays["edges"]) + 1
            counts = results.part(4 * ResultWord.TAIL_COUNTS, 4 * (bins + 1))
            image.write_bytes(counts, np.full(bins + 1, 9, "<u4"))
            outputs["after counts"] = parts.words_of(counts.part(4 * bins, 4))
        image.steps += sends
        return staged._replace(outputs=outputs)

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        header = np.array([records.RESULT_MAGIC, 0 if is_drained else options["count"], 2, 0])
        expected = kept(op.oracle(arrays, options))
        expected |= {f"header {row}": header for row in range(len(arrays["logits"]))}
        status = records.TAIL_MAGIC if has_counts else 0
        expected["tail status"] = np.array([status if "edges" in arrays else 9])
        if "counts" in expected:
            expected["after counts"] = np.array([9])
        return expected

    return parts.overriding(stage=stage, oracle=oracle)


def tiny_cases(op: Op) -> list[Case]:
    """Ties, several rows, the tail's counts and when there are none, and the result's header."""
    case, headers = parts.tiny_case_maker(op, _ties), _with_headers(op)
    most_edges = tuple(np.arange(records.MAX_TAIL_BINS, 0, -1) / 4 - 4)
    return [
        case("ties-and-signed-zeros", (1, 64), headers, count=64),
        case("four-rows", parts.normal(logits=(4, 250)), headers, count=20, row=14, helper=True),
        case("tail", (1, 100, (3, 0, -1)), headers, count=2, row=31),
        case("tail-one-bin", (1, 64, (1.5,)), headers, count=1),
        case("tail-most-bins", (1, 64, most_edges), headers, count=1),
        case(
            "tail-keys-repeat",
            (1, 64, (3,)),
            _with_headers(op, has_counts=False, tail_bins=3),
            count=1,
        ),
        case(
            "drain-only", (1, 64, (3,)), _with_headers(op, has_counts=False, drain_only=1), count=4
        ),
    ]

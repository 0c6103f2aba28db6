"""The small KV append cases that are published as execution vectors."""

import numpy as np

from tilewire.families import kv_append
from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Arrays, Case, Op, Options
from tilewire_conformance.ops.excerpts import checking_only


def _inputs(earlier: int, tokens: int, heads: int, head_dim: int) -> parts.Make:
    def make(rng: np.random.Generator) -> Arrays:
        cache = {"cache": (earlier, heads, head_dim)} if earlier else {}
        arrays = dict(parts.normal(spread=1, x=(tokens, heads, head_dim), **cache)(rng))
        # In a block float, the first saturates and the others are ties at 7 and at 3 bits.
        arrays["x"][0, 0, :5] = 8 * np.array([255, 5, 7, 16, 48]) / 128
        return arrays

    return make


def _every_other_head(op: Op) -> Options:
    """The source's heads lie twice their size apart, as in a projection that interleaves them."""
    edit = parts.with_fields(
        kv_append.FAMILY, groups=2, source_group_stride=lambda b: 2 * b.source_group_stride
    )

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        x = arrays["x"]
        return op.oracle(
            {"x": np.concatenate([x[:, ::2], np.zeros_like(x[:, :1])], axis=1)}, options
        )

    return parts.overriding(stage=parts.staged_with(op, edit), oracle=oracle)


def tiny_cases(op: Op) -> list[Case]:
    """Every format, among rows that must be kept, across a face, a tile and banks."""
    case = parts.tiny_case_maker(op, _inputs)
    return [
        case("amid-older-rows", (20, 3, 1, 64), position=14, source_row=15),
        case("bfp8-amid-older-rows", (20, 2, 2, 32), position=15, cache_format="bfp8"),
        case("bfp4-across-tiles", (0, 3, 1, 64), position=30, source_row=31, cache_format="bfp4"),
        case("four-banks", (0, 1, 8, 32), position=1, banks=4, cache_format="bfp4"),
        case("whole-band", (0, 32, 1, 32), position=32, cache_format="bfp4"),
        case("fp32", (2, 2, 2, 32), cache_format="fp32"),
        case("every-other-head", (0, 1, 3, 32), _every_other_head(op)),
        case(
            "late-position",
            (0, 1, 2, 32),
            checking_only(op, cache=([4100], range(2), range(32))),
            position=4100,
            capacity=4160,
        ),
    ]

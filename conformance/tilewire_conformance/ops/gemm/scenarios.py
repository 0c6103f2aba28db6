"""A hand-written vector for `gemm`, on small integers, whose sums are exact in any order."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.extensions import gemm
from tilewire.staging import BANKS, Image
from tilewire.staging.extensions import stage_gemm
from tilewire_conformance.models.scenario import Expected, Scenario
from tilewire_conformance.ops.high_addresses import allocate_high

_M, _N, _K = 4, 5, 3
_RAGGED = {"mc": 3, "nc": 3, "kc": 2, "mr": 2, "nr": 2}
"""Register tiles that do not divide their cache blocks."""
_OVERSIZED = {"mc": 256, "nc": 512, "kc": 256, "mr": 8, "nr": 16}
"""Blocks that need more than eight bits, and tiles that are larger than the matrices."""


def _stored(matrix: NDArray[Any], column_major: int) -> NDArray[np.float64]:
    return np.ascontiguousarray(matrix.T if column_major else matrix, "<f8")


def _every_layout(image: Image) -> list[Expected]:
    """One core runs all eight layouts, with new values in the same A and B, onto a C of ones.

    They are all packed. They take turns at the modes that change no value, such as the allocation.
    """
    allocate_high(image)
    rng, expected = np.random.default_rng(0), []
    held_a = image.allocate_bytes("a", _M * _K * gemm.VALUE_BYTES, at=BANKS[6])
    held_b = image.allocate_bytes("b", _K * _N * gemm.VALUE_BYTES, at=BANKS[3])
    for number, (a_order, b_order, c_order) in enumerate(product((0, 1), repeat=3)):
        a, b = rng.integers(1, 10, (_M, _K)), rng.integers(1, 10, (_K, _N))
        image.write_bytes(held_a, _stored(a, a_order))
        image.write_bytes(held_b, _stored(b, b_order))
        c = image.upload_bytes("c", np.ones((_M, _N), "<f8"), at=BANKS[number])
        block = gemm.Block(m=_M, n=_N, k=_K, batch=1, **(_RAGGED if number % 3 else _OVERSIZED))
        block = block._replace(
            a_column_major=a_order,
            b_column_major=b_order,
            c_column_major=c_order,
            pack_a=1,
            pack_b=1,
            allocation=min(number, len(gemm.Allocation) - 1),
            microkernel=number % len(gemm.Microkernel),
            timing=number % len(gemm.Timing),
            amortized_uses=2,
            reuse_count=3,
            max_workspace_bytes=2**31,
        )
        stage_gemm(image, block, held_a, held_b, out=c)
        expected.append(Expected(c, _stored(a @ b, c_order)))
    return expected


SCENARIOS = (Scenario("every-layout", _every_layout),)

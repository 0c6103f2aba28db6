"""fp32 words, and the host's conversion of them to bf16."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]
"""fp32 bit patterns."""
Bytes = NDArray[np.uint8]

SIGN = 0x8000_0000
MAGNITUDE = 0x7FFF_FFFF
INFINITY = 0x7F80_0000
FRACTION = 0x007F_FFFF
FRACTION_BITS = 23
HIDDEN_ONE = 1 << FRACTION_BITS
_BF16_NAN = 0x7FC0


def round_to_even(values: Words, bits: int) -> Words:
    """Divide by 2**bits, to nearest with ties to even."""
    rounded: Words = (values + ((values >> bits) & 1) + ((1 << (bits - 1)) - 1)) >> bits
    return rounded


def encode_bf16(words: Words) -> Bytes:
    """Round as tt-metal's host does: ties go to even, denormals stay, and every NaN is 0x7FC0."""
    halves = round_to_even(words, 16).astype("<u2")
    halves[(words & MAGNITUDE) > INFINITY] = _BF16_NAN
    return halves.view(np.uint8)


def decode_bf16(data: Bytes) -> Words:
    """Widen bf16 bytes to fp32 words, which is exact."""
    return np.asarray(np.left_shift(data.view("<u2"), 16, dtype=np.uint32))

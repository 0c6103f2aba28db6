"""The gate op's exponential, logarithm and reciprocal, on 32-bit fixed-point numbers.

Values are held in int64 arrays. A pair (m, k) stands for m * 2**(k - 31), with bit 31 of m set.
NumPy shifts a positive number to 0 if the count is negative or above 63, so counts need no limits.
"""

import math
from typing import Any

import numpy as np

from tilewire.formats.words import FRACTION_BITS, HIDDEN_ONE, INFINITY

Ints = Any
"""Arrays of int64. NumPy's own annotations lose the type in mixed arithmetic."""

ONE = 1 << 32
HALF = 1 << 31
LARGEST = ONE - 1
LOG2_E = 0xB8AA3B29
"""log2(e) * 2**31, whose next 32 bits are `_LOG2_E_TAIL`."""
_LOG2_E_TAIL = 0x5C17F0BB
_LN_2 = 0xB17217F8
_SIXTH, _TENTH, _TWENTY_FOURTH = (round(ONE / n) for n in (6, 10, 24))
_POWERS = np.array([round((2 ** (i / 16) - 1) * ONE) for i in range(16)])
_RECIPROCALS = np.array([round(2**37 / (33 + 2 * i)) for i in range(16)])
_LOGARITHMS = np.array([round(-math.log2(r / ONE) * HALF) for r in _RECIPROCALS])


def multiply_high(p: Ints, q: Ints | int, addend: int = 0) -> Ints:
    """floor((p * q + addend) / 2**32), in two halves so that int64 does not overflow."""
    return ((p >> 16) * q + (((p & 0xFFFF) * q + addend) >> 16)) >> 16


def rounded_shift(p: Ints, bits: Ints) -> Ints:
    """p / 2**bits, with ties going up."""
    return ((2 * p >> bits) + 1) >> 1


def scaled(p: Ints, k: Ints) -> Ints:
    """p * 2**k, rounded and limited to 32 bits. From k = 32 on it saturates, even for p = 0."""
    down, up = rounded_shift(p, -k), np.minimum(p << k, LARGEST)
    return np.select([k <= -32, k < 0, k < 32], [0, down, up], LARGEST)


def to_fp32_word(m: Ints, k: Ints | int) -> Ints:
    """The pair as an fp32 word, with ties to even. What is not normal becomes 0 or infinity."""
    rounded = (m + 0x7F + (m >> 8 & 1)) >> 8
    word = ((k + 126) << FRACTION_BITS) + rounded
    return np.where(word < HIDDEN_ONE, 0, np.minimum(word, INFINITY))


def exp2(f: Ints) -> Ints:
    """2**31 * 2**(f / 2**32)."""
    step, y = _POWERS[f >> 28], multiply_high(f & (1 << 28) - 1, _LN_2)
    z = y + multiply_high(
        multiply_high(y, y), HALF + multiply_high(y, _SIXTH + multiply_high(y, _TWENTY_FOURTH))
    )
    return np.minimum(HALF + ((step + z + multiply_high(step, z)) >> 1), LARGEST)


def log2_1p(u: Ints) -> Ints:
    """2**31 * log2(1 + u / 2**32). A result that reaches 2**31 overflows upstream, and gives 0."""
    nearest = _RECIPROCALS[u >> 28]
    v = nearest + multiply_high(u, nearest) - ONE
    series = (1 << 30) - multiply_high(
        v, _SIXTH - multiply_high(v, (1 << 29) - multiply_high(v, _TENTH))
    )
    w = v - 2 * multiply_high(multiply_high(v, v), series)
    result = _LOGARITHMS[u >> 28] + ((w + multiply_high(w, 2 * LOG2_E + 1 - ONE)) >> 1)
    return np.where(result >= HALF, 0, result)


def reciprocal_1p(d: Ints) -> Ints:
    """2**32 / (1 + d / 2**32), by three Newton steps from the line 16/17 - 8/17 d."""
    q = round(16 / 17 * ONE) - multiply_high(d, round(8 / 17 * ONE))
    for _ in range(3):
        q = q + multiply_high(ONE - q - multiply_high(d, q), q)
    return q


def negative_exp2(t: Ints) -> tuple[Ints, Ints]:
    """2**(-t / 2**32) as a pair."""
    return exp2(-t & LARGEST), -t >> 32


def times_log2_e(m: Ints, k: Ints) -> Ints:
    """2**32 * log2(e) times the pair (m, k). From 2**15 on, the result is merely very large."""
    total = (m >> 16) * LOG2_E + (((m & 0xFFFF) * LOG2_E + multiply_high(m, _LOG2_E_TAIL)) >> 16)
    return total >> np.maximum(14 - k, 0)


def as_fraction(m: Ints, k: Ints) -> Ints:
    """2**32 times a pair (m, k) that is at most 1, limited to 32 bits."""
    return np.minimum(2 * m >> -k, LARGEST)

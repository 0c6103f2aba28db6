"""The gate op's arithmetic: the decay and beta, from fp32 words to fp32 words.

A RISC-V core computes them with integers alone, so they are the same bits at every precision.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.formats.words import FRACTION, FRACTION_BITS, HIDDEN_ONE, INFINITY, MAGNITUDE, SIGN
from tilewire_conformance.ops.gdn_gate import fixed_point as fixed
from tilewire_conformance.ops.gdn_gate.fixed_point import HALF, LARGEST, Ints

# The fp32 words of 1, 0.5 and 128, the bit that makes a NaN quiet, and the NaN of inf - inf.
_ONE, _HALF, _128 = 0x3F800000, 0x3F000000, 0x43000000
_QUIET, _INVALID = 1 << 22, 0xFFC00000


class _Fp32Parts:
    """The parts of fp32 words. A denormal counts as zero."""

    def __init__(self, words: ArrayLike):
        self.word: Ints = np.asarray(words, np.int64)
        magnitude = self.word & MAGNITUDE
        self.exponent: Ints = magnitude >> FRACTION_BITS
        self.is_zero, self.is_negative = self.exponent == 0, self.word >= SIGN
        self.is_nan, self.is_infinite = magnitude > INFINITY, magnitude == INFINITY
        self.mantissa: Ints = np.where(self.is_zero, 0, (HIDDEN_ONE | self.word & FRACTION) << 8)


def beta(words: ArrayLike) -> NDArray[np.uint32]:
    """Compute beta, the sigmoid of each word."""
    b = _Fp32Parts(words)
    t = fixed.times_log2_e(b.mantissa, b.exponent - 127)
    m, k = fixed.negative_exp2(t)
    q = fixed.reciprocal_1p(fixed.as_fraction(m, k))
    p = fixed.multiply_high(m, q)
    below_half = np.where(p >= HALF, fixed.to_fp32_word(p, k), fixed.to_fp32_word(2 * p, k - 1))
    return _first_that_applies(
        (b.is_nan, b.word | _QUIET),
        (b.word & MAGNITUDE >= _128, np.where(b.is_negative, 0, _ONE)),
        (t == 0, _HALF),
        (k <= -32, np.where(b.is_negative, fixed.to_fp32_word(m, k), _ONE)),
        (b.is_negative, below_half),
        (True, fixed.to_fp32_word(q, -1)),
    )


def decay(alpha_words: ArrayLike, dt_words: ArrayLike, a_words: ArrayLike) -> NDArray[np.uint32]:
    """exp(A * softplus(alpha + dt)), as one calculation with no fp32 value in between."""
    alpha, dt, a = map(_Fp32Parts, np.broadcast_arrays(alpha_words, dt_words, a_words))
    y = 128 * _log2_of_decay(alpha, dt, a)
    has_plus_infinity = (alpha.word == INFINITY) | (dt.word == INFINITY)
    has_minus_infinity = (alpha.word == SIGN | INFINITY) | (dt.word == SIGN | INFINITY)
    saturated = np.where(a.is_negative, 0, INFINITY)
    return _first_that_applies(
        *((x.is_nan, x.word | _QUIET) for x in (alpha, dt, a)),
        (has_minus_infinity & (has_plus_infinity | a.is_infinite), _INVALID),
        (has_minus_infinity, _ONE),
        (has_plus_infinity & a.is_zero, _INVALID),
        (has_plus_infinity | a.is_infinite, saturated),
        (a.is_zero, _ONE),
        (a.is_negative, fixed.to_fp32_word(*fixed.negative_exp2(y))),
        (True, fixed.to_fp32_word(fixed.exp2(y & LARGEST), y >> 32)),
    )


def has_tiny_sum(alpha_words: ArrayLike, dt_words: ArrayLike) -> NDArray[np.bool_]:
    """Where alpha + dt is so near 0, and yet not 0, that the logarithm overflows."""
    total, x, k = _sum(*map(_Fp32Parts, np.broadcast_arrays(alpha_words, dt_words)))
    return np.asarray((total != 0) & (fixed.times_log2_e(x, k) == 0))


def _sum(alpha: _Fp32Parts, dt: _Fp32Parts) -> tuple[Ints, Ints, Ints]:
    """Add alpha and dt. Return an integer with the sum's sign, and its magnitude as (m, k)."""
    larger = np.maximum(alpha.exponent, dt.exponent)
    first, second = (
        np.where(x.is_negative, -1, 1) * fixed.rounded_shift(x.mantissa >> 1, larger - x.exponent)
        for x in (alpha, dt)
    )
    total = first + second
    top_bit = np.frexp(np.abs(total))[1].astype(np.int64) - 1
    return total, np.abs(total) << 31 - top_bit, larger + top_bit - 157


def _log2_of_decay(alpha: _Fp32Parts, dt: _Fp32Parts, a: _Fp32Parts) -> Ints:
    """|log2 of the decay| in units of 2**-25, from softplus(s) = max(s, 0) + log(1 + e**-|s|)."""
    total, x, k = _sum(alpha, dt)
    t = fixed.times_log2_e(x, k)
    logarithm = fixed.log2_1p(fixed.as_fraction(*fixed.negative_exp2(t)))
    logarithm = np.where(total == 0, HALF - 1, logarithm)
    linear = fixed.multiply_high(a.mantissa, fixed.multiply_high(x, fixed.LOG2_E, HALF), HALF)
    linear = np.where(total > 0, fixed.scaled(linear, a.exponent + k - 131), 0)
    curved = fixed.scaled(fixed.multiply_high(a.mantissa, logarithm, HALF), a.exponent - 132)
    return np.minimum(linear + curved, LARGEST)


def _first_that_applies(*cases: tuple[ArrayLike, ArrayLike]) -> NDArray[np.uint32]:
    """For each element, take the value of the first (condition, value) whose condition holds."""
    conditions, values = ([np.asarray(part) for part in side] for side in zip(*cases, strict=True))
    return np.select(conditions, values).astype(np.uint32)

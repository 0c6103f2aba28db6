"""Blackhole's vector unit (SFPU), bit for bit, on fp32 words. The C kernel must agree with this.

The unit's only float instruction is a multiply-add. Each function is the sequence of those that
Foundry's compiled programs run, so another build could differ in the last bits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.formats.words import (
    FRACTION,
    FRACTION_BITS,
    HIDDEN_ONE,
    INFINITY,
    MAGNITUDE,
    SIGN,
    Words,
)

Ints = NDArray[np.int64]
"""Words, widened so that a product of two significands fits."""

_NAN = 0x7FC0_0000
_ONE = 0x3F80_0000
_TWO = 0x4000_0000
_LOG2_E = 0x3FB8_AA3B
_MINUS_LN_2 = (0xBF31_7200, 0xB5BF_BE8E)
_EXP_POLYNOMIAL = (0x3AB4_A000, 0x3C09_2F6E, 0x3D2A_ADAD, 0x3E2A_AA28, 0x3EFF_FFFB, _ONE)
_LARGEST_POWER = 32767


def mad(x: Any, y: Any, z: Any) -> Ints:
    """x * y + z. It is not IEEE's fused multiply-add: the product is cut to 28 bits first."""
    x, y, z = (np.asarray(operand, np.int64) for operand in (x, y, z))
    sign, z_sign = (x ^ y) & SIGN, z & SIGN
    exponent = _exponent(x) + _exponent(y) - 127
    exact = _significand(x) * _significand(y)
    top = np.maximum(exponent, _exponent(z))
    product = _shift_sticky(_shift_sticky(exact, 20), top - exponent)
    addend = _shift_sticky(_significand(z) << 3, top - _exponent(z))
    total = np.where(sign, -product, product) + np.where(z_sign, -addend, addend)
    zero = sign & z_sign

    x_size, y_size, z_size = x & MAGNITUDE, y & MAGNITUDE, z & MAGNITUDE
    has_infinite_factor = np.maximum(x_size, y_size) == INFINITY
    is_nan = np.maximum(np.maximum(x_size, y_size), z_size) > INFINITY
    is_nan |= has_infinite_factor & ((exact == 0) | (z_size == INFINITY) & (sign != z_sign))
    first_that_applies: tuple[tuple[Any, Any], ...] = (
        (is_nan, _NAN),
        (z_size == INFINITY, z),
        (has_infinite_factor | (exponent >= 255), sign | INFINITY),
        ((exact == 0) | (exponent < 0), np.where(_exponent(z), z, zero)),
        (total == 0, zero),
    )
    conditions, results = zip(*first_that_applies, strict=True)
    otherwise = _rounded(np.abs(total), top) | (total < 0) * SIGN
    return np.asarray(np.select(conditions, results, otherwise))


def exp(a: Ints) -> Ints:
    """e**a, as 2**k times a polynomial of the remainder."""
    scaled = _mul(a, _LOG2_E)
    size = np.minimum(scaled & MAGNITUDE, INFINITY).astype(np.uint32).view(np.float32)
    whole = np.floor(np.minimum(size.astype(np.float64), _LARGEST_POWER) + 0.5).astype(np.int64)
    power = np.where(scaled & SIGN, -whole, whole)
    remainder = a
    for part in _MINUS_LN_2:
        remainder = mad(power.astype(np.float32).view(np.uint32), part, remainder)
    polynomial = np.asarray(_EXP_POLYNOMIAL[0])
    for coefficient in _EXP_POLYNOMIAL[1:]:
        polynomial = mad(polynomial, remainder, coefficient)
    result = mad(polynomial, remainder, _ONE)
    exponent = _exponent(result) + power
    in_range = _with_exponent(result, exponent) * (exponent > 0)
    return np.where(exponent >= 255, _mul(INFINITY, polynomial), in_range)


def reciprocal_estimate(x: Ints) -> Ints:
    """The hardware's table of 1 / x, which is good to 7 bits."""
    exponent, divisor = _exponent(x), 257 + 2 * (x >> 16 & 0x7F)
    fraction = ((2 * 65536 + divisor) // (2 * divisor) - 128) << 16
    size = np.where(exponent >= 253, 0, (253 - exponent) << FRACTION_BITS | fraction)
    return np.asarray(x & SIGN | np.where(exponent, size, INFINITY))


def sigmoid(x: Ints) -> Ints:
    """1 / (1 + e**-x), by two Newton steps from the table's estimate."""
    divisor = _add(exp(x ^ SIGN), _ONE)
    estimate = reciprocal_estimate(divisor)
    residual = mad(divisor, estimate, _TWO | SIGN)
    better = _mul(residual ^ SIGN, estimate)
    return np.where(residual & SIGN, _mul(better, mad(divisor ^ SIGN, better, _TWO)), estimate)


def silu(x: Ints) -> Ints:
    """x * sigmoid(x)."""
    return _mul(x, sigmoid(x))


def recip(x: Ints) -> Ints:
    """1 / x, by three Newton steps from one fixed guess. At worst it is 1.5e-3 too small."""
    negated, inverse = _with_exponent(x | SIGN, 126), np.asarray(_LOG2_E)
    for _ in range(3):
        inverse = _mul(inverse, _add(_TWO, _mul(negated, inverse)))
    exponent = _exponent(inverse) - _exponent(x) + 126
    return x & SIGN | _with_exponent(inverse, exponent) * (exponent > 0)


def rsqrt(x: Ints) -> Ints:
    """1 / sqrt(x), from a guess made by integer arithmetic on the word."""
    y = 0x5F11_10A0 - ((x & MAGNITUDE) >> 1)
    error = _mul(y ^ SIGN, _mul(x, y))
    y = _mul(y, mad(error, _add(0x4010_3626, error), 0x4012_14C9))
    half = np.where(_exponent(y) == 255, y, y - HIDDEN_ONE)
    result = mad(mad(y ^ SIGN, _mul(x, y), _ONE), half, y)
    return np.select([x >= SIGN, x == 0, x == INFINITY], [_NAN, INFINITY, 0], result)


def copy(x: Ints) -> Ints:
    """The matrix unit's x + 0 into an fp32 DST. It is listed here as it too maps single words."""
    kept = np.where(_exponent(x) == 255, SIGN | INFINITY, 0xFFFF_E000)
    return np.where(_exponent(x) == 0, 0, x & kept)


FUNCTIONS: dict[str, Callable[[Ints], Ints]] = {
    function.__name__: function for function in (exp, sigmoid, silu, recip, rsqrt, copy)
}
"""The C kernel numbers them in this order."""


def apply(name: str, words: Words) -> Words:
    """One of `FUNCTIONS`, as DST holds its result: a denormal becomes a zero of its sign."""
    result = FUNCTIONS[name](words.astype(np.int64))
    return np.where(result & INFINITY, result, result & SIGN).astype(np.uint32)


def _mul(x: Any, y: Any) -> Ints:
    return mad(x, y, 0)


def _add(x: Any, y: Any) -> Ints:
    return mad(_ONE, x, y)


def _exponent(words: Ints) -> Ints:
    return words >> FRACTION_BITS & 0xFF


def _significand(words: Ints) -> Ints:
    return (words & FRACTION | HIDDEN_ONE) * (_exponent(words) > 0)


def _with_exponent(words: Ints, exponent: Ints | int) -> Ints:
    return words & ~INFINITY | exponent << FRACTION_BITS


def _shift_sticky(values: Ints, bits: Ints | int) -> Ints:
    """Shift right. Losing a 1 sets the last bit of what is left, unless nothing is left."""
    shift = np.minimum(bits, 62)
    left = values >> shift
    return np.asarray(left | (left << shift != values) & (left > 0))


def _rounded(size: Ints, top: Ints) -> Ints:
    """The low 31 bits of the word for size * 2**(top - 153)."""
    length = np.frexp(size.astype(np.float64))[1].astype(np.int64)
    exponent = top + length - 27
    normal = ((exponent - 1) << FRACTION_BITS) + np.rint(np.ldexp(size, 24 - length)).astype(int)
    # However small the result, a significand that rounds up gives the least normal number.
    carries = (length > 23) & (np.rint(np.ldexp(size, 23 - length)) == HIDDEN_ONE)
    return np.asarray(np.where(exponent > 0, np.minimum(normal, INFINITY), carries * HIDDEN_ONE))

"""The router's arithmetic, which is integer code upstream. Every value here is an fp32 word."""

import math
import struct
from collections.abc import Sequence
from enum import IntFlag
from functools import reduce

from tilewire.formats.words import FRACTION, FRACTION_BITS, HIDDEN_ONE, INFINITY, SIGN

ONE, HALF, _TWO, _HUGE = 0x3F800000, 0x3F000000, 0x40000000, 0x43000000
_QUIET, _INVALID = 1 << 22, 0xFFC00000
_LOG2_E, _LOG2_E_TAIL, _LN_2 = 0xB8AA3B29, 0x5C17F0BB, 0xB17217F8
_RECIPROCAL_SEED = 0x7EF311C7
_POWERS = [round((2 ** (i / 16) - 1) * 2**32) for i in range(16)]


class Red(IntFlag):
    """The faults that the router's last runtime argument injects."""

    LAST_WINS_TIES = 1
    UNNORMALISED = 2
    REVERSED = 4


def route(offers: Sequence[tuple[int, int]], count: int, red: int = 0) -> list[tuple[int, int]]:
    """From (expert, logit) in the order offered, the best `count` as (expert, weight)."""
    numbers = [offer for offer in offers if not _is_nan(offer[1])]
    if red & Red.LAST_WINS_TIES:
        numbers.reverse()
    best = sorted(numbers, key=lambda o: o[1] if o[1] & SIGN else ~o[1])[:count]
    if not best:
        return []
    weights = [exp(add(logit, best[0][1] ^ SIGN)) for _, logit in best]
    if not red & Red.UNNORMALISED:
        scale = reciprocal(reduce(add, weights))
        weights = [multiply(weight, scale) for weight in weights]
    chosen = [(expert, weight) for (expert, _), weight in zip(best, weights, strict=True)]
    return chosen[::-1] if red & Red.REVERSED else chosen


def add(a: int, b: int) -> int:
    """The sum, with ties to even and denormals flushed."""
    return _first_nan(a, b) or _word(_value(a) + _value(b))


def multiply(a: int, b: int) -> int:
    """The product, with ties to even and denormals flushed."""
    return _first_nan(a, b) or _word(_value(a) * _value(b))


def reciprocal(x: int) -> int:
    """Four Newton steps. The reciprocal of 1 comes out just below 1."""
    y = (_RECIPROCAL_SEED - x) % 2**32
    for _ in range(4):
        y = multiply(y, add(_TWO, multiply(x, y) ^ SIGN))
    return y


def to_bf16(x: int) -> int:
    """The top half, with ties to even. A NaN is rounded like a number."""
    return (x + 0x7FFF + (x >> 16 & 1)) >> 16 & 0xFFFF


def exp(x: int) -> int:
    """The exponential."""
    if x & ~SIGN >= _HUGE:
        return _first_nan(x) or (0 if x & SIGN else INFINITY)
    return _packed(*_power(x))


def sigmoid(x: int) -> int:
    """1 / (1 + exp(-x))."""
    if x & ~SIGN >= _HUGE:
        return _first_nan(x) or (0 if x & SIGN else ONE)
    k, m = _power(x | SIGN)
    if k == 0:
        return HALF
    if k <= -32:
        return _packed(k, m) if x & SIGN else ONE
    quotient, rest = divmod(2**63, 2**31 + (m >> -k))
    quotient |= rest != 0
    if not x & SIGN:
        return _packed(-1, quotient)
    product = m * quotient
    if product < 2**63:
        product, k = 2 * product, k - 1
    return _packed(k, product >> 32 | (product % 2**32 != 0))


def _power(x: int) -> tuple[int, int]:
    """(k, m) such that m * 2**(k - 31) is near exp(x), for x within 128 of zero."""
    exponent, mantissa = x >> FRACTION_BITS & 0xFF, x & FRACTION | HIDDEN_ONE
    bits = (mantissa * _LOG2_E + (mantissa * _LOG2_E_TAIL >> 32)) >> (149 - exponent)
    k, fraction = divmod(-bits if x & SIGN else bits, 2**32)
    y, series = fraction % 2**28 * _LN_2 >> 32, 2**32 // 120
    for factorial in (24, 6, 2):
        series = round(2**32 / factorial) + (y * series >> 32)
    z, step = y + ((y * y >> 32) * series >> 32), _POWERS[fraction >> 28]
    above_one = min(step + z + (step * z >> 32), 2**32 - 1)
    return k, 2**31 + (above_one >> 1) | above_one & 1


def _packed(k: int, m: int) -> int:
    return _word(math.ldexp(m, k - 31))


def _is_nan(x: int) -> bool:
    return x & ~SIGN > INFINITY


def _first_nan(*words: int) -> int:
    return next((word | _QUIET for word in words if _is_nan(word)), 0)


def _value(x: int) -> float:
    return float(struct.unpack("<f", struct.pack("<I", x if x & INFINITY else x & SIGN))[0])


def _word(value: float) -> int:
    """Rounded to 24 bits before the exponent is limited."""
    if math.isnan(value):
        return _INVALID
    sign = SIGN if math.copysign(1, value) < 0 else 0
    if value == 0 or math.isinf(value):
        return sign | (INFINITY if value else 0)
    fraction, exponent = math.frexp(abs(value))
    word = ((exponent + 125) << FRACTION_BITS) + round(fraction * 2**24)
    return sign | (0 if word < HIDDEN_ONE else min(word, INFINITY))

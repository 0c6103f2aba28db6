"""The router's arithmetic: which experts a row of logits chooses, and with what weights.

The card computes it with integers alone, so every bit is the same at every precision. Logits are
fp32 values, held in Python floats. Each step rounds to fp32 with ties to even, and flushes to zero.
"""

import math
from collections.abc import Sequence
from enum import IntFlag
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from tilewire.formats.words import SIGN, Words

_QUIET_NAN = 0x7FC00000
_SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)
_RECIPROCAL_SEED = 0x7EF311C7
_NEWTON_STEPS = 4
_VANISHING = 128.0
"""The exponential of minus this, or of anything less, is flushed to zero."""
# Fixed-point numbers, with 63 fraction bits in the first and 32 in the others.
_LOG2_E = 0xB8AA3B29_5C17F0BB
_LN_2 = 0xB17217F8
_INVERSE_FACTORIALS = 0x02222222, 0x0AAAAAAB, 0x2AAAAAAB, 0x80000000  # of 5, 4, 3 and 2
_SIXTEENTHS = [round((2 ** (i / 16) - 1) * 2**32) for i in range(16)]


class Red(IntFlag):
    """The faults that the router's last runtime argument injects."""

    LAST_WINS_TIES = 1
    UNNORMALISED = 2
    REVERSED = 4


def route(offers: Sequence[tuple[int, float]], count: int, red: int) -> list[tuple[int, int]]:
    """From (expert, logit) in the order offered, the best `count` as (expert, weight's word)."""
    numbers = [(expert, logit) for expert, logit in offers if not math.isnan(logit)]
    if red & Red.LAST_WINS_TIES:
        numbers.reverse()
    numbers.sort(key=_rank, reverse=True)  # equal logits keep their order
    if not numbers[:count]:
        return []
    experts, logits = zip(*numbers[:count], strict=True)
    weights = _weights(logits, normalised=not red & Red.UNNORMALISED)
    chosen = list(zip(experts, weights, strict=True))
    return chosen[::-1] if red & Red.REVERSED else chosen


def _rank(offer: tuple[int, float]) -> tuple[float, bool]:
    """Logits rank by value, and +0 above -0."""
    _, logit = offer
    return logit, not np.signbit(logit)


def _weights(logits: Sequence[float], *, normalised: bool) -> list[int]:
    """The softmax of logits that start with the largest, as fp32 words."""
    largest = logits[0]
    if math.isinf(largest):  # inf - inf is a NaN, which spreads to the others through the sum
        others = _QUIET_NAN if normalised else 0
        return [SIGN | _QUIET_NAN if logit == largest else others for logit in logits]
    weights = [falling_exp(_to_fp32(largest - logit)) for logit in logits]
    if normalised:
        scale = reciprocal(reduce(lambda total, weight: _to_fp32(total + weight), weights))
        weights = [_to_fp32(weight * scale) for weight in weights]
    return list(map(int, words_of(weights)))


def words_of(values: ArrayLike) -> Words:
    """The bit patterns of fp32 values."""
    return np.asarray(values, np.float32).view(np.uint32)


def reciprocal(x: float) -> float:
    """1 / x for x from 1 to 8, by Newton's method. The reciprocal of 1 comes out just below 1."""
    y = float((_RECIPROCAL_SEED - words_of(x)).view(np.float32))
    for _ in range(_NEWTON_STEPS):
        y = _to_fp32(y * _to_fp32(2 - _to_fp32(x * y)))
    return y


def falling_exp(x: float) -> float:
    """exp(-x), for x that is not negative."""
    return _scaled(*_falling_power(x))


def sigmoid(x: float) -> float:
    """1 / (1 + exp(-x)), from exp(-|x|) so that nothing overflows."""
    if math.isnan(x):
        return x
    mantissa, exponent = _falling_power(abs(x))
    quotient, rest = divmod(2**63, 2**31 + (mantissa >> -exponent))
    quotient |= rest != 0
    if np.signbit(x):
        return _scaled(mantissa * quotient, exponent - 32)
    return _scaled(quotient, -1)


def _falling_power(x: float) -> tuple[int, int]:
    """A 32-bit mantissa and an exponent, with mantissa * 2**(exponent - 31) near exp(-x)."""
    numerator, denominator = min(x, _VANISHING).as_integer_ratio()
    exponent, fraction = divmod(-(numerator * _LOG2_E // (denominator << 31)), 2**32)
    sixteenths, rest = divmod(fraction, 2**28)
    y = _times(rest, _LN_2)
    series = reduce(lambda inner, term: term + _times(y, inner), _INVERSE_FACTORIALS)
    # Each of these three is a power of two minus 1: of the rest, of the sixteenths, and of both.
    fine, coarse = y + _times(_times(y, y), series), _SIXTEENTHS[sixteenths]
    both = min(coarse + fine + _times(coarse, fine), 2**32 - 1)
    return 2**31 + (both >> 1) | both & 1, exponent


def _times(a: int, b: int) -> int:
    """The product of two fixed-point numbers with 32 fraction bits."""
    return a * b >> 32


def _scaled(mantissa: int, exponent: int) -> float:
    """mantissa * 2**(exponent - 31) in fp32. The cast rounds all 64 bits at once."""
    return _to_fp32(math.ldexp(np.uint64(mantissa).astype(np.float32), exponent - 31))


def _to_fp32(value: float) -> float:
    """A value that is not negative, rounded to 24 bits, and then flushed if it is not normal."""
    fraction, exponent = math.frexp(value)
    rounded = math.ldexp(np.float32(fraction), exponent)
    return rounded if rounded >= _SMALLEST_NORMAL else 0.0

"""Blackhole's matrix unit, bit for bit, on fp32 words. This is the reference for the C kernel.

The unit adds terms (`Summand`): pairs of integers (value, exponent) that are worth
value * 2**(exponent - 137). Every intermediate fits in an int32.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.formats.words import FRACTION, FRACTION_BITS, HIDDEN_ONE, INFINITY, SIGN, Words
from tilewire.tiles import FACE_ROWS, TILE_ROWS

Ints = NDArray[np.int32]

_BIAS = 127
_DROPPED_BITS = 13
"""A source register keeps ten of an fp32's 23 fraction bits."""
_GROUP = 8
"""How many products of a matmul are summed into one term."""
_PHASE_OFFSETS = (0, 5, 7, 12)
"""A multiplication takes up to four phases, each on a slice of both operands' bits. This is how
many bits each phase's product lies below the first one's."""


class Summand(NamedTuple):
    """An array of terms."""

    value: Ints
    exponent: Ints


class SourceRegister(NamedTuple):
    """A source register. Exponent 0 means zero, and 255 is a number like any other."""

    sign: Ints
    """+1 or -1."""
    significand: Ints
    exponent: Ints


_NOTHING = Summand(np.zeros((), np.int32), np.zeros((), np.int32))


def matmul(left: Words, right: Words, dst: Words, *, phases: int, bf16_dst: bool) -> Words:
    """dst + left @ right for stacks of matrices whose inner axis is whole tiles."""
    for start in range(0, left.shape[-1], TILE_ROWS):
        for phase in range(phases):
            for half in (start, start + FACE_ROWS):
                lower = _group_sum(left, right, slice(half, half + _GROUP), phase)
                upper = _group_sum(left, right, slice(half + _GROUP, half + FACE_ROWS), phase)
                dst = _add_to_dst(lower, upper, dst, bf16_dst)
    return dst


def multiply(left: Words, right: Words, dst: Words, *, phases: int, bf16_dst: bool) -> Words:
    """dst + left * right, element by element."""
    src_a, src_b = _operand(left), _operand(right)
    for phase in range(phases):
        dst = _add_to_dst(_unless_tiny(_product(src_a, src_b, phase)), _NOTHING, dst, bf16_dst)
    return dst


def add(left: Words, right: Words, dst: Words, *, bf16_dst: bool) -> Words:
    """dst + (left + right). The smaller operand is rounded to the larger one's last bit."""
    a, b = _operand(left), _operand(right)
    exponent = np.maximum(a.exponent, b.exponent)
    value = a.sign * _round_up(a.significand, exponent - a.exponent)
    value = value + b.sign * _round_up(b.significand, exponent - b.exponent)
    return _add_to_dst(Summand(value, exponent), _NOTHING, dst, bf16_dst)


def _fields(words: Words) -> SourceRegister:
    """Sign, 24-bit significand and exponent field. A denormal's significand is 0."""
    bits = words.view(np.int32)
    exponent = (bits >> FRACTION_BITS) & 0xFF
    return SourceRegister(
        (bits >> 31) | 1, ((bits & FRACTION) | HIDDEN_ONE) * (exponent > 0), exponent
    )


def _operand(words: Words) -> SourceRegister:
    sign, significand, exponent = _fields(words)
    return SourceRegister(sign, significand >> _DROPPED_BITS, exponent)


def _product(src_a: SourceRegister, src_b: SourceRegister, phase: int) -> Summand:
    """One phase of the 5-bit by 7-bit multiplier. No phase reads SrcA's last bit."""
    a = (src_a.significand >> 1) & 31 if phase & 1 else src_a.significand >> 6
    b = (src_b.significand & 15) << 3 if phase & 2 else src_b.significand >> 4
    exponent = src_a.exponent + (src_b.exponent - _BIAS - _PHASE_OFFSETS[phase])
    nonzero = (src_a.exponent > 0) & (src_b.exponent > 0)
    return Summand((src_a.sign * a) * (src_b.sign * b), exponent * nonzero)


def _group_sum(left: Words, right: Words, group: slice, phase: int) -> Summand:
    """Eight products for each element of the result, rounded at their largest exponent."""
    src_b = _operand(left[..., :, group, None])
    src_a = _operand(right[..., None, group, :])
    values, exponents = _product(src_a, src_b, phase)
    largest = exponents.max(axis=-2, keepdims=True)
    total = _round_away(values, largest - exponents).sum(axis=-2, dtype=np.int32)
    return _unless_tiny(Summand(total, largest[..., 0, :]))


def _unless_tiny(term: Summand) -> Summand:
    kept = term.exponent > 0
    return Summand(term.value * kept, term.exponent * kept)


def _add_to_dst(first: Summand, second: Summand, dst: Words, bf16_dst: bool) -> Words:
    """Add two terms to DST. There are no guard bits, and a negative tie rounds up in a term."""
    held = _fields(dst)
    exponent = np.maximum(np.maximum(first.exponent, second.exponent), held.exponent)
    one = _round_up(first.value << _DROPPED_BITS, exponent - first.exponent)
    two = _round_up(second.value << _DROPPED_BITS, exponent - second.exponent)
    old = _round_up(held.significand, exponent - held.exponent)
    if bf16_dst:
        one, two, old = (_round_up(x, _DROPPED_BITS) << _DROPPED_BITS for x in (one, two, old))
    return _normalise(one + two + held.sign * old, exponent, 8 if bf16_dst else 24)


def _normalise(total: Ints, exponent: Ints, kept_bits: int) -> Words:
    """The word for total * 2**(exponent - 150), rounded to `kept_bits` significant bits."""
    magnitude = np.abs(total)
    length = np.frexp(magnitude.astype(np.float64))[1]
    significand = _round_up(magnitude, np.maximum(length - kept_bits, 0))
    significand = significand << (24 - np.minimum(length, kept_bits))
    # If rounding carried, the significand is 2**24: its fraction bits are rightly zero.
    exponent = exponent + length - 24 + (significand >> 24)
    word = np.where(exponent >= 255, INFINITY, (exponent << FRACTION_BITS) | significand & FRACTION)
    signed = word.astype(np.uint32) | (total.view(np.uint32) & SIGN)
    return np.where((total == 0) | (exponent <= 0), np.uint32(0), signed)


def _round_up(values: Ints, bits: Ints | int) -> Ints:
    """Divide by 2**bits, to nearest with ties toward +inf."""
    # Nothing here reaches 2**29, so any longer shift gives the same 0.
    shift = np.minimum(bits, np.int32(30))
    return np.asarray((values + ((1 << shift) >> 1)) >> shift, np.int32)


def _round_away(values: Ints, bits: Ints) -> Ints:
    """Divide by 2**bits, to nearest with ties away from zero."""
    result: Ints = np.sign(values) * _round_up(np.abs(values), bits)
    return result

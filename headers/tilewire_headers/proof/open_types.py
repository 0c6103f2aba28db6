"""Arithmetic on a macro's arguments. Their types are "open": unknowns, just as their values are.

One formula then covers every mix of widths and signs. A value is kept in 64 bits, extended as its
type says, and `int` is taken to have 32.
"""

import operator
from dataclasses import dataclass
from typing import NamedTuple

import z3

from tilewire_headers.proof.integers import (
    COMPARISONS,
    DIVIDES_BY_ZERO,
    DIVISION_OVERFLOWS,
    Number,
    Report,
    convert,
    from_test,
)
from tilewire_headers.proof.logic import Condition, Term, all_of, any_of, choose, negate
from tilewire_headers.reader.types import Integer

WORD = Integer(64)
_INT = Integer(32, signed=True)
_ELEMENT_SHIFT = 2
"""An argument that is a pointer leads to elements of four bytes, which tells it from a number."""
_WRAPPING = {
    "+": operator.add, "-": operator.sub, "*": operator.mul,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class OpenType:
    """A type that the macro's caller chooses. Unless `wide`, `half` or `byte`, it has 32 bits."""

    wide: Condition
    signed: Condition
    """Whether it is signed after the integer promotion."""
    pointer: Condition = False
    byte: Condition = False
    half: Condition = False
    small_signed: Condition = False
    """Whether a type of 8 or 16 bits is signed."""

    def __str__(self) -> str:
        return "the type of an argument"

    def promoted(self) -> "OpenType":
        """The type after the integer promotion."""
        return OpenType(self.wide, self.signed, self.pointer)

    def wrap(self, term: Term) -> Term:
        """A value after conversion to this type."""
        result = term if self.wide is True else choose(self.wide, term, _cut(term, 32, self.signed))
        for small, bits in ((self.half, 16), (self.byte, 8)):
            if small is not False:
                result = choose(small, _cut(term, bits, self.small_signed), result)
        return result

    def size_bytes(self, bits: int) -> Term:
        """Its `sizeof`."""
        one, two, four, eight = (z3.BitVecVal(size, bits) for size in (1, 2, 4, 8))
        return choose(self.byte, one, choose(self.half, two, choose(self.wide, eight, four)))


class OpenNumber(NamedTuple):
    """An integer or pointer whose type is open."""

    term: Term
    type: OpenType

    def bits(self) -> Number:
        """The 64 bits, which convert to any integer type as the value does."""
        return Number(self.term, WORD)


def opened(value: Number | OpenNumber) -> OpenNumber:
    """Convert any integer to an `OpenNumber`, after the integer promotion."""
    if isinstance(value, OpenNumber):
        return OpenNumber(value.term, value.type.promoted())
    ctype = OpenType(value.type.bits > 32, value.type.signed or value.type.bits < 32)
    return OpenNumber(convert(value, WORD).term, ctype)


def common_type(a: OpenType, b: OpenType) -> OpenType:
    """The type that C's usual arithmetic conversions give two promoted operands."""
    both = all_of(a.signed, b.signed)
    signed = choose(a.wide, choose(b.wide, both, a.signed), choose(b.wide, b.signed, both))
    return OpenType(any_of(a.wide, b.wide), signed, any_of(a.pointer, b.pointer))


def open_unary(op: str, operand: OpenNumber, report: Report) -> OpenNumber:
    """`+x`, `-x` or `~x`."""
    term, ctype = opened(operand)
    _refuse(report, ctype.pointer)
    return OpenNumber(term if op == "+" else ctype.wrap(-term if op == "-" else ~term), ctype)


def open_binary(
    op: str, left: OpenNumber, right: OpenNumber, report: Report
) -> Number | OpenNumber:
    """Any binary operator that evaluates both operands. Signed overflow wraps."""
    if op in ("<<", ">>"):
        return _shift(op, left, right, report)
    ctype = common_type(left.type, right.type)
    if op in ("+", "-"):
        return _add(op, left, right, ctype, report)
    if op in _WRAPPING:
        _refuse(report, ctype.pointer)
        return OpenNumber(ctype.wrap(_WRAPPING[op](left.term, right.term)), ctype)
    a, b = ctype.wrap(left.term), ctype.wrap(right.term)
    if op in COMPARISONS:
        unsigned, signed = COMPARISONS[op]
        return from_test(choose(ctype.signed, signed(a, b), unsigned(a, b)), _INT)
    _refuse(report, ctype.pointer)
    least = choose(ctype.wide, z3.BitVecVal(1 << 63, 64), z3.BitVecVal(-1 << 31, 64))
    report("stop", DIVIDES_BY_ZERO, lambda: b == 0, None)
    report("stop", DIVISION_OVERFLOWS, lambda: all_of(ctype.signed, a == least, b == -1), None)
    signed, unsigned = (a / b, z3.UDiv(a, b)) if op == "/" else (z3.SRem(a, b), z3.URem(a, b))
    return OpenNumber(ctype.wrap(choose(ctype.signed, signed, unsigned)), ctype)


def _add(op: str, a: OpenNumber, b: OpenNumber, ctype: OpenType, report: Report) -> OpenNumber:
    first, second = a.type.pointer, b.type.pointer
    both = all_of(first, second)
    _refuse(report, both if op == "+" else all_of(second, negate(first)))
    x = choose(all_of(second, negate(first)), a.term << _ELEMENT_SHIFT, a.term)
    y = choose(all_of(first, negate(second)), b.term << _ELEMENT_SHIFT, b.term)
    term = ctype.wrap(_WRAPPING[op](x, y))
    if op == "-" and both is not False:
        term = choose(both, term >> _ELEMENT_SHIFT, term)
        ctype = OpenType(ctype.wide, any_of(both, ctype.signed), all_of(first, negate(second)))
    return OpenNumber(term, ctype)


def _shift(op: str, left: OpenNumber, count: OpenNumber, report: Report) -> OpenNumber:
    a, ctype = left
    _refuse(report, any_of(ctype.pointer, count.type.pointer))
    n = count.term
    if not (z3.is_bv_value(n) and n.as_long() < 32):
        last = choose(ctype.wide, z3.BitVecVal(63, 64), z3.BitVecVal(31, 64))
        what = "a shift count is outside the width of its operand"
        report("undefined", what, lambda: z3.UGT(count.term, last), None)
        n = n & last  # as the processors do
    if op == "<<":
        return OpenNumber(ctype.wrap(a << n), ctype)
    return OpenNumber(choose(ctype.signed, a >> n, z3.LShR(a, n)), ctype)


def _refuse(report: Report, when: Condition) -> None:
    """Report that the macro does not compile when an operand is a pointer."""
    if when is not False:
        report("invalid", "it does not compile for a pointer", lambda: when, None)


def _cut(term: Term, bits: int, signed: Condition) -> Term:
    low = z3.Extract(bits - 1, 0, term)
    return choose(signed, z3.SignExt(64 - bits, low), z3.ZeroExt(64 - bits, low))

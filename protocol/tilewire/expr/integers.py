"""The integer types of expressions, their operators, and what each operator computes.

Arithmetic wraps, signed arithmetic too. Signed division rounds toward zero, as in C. Where C leaves
a result undefined, it is what RISC-V's divider gives: `x // 0` is all ones and `x % 0` is `x`.
A shift by the type's width or more shifts every bit out.
"""

import operator
from collections.abc import Callable, Mapping
from enum import Enum
from typing import NamedTuple


class IntType(NamedTuple):
    """One of C's `uint32_t`, `int32_t`, `uint64_t` and `int64_t`."""

    bits: int
    signed: bool
    minimum: int
    maximum: int

    def __str__(self) -> str:
        return f"{'' if self.signed else 'u'}int{self.bits}_t"

    def wrap(self, value: int) -> int:
        """The value of this type that has the same low bits."""
        return (value - self.minimum) % (1 << self.bits) + self.minimum

    def holds(self, low: int, high: int) -> bool:
        """Whether it can represent every value from `low` to `high`."""
        return self.minimum <= low and high <= self.maximum


U32, U64 = (IntType(bits, False, 0, 2**bits - 1) for bits in (32, 64))
I32, I64 = (IntType(bits, True, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (32, 64))


def int_type(width_bits: int, signed: bool) -> IntType:
    """The narrowest type for a value of this width and sign."""
    if width_bits <= U32.bits:
        return I32 if signed else U32
    return I64 if signed else U64


class Op(Enum):
    """What a node does. An operator's value is its spelling in C."""

    CONST = "const"
    VAR = "var"
    NAMED = "named"
    """Its one argument, under the name of the effective value that it computes."""
    CAST = "cast"
    """Its one argument converted to the node's type, as a cast in C converts it."""
    ADD = "+"
    SUB = "-"
    MUL = "*"
    DIV = "/"
    MOD = "%"
    AND = "&"
    OR = "|"
    XOR = "^"
    SHL = "<<"
    SHR = ">>"
    EQ = "=="
    NE = "!="
    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="
    MUL_FITS = "mul_fits"
    """Whether the exact product of its two arguments fits their type."""
    NOT = "!"
    BOTH = "&&"
    EITHER = "||"
    IF = "?"

    __hash__ = object.__hash__  # Enum's own is written in Python, and nodes hash it constantly


def divide(left: int, right: int) -> int:
    """The quotient, rounded toward zero. It is -1 if `right` is 0."""
    if not right:
        return -1
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def remainder(left: int, right: int) -> int:
    """The remainder of `divide`. It has the sign of `left`, and is `left` if `right` is 0."""
    return left - divide(left, right) * right


ARITHMETIC: Mapping[Op, Callable[[int, int], int]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: divide,
    Op.MOD: remainder,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHL: lambda a, b: a << min(b, U64.bits),
    Op.SHR: operator.rshift,
}
"""Each arithmetic operator on unbounded integers, that is, before the result wraps."""
COMPARISONS: Mapping[Op, Callable[[int, int], bool]] = {
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.GT: operator.gt,
    Op.GE: operator.ge,
    Op.MUL_FITS: lambda a, b: a * b <= U32.maximum,
}


def compute(op: Op, left: int, right: int, kind: IntType) -> int:
    """An operator's result on two values of one type. A comparison gives a bool."""
    if op is Op.MUL_FITS:
        return kind.holds(left * right, left * right)
    if op in COMPARISONS:
        return COMPARISONS[op](left, right)
    return kind.wrap(ARITHMETIC[op](left, right))


def result_range(
    op: Op, kind: IntType, lefts: tuple[int, int], rights: tuple[int, int]
) -> tuple[int, int]:
    """Bounds on an operator's result before it wraps, from each operand's (least, greatest).

    The bounds need not be tight. If they fit `kind`, then the operation cannot wrap.
    """
    left, right = lefts[1], rights[1]
    constant = right if rights[0] == right else 0  # 0 also if the right operand varies
    if op in (Op.ADD, Op.MUL, Op.SHL) or (kind.signed and op in (Op.SUB, Op.SHR)):
        corners = [ARITHMETIC[op](a, b) for a in lefts for b in rights]
        return min(corners), max(corners)
    if kind.signed:
        if op is Op.AND and rights[0] >= 0:
            return 0, right
        overflows = op is Op.DIV and lefts[0] == kind.minimum and rights[0] <= -1 <= right
        return kind.minimum, kind.maximum + 1 if overflows else kind.maximum
    match op:
        case Op.DIV:
            return 0, left // constant if constant else kind.maximum
        case Op.MOD:
            return 0, min(left, constant - 1) if constant else left
        case Op.AND:
            return 0, min(left, right)
        case Op.OR | Op.XOR:
            return 0, (1 << max(left, right).bit_length()) - 1
        case Op.SHR:
            return 0, left >> constant
        case _:  # a subtraction, which may go below zero
            return -1, kind.maximum

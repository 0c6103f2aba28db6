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


class Operator(Enum):
    """What a node of an expression does. The value of `ADD` and its like is the spelling in C."""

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


ARITHMETIC: Mapping[Operator, Callable[[int, int], int]] = {
    Operator.ADD: operator.add,
    Operator.SUB: operator.sub,
    Operator.MUL: operator.mul,
    Operator.DIV: divide,
    Operator.MOD: remainder,
    Operator.AND: operator.and_,
    Operator.OR: operator.or_,
    Operator.XOR: operator.xor,
    Operator.SHL: lambda a, b: a << min(b, U64.bits),
    Operator.SHR: operator.rshift,
}
"""Each arithmetic operator on unbounded integers, that is, before the result wraps."""
COMPARISONS: Mapping[Operator, Callable[[int, int], bool]] = {
    Operator.EQ: operator.eq,
    Operator.NE: operator.ne,
    Operator.LT: operator.lt,
    Operator.LE: operator.le,
    Operator.GT: operator.gt,
    Operator.GE: operator.ge,
    Operator.MUL_FITS: lambda a, b: a * b <= U32.maximum,
}


def compute(op: Operator, left: int, right: int, kind: IntType) -> int:
    """An operator's result on two values of one type. A comparison gives a bool."""
    if op is Operator.MUL_FITS:
        return kind.holds(left * right, left * right)
    if op in COMPARISONS:
        return COMPARISONS[op](left, right)
    return kind.wrap(ARITHMETIC[op](left, right))


def result_range(
    op: Operator, kind: IntType, lefts: tuple[int, int], rights: tuple[int, int]
) -> tuple[int, int]:
    """Bounds on an operator's result before it wraps, from each operand's (least, greatest).

    The bounds need not be tight. If they fit `kind`, then the operation cannot wrap.
    """
    left, right = lefts[1], rights[1]
    constant = right if rights[0] == right else 0  # 0 also if the right operand varies
    if op in (Operator.ADD, Operator.MUL, Operator.SHL) or (
        kind.signed and op in (Operator.SUB, Operator.SHR)
    ):
        corners = [ARITHMETIC[op](a, b) for a in lefts for b in rights]
        return min(corners), max(corners)
    if kind.signed:
        if op is Operator.AND and rights[0] >= 0:
            return 0, right
        overflows = op is Operator.DIV and lefts[0] == kind.minimum and rights[0] <= -1 <= right
        return kind.minimum, kind.maximum + 1 if overflows else kind.maximum
    match op:
        case Operator.DIV:
            return 0, left // constant if constant else kind.maximum
        case Operator.MOD:
            return 0, min(left, constant - 1) if constant else left
        case Operator.AND:
            return 0, min(left, right)
        case Operator.OR | Operator.XOR:
            return 0, (1 << max(left, right).bit_length()) - 1
        case Operator.SHR:
            return 0, left >> constant
        case _:  # a subtraction, which may go below zero
            return -1, kind.maximum

"""C's integer arithmetic on bit-vectors: promotions, conversions, and where it goes wrong."""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

import z3

from tilewire_headers.proof.logic import Condition, Term, all_of, any_of, choose, negate
from tilewire_headers.reader.types import BOOL, Integer

EventKind = Literal["undefined", "overflow", "stop", "invalid", "wrap", "mask", "unmodelled"]
"""What may happen on the way through a function.

- undefined: C gives the operation no meaning.
- overflow: a signed result does not fit. C gives it no meaning either, and here it wraps.
- stop: the program ends, as at a failed `assert` or a division by zero.
- invalid: a macro does not compile for arguments of these types.
- wrap, mask: an unsigned operation drops bits.
- unmodelled: the executor gives up on the path, which is no fault of the header.
"""
Report = Callable[[EventKind, str, Callable[[], Condition], Term], None]
"""A callback for events. It takes the kind, a description, the lazy condition and the result."""

SIGNED_SHIFT = "a signed left shift overflows"
"""Undefined in C, though GCC and Clang define it to wrap."""
DIVIDES_BY_ZERO = "it divides by zero"
DIVISION_OVERFLOWS = "a signed division overflows"

_ADD_SUB_MUL = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
COMPARISONS = {
    "==": (operator.eq, operator.eq),
    "!=": (operator.ne, operator.ne),
    "<": (z3.ULT, operator.lt),
    "<=": (z3.ULE, operator.le),
    ">": (z3.UGT, operator.gt),
    ">=": (z3.UGE, operator.ge),
}
_NOUNS = {"+": "addition", "-": "subtraction", "*": "multiplication"}


class Number(NamedTuple):
    """An integer value."""

    term: Term
    type: Integer
    known: int | None = None
    """Its value, if that is the same for every input."""
    test: Condition = None
    """The condition that it stands for, if it is the 0 or 1 of a comparison."""

    def truth(self) -> Condition:
        """Whether it is not zero."""
        if self.known is not None:
            return self.known != 0
        return self.term != 0 if self.test is None else self.test


@lru_cache(maxsize=4096)
def constant(value: int, ctype: Integer) -> Number:
    """The number for a known value, converted to a type."""
    value = ctype.wrap(value)
    return Number(z3.BitVecVal(value, ctype.bits), ctype, value)


def from_test(test: Condition, ctype: Integer) -> Number:
    """The number that is 1 where a condition holds, and 0 elsewhere."""
    if isinstance(test, bool):
        return constant(test, ctype)
    return Number(z3.If(test, constant(1, ctype).term, constant(0, ctype).term), ctype, None, test)


def convert(number: Number, to: Integer) -> Number:
    """Convert as C does. A value out of range of a signed type wraps, as GCC and Clang define."""
    if number.type == to:
        return number
    if number.known is not None:
        return constant(number.known, to)
    if to.boolean or (number.test is not None and to.bits > 1):
        return from_test(number.truth(), to)
    return Number(resize(number.term, number.type.signed, to.bits), to)


def resize(term: Term, signed: bool, bits: int) -> Term:
    """Truncate or extend a bit-vector."""
    extra = bits - term.size()
    if extra <= 0:
        return z3.Extract(bits - 1, 0, term) if extra else term
    return z3.SignExt(extra, term) if signed else z3.ZeroExt(extra, term)


def select(condition: Condition, then: Number, otherwise: Number) -> Number:
    """The number `then` where the condition holds, else `otherwise`. Both have the same type."""
    if isinstance(condition, bool):
        return then if condition else otherwise
    if then is otherwise or (then.known is not None and then.known == otherwise.known):
        return then
    if then.type == BOOL:
        return from_test(choose(condition, then.truth(), otherwise.truth()), BOOL)
    return Number(z3.If(condition, then.term, otherwise.term), then.type)


class IntegerOperators:
    """C's integer operators, for a target whose `int` is `int_type`.

    With `saturate`, unsigned results stick at their bounds. That is not C: it shows what a
    function would decide if nothing wrapped. With `masks`, a shift whose count is too large takes
    the count's low bits, as the processors do.
    """

    def __init__(
        self, int_type: Integer, report: Report, *, saturate: bool = False, masks: bool = False
    ) -> None:
        self.int, self.report, self.saturate, self.masks = int_type, report, saturate, masks

    def promoted(self, ctype: Integer) -> Integer:
        """The type after C's integer promotion."""
        return self.int if ctype.bits < self.int.bits else ctype

    def common(self, left: Integer, right: Integer) -> Integer:
        """The type that C's usual arithmetic conversions give two operands."""
        return max(self.promoted(left), self.promoted(right), key=lambda t: (t.bits, not t.signed))

    def unary(self, op: str, operand: Number) -> Number:
        """`+x`, `-x`, `~x` or `!x`."""
        if op == "!":
            return from_test(negate(operand.truth()), self.int)
        value = convert(operand, self.promoted(operand.type))
        if op == "-":
            return self.binary("-", constant(0, value.type), value)
        return value if op == "+" else folded(~value.term, value.type, value)

    def binary(self, op: str, left: Number, right: Number) -> Number:
        """Any binary operator that evaluates both operands."""
        if op in ("<<", ">>"):
            return self._shift(op, convert(left, self.promoted(left.type)), right)
        ctype = self.common(left.type, right.type)
        left, right = convert(left, ctype), convert(right, ctype)
        if op in COMPARISONS:
            unsigned, signed = COMPARISONS[op]
            if left.known is not None and right.known is not None:
                return constant(signed(left.known, right.known), self.int)
            compare = signed if ctype.signed else unsigned
            return from_test(compare(left.term, right.term), self.int)
        if op in _ADD_SUB_MUL:
            return self._add_sub_mul(op, left, right)
        if op in _BITWISE:
            return self._bitwise(op, left, right)
        return self._divide(op, left, right)

    def cast(self, number: Number, to: Integer) -> Number:
        """Convert a number, and report a "mask" event if the conversion may drop bits."""
        result = convert(number, to)
        if result.known is None and 1 < to.bits < number.type.bits:
            self.report(
                "mask",
                f"the conversion to {to}",
                lambda: convert(result, number.type).term != number.term,
                result.term,
            )
        return result

    def _add_sub_mul(self, op: str, left: Number, right: Number) -> Number:
        ctype, a, b = left.type, left.term, right.term
        result = folded(_ADD_SUB_MUL[op](a, b), ctype, left, right)

        def overflows() -> Condition:
            if left.known is not None and right.known is not None:
                return _ADD_SUB_MUL[op](left.known, right.known) != result.known
            if not ctype.signed and op != "*":
                return z3.ULT(result.term, a) if op == "+" else z3.ULT(a, b)
            wide = ctype.bits * 2 if op == "*" else ctype.bits + 1
            exact = _ADD_SUB_MUL[op](resize(a, ctype.signed, wide), resize(b, ctype.signed, wide))
            return exact != resize(resize(exact, False, ctype.bits), ctype.signed, wide)

        if ctype.signed:
            self.report("overflow", f"a signed {_NOUNS[op]} overflows", overflows, result.term)
        elif result.known is None:
            self.report("wrap", f"the {ctype.bits}-bit {_NOUNS[op]}", overflows, result.term)
            if self.saturate:
                return select(overflows(), constant(0 if op == "-" else -1, ctype), result)
        return result

    def _bitwise(self, op: str, left: Number, right: Number) -> Number:
        result = folded(_BITWISE[op](left.term, right.term), left.type, left, right)
        value, mask = (right, left.known) if right.known is None else (left, right.known)
        if op == "&" and result.known is None and mask and mask > 0 and mask & (mask + 1) == 0:
            self.report(
                "mask", f"the mask {mask:#x}", lambda: result.term != value.term, result.term
            )
        return result

    def _divide(self, op: str, left: Number, right: Number) -> Number:
        ctype, a, b = left.type, left.term, right.term
        if ctype.signed:
            term = a / b if op == "/" else z3.SRem(a, b)
            least = constant(1 << ctype.bits - 1, ctype)
            self.report(
                "stop",
                DIVISION_OVERFLOWS,
                lambda: all_of(
                    self.binary("==", left, least).truth(),
                    self.binary("==", right, constant(-1, ctype)).truth(),
                ),
                term,
            )
        else:
            term = z3.UDiv(a, b) if op == "/" else z3.URem(a, b)
        self.report("stop", DIVIDES_BY_ZERO, lambda: negate(right.truth()), term)
        return folded(term, ctype, left, right)

    def _shift(self, op: str, left: Number, count: Number) -> Number:
        ctype, a = left.type, left.term
        count = convert(count, self.promoted(count.type))
        n = convert(count, ctype).term
        if self.masks and not (count.known is not None and 0 <= count.known < ctype.bits):
            n = n & ctype.bits - 1
        term = a << n if op == "<<" else a >> n if ctype.signed else z3.LShR(a, n)
        result = folded(term, ctype, left, count)
        width = constant(ctype.bits, Integer(count.type.bits))
        self.report(
            "undefined",
            f"a shift count is outside 0..{ctype.bits - 1}",
            lambda: self.binary(">=", count, width).truth(),
            term,
        )
        if op == ">>":
            return result
        if ctype.signed:
            self.report(
                "overflow",
                SIGNED_SHIFT,
                lambda: any_of(a < 0, term < 0, z3.LShR(term, n) != a),
                term,
            )
        elif result.known is None:
            for kind in ("wrap", "mask"):
                self.report(kind, "the left shift", lambda: z3.LShR(term, n) != a, term)
            if self.saturate:
                return select(z3.LShR(term, n) != a, constant(-1, ctype), result)
        return result


def folded(term: Term, ctype: Integer, *operands: Number) -> Number:
    """The result of an operation, folded to a constant if all its operands are known."""
    if all(operand.known is not None for operand in operands):
        return constant(z3.simplify(term).as_long(), ctype)
    return Number(term, ctype)

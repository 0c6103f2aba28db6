"""How a Python operator on symbolic values becomes a typed node, and which mixtures are refused.

The conversions are C's. Where C would silently give something that the Python does not say, such
as -1 > 1u, the expression is refused, and the message names the cast to write.
"""

from functools import cache

from tilewire.expr import nodes as e
from tilewire.expr.integers import int_type
from tilewire.expr.nodes import Expr, Operator
from tilewire.expr.wrapping import exact

_SHIFTS = (Operator.SHL, Operator.SHR)
_BITWISE = (Operator.AND, Operator.OR, Operator.XOR)


def operation(op: Operator, left: Expr, right: Expr) -> Expr:
    """The node for `left op right`. Raises ValueError where C's conversions would surprise."""
    if op not in _SHIFTS and left.type is not right.type:
        kind = e.common_type(left, right)
        changes_a_value = not kind.signed and min(left.low, right.low) < 0
        if changes_a_value and (op in e.COMPARISONS or op in (Operator.DIV, Operator.MOD)):
            raise ValueError(
                f"`{op.value}` has a signed side and a {kind} side, and C would take a negative "
                "value for a huge one; cast a side with int64(x) or uint64(x)"
            )
        if op is Operator.AND and any(_is_narrow_complement(side, kind) for side in (left, right)):
            raise ValueError(
                "`& ~x` with a 32-bit x clears the upper half of a 64-bit value; write ~uint64(x)"
            )
        if any(side.type.bits < kind.bits and _has_lossy_shift(side) for side in (left, right)):
            raise ValueError(
                "a 32-bit `x << n` can lose its high bits before it meets a 64-bit value; write "
                "uint64(x) << n or int64(x) << n, or cast the result if it is meant to lose them"
            )
    return e.binary(op, left, right)


@cache
def _has_lossy_shift(value: Expr) -> bool:
    """Whether a value is or contains a left shift that can lose bits, as `(1 << n) - 1` does."""
    if value.op in (Operator.ADD, Operator.SUB, Operator.OR, Operator.XOR):
        return any(map(_has_lossy_shift, value.args))
    return value.op is Operator.SHL and e.may_wrap(value)


def _is_narrow_complement(mask: Expr, kind: e.IntType) -> bool:
    """Whether `mask` is a 32-bit `~x` that is about to be widened, with zeros, to `kind`."""
    return (
        kind.bits > e.WORD_BITS and mask.op is Operator.XOR and mask.args[1] is e.const(e.WORD_MAX)
    )


@cache
def with_literal(op: Operator, value: Expr, literal: int, *, reflected: bool) -> Expr:
    """The node for `value op literal`, or for `literal op value` if `reflected`."""
    if op in _SHIFTS and not reflected:
        return _shifted(op, value, literal)
    if op in e.COMPARISONS:
        _refuse_test_for_wrapping(op, value, literal)
    if op in _SHIFTS:
        constant = e.const(literal)
        bits = max(constant.type.bits, value.type.bits)
        return e.binary(op, e.cast(constant, int_type(bits, literal < 0)), value)
    constant = _literal(op, literal, value.type)
    return operation(op, constant, value) if reflected else operation(op, value, constant)


def _literal(op: Operator, literal: int, beside: e.IntType) -> Expr:
    """A Python int as a constant of the other operand's type, or of a wider type if need be."""
    if beside.holds(literal, literal):
        return e.const(literal, beside)
    if literal < 0 and not beside.signed:
        if op is Operator.AND and literal >= -beside.maximum - 1:  # `~MASK` is negative in Python
            return e.const(beside.wrap(literal), beside)
        raise ValueError(
            f"{literal} is not an unsigned {beside.bits}-bit value; "
            f"for signed arithmetic write int{beside.bits}(x)"
        )
    is_signed = beside.signed and op not in _BITWISE and literal <= e.I64.maximum
    return e.const(literal, e.I64 if is_signed else None)


def _shifted(op: Operator, value: Expr, count: int) -> Expr:
    """The node for a shift by a literal count."""
    if not 0 <= count < e.U64.bits:
        raise ValueError(f"a shift by {count} leaves no bit of any value")
    if count >= value.type.bits:
        if op is Operator.SHL:  # as in `high << 32 | low`, which can only mean 64 bits
            value = e.cast(value, int_type(e.U64.bits, value.type.signed))
        elif exact(value) is not e.TRUE:
            raise ValueError(
                f"a {value.type} result has wrapped before `>> {count}`; cast an operand first, "
                "as in uint64(a) * b"
            )
    return e.binary(op, value, e.const(count))


def _refuse_test_for_wrapping(op: Operator, value: Expr, limit: int) -> None:
    """Refuse a comparison such as `a - b >= 0` or `a + b <= 0xFFFFFFFF`.

    It reads as a guard against wrapping, but the value has already wrapped, so it can never fail.
    """
    kind = value.type
    if limit == 0 and op in (Operator.GE, Operator.LT) and not kind.signed:
        if any(node.op is Operator.SUB for node in e.nodes(value)):
            raise ValueError("a difference wraps, so is never below 0; compare its two sides")
        if any(node.low < 0 for node in e.nodes(value)):
            raise ValueError(f"this is a {kind}, so is never below 0; cast with int64(x)")
    is_above = limit > kind.maximum or (limit == kind.maximum and op in (Operator.LE, Operator.GT))
    is_below = limit < kind.minimum or (limit == kind.minimum and op in (Operator.GE, Operator.LT))
    if (is_above or (is_below and kind.signed)) and exact(value) is not e.TRUE:
        raise ValueError(
            f"a {kind} result wraps, so is never {'above' if is_above else 'below'} {limit:#x}; "
            "use no_wrap(x), or cast an operand first, as in uint64(a) * b"
        )

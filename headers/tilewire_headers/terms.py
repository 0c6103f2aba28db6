"""Translate a schema's expressions into Z3 terms, for the proofs of `check` and `evolve`."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import z3

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Operator

_FUNCTIONS: Mapping[Operator, Callable[..., Any]] = {
    Operator.NAMED: lambda value: value,
    Operator.ADD: operator.add,
    Operator.SUB: operator.sub,
    Operator.MUL: operator.mul,
    Operator.DIV: z3.UDiv,
    Operator.MOD: z3.URem,
    Operator.AND: operator.and_,
    Operator.OR: operator.or_,
    Operator.XOR: operator.xor,
    Operator.SHL: operator.lshift,
    Operator.SHR: z3.LShR,
    Operator.EQ: operator.eq,
    Operator.NE: operator.ne,
    Operator.LT: z3.ULT,
    Operator.LE: z3.ULE,
    Operator.GT: z3.UGT,
    Operator.GE: z3.UGE,
    Operator.NOT: z3.Not,
    Operator.BOTH: z3.And,
    Operator.EITHER: z3.Or,
    Operator.IF: z3.If,
}
_SIGNED_FUNCTIONS: Mapping[Operator, Callable[..., Any]] = {
    **_FUNCTIONS,
    # SMT-LIB divides a negative number by zero to 1, and an expression to all ones.
    Operator.DIV: lambda a, b: z3.If(b == 0, z3.BitVecVal(-1, a.size()), a / b),
    Operator.MOD: z3.SRem,
    Operator.SHR: operator.rshift,
    Operator.LT: operator.lt,
    Operator.LE: operator.le,
    Operator.GT: operator.gt,
    Operator.GE: operator.ge,
}


def resized(term: Any, bits: int, *, signed: bool) -> Any:
    """A bit vector that is truncated or extended to this width."""
    if bits <= term.size():
        return term if bits == term.size() else z3.Extract(bits - 1, 0, term)
    return (z3.SignExt if signed else z3.ZeroExt)(bits - term.size(), term)


def _product_fits(left: Any, right: Any, kind: e.IntType) -> Any:
    left, right = (resized(side, 2 * kind.bits, signed=kind.signed) for side in (left, right))
    if kind.signed:
        return z3.And(left * right >= kind.minimum, left * right <= kind.maximum)
    return z3.ULE(left * right, kind.maximum)


def _operation(node: Expr, args: list[Any]) -> Any:
    kind = node.args[0].type
    function = (_SIGNED_FUNCTIONS if kind.signed else _FUNCTIONS).get(node.op)
    if node.op is Operator.CAST:
        return resized(args[0], node.type.bits, signed=kind.signed)
    if function is None:
        return _product_fits(args[0], args[1], kind)
    if node.op in (Operator.SHL, Operator.SHR) and node.args[1].type.bits != kind.bits:
        value, count = resized(args[0], 64, signed=kind.signed), resized(args[1], 64, signed=False)
        return resized(function(value, count), kind.bits, signed=kind.signed)
    return function(*args)


def to_z3(root: Expr, inputs: Mapping[Any, Any] = {}) -> Any:
    """A Bool for a condition, else a vector as wide as the expression's type.

    `inputs` gives the term of an input, as wide as its type. Any other becomes a constant of its
    own name, which nothing limits to the input's range.
    """

    def visit(node: Expr, args: list[Any]) -> Any:
        value, bits = node.bound, node.type.bits
        if node.op is Operator.VAR:
            return inputs[node.name] if node.name in inputs else z3.BitVec(node.name, bits)
        if node.op is Operator.CONST:
            return z3.BoolVal(bool(value)) if node.is_bool else z3.BitVecVal(value, bits)
        return _operation(node, args)

    return e.fold(root, visit)

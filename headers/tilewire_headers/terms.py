"""A schema's expressions as Z3 terms."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import z3

from tilewire.expr import nodes as e
from tilewire.expr.nodes import WORD_BITS, WORD_MAX, Expr, Op


def _product_fits(left: Any, right: Any) -> Any:
    return z3.ULE(z3.ZeroExt(WORD_BITS, left) * z3.ZeroExt(WORD_BITS, right), WORD_MAX)


_FUNCTIONS: Mapping[Op, Callable[..., Any]] = {
    Op.NAMED: lambda value: value,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: z3.UDiv,
    Op.MOD: z3.URem,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHL: operator.lshift,
    Op.SHR: z3.LShR,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: z3.ULT,
    Op.LE: z3.ULE,
    Op.GT: z3.UGT,
    Op.GE: z3.UGE,
    Op.MUL_FITS: _product_fits,
    Op.NOT: z3.Not,
    Op.BOTH: z3.And,
    Op.EITHER: z3.Or,
    Op.IF: z3.If,
}


def to_z3(root: Expr, inputs: Mapping[Any, Any] = {}) -> Any:
    """A Bool for a condition, else a 32-bit vector.

    `inputs` gives the 32-bit term of an input. Any other becomes a constant of its own name, which
    nothing limits to the input's bound.
    """

    def visit(node: Expr, args: list[Any]) -> Any:
        if node.op is Op.VAR:
            return inputs[node.name] if node.name in inputs else z3.BitVec(node.name, WORD_BITS)
        if node.op is Op.CONST:
            value = node.bound
            return z3.BoolVal(bool(value)) if node.is_bool else z3.BitVecVal(value, WORD_BITS)
        return _FUNCTIONS[node.op](*args)

    return e.fold(root, visit)

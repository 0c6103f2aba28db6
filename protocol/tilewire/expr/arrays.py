"""Expressions on NumPy arrays, one element for each block."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import WORD_MAX, Expr, Input, Op

Array = NDArray[Any]

_FUNCTIONS: Mapping[Op, Callable[..., Any]] = {
    Op.NAMED: lambda value: value,
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: lambda a, b: np.where(b == 0, np.uint32(WORD_MAX), a // b),
    Op.MOD: lambda a, b: a - a // b * b,  # NumPy's x // 0 is 0, and its // is far faster than %
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.SHL: np.left_shift,
    Op.SHR: np.right_shift,
    Op.EQ: np.equal,
    Op.NE: np.not_equal,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.GT: np.greater,
    Op.GE: np.greater_equal,
    Op.MUL_FITS: lambda a, b: np.multiply(a, b, dtype=np.uint64) <= WORD_MAX,
    Op.NOT: np.logical_not,
    Op.BOTH: np.logical_and,
    Op.EITHER: np.logical_or,
    Op.IF: np.where,
}


def evaluate_arrays(
    root: Expr, inputs: Callable[[Input], Array], done: dict[Expr, Any] | None = None
) -> Array:
    """`root` on the uint32 arrays that `inputs` gives by name. `done` keeps shared parts."""

    def visit(node: Expr, args: list[Any]) -> Any:
        if node.op is Op.VAR:
            return inputs(node.name)
        if node.op is Op.CONST:
            return np.bool_(node.bound) if node.is_bool else np.uint32(node.bound)
        return _FUNCTIONS[node.op](*args)

    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(e.fold(root, visit, done))


def unsigned(name: str, values: object, bound: int) -> Array:
    """Integers as uint32. Any outside 0..bound is refused by its index, never masked."""
    array = np.asarray(values)
    if array.dtype.kind not in "biu" and array.size:
        raise InputError(f"{name} must hold integers of at most 32 bits, not {array.dtype}")
    if array.size and not 0 <= int(array.min()) <= int(array.max()) <= bound:
        flat = array.ravel()
        at = int(np.flatnonzero((flat < 0) | (flat > bound))[0])
        raise InputError(f"{name}[{at}] = {flat[at]} is outside 0..{bound}")
    return array.astype(np.uint32, copy=False)

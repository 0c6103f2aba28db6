"""Evaluate expressions on NumPy arrays that have one element for each block."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, InputName, Operator

Array = NDArray[Any]

UFUNCS: Mapping[Operator, np.ufunc] = {
    Operator.ADD: np.add,
    Operator.SUB: np.subtract,
    Operator.MUL: np.multiply,
    Operator.AND: np.bitwise_and,
    Operator.OR: np.bitwise_or,
    Operator.XOR: np.bitwise_xor,
    Operator.EQ: np.equal,
    Operator.NE: np.not_equal,
    Operator.LT: np.less,
    Operator.LE: np.less_equal,
    Operator.GT: np.greater,
    Operator.GE: np.greater_equal,
    Operator.NOT: np.logical_not,
    Operator.BOTH: np.logical_and,
    Operator.EITHER: np.logical_or,
}
"""The operators that are a single NumPy call for operands of any type."""
_DTYPES = {e.U32: np.uint32, e.I32: np.int32, e.U64: np.uint64, e.I64: np.int64}


def dtype_of(node: Expr) -> Any:
    """The NumPy type that holds a node's values."""
    return np.bool_ if node.is_bool else _DTYPES[node.type]


def _remainder(left: Any, right: Any) -> Any:
    if left.dtype.kind == "u":  # NumPy's x // 0 is 0, and its // is far faster than %
        return left - left // right * right
    return np.where(right == 0, left, np.fmod(left, right))


def _quotient(left: Any, right: Any) -> Any:
    whole = left if left.dtype.kind == "u" else left - _remainder(left, right)
    return np.where(right == 0, ~left.dtype.type(0), whole // right)


def _product_fits(left: Any, right: Any, kind: e.IntType) -> Any:
    if kind is e.U32:
        return np.multiply(left, right, dtype=np.uint64) <= kind.maximum
    product = np.multiply(np.asarray(left).astype(object), np.asarray(right).astype(object))
    return np.asarray((kind.minimum <= product) & (product <= kind.maximum), np.bool_)


def apply(node: Expr, args: Sequence[Any]) -> Any:
    """Compute a node's values from its arguments' values. The node must not be an input."""
    match node.op:
        case Operator.CONST:
            return dtype_of(node)(node.bound)
        case Operator.NAMED:
            return args[0]
        case Operator.CAST:
            return args[0].astype(dtype_of(node))
        case Operator.IF:
            return np.where(*args)
        case Operator.DIV:
            return _quotient(*args)
        case Operator.MOD:
            return _remainder(*args)
        case Operator.MUL_FITS:
            return _product_fits(args[0], args[1], node.args[0].type)
        case Operator.SHL | Operator.SHR:
            value, count = args
            if node.args[1].type is not node.type:
                count = np.minimum(count, count.dtype.type(node.type.bits)).astype(value.dtype)
            return (np.left_shift if node.op is Operator.SHL else np.right_shift)(value, count)
        case _:
            return UFUNCS[node.op](*args)


def evaluate_arrays(
    root: Expr, inputs: Callable[[InputName], Array], done: dict[Expr, Any] | None = None
) -> Array:
    """Evaluate `root`. `inputs` gives the array for each input's name.

    The caller must have checked that the values are within each input's range. Pass the same `done`
    to several calls, and the nodes that their expressions share are computed once.
    """

    def visit(node: Expr, args: list[Any]) -> Any:
        if node.op is Operator.VAR:
            return np.asarray(inputs(node.name)).astype(dtype_of(node), copy=False)
        return apply(node, args)

    with np.errstate(all="ignore"):
        return np.asarray(e.fold(root, visit, done))


def as_array(name: str, values: object) -> Array:
    """The caller's values as a NumPy array. `name` is what an error calls them."""
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths") from error


def integers(name: str, values: object, low: int, high: int) -> Array:
    """The caller's values as an array of integers from `low` to `high`.

    A value outside that range is never masked. The error gives `name` and the value's index.
    """
    array = as_array(name, values)
    if array.dtype.kind == "f" and isinstance(values, list | tuple):
        array = np.asarray(values, object)  # NumPy takes [1, 2**63] for floats
    is_integers = array.dtype.kind in "biu" or (
        array.dtype.kind == "O" and all(isinstance(item, int) for item in array.flat)
    )
    if array.size and not is_integers:
        raise InputError(f"{name} must hold integers, not {np.asarray(values).dtype}")
    limits = np.iinfo(array.dtype) if array.dtype.kind in "iu" else None
    may_be_low = limits is None or limits.min < low
    may_be_high = limits is None or limits.max > high
    if array.size and (
        (may_be_low and int(array.min()) < low) or (may_be_high and int(array.max()) > high)
    ):
        flat = array.ravel().astype(object)
        at = int(np.flatnonzero((flat < low) | (flat > high))[0])
        raise InputError(f"{name}[{at}] = {flat[at]} is outside {low}..{high}")
    return array

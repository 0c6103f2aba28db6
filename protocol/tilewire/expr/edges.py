"""The input values at which an expression is likely to change its answer."""

from tilewire.expr.nodes import Expr, Op, nodes


def edge_values(*roots: Expr, maximum: int | None = None) -> set[int]:
    """Each constant and its two neighbours, which the caller wraps or cuts to its own range.

    With `maximum`, the set also has the value at which adding each constant first passes it.
    """
    constants = {node.bound for node in nodes(*roots) if node.op is Op.CONST}
    wrapping = set() if maximum is None else {maximum + 1 - value for value in constants}
    return wrapping | {value + step for value in constants for step in (-1, 0, 1)}

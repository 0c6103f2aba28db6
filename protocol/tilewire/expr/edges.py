"""Find the input values at which an expression is likely to change its result, for tests."""

from tilewire.expr.nodes import Expr, Operator, nodes


def edge_values(*roots: Expr, maximum: int | None = None) -> set[int]:
    """Each constant in the expressions, and that constant plus and minus one.

    The values may lie outside a field's range, so the caller must wrap or drop those. With
    `maximum`, the set also has, for each constant, the least value whose sum with it exceeds
    `maximum`.
    """
    constants = {node.bound for node in nodes(*roots) if node.op is Operator.CONST}
    wrapping = set() if maximum is None else {maximum + 1 - value for value in constants}
    return wrapping | {value + step for value in constants for step in (-1, 0, 1)}

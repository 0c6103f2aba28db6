"""Work out the condition under which an expression does not wrap. `no_wrap` is built on this."""

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Operator


def exact(root: Expr) -> Expr:
    """The condition under which no operation or cast that `root` evaluates wraps.

    Only the side of an `if`, `and` or `or` that is really evaluated counts.
    """
    done: dict[Expr, Expr] = {}

    def visit(node: Expr, exact_args: list[Expr]) -> Expr:
        if node.op is Operator.IF:
            return e.both(exact_args[0], e.choose(node.args[0], *exact_args[1:]))
        if node.op in (Operator.BOTH, Operator.EITHER):
            skips_right = e.negate(node.args[0]) if node.op is Operator.BOTH else node.args[0]
            return e.both(exact_args[0], e.either(skips_right, exact_args[1]))
        if sides := _base_and_offset(node):
            return e.all_of([*(done[side] for side in sides), _moves_as_signed(node, *sides)])
        return e.all_of([*exact_args, _step_is_exact(node)])

    return e.fold(root, visit, done)


def _base_and_offset(node: Expr) -> tuple[Expr, Expr] | None:
    """For an unsigned base plus or minus a signed offset: (base, offset before its cast).

    C converts a negative offset to a huge unsigned value, but that is not the wrapping which users
    ask about.
    """
    if node.op not in (Operator.ADD, Operator.SUB) or node.type.signed:
        return None
    orders = [node.args, node.args[::-1]] if node.op is Operator.ADD else [node.args]
    for base, offset in orders:
        uncast = offset.args[0] if offset.op is Operator.CAST else offset
        if uncast.type.signed and uncast.type.bits <= node.type.bits:
            return base, uncast
    return None


def _moves_as_signed(node: Expr, base: Expr, offset: Expr) -> Expr:
    """Whether `base + offset` or `base - offset` moved in the direction of the offset's sign."""
    moved = e.binary(Operator.GE if node.op is Operator.ADD else Operator.LE, node, base)
    return e.choose(e.binary(Operator.GE, offset, e.ZERO), moved, e.negate(moved))


def _step_is_exact(node: Expr) -> Expr:
    """The condition under which this one operation does not wrap, whatever its arguments did."""
    if node.op is Operator.CAST:
        return _within(node.args[0], node.type)
    if node.op not in e.ARITHMETIC or not e.may_wrap(node):
        return e.TRUE
    left, right = node.args
    match node.op:
        case Operator.ADD | Operator.SUB if node.type.signed:
            return _moves_as_signed(node, left, right)
        case Operator.ADD:
            return e.binary(Operator.GE, node, left)
        case Operator.SUB:
            return e.binary(Operator.GE, left, right)
        case Operator.MUL if Operator.CONST in (left.op, right.op) and not node.type.signed:
            factor, other = (left, right) if left.op is Operator.CONST else (right, left)
            return e.binary(Operator.LE, other, e.const(node.type.maximum // factor.bound))
        case Operator.MUL:
            return e.binary(Operator.MUL_FITS, left, right)
        case Operator.DIV:
            is_least = e.binary(Operator.EQ, left, e.const(node.type.minimum))
            return e.negate(e.both(is_least, e.binary(Operator.EQ, right, e.const(-1))))
        case _:  # a left shift, which is exact if shifting back restores the value
            return e.binary(Operator.EQ, e.binary(Operator.SHR, node, right), left)


def _within(value: Expr, kind: e.IntType) -> Expr:
    """The condition under which `value` fits the type `kind`."""
    limits = []
    if value.low < kind.minimum:
        limits.append(e.binary(Operator.GE, value, e.const(kind.minimum, value.type)))
    if value.bound > kind.maximum:
        limits.append(e.binary(Operator.LE, value, e.const(kind.maximum, value.type)))
    return e.all_of(limits)

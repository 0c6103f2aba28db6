"""Work out the condition under which an expression does not wrap. `no_wrap` is built on this."""

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Op


def exact(root: Expr) -> Expr:
    """The condition under which no operation or cast that `root` evaluates wraps.

    Only the side of an `if`, `and` or `or` that is really evaluated counts.
    """
    done: dict[Expr, Expr] = {}

    def visit(node: Expr, exact_args: list[Expr]) -> Expr:
        if node.op is Op.IF:
            return e.both(exact_args[0], e.choose(node.args[0], *exact_args[1:]))
        if node.op in (Op.BOTH, Op.EITHER):
            skips_right = e.negate(node.args[0]) if node.op is Op.BOTH else node.args[0]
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
    if node.op not in (Op.ADD, Op.SUB) or node.type.signed:
        return None
    orders = [node.args, node.args[::-1]] if node.op is Op.ADD else [node.args]
    for base, offset in orders:
        uncast = offset.args[0] if offset.op is Op.CAST else offset
        if uncast.type.signed and uncast.type.bits <= node.type.bits:
            return base, uncast
    return None


def _moves_as_signed(node: Expr, base: Expr, offset: Expr) -> Expr:
    """Whether `base + offset` or `base - offset` moved in the direction of the offset's sign."""
    moved = e.binary(Op.GE if node.op is Op.ADD else Op.LE, node, base)
    return e.choose(e.binary(Op.GE, offset, e.ZERO), moved, e.negate(moved))


def _step_is_exact(node: Expr) -> Expr:
    """The condition under which this one operation does not wrap, whatever its arguments did."""
    if node.op is Op.CAST:
        return _within(node.args[0], node.type)
    if node.op not in e.ARITHMETIC or not e.may_wrap(node):
        return e.TRUE
    left, right = node.args
    match node.op:
        case Op.ADD | Op.SUB if node.type.signed:
            return _moves_as_signed(node, left, right)
        case Op.ADD:
            return e.binary(Op.GE, node, left)
        case Op.SUB:
            return e.binary(Op.GE, left, right)
        case Op.MUL if Op.CONST in (left.op, right.op) and not node.type.signed:
            factor, other = (left, right) if left.op is Op.CONST else (right, left)
            return e.binary(Op.LE, other, e.const(node.type.maximum // factor.bound))
        case Op.MUL:
            return e.binary(Op.MUL_FITS, left, right)
        case Op.DIV:
            is_least = e.binary(Op.EQ, left, e.const(node.type.minimum))
            return e.negate(e.both(is_least, e.binary(Op.EQ, right, e.const(-1))))
        case _:  # a left shift, which is exact if shifting back restores the value
            return e.binary(Op.EQ, e.binary(Op.SHR, node, right), left)


def _within(value: Expr, kind: e.IntType) -> Expr:
    """The condition under which `value` fits the type `kind`."""
    limits = []
    if value.low < kind.minimum:
        limits.append(e.binary(Op.GE, value, e.const(kind.minimum, value.type)))
    if value.bound > kind.maximum:
        limits.append(e.binary(Op.LE, value, e.const(kind.maximum, value.type)))
    return e.all_of(limits)

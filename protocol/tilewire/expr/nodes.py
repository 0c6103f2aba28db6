"""Expressions over C's integers: the one form of every rule and address.

Each node has a type, `uint32_t` unless it says otherwise. Both operands of an operator have one
type, apart from a shift's count, so every conversion is a node of its own. Nodes are interned, so
equal expressions are one object.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, reduce
from typing import Any, TypeVar

from tilewire.expr.inputs import Input as Input
from tilewire.expr.integers import ARITHMETIC as ARITHMETIC
from tilewire.expr.integers import COMPARISONS as COMPARISONS
from tilewire.expr.integers import I32 as I32
from tilewire.expr.integers import I64 as I64
from tilewire.expr.integers import U32 as U32
from tilewire.expr.integers import U64 as U64
from tilewire.expr.integers import IntType as IntType
from tilewire.expr.integers import Op as Op
from tilewire.expr.integers import compute, int_type, result_range

T = TypeVar("T")
WORD_BITS = 32
WORD_MAX = 0xFFFFFFFF

# Longer lists become balanced trees, because Python, C and Rust all limit how deep code may nest.
_LONGEST_AND_CHAIN, _LONGEST_OR_CHAIN = 200, 16

_OPPOSITES = {Op.EQ: Op.NE, Op.LT: Op.GE, Op.LE: Op.GT, Op.NE: Op.EQ, Op.GE: Op.LT, Op.GT: Op.LE}
_RIGHT_IDENTITIES = {
    **dict.fromkeys((Op.ADD, Op.SUB, Op.OR, Op.XOR, Op.SHL, Op.SHR), 0),
    **dict.fromkeys((Op.MUL, Op.DIV), 1),
    Op.AND: -1,
}


class Expr:
    """One node. Make nodes with this module's functions, and compare them with `is`."""

    __slots__ = ("args", "bound", "depth", "is_bool", "low", "name", "op", "type")

    def __init__(
        self,
        op: Op,
        args: tuple["Expr", ...],
        name: Input,
        kind: IntType | None,
        low: int,
        bound: int,
    ):
        self.op, self.args, self.name = op, args, name
        self.type, self.is_bool = kind or U32, kind is None
        self.depth: int = 1 + max((arg.depth for arg in args), default=0)
        self.low, self.bound = low, bound
        """No value of the node is outside these. For a constant both are its value."""

    def __repr__(self) -> str:
        if self.op is Op.CONST:
            return repr(bool(self.bound) if self.is_bool else self.bound)
        return self.name or f"({self.op.value} {' '.join(map(repr, self.args))})"


_interned: dict[tuple[object, ...], Expr] = {}
_UNNAMED = Input("")


def _node(
    op: Op, args: tuple[Expr, ...], kind: IntType | None, low: int, bound: int, name: str = _UNNAMED
) -> Expr:
    """The one node with these parts. A condition has no `kind`."""
    name = name if isinstance(name, Input) else Input(name)
    key = (op, args, name, kind, low, bound, name.owner, name.path)
    return _interned.get(key) or _interned.setdefault(key, Expr(op, args, name, kind, low, bound))


def _condition(op: Op, *args: Expr) -> Expr:
    return _node(op, args, None, 0, 1)


@lru_cache(maxsize=None, typed=True)
def const(value: int, kind: IntType | None = None) -> Expr:
    """A constant of this type, or else of the first that holds it. A bool is a truth value."""
    number = int(value)
    if kind is None and isinstance(value, bool):
        return _node(Op.CONST, (), None, number, number)
    for option in (kind,) if kind else (U32, I32, U64, I64):
        if option.minimum <= number <= option.maximum:
            return _node(Op.CONST, (), option, number, number)
    raise ValueError(f"{value} does not fit {kind or '64 bits'}")


TRUE, FALSE, ZERO, ONE = const(True), const(False), const(0), const(1)


def var(name: str, bound: int | None = None, type: IntType = U32, low: int | None = None) -> Expr:
    """An input from `low` to `bound`, which by default are the limits of its type."""
    low = type.minimum if low is None else low
    bound = type.maximum if bound is None else bound
    return _node(Op.VAR, (), type, low, bound, name)


def word(index: int) -> Expr:
    """One 32-bit word of a block."""
    return var(Input("words", position=index))


def named(name: str, value: Expr) -> Expr:
    """`value` under a name, which reports show and header bindings refer to."""
    kind = None if value.is_bool else value.type
    return _node(Op.NAMED, (value,), kind, value.low, value.bound, name)


def truth(value: Expr) -> Expr:
    """Whether `value` is not zero."""
    return value if value.is_bool else binary(Op.NE, value, ZERO)


def number(value: Expr) -> Expr:
    """`value`, with a truth value as 0 or 1."""
    return choose(value, ONE, ZERO) if value.is_bool else value


def cast(value: Expr, kind: IntType) -> Expr:
    """`value` converted as C converts it: bits that do not fit are dropped."""
    value = number(value)
    if value.type is kind:
        return value
    if value.op is Op.CONST:
        return const(kind.wrap(value.bound), kind)
    return _number(Op.CAST, (value,), kind, value.low, value.bound)


def _number(op: Op, args: tuple[Expr, ...], kind: IntType, low: int, high: int) -> Expr:
    """A node whose value would lie from `low` to `high` if it did not wrap."""
    low, high = (low, high) if kind.holds(low, high) else (kind.minimum, kind.maximum)
    return _node(op, args, kind, low if kind.signed else 0, high)


def common_type(left: Expr, right: Expr) -> IntType:
    """The type in which two values meet, by C's usual arithmetic conversions.

    A signed type serves if it holds every value of the unsigned side, as `int` does a `uint16_t`.
    """
    if left.type is right.type:
        return left.type
    signed = int_type(max(left.type.bits, right.type.bits), True)
    has_sign = left.type.signed or right.type.signed
    return int_type(signed.bits, has_sign and max(left.bound, right.bound) <= signed.maximum)


@cache  # tracing runs a function again for each branch
def binary(op: Op, left: Expr, right: Expr) -> Expr:
    """An arithmetic operation or a comparison."""
    left, right = number(left), number(right)
    if op in (Op.SHL, Op.SHR):
        right = cast(right, int_type(right.type.bits, False))
    elif left.type is not right.type:
        kind = common_type(left, right)
        left, right = cast(left, kind), cast(right, kind)
    kind = left.type
    if left.op is right.op is Op.CONST:
        result = compute(op, left.bound, right.bound, kind)
        return const(result, None if op in COMPARISONS else kind)
    if left is right and op in _OPPOSITES:
        return const(COMPARISONS[op](0, 0))
    if op in COMPARISONS:
        return _condition(op, left, right)
    neutral = _RIGHT_IDENTITIES.get(op)
    if right.op is Op.CONST and neutral is not None and kind.wrap(neutral) == right.bound:
        return left
    if left.op is Op.CONST and not left.bound and op in (Op.ADD, Op.OR):
        return right
    return _number(op, (left, right), kind, *_range(op, left, right))


def may_wrap(node: Expr) -> bool:
    """Whether the exact result of an arithmetic node or a cast may lie outside its type."""
    if node.op is Op.CAST:
        return not node.type.holds(node.args[0].low, node.args[0].bound)
    return not node.type.holds(*_range(node.op, *node.args))


def _range(op: Op, left: Expr, right: Expr) -> tuple[int, int]:
    return result_range(op, left.type, (left.low, left.bound), (right.low, right.bound))


def negate(condition: Expr) -> Expr:
    """Logical not."""
    if condition.op is Op.CONST:
        return const(not condition.bound)
    if condition.op is Op.NOT:
        return condition.args[0]
    if condition.op in _OPPOSITES:
        return binary(_OPPOSITES[condition.op], *condition.args)
    return _condition(Op.NOT, condition)


def _connect(op: Op, neutral: Expr, left: Expr, right: Expr) -> Expr:
    if left is neutral or left is right:
        return right
    if right is neutral or left.op is Op.CONST:
        return left
    return right if right.op is Op.CONST else _condition(op, left, right)


def both(left: Expr, right: Expr) -> Expr:
    """Logical and."""
    return _connect(Op.BOTH, TRUE, left, right)


def either(left: Expr, right: Expr) -> Expr:
    """Logical or."""
    return _connect(Op.EITHER, FALSE, left, right)


def conjuncts(condition: Expr) -> list[Expr]:
    """The conditions that must all hold for `condition` to hold."""
    parts, pending = [], [condition]
    while pending:
        part = pending.pop()
        if part.op is Op.BOTH:
            pending += reversed(part.args)
        elif part is not TRUE:
            parts.append(part)
    return parts


def all_of(conditions: Iterable[Expr]) -> Expr:
    """Logical and of any number of conditions, in order, with repeats left out."""
    parts = list(dict.fromkeys(part for condition in conditions for part in conjuncts(condition)))
    if len(parts) > _LONGEST_AND_CHAIN:
        half = len(parts) // 2
        return both(all_of(parts[:half]), all_of(parts[half:]))
    return reduce(lambda rest, part: both(part, rest), reversed(parts), TRUE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    """Logical or of any number of conditions, in order."""
    parts = list(conditions)
    if len(parts) <= _LONGEST_OR_CHAIN:
        return reduce(either, parts, FALSE)
    half = len(parts) // 2
    return either(any_of(parts[:half]), any_of(parts[half:]))


def choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    """C's conditional operator, but in a type that changes neither value."""
    if then is otherwise or condition.op is Op.CONST:
        return then if condition.bound else otherwise
    if then.is_bool and otherwise.is_bool:
        return _choose_condition(condition, then, otherwise)
    low, high = min(then.low, otherwise.low), max(then.bound, otherwise.bound)
    kind = common_type(then, otherwise) if low >= 0 or high <= I32.maximum else I64
    if not kind.holds(low, high):
        raise ValueError("one branch gives a uint64_t and another may be negative; cast one")
    then, otherwise = cast(then, kind), cast(otherwise, kind)
    if otherwise.op is Op.IF and otherwise.args[1] is then:
        return choose(either(condition, otherwise.args[0]), then, otherwise.args[2])
    if then.op is Op.IF and then.args[2] is otherwise:
        return choose(both(condition, then.args[0]), then.args[1], otherwise)
    return _number(Op.IF, (condition, then, otherwise), kind, low, high)


def _choose_condition(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    """Recover the `and` and `or` that tracing saw as branches."""
    for test, taken, other in ((condition, then, otherwise), (negate(condition), otherwise, then)):
        if other is FALSE:
            return both(test, taken)
        if taken is TRUE:
            return either(test, other)
        if other.op is Op.BOTH and other.args[1] is taken:
            return both(either(test, other.args[0]), taken)
        if taken.op is Op.EITHER and taken.args[1] is other:
            return either(both(test, taken.args[0]), other)
    return _condition(Op.IF, condition, then, otherwise)


def fold(root: Expr, visit: Callable[[Expr, list[T]], T], done: dict[Expr, T] | None = None) -> T:
    """Compute `visit(node, results of its arguments)` once for each node that is not in `done`."""
    results = {} if done is None else done
    if root in results:
        return results[root]
    # A loop and not recursion: a family with hundreds of variants has expressions that deep.
    stack = [root]
    while stack:
        node = stack[-1]
        for arg in node.args:
            if arg not in results:
                stack.append(arg)
                break
        else:
            results[stack.pop()] = visit(node, [results[arg] for arg in node.args])
    return results[root]


def nodes(*roots: Expr) -> list[Expr]:
    """Every node once, each after its arguments."""
    seen: dict[Expr, None] = {}
    for root in roots:
        fold(root, lambda _node, _args: None, seen)
    return list(seen)


def variables(*roots: Expr) -> list[Expr]:
    """The inputs, in order of first use."""
    return [node for node in nodes(*roots) if node.op is Op.VAR]


def inputs_of(owner: str, *roots: Expr) -> list[Input]:
    """The names of the inputs that are members of one owner, such as `build`."""
    return [node.name for node in variables(*roots) if node.name.owner == owner]


def rebuilt(node: Expr, args: list[Expr]) -> Expr:
    """The same operation on other arguments."""
    match node.op:
        case Op.CONST | Op.VAR:
            return node
        case Op.NAMED:
            return args[0] if args[0].op is Op.CONST else named(node.name, args[0])
        case Op.CAST:
            return cast(args[0], node.type)
        case Op.NOT:
            return negate(*args)
        case Op.BOTH:
            return both(*args)
        case Op.EITHER:
            return either(*args)
        case Op.IF:
            return choose(*args)
        case _:
            return binary(node.op, *args)


def substitute(root: Expr, values: Mapping[Any, Expr]) -> Expr:
    """`root` with the inputs and named values that `values` lists replaced, each in its type."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        if node.name in values:
            return truth(values[node.name]) if node.is_bool else cast(values[node.name], node.type)
        return rebuilt(node, args)

    return fold(root, visit)


def simplified(condition: Expr) -> Expr:
    """The same condition, with each conjunct taken for granted inside those that follow it."""
    known: dict[Expr, Expr] = {}
    parts = []
    for part in conjuncts(condition):
        parts.append(fold(part, rebuilt, dict(known)))
        known |= {part: TRUE, negate(part): FALSE}
    return all_of(parts)


def evaluate(root: Expr, values: Mapping[Any, int]) -> int:
    """The reference meaning of an expression. Every faster evaluator is tested against it."""
    result = substitute(root, {v.name: const(values[v.name]) for v in variables(root)})
    return bool(result.bound) if root.is_bool else result.bound


def is_plain(*roots: Expr) -> bool:
    """Whether these compute in `uint32_t` alone."""
    return all(node.type is U32 for node in nodes(*roots))

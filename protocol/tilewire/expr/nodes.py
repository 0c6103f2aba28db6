"""The nodes of integer expressions, and the functions that build, walk and rewrite them.

Each node has one of C's integer types, `uint32_t` by default, or is a condition (`is_bool`). Both
operands of an operator have the same type, apart from a shift's count, so every conversion is a
node of its own. The functions here fold constants as they build. Nodes are interned: equal
expressions are the same object.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, reduce
from typing import Any, TypeVar

from tilewire.expr.inputs import InputName as InputName
from tilewire.expr.integers import ARITHMETIC as ARITHMETIC
from tilewire.expr.integers import COMPARISONS as COMPARISONS
from tilewire.expr.integers import I32 as I32
from tilewire.expr.integers import I64 as I64
from tilewire.expr.integers import U32 as U32
from tilewire.expr.integers import U64 as U64
from tilewire.expr.integers import IntType as IntType
from tilewire.expr.integers import Operator as Operator
from tilewire.expr.integers import compute, int_type, result_range

T = TypeVar("T")
WORD_BITS = 32
WORD_MAX = 0xFFFFFFFF

# Longer lists become balanced trees, because Python, C and Rust all limit how deep code may nest.
_LONGEST_AND_CHAIN, _LONGEST_OR_CHAIN = 200, 16

_OPPOSITES = {
    Operator.EQ: Operator.NE,
    Operator.LT: Operator.GE,
    Operator.LE: Operator.GT,
    Operator.NE: Operator.EQ,
    Operator.GE: Operator.LT,
    Operator.GT: Operator.LE,
}
_RIGHT_IDENTITIES = {
    **dict.fromkeys(
        (Operator.ADD, Operator.SUB, Operator.OR, Operator.XOR, Operator.SHL, Operator.SHR), 0
    ),
    **dict.fromkeys((Operator.MUL, Operator.DIV), 1),
    Operator.AND: -1,
}


class Expr:
    """A node and everything under it.

    Build nodes with the functions here; compare them with `is`.
    """

    __slots__ = ("args", "bound", "depth", "is_bool", "low", "name", "op", "type")

    def __init__(
        self,
        op: Operator,
        args: tuple["Expr", ...],
        name: InputName,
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
        if self.op is Operator.CONST:
            return repr(bool(self.bound) if self.is_bool else self.bound)
        return self.name or f"({self.op.value} {' '.join(map(repr, self.args))})"


_interned: dict[tuple[object, ...], Expr] = {}
_UNNAMED = InputName("")


def _node(
    op: Operator,
    args: tuple[Expr, ...],
    kind: IntType | None,
    low: int,
    bound: int,
    name: str = _UNNAMED,
) -> Expr:
    """The interned node with these parts. `kind` is None for a condition."""
    name = name if isinstance(name, InputName) else InputName(name)
    key = (op, args, name, kind, low, bound, name.owner, name.path)
    return _interned.get(key) or _interned.setdefault(key, Expr(op, args, name, kind, low, bound))


def _condition(op: Operator, *args: Expr) -> Expr:
    return _node(op, args, None, 0, 1)


@lru_cache(maxsize=None, typed=True)
def const(value: int, kind: IntType | None = None) -> Expr:
    """A constant of type `kind`, or of the first type that holds it. A bool gives a condition."""
    number = int(value)
    if kind is None and isinstance(value, bool):
        return _node(Operator.CONST, (), None, number, number)
    for option in (kind,) if kind else (U32, I32, U64, I64):
        if option.minimum <= number <= option.maximum:
            return _node(Operator.CONST, (), option, number, number)
    raise ValueError(f"{value} does not fit {kind or '64 bits'}")


TRUE, FALSE, ZERO, ONE = const(True), const(False), const(0), const(1)


def var(name: str, bound: int | None = None, type: IntType = U32, low: int | None = None) -> Expr:
    """An input that ranges from `low` to `bound`. Those default to the limits of its type."""
    low = type.minimum if low is None else low
    bound = type.maximum if bound is None else bound
    return _node(Operator.VAR, (), type, low, bound, name)


def word(index: int) -> Expr:
    """The input that stands for one 32-bit word of a block."""
    return var(InputName("words", position=index))


def named(name: str, value: Expr) -> Expr:
    """`value` under a name, which reports show and header bindings refer to."""
    kind = None if value.is_bool else value.type
    return _node(Operator.NAMED, (value,), kind, value.low, value.bound, name)


def truth(value: Expr) -> Expr:
    """`value` as a condition: whether it is not zero."""
    return value if value.is_bool else binary(Operator.NE, value, ZERO)


def number(value: Expr) -> Expr:
    """`value` as a number: a condition becomes 0 or 1."""
    return choose(value, ONE, ZERO) if value.is_bool else value


def cast(value: Expr, kind: IntType) -> Expr:
    """`value` converted as C converts it: bits that do not fit are dropped."""
    value = number(value)
    if value.type is kind:
        return value
    if value.op is Operator.CONST:
        return const(kind.wrap(value.bound), kind)
    return _number(Operator.CAST, (value,), kind, value.low, value.bound)


def _number(op: Operator, args: tuple[Expr, ...], kind: IntType, low: int, high: int) -> Expr:
    """A node whose exact result lies from `low` to `high`.

    If that can wrap, it has the full range.
    """
    low, high = (low, high) if kind.holds(low, high) else (kind.minimum, kind.maximum)
    return _node(op, args, kind, low if kind.signed else 0, high)


def common_type(left: Expr, right: Expr) -> IntType:
    """The type to which C's usual arithmetic conversions bring two operands.

    The signed type is chosen if it holds every value of the unsigned side, as `int` holds a
    `uint16_t`.
    """
    if left.type is right.type:
        return left.type
    signed = int_type(max(left.type.bits, right.type.bits), True)
    has_sign = left.type.signed or right.type.signed
    return int_type(signed.bits, has_sign and max(left.bound, right.bound) <= signed.maximum)


@cache  # tracing runs a function again for each branch
def binary(op: Operator, left: Expr, right: Expr) -> Expr:
    """The node for an arithmetic operation or a comparison, after converting the operands."""
    left, right = number(left), number(right)
    if op in (Operator.SHL, Operator.SHR):
        right = cast(right, int_type(right.type.bits, False))
    elif left.type is not right.type:
        kind = common_type(left, right)
        left, right = cast(left, kind), cast(right, kind)
    kind = left.type
    if left.op is right.op is Operator.CONST:
        result = compute(op, left.bound, right.bound, kind)
        return const(result, None if op in COMPARISONS else kind)
    if left is right and op in _OPPOSITES:
        return const(COMPARISONS[op](0, 0))
    if op in COMPARISONS:
        return _condition(op, left, right)
    neutral = _RIGHT_IDENTITIES.get(op)
    if right.op is Operator.CONST and neutral is not None and kind.wrap(neutral) == right.bound:
        return left
    if left.op is Operator.CONST and not left.bound and op in (Operator.ADD, Operator.OR):
        return right
    return _number(op, (left, right), kind, *_range(op, left, right))


def may_wrap(node: Expr) -> bool:
    """Whether the exact result of an arithmetic node or a cast may lie outside its type."""
    if node.op is Operator.CAST:
        return not node.type.holds(node.args[0].low, node.args[0].bound)
    return not node.type.holds(*_range(node.op, *node.args))


def _range(op: Operator, left: Expr, right: Expr) -> tuple[int, int]:
    return result_range(op, left.type, (left.low, left.bound), (right.low, right.bound))


def negate(condition: Expr) -> Expr:
    """Logical not."""
    if condition.op is Operator.CONST:
        return const(not condition.bound)
    if condition.op is Operator.NOT:
        return condition.args[0]
    if condition.op in _OPPOSITES:
        return binary(_OPPOSITES[condition.op], *condition.args)
    return _condition(Operator.NOT, condition)


def _connect(op: Operator, neutral: Expr, left: Expr, right: Expr) -> Expr:
    """Join two conditions by `and` or `or`. `neutral` is the constant that changes nothing."""
    if left is neutral or left is right:
        return right
    if right is neutral or left.op is Operator.CONST:
        return left
    return right if right.op is Operator.CONST else _condition(op, left, right)


def both(left: Expr, right: Expr) -> Expr:
    """Logical and."""
    return _connect(Operator.BOTH, TRUE, left, right)


def either(left: Expr, right: Expr) -> Expr:
    """Logical or."""
    return _connect(Operator.EITHER, FALSE, left, right)


def conjuncts(condition: Expr) -> list[Expr]:
    """Split `a and b and c` into `[a, b, c]`."""
    parts, pending = [], [condition]
    while pending:
        part = pending.pop()
        if part.op is Operator.BOTH:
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
    """The node for `condition ? then : otherwise`, in a type that holds both values unchanged."""
    if then is otherwise or condition.op is Operator.CONST:
        return then if condition.bound else otherwise
    if then.is_bool and otherwise.is_bool:
        return _choose_condition(condition, then, otherwise)
    low, high = min(then.low, otherwise.low), max(then.bound, otherwise.bound)
    kind = common_type(then, otherwise) if low >= 0 or high <= I32.maximum else I64
    if not kind.holds(low, high):
        raise ValueError("one branch gives a uint64_t and another may be negative; cast one")
    then, otherwise = cast(then, kind), cast(otherwise, kind)
    if otherwise.op is Operator.IF and otherwise.args[1] is then:
        return choose(either(condition, otherwise.args[0]), then, otherwise.args[2])
    if then.op is Operator.IF and then.args[2] is otherwise:
        return choose(both(condition, then.args[0]), then.args[1], otherwise)
    return _number(Operator.IF, (condition, then, otherwise), kind, low, high)


def _choose_condition(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    """`choose` between two conditions.

    It restores the `and` and `or` that tracing saw as branches.
    """
    for test, taken, other in ((condition, then, otherwise), (negate(condition), otherwise, then)):
        if other is FALSE:
            return both(test, taken)
        if taken is TRUE:
            return either(test, other)
        if other.op is Operator.BOTH and other.args[1] is taken:
            return both(either(test, other.args[0]), taken)
        if taken.op is Operator.EITHER and taken.args[1] is other:
            return either(both(test, taken.args[0]), other)
    return _condition(Operator.IF, condition, then, otherwise)


def fold(root: Expr, visit: Callable[[Expr, list[T]], T], done: dict[Expr, T] | None = None) -> T:
    """Compute `visit(node, results of its arguments)` from the leaves up, and return the root's.

    Each node is visited once. `done` holds the results that are already known, and receives the new
    ones.
    """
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
    """Every node under the roots once, with each node after its arguments."""
    seen: dict[Expr, None] = {}
    for root in roots:
        fold(root, lambda _node, _args: None, seen)
    return list(seen)


def variables(*roots: Expr) -> list[Expr]:
    """The input nodes under the roots, in order of first use."""
    return [node for node in nodes(*roots) if node.op is Operator.VAR]


def inputs_of(owner: str, *roots: Expr) -> list[InputName]:
    """The names of the inputs that belong to `owner`, such as `build`.

    The block's owner is `""`.
    """
    return [node.name for node in variables(*roots) if node.name.owner == owner]


def rebuilt(node: Expr, args: list[Expr]) -> Expr:
    """The same operation as `node`, applied to other arguments."""
    match node.op:
        case Operator.CONST | Operator.VAR:
            return node
        case Operator.NAMED:
            return args[0] if args[0].op is Operator.CONST else named(node.name, args[0])
        case Operator.CAST:
            return cast(args[0], node.type)
        case Operator.NOT:
            return negate(*args)
        case Operator.BOTH:
            return both(*args)
        case Operator.EITHER:
            return either(*args)
        case Operator.IF:
            return choose(*args)
        case _:
            return binary(node.op, *args)


def substitute(root: Expr, values: Mapping[Any, Expr]) -> Expr:
    """Replace the inputs and named values that `values` lists. Each keeps its node's type."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        if node.name in values:
            return truth(values[node.name]) if node.is_bool else cast(values[node.name], node.type)
        return rebuilt(node, args)

    return fold(root, visit)


def simplified(condition: Expr) -> Expr:
    """An equal condition, in which each part of an `and` assumes that the earlier parts hold.

    For example, `a != 0 and (a == 0 or b < 4)` becomes `a != 0 and b < 4`.
    """
    known: dict[Expr, Expr] = {}
    parts = []
    for part in conjuncts(condition):
        parts.append(fold(part, rebuilt, dict(known)))
        known |= {part: TRUE, negate(part): FALSE}
    return all_of(parts)


def evaluate(root: Expr, values: Mapping[Any, int]) -> int:
    """Evaluate an expression on ints, slowly. Every faster evaluator is tested against this one."""
    result = substitute(root, {v.name: const(values[v.name]) for v in variables(root)})
    return bool(result.bound) if root.is_bool else result.bound


def is_plain(*roots: Expr) -> bool:
    """Whether these expressions use no type but `uint32_t`."""
    return all(node.type is U32 for node in nodes(*roots))

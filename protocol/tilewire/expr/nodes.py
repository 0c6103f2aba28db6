"""Expressions over unsigned 32-bit integers: the one form of every rule and address.

Arithmetic wraps as `uint32_t` does. Where C leaves a result undefined, an expression has the
value that both RV32IM's divider and SMT-LIB give: `x // 0` is all ones and `x % 0` is `x`. A shift
by 32 or more gives 0. Nodes are interned, so equal expressions are one object.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import reduce
from typing import Any, TypeVar

T = TypeVar("T")
WORD_BITS = 32
WORD_MAX = 0xFFFFFFFF


class Op(Enum):
    """What a node does. An operator's value is its spelling in C."""

    CONST = "const"
    VAR = "var"
    NAMED = "named"
    """Its one argument, under the name of the effective value that it computes."""
    ADD = "+"
    SUB = "-"
    MUL = "*"
    DIV = "/"
    MOD = "%"
    AND = "&"
    OR = "|"
    XOR = "^"
    SHL = "<<"
    SHR = ">>"
    EQ = "=="
    NE = "!="
    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="
    MUL_FITS = "mul_fits"
    """Whether the exact product of its two arguments fits 32 bits."""
    NOT = "!"
    BOTH = "&&"
    EITHER = "||"
    IF = "?"

    __hash__ = object.__hash__  # Enum's own is written in Python, and nodes hash it constantly


ARITHMETIC: Mapping[Op, Callable[[int, int], int]] = {
    Op.ADD: lambda a, b: (a + b) & WORD_MAX,
    Op.SUB: lambda a, b: (a - b) & WORD_MAX,
    Op.MUL: lambda a, b: (a * b) & WORD_MAX,
    Op.DIV: lambda a, b: a // b if b else WORD_MAX,
    Op.MOD: lambda a, b: a % b if b else a,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHL: lambda a, b: (a << b) & WORD_MAX if b < WORD_BITS else 0,
    Op.SHR: operator.rshift,
}
COMPARISONS: Mapping[Op, Callable[[int, int], bool]] = {
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.GT: operator.gt,
    Op.GE: operator.ge,
    Op.MUL_FITS: lambda a, b: a * b <= WORD_MAX,
}
_OPPOSITES = {Op.EQ: Op.NE, Op.LT: Op.GE, Op.LE: Op.GT, Op.NE: Op.EQ, Op.GE: Op.LT, Op.GT: Op.LE}
_RIGHT_IDENTITIES = {
    **dict.fromkeys((Op.ADD, Op.SUB, Op.OR, Op.XOR, Op.SHL, Op.SHR), 0),
    **dict.fromkeys((Op.MUL, Op.DIV), 1),
    Op.AND: WORD_MAX,
}


class Input(str):
    """The name of an input: a field, a member such as `build.depth`, or an item such as `words[3]`.

    It is the text that reports and files show. Code reads its parts, and never parses the text.
    """

    member: str
    owner: str
    position: int | None

    def __new__(cls, member: str, owner: str = "", position: int | None = None) -> "Input":
        text = f"{owner}.{member}" if owner else member
        name = super().__new__(cls, text if position is None else f"{text}[{position}]")
        name.member, name.owner, name.position = member, owner, position
        return name


class Expr:
    """One node. Make nodes with this module's functions, and compare them with `is`."""

    __slots__ = ("args", "bound", "is_bool", "name", "op")

    def __init__(self, op: Op, args: tuple["Expr", ...], name: str, bound: int, is_bool: bool):
        self.op = op
        self.args = args
        self.name = name if isinstance(name, Input) else Input(name)
        self.bound = bound
        """No value of the node is greater. For a constant this is its value."""
        self.is_bool = is_bool

    def __repr__(self) -> str:
        if self.op is Op.CONST:
            return repr(bool(self.bound) if self.is_bool else self.bound)
        return self.name or f"({self.op.value} {' '.join(map(repr, self.args))})"


_interned: dict[tuple[object, ...], Expr] = {}


def _node(op: Op, args: tuple[Expr, ...], bound: int, is_bool: bool, name: str = "") -> Expr:
    key = (op, args, name, bound, is_bool, name.owner if type(name) is Input else "")
    return _interned.get(key) or _interned.setdefault(key, Expr(*key[:-1]))


def const(value: int) -> Expr:
    """A constant, which is a truth value if `value` is a bool."""
    if not 0 <= value <= WORD_MAX:
        raise ValueError(f"{value} is not an unsigned 32-bit value")
    return _node(Op.CONST, (), int(value), isinstance(value, bool))


TRUE, FALSE, ZERO, ONE = const(True), const(False), const(0), const(1)


def var(name: str, bound: int = WORD_MAX) -> Expr:
    """An input that is at most `bound`."""
    return _node(Op.VAR, (), bound, False, name)


def word(index: int) -> Expr:
    """One 32-bit word of a block."""
    return var(Input("words", position=index))


def named(name: str, value: Expr) -> Expr:
    """`value` under a name, which reports show and header bindings refer to."""
    return _node(Op.NAMED, (value,), value.bound, value.is_bool, name)


def truth(value: Expr) -> Expr:
    """Whether `value` is not zero."""
    return value if value.is_bool else binary(Op.NE, value, ZERO)


def number(value: Expr) -> Expr:
    """`value`, with a truth value as 0 or 1."""
    return choose(value, ONE, ZERO) if value.is_bool else value


def binary(op: Op, left: Expr, right: Expr) -> Expr:
    """An arithmetic operation or a comparison."""
    left, right = number(left), number(right)
    if left.op is right.op is Op.CONST:
        return const((ARITHMETIC.get(op) or COMPARISONS[op])(left.bound, right.bound))
    if left is right and op in _OPPOSITES:
        return const(COMPARISONS[op](0, 0))
    if op in COMPARISONS:
        return _node(op, (left, right), 1, True)
    if right.op is Op.CONST and _RIGHT_IDENTITIES.get(op) == right.bound:
        return left
    if left is ZERO and op in (Op.ADD, Op.OR):
        return right
    return _node(op, (left, right), min(unwrapped_bound(op, left, right), WORD_MAX), False)


def unwrapped_bound(op: Op, left: Expr, right: Expr) -> int:
    """An upper bound of an arithmetic result. It is above WORD_MAX if the operation may wrap."""
    divisor = right.bound if right.op is Op.CONST else 0
    match op:
        case Op.ADD:
            return left.bound + right.bound
        case Op.MUL:
            return left.bound * right.bound
        case Op.DIV:
            return left.bound // divisor if divisor else WORD_MAX
        case Op.MOD:
            return min(left.bound, divisor - 1) if divisor else left.bound
        case Op.AND:
            return min(left.bound, right.bound)
        case Op.OR | Op.XOR:
            return (1 << max(left.bound, right.bound).bit_length()) - 1
        case Op.SHL:
            return left.bound << min(right.bound, WORD_BITS)
        case Op.SHR:
            return left.bound >> divisor
        case _:
            return WORD_MAX + 1


def negate(condition: Expr) -> Expr:
    """Logical not."""
    if condition.op is Op.CONST:
        return const(not condition.bound)
    if condition.op is Op.NOT:
        return condition.args[0]
    if condition.op in _OPPOSITES:
        return binary(_OPPOSITES[condition.op], *condition.args)
    return _node(Op.NOT, (condition,), 1, True)


def _connect(op: Op, neutral: Expr, left: Expr, right: Expr) -> Expr:
    if left is neutral or left is right:
        return right
    if right is neutral or left.op is Op.CONST:
        return left
    return right if right.op is Op.CONST else _node(op, (left, right), 1, True)


def both(left: Expr, right: Expr) -> Expr:
    """Logical and."""
    return _connect(Op.BOTH, TRUE, left, right)


def either(left: Expr, right: Expr) -> Expr:
    """Logical or."""
    return _connect(Op.EITHER, FALSE, left, right)


def conjuncts(condition: Expr) -> list[Expr]:
    """The conditions that must all hold for `condition` to hold."""
    if condition.op is Op.BOTH:
        return [part for side in condition.args for part in conjuncts(side)]
    return [] if condition is TRUE else [condition]


def all_of(conditions: Iterable[Expr]) -> Expr:
    """Logical and of any number of conditions, in order, with repeats left out."""
    parts = dict.fromkeys(part for condition in conditions for part in conjuncts(condition))
    return reduce(lambda rest, part: both(part, rest), reversed(parts), TRUE)


def choose(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    """C's conditional operator."""
    if then is otherwise or condition.op is Op.CONST:
        return then if condition.bound else otherwise
    if then.is_bool and otherwise.is_bool:
        return _choose_condition(condition, then, otherwise)
    then, otherwise = number(then), number(otherwise)
    if otherwise.op is Op.IF and otherwise.args[1] is then:
        return choose(either(condition, otherwise.args[0]), then, otherwise.args[2])
    if then.op is Op.IF and then.args[2] is otherwise:
        return choose(both(condition, then.args[0]), then.args[1], otherwise)
    return _node(Op.IF, (condition, then, otherwise), max(then.bound, otherwise.bound), False)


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
    return _node(Op.IF, (condition, then, otherwise), 1, True)


def fold(root: Expr, visit: Callable[[Expr, list[T]], T], done: dict[Expr, T] | None = None) -> T:
    """Compute `visit(node, results of its arguments)` once for each node that is not in `done`."""
    results = {} if done is None else done
    if root not in results:
        results[root] = visit(root, [fold(arg, visit, results) for arg in root.args])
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
    """`root` with the inputs and named values that `values` lists replaced."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        if node.name in values:
            return truth(values[node.name]) if node.is_bool else number(values[node.name])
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


def exact(root: Expr) -> Expr:
    """The condition under which no operation that `root` evaluates wraps."""

    def visit(node: Expr, exact_args: list[Expr]) -> Expr:
        if node.op is Op.IF:
            return both(exact_args[0], choose(node.args[0], *exact_args[1:]))
        if node.op in (Op.BOTH, Op.EITHER):
            skips_right = negate(node.args[0]) if node.op is Op.BOTH else node.args[0]
            return both(exact_args[0], either(skips_right, exact_args[1]))
        return all_of([*exact_args, _step_is_exact(node)])

    return fold(root, visit)


def _step_is_exact(node: Expr) -> Expr:
    if node.op not in ARITHMETIC or unwrapped_bound(node.op, *node.args) <= WORD_MAX:
        return TRUE
    left, right = node.args
    match node.op:
        case Op.ADD:
            return binary(Op.GE, node, left)
        case Op.SUB:
            return binary(Op.GE, left, right)
        case Op.MUL if Op.CONST in (left.op, right.op):
            factor, other = (left, right) if left.op is Op.CONST else (right, left)
            return binary(Op.LE, other, const(WORD_MAX // factor.bound))
        case Op.MUL:
            return binary(Op.MUL_FITS, left, right)
        case _:
            return binary(Op.EQ, binary(Op.SHR, node, right), left)

"""Expressions as C and as Rust. Every input has a defined result, so nothing traps or panics."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tilewire.expr import nodes as e
from tilewire.expr.integers import int_type
from tilewire.expr.nodes import U32, Expr, IntType, Operator
from tilewire_headers.generate.c_helpers import Helper, needs_guard, rust_type
from tilewire_headers.generate.text import UniqueNames

_CHAINS = (
    Operator.ADD,
    Operator.MUL,
    Operator.AND,
    Operator.OR,
    Operator.XOR,
    Operator.BOTH,
    Operator.EITHER,
)
_BITWISE = (Operator.AND, Operator.OR, Operator.XOR)
_PRODUCTS = (Operator.MUL, Operator.DIV, Operator.MOD)
_SUMS = (Operator.ADD, Operator.SUB)
_WORTH_A_NAME = 24
"""A repeated part that is shorter than this reads better in place."""


class Code(NamedTuple):
    """Source text, and its outermost operator unless it binds tighter than any."""

    text: str
    op: Operator | None = None


class Printer(ABC):
    """Prints the expressions of one function. `statements` gathers the parts that they share.

    Args:
        inputs: The source text of each input, by name.
        calls: The source text of the named values that are functions of their own.
    """

    def __init__(self, inputs: Mapping[str, str], calls: Mapping[Expr, str] = {}):
        self.statements: list[str] = []
        self._inputs = inputs
        self._done = {node: Code(text) for node, text in calls.items()}
        self._uses: Counter[Expr] = Counter()
        self._locals = UniqueNames(inputs.values())

    def print(self, root: Expr) -> str:
        """One expression."""
        self._count(root)
        return self.code(root).text

    def code(self, node: Expr) -> Code:
        """A part of an expression."""
        if node not in self._done:
            code = self._spell(node)
            if self._uses[node] > 1 and node.args and len(code.text) > _WORTH_A_NAME:
                name = self._locals.claim(f"t{len(self.statements) + 1}")
                self.statements.append(self.declare(name, node, code.text))
                code = Code(name)
            self._done[node] = code
        return self._done[node]

    def operand(self, node: Expr, parent: Operator, *, first: bool = False) -> str:
        """A part of an expression, in brackets unless every reader knows the precedence."""
        text, op = self.code(node)
        bare = (
            op is None
            or op is Operator.NOT
            or (op is parent and op in _CHAINS and (first or op is not Operator.MUL))
            or (op in _PRODUCTS and parent in _SUMS)
            or (op in _SUMS and parent in _SUMS and first)
            or (op in (*_PRODUCTS, *_SUMS) and parent in e.COMPARISONS)
            or (op in e.COMPARISONS and parent in (Operator.BOTH, Operator.EITHER, Operator.IF))
        )
        return text if bare else f"({text})"

    def infix(self, node: Expr) -> Code:
        """A binary operator that C and Rust spell alike."""
        left, right = (
            self.literal(arg, hexadecimal=node.op in _BITWISE)
            if arg.op is Operator.CONST
            else self.operand(arg, node.op, first=not position)
            for position, arg in enumerate(node.args)
        )
        return Code(f"{left} {node.op.value} {right}", node.op)

    @abstractmethod
    def literal(self, node: Expr, *, hexadecimal: bool = False) -> str:
        """A constant, spelled so that it has its type."""

    @abstractmethod
    def declare(self, name: str, node: Expr, text: str) -> str:
        """The statement that names a shared part."""

    @abstractmethod
    def operation(self, node: Expr) -> Code:
        """Arithmetic, a cast, a comparison, a connective or a choice."""

    def _count(self, node: Expr) -> None:
        self._uses[node] += 1
        if self._uses[node] == 1 and node not in self._done:
            for arg in node.args:
                self._count(arg)

    def _spell(self, node: Expr) -> Code:
        if (settled := _constant_truth(node)) is not None:
            return Code("true" if settled else "false")
        match node.op:
            case Operator.CONST:
                return Code(self.literal(node))
            case Operator.VAR:
                return Code(self._inputs[node.name])
            case Operator.NAMED:
                return self.code(node.args[0])
            case Operator.NOT:
                return Code(f"!{self.operand(node.args[0], Operator.NOT)}", Operator.NOT)
            case _:
                return self.operation(node)


def _constant_truth(node: Expr) -> bool | None:
    """The value of a condition that compilers would warn is always the same."""
    if node.op is Operator.CONST and node.is_bool:
        return bool(node.bound)
    if node.op in (Operator.BOTH, Operator.EITHER):
        return _constant_truth_of_chain(node)
    if node.op not in e.COMPARISONS or node.op is Operator.MUL_FITS:
        return None
    compare, (left, right) = e.COMPARISONS[node.op], node.args
    if left is right:
        return compare(0, 0)
    ends = [_type_range(arg) for arg in node.args]
    if node.op in (Operator.EQ, Operator.NE):
        apart = ends[0][1] < ends[1][0] or ends[1][1] < ends[0][0]
        return compare(0, 1) if apart else None
    outcomes = {compare(a, b) for a in ends[0] for b in ends[1]}
    return outcomes.pop() if len(outcomes) == 1 else None


def _type_range(node: Expr) -> tuple[int, int]:
    """The least and the greatest value that a compiler can see for a node from its types."""
    if node.op is Operator.CONST:
        return node.bound, node.bound
    if node.op is Operator.CAST:
        low, high = _type_range(node.args[0])
        if node.type.minimum <= low and high <= node.type.maximum:
            return low, high
    return node.type.minimum, node.type.maximum


def _links(node: Expr, op: Operator) -> list[Expr]:
    return [link for arg in node.args for link in _links(arg, op)] if node.op is op else [node]


def _constant_truth_of_chain(node: Expr) -> bool | None:
    """The constant value, if any, of an `&&` or `||` chain such as `x == 0 || x >= 1`."""
    deciding, links = node.op is Operator.EITHER, _links(node, node.op)
    if any(e.negate(link) in links for link in links):
        return deciding
    tests: dict[Expr, list[Expr]] = {}
    for link in links:
        if link.op in e.COMPARISONS and link.args[1].op is Operator.CONST:
            tests.setdefault(link.args[0], []).append(link)
    for tested, group in tests.items():
        low, high = _type_range(tested)
        limits = [(e.COMPARISONS[link.op], link.args[1].bound) for link in group]
        near = {low, high, *(limit + step for _, limit in limits for step in (-1, 0, 1))}
        values = (value for value in near if low <= value <= high)
        if all(any(test(value, limit) == deciding for test, limit in limits) for value in values):
            return deciding
    return None


def _digits(value: int, hexadecimal: bool) -> str:
    return f"0x{value:X}" if value > (9 if hexadecimal else 0xFFFE) else str(value)


class CPrinter(Printer):
    """C99. What would be undefined goes through a helper whose name starts with `prefix`."""

    def __init__(self, prefix: str, inputs: Mapping[str, str], calls: Mapping[Expr, str] = {}):
        super().__init__(inputs, calls)
        self._prefix = prefix

    def literal(self, node: Expr, *, hexadecimal: bool = False) -> str:
        value, kind = node.bound, node.type
        if kind.signed and value == kind.minimum:
            return f"INT{kind.bits}_MIN"
        digits = _digits(abs(value), hexadecimal)
        if kind.bits == 64:
            digits = f"{'' if kind.signed else 'U'}INT64_C({digits})"
        return f"(-{digits})" if value < 0 else f"{digits}u" if kind == U32 else digits

    def declare(self, name: str, node: Expr, text: str) -> str:
        return f"const {'bool' if node.is_bool else node.type} {name} = {text};"

    def operation(self, node: Expr) -> Code:
        if node.op is Operator.IF:
            test, then, otherwise = (self.operand(arg, Operator.IF) for arg in node.args)
            rest = self.code(node.args[2])
            return Code(
                f"{test} ? {then} : {rest.text if rest.op is Operator.IF else otherwise}",
                Operator.IF,
            )
        if needs_guard(node):
            left, right = (self.code(arg).text for arg in node.args)
            helper = Helper(node.op, *(arg.type for arg in node.args))
            return Code(f"{self._prefix}_{helper.name}({left}, {right})")
        if node.op is Operator.CAST:
            return Code(self._cast(node.args[0], node.type))
        if node.type.signed and node.op in (Operator.ADD, Operator.SUB, Operator.MUL, Operator.SHL):
            # Signed overflow is undefined in C, so the unsigned type does the work.
            left, right = (self._cast(arg, int_type(node.type.bits, False)) for arg in node.args)
            right = self.code(node.args[1]).text if node.op is Operator.SHL else right
            return Code(f"({node.type})({left} {node.op.value} {right})")
        return self.infix(node)

    def _cast(self, node: Expr, kind: IntType) -> str:
        return f"({kind}){self.operand(node, Operator.CAST)}"


class RustPrinter(Printer):
    """Rust that gives the same results in debug and release builds."""

    def literal(self, node: Expr, *, hexadecimal: bool = False) -> str:
        digits = _digits(abs(node.bound), hexadecimal)
        if node.type == U32:
            return digits
        typed = f"{digits}_{rust_type(node.type)}"
        return f"(-{typed})" if node.bound < 0 else typed

    def declare(self, name: str, node: Expr, text: str) -> str:
        return f"let {name}: {'bool' if node.is_bool else rust_type(node.type)} = {text};"

    def operation(self, node: Expr) -> Code:
        if node.op is Operator.IF:
            return self._choice(node)
        if node.op is Operator.CAST:
            return Code(
                f"{self.operand(node.args[0], Operator.CAST)} as {rust_type(node.type)}",
                Operator.CAST,
            )
        if node.op not in (Operator.ADD, Operator.SUB, Operator.MUL) and not needs_guard(node):
            return self.infix(node)
        left, right = node.args
        if left.op is Operator.CONST and node.op in (Operator.ADD, Operator.MUL):
            left, right = right, left
        receiver = (
            self._typed(left) if left.op is Operator.CONST else self.operand(left, Operator.NOT)
        )
        kind, argument = node.type, self.code(right).text
        by_zero, rest, fill = f"{rust_type(kind)}::MAX", self.code(left).text, "0"
        if kind.signed:  # the other way for a division to fail is MIN / -1
            is_zero = f"{self.operand(right, Operator.EQ)} == 0"
            by_zero = f"if {is_zero} {{ -1 }} else {{ {rest} }}"
            rest = f"if {is_zero} {{ {rest} }} else {{ 0 }}"
            fill = f"{receiver} >> {kind.bits - 1}"
        if node.op in (Operator.SHL, Operator.SHR) and right.type != U32:
            argument = f"{self.operand(right, Operator.NOT)}.min(64) as u32"
        method, fallback = {
            Operator.ADD: ("wrapping_add", ""),
            Operator.SUB: ("wrapping_sub", ""),
            Operator.MUL: ("wrapping_mul", ""),
            Operator.DIV: ("checked_div", f".unwrap_or({by_zero})"),
            Operator.MOD: ("checked_rem", f".unwrap_or({rest})"),
            Operator.SHL: ("checked_shl", ".unwrap_or(0)"),
            Operator.SHR: ("checked_shr", f".unwrap_or({fill})"),
            Operator.MUL_FITS: ("checked_mul", ".is_some()"),
        }[node.op]
        return Code(f"{receiver}.{method}({argument}){fallback}")

    def _typed(self, node: Expr) -> str:
        """A value whose type does not wait on inference, as that of a bare literal would."""
        is_bare = node.op is Operator.CONST and not node.is_bool and node.type == U32
        return self.code(node).text + ("u32" if is_bare else "")

    def _choice(self, node: Expr) -> Code:
        test, then, otherwise = node.args
        condition = self.code(test).text
        if then is e.ONE and otherwise is e.ZERO:
            return Code(f"u32::from({condition})")
        rest = self.code(otherwise)
        tail = rest.text if rest.op is Operator.IF else f"{{ {rest.text} }}"
        return Code(f"if {condition} {{ {self._typed(then)} }} else {tail}", Operator.IF)

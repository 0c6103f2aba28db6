"""Expressions as Python source, which is how they run on single values."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tilewire.expr import nodes as e
from tilewire.expr.nodes import WORD_BITS, WORD_MAX, Expr, Op

_LOGIC = {Op.BOTH: "and", Op.EITHER: "or"}
_MASKED = f" & {WORD_MAX:#x})"
"""How a wrapping operation ends. Constants are spelt in decimal, so nothing else ends so."""


def python_source(roots: Sequence[Expr], inputs: Mapping[Any, str]) -> tuple[list[str], list[str]]:
    """Statements that compute the shared parts, and one Python expression for each root.

    `inputs` gives the local variable that holds each input, as an int within its bound.
    """
    uses = Counter(arg for node in e.nodes(*roots) for arg in node.args)
    uses.update(roots)
    for node in e.nodes(*roots):
        uses.update(node.args if _repeats_arguments(node) else ())
    statements: list[str] = []

    def visit(node: Expr, args: list[str]) -> str:
        text = inputs[node.name] if node.op is Op.VAR else _spell(node, args)
        # A shared part is computed whether or not it is reached, which a bare test is not worth.
        is_cheap = node.op is Op.CONST or (node.is_bool and not any(a.args for a in node.args))
        if uses[node] < 2 or is_cheap or text.isidentifier():
            return text
        statements.append(f"t{len(statements)} = {text}")
        return f"t{len(statements) - 1}"

    done: dict[Expr, str] = {}
    return statements, [e.fold(root, visit, done) for root in roots]


def _repeats_arguments(node: Expr) -> bool:
    return node.op in (Op.DIV, Op.MOD, Op.SHL) and node.args[1].op is not Op.CONST


def _spell(node: Expr, args: list[str]) -> str:
    match node.op:
        case Op.CONST:
            return repr(node)
        case Op.NAMED:
            return args[0]
        case Op.NOT:
            return f"(not {args[0]})"
        case Op.BOTH | Op.EITHER:
            word = _LOGIC[node.op]
            # A chain stays flat: Python's parser limits how deep brackets may nest.
            flat = node.args[1].op is node.op and args[1].startswith("(")
            return f"({args[0]} {word} {args[1][1:-1] if flat else args[1]})"
        case Op.IF:
            return f"({args[1]} if {args[0]} else {args[2]})"
        case Op.MUL_FITS:
            return f"({args[0]} * {args[1]} <= {WORD_MAX})"
        case op if op in e.COMPARISONS:
            return f"({args[0]} {op.value} {args[1]})"
        case _:
            return _spell_arithmetic(node, *args)


def _spell_arithmetic(node: Expr, left: str, right: str) -> str:
    second = node.args[1]
    wraps = e.unwrapped_bound(node.op, *node.args) > WORD_MAX
    if wraps and node.op in (Op.ADD, Op.SUB, Op.MUL):  # one mask at the end does for a whole chain
        left, right = (s[1 : -len(_MASKED)] if s.endswith(_MASKED) else s for s in (left, right))
    text = f"({left} {'//' if node.op is Op.DIV else node.op.value} {right})"
    if node.op in (Op.DIV, Op.MOD) and (second.op is not Op.CONST or not second.bound):
        return f"({text} if {right} else {WORD_MAX if node.op is Op.DIV else left})"
    if wraps:
        text = f"({text}{_MASKED}"
    if node.op is Op.SHL and second.bound >= WORD_BITS:
        return f"({text} if {right} < {WORD_BITS} else 0)"
    return text


def indented(lines: Iterable[str]) -> list[str]:
    """The lines, one level deeper."""
    return [f"    {line}" for line in lines]


def define(
    name: str, parameters: str, body: Iterable[str], scope: Mapping[str, object]
) -> Callable[..., Any]:
    """Compile one function. Its source holds only numbers, operators and checked identifiers."""
    namespace: dict[str, Any] = {"__name__": __name__, **scope}
    text = "\n".join([f"def {name}({parameters}):", *indented(body)])
    exec(compile(text, f"<tilewire {name}>", "exec"), namespace)
    function: Callable[..., Any] = namespace[name]
    return function

"""Write expressions as Python source and compile it. This is how they run on single values."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Any

from tilewire.expr import nodes as e
from tilewire.expr.integers import IntType, divide, remainder
from tilewire.expr.nodes import Expr, Operator

_MOST_BRACKETS = 32
"""Python's parser limits how deep brackets may nest, so a long chain is cut into statements."""
_ANY = "*args, **kwargs"
_LOGIC = {Operator.BOTH: "and", Operator.EITHER: "or"}


def python_source(
    roots: Sequence[Expr], inputs: Mapping[Any, str], unmasked: Container[Expr] = ()
) -> tuple[list[str], list[str]]:
    """Source for the roots: statements that compute shared parts, and an expression for each root.

    `inputs` names the local variable that holds each input, which must be an int within its range.
    The nodes in `unmasked` are not wrapped to their type; see `sufficient_source`.
    """
    uses = Counter(arg for node in e.nodes(*roots) for arg in node.args)
    uses.update(roots)
    for node in e.nodes(*roots):
        uses.update(node.args if _repeats_arguments(node) else ())
    statements: list[str] = []

    def visit(node: Expr, args: list[str]) -> str:
        text = inputs[node.name] if node.op is Operator.VAR else _spell(node, args)
        # A shared part is computed whether or not it is reached, which a bare test is not worth.
        is_cheap = node.op is Operator.CONST or (
            node.is_bool and not any(a.args for a in node.args)
        )
        text = _unmasked(text, node.type) if node in unmasked else text
        is_deep = not node.is_bool and not node.depth % _MOST_BRACKETS
        if (uses[node] < 2 and not is_deep) or is_cheap or text.isidentifier():
            return text
        statements.append(f"_t{len(statements)} = {text}")
        return f"_t{len(statements) - 1}"

    done: dict[Expr, str] = {}
    return statements, [e.fold(root, visit, done) for root in roots]


def sufficient_source(condition: Expr, inputs: Mapping[Any, str]) -> tuple[list[str], str]:
    """Source for a quick test: True means that `condition` holds, and False means "not sure".

    If the condition keeps a sum below a constant, the source compares the exact sum. It can then
    leave out both the sum's mask and any test that the sum did not wrap. It says False for a sum
    that wraps into range, so the caller must confirm a False with the full condition.
    """
    parts = e.conjuncts(condition)
    limits = (
        part
        for part in parts
        if part.op in (Operator.LT, Operator.LE) and part.args[1].op is Operator.CONST
    )
    bounded = {part.args[0] for part in limits if _only_grows(part.args[0])}

    def is_implied(part: Expr) -> bool:
        total = part.args[0] if part.op is Operator.GE else e.ZERO
        return total in bounded and total.op is Operator.ADD and part.args[1] in total.args

    needed = e.all_of(part for part in parts if not is_implied(part))
    statements, (result,) = python_source([needed], inputs, bounded)
    return statements, result


def _only_grows(node: Expr) -> bool:
    """Whether a node is an unsigned sum or product that is never negative without its masks."""

    def may_be_negative(part: Expr) -> bool:
        if part.op is Operator.SUB or part.type.signed:
            return True
        is_chained = part.op in (Operator.ADD, Operator.MUL, Operator.NAMED, Operator.CAST)
        return is_chained and any(map(may_be_negative, part.args))

    return node.op in (Operator.ADD, Operator.MUL) and not may_be_negative(node)


def _repeats_arguments(node: Expr) -> bool:
    """Whether the node's source mentions an argument twice, to guard against a zero or huge one."""
    return (
        node.op in (Operator.DIV, Operator.MOD, Operator.SHL)
        and node.args[1].op is not Operator.CONST
    )


def _spell(node: Expr, args: list[str]) -> str:
    """The source of one node, from the source of its arguments."""
    match node.op:
        case Operator.CONST:
            return repr(node)
        case Operator.NAMED:
            return args[0]
        case Operator.CAST:
            return _wrapped(args[0], node.type) if e.may_wrap(node) else args[0]
        case Operator.NOT:
            return f"(not {args[0]})"
        case Operator.BOTH | Operator.EITHER:
            word = _LOGIC[node.op]
            # A chain stays flat: Python's parser limits how deep brackets may nest.
            flat = node.args[1].op is node.op and args[1].startswith("(")
            return f"({args[0]} {word} {args[1][1:-1] if flat else args[1]})"
        case Operator.IF:
            return f"({args[1]} if {args[0]} else {args[2]})"
        case Operator.MUL_FITS:
            kind = node.args[0].type
            least = f"{kind.minimum} <= " if kind.signed else ""
            return f"({least}{args[0]} * {args[1]} <= {kind.maximum})"
        case op if op in e.COMPARISONS:
            return f"({args[0]} {op.value} {args[1]})"
        case _:
            return _spell_arithmetic(node, *args)


def _wrapped(text: str, kind: IntType) -> str:
    """Source that wraps the value of `text` into the range of `kind`."""
    if kind.signed:
        return f"((({text} + {-kind.minimum}) & {(1 << kind.bits) - 1}) - {-kind.minimum})"
    return f"({text} & {kind.maximum:#x})"


def _unmasked(text: str, kind: IntType) -> str:
    """Undo `_wrapped`. Constants are spelt in decimal, so nothing else ends in a hex mask."""
    ending = f" & {kind.maximum:#x})"
    return text[1 : -len(ending)] if text.endswith(ending) else text


def _spell_arithmetic(node: Expr, left: str, right: str) -> str:
    second, kind, wraps = node.args[1], node.type, e.may_wrap(node)
    if wraps and node.op in (Operator.ADD, Operator.SUB, Operator.MUL):
        # One mask at the end does for a whole chain.
        left, right = _unmasked(left, kind), _unmasked(right, kind)
    text = f"({left} {'//' if node.op is Operator.DIV else node.op.value} {right})"
    if node.op in (Operator.DIV, Operator.MOD) and kind.signed:
        text = f"{'_divide' if node.op is Operator.DIV else '_remainder'}({left}, {right})"
    elif node.op in (Operator.DIV, Operator.MOD) and (
        second.op is not Operator.CONST or not second.bound
    ):
        return f"({text} if {right} else {kind.maximum if node.op is Operator.DIV else left})"
    if wraps:
        text = _wrapped(text, kind)
    if node.op is Operator.SHL and second.bound >= kind.bits:
        return f"({text} if {right} < {kind.bits} else 0)"
    return text


def indented(lines: Iterable[str]) -> list[str]:
    """The lines, indented by one more level."""
    return [f"    {line}" for line in lines]


def define(
    name: str, parameters: str, body: Iterable[str], scope: Mapping[str, object]
) -> Callable[..., Any]:
    """Compile `def name(parameters): body`, with the names in `scope` as its globals.

    The source must hold only numbers, operators and checked identifiers, and never a user's text.
    """
    namespace: dict[str, Any] = {"__name__": __name__, **scope}
    namespace |= {"_divide": divide, "_remainder": remainder}
    text = "\n".join([f"def {name}({parameters}):", *indented(body)])
    exec(compile(text, f"<tilewire {name}>", "exec"), namespace)
    function: Callable[..., Any] = namespace[name]
    return function


def on_first_use(
    name: str, make: Callable[[], Any], parameters: str = _ANY, arguments: str = _ANY
) -> Callable[..., Any]:
    """A function that calls `make` to compile its real body when it is first called.

    This keeps imports quick. The stub then takes over the compiled function's code, so a caller who
    already holds it pays for no extra call. `parameters` is the stub's signature, and `arguments`
    is how it passes them on.
    """

    def become() -> Any:
        compiled = make()
        stub.__globals__.update(compiled.__globals__)
        stub.__kwdefaults__, stub.__code__ = compiled.__kwdefaults__, compiled.__code__
        return stub

    stub: Any = define(name, parameters, [f"return _become()({arguments})"], {})
    stub.__globals__["_become"] = become
    function: FunctionType = stub
    return function

"""Markdown in which users' text stays text, and expressions as people read them."""

import re
from collections.abc import Iterable, Sequence

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Operator
from tilewire.number_text import show_number
from tilewire_headers.generate.picture import printable

_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=]|(?<=^\d)[.)]")
_SIMPLE_CODE = re.compile(r"(`[\w .,=()-]+`)")
_LONGEST_FORMULA = 110
_SUMS, _PRODUCTS = (Operator.ADD, Operator.SUB), (Operator.MUL, Operator.DIV, Operator.MOD)


def text(value: object) -> str:
    """A sentence on one line. Of its markup, only simple code spans stay markup."""
    pieces = _SIMPLE_CODE.split(printable(" ".join(str(value).split())))
    pieces[::2] = map(_literal, pieces[::2])
    return "".join(pieces)


def code(value: object) -> str:
    """A name or a formula, fit for a table's cell."""
    flat = printable(" ".join(str(value).split()))
    if "`" in flat or "\\" in flat or re.search(r"<[^ <=]", flat):
        return _literal(flat)
    return "`" + flat.replace("|", "\\|") + "`" if flat else ""


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Cells that are Markdown already. A column with nothing in it is left out."""
    body = list(rows)
    kept = [at for at in range(len(heading)) if any(row[at] for row in body)]
    lines = [heading, ["---"] * len(heading), *body] if body else []
    return "\n".join(f"| {' | '.join(line[at] for at in kept)} |" for line in lines)


def formula(root: Expr) -> str:
    """An expression in C's notation or, if that would be long, the inputs that it reads."""
    spelled = e.fold(root, _spell)
    if spelled is None:
        return "from " + ", ".join(code(variable.name) for variable in e.variables(root))
    return code(spelled)


def _literal(piece: str) -> str:
    piece = _SPECIAL.sub(lambda match: f"\\{match[0]}", piece)
    return piece.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _spell(node: Expr, args: list[str | None]) -> str | None:
    if node.op is Operator.CONST:
        return show_number(node.bound)
    if node.op in (Operator.VAR, Operator.NAMED):
        return node.name
    if None in args:
        return None
    parts = [
        f"({spelled})" if _needs_brackets(node, arg, at) else str(spelled)
        for at, (arg, spelled) in enumerate(zip(node.args, args, strict=True))
    ]
    match node.op:
        case Operator.NOT:
            whole = f"!{parts[0]}"
        case Operator.CAST:
            whole = f"({node.type}){parts[0]}"
        case Operator.IF:
            whole = f"{parts[0]} ? {parts[1]} : {parts[2]}"
        case Operator.MUL_FITS:
            whole = f"product_fits({args[0]}, {args[1]})"
        case _:
            whole = f" {node.op.value} ".join(parts)
    return whole if len(whole) <= _LONGEST_FORMULA else None


def _needs_brackets(parent: Expr, child: Expr, position: int) -> bool:
    """Only the precedence that everybody knows is relied on."""
    if child.op in (
        Operator.CONST,
        Operator.VAR,
        Operator.NAMED,
        Operator.NOT,
        Operator.CAST,
        Operator.MUL_FITS,
    ):
        return False
    if parent.op in (Operator.IF, Operator.BOTH, Operator.EITHER):
        is_chain = child.op is parent.op and child.op is not Operator.IF
        return not (is_chain or child.op in (*e.COMPARISONS, *_SUMS, *_PRODUCTS))
    if parent.op in e.COMPARISONS:
        return child.op not in (*_SUMS, *_PRODUCTS)
    if parent.op in _SUMS:
        return not (child.op in _PRODUCTS or (child.op in _SUMS and position == 0))
    return not (parent.op in _PRODUCTS and child.op in _PRODUCTS and position == 0)

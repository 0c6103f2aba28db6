"""How a type is written: its chain of typedefs, its qualifiers and its stated storage order."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pycparser import c_ast

from tilewire_headers.reader.declarations import CDeclaration, Node, UnsupportedError
from tilewire_headers.reader.types import ByteOrder

_ORDER = re.compile(r'scalar_storage_order[ _(]*"?(big|little|default)')


class Spelling(NamedTuple):
    """How a type is written. For an array, this describes its elements."""

    typedefs: tuple[str, ...]
    """The typedef names that lead to it, outermost first: `("__be32", "__u32")`."""
    spelling: str
    """What they lead to: `unsigned int`, `enum op`, `struct desc` or `pointer`."""
    qualifiers: frozenset[str]


def describe(node: Node, typedef: Callable[[str], Node | None]) -> tuple[Spelling, Node]:
    """Follow a type's tree through arrays and typedefs. Also give the node at which that ends."""
    names: list[str] = []
    qualifiers: set[str] = set()
    while True:
        qualifiers.update(getattr(node, "quals", None) or ())
        if isinstance(node, c_ast.PtrDecl | c_ast.FuncDecl):
            spelling = "pointer" if isinstance(node, c_ast.PtrDecl) else "function"
        elif isinstance(node, c_ast.Struct | c_ast.Union | c_ast.Enum):
            spelling = f"{type(node).__name__.lower()} {node.name or '{...}'}"
        elif not isinstance(node, c_ast.IdentifierType):
            node = node.type
            continue
        elif node.names[0] not in names and (inner := typedef(node.names[0])):
            names.append(node.names[0])
            node = inner.type
            continue
        else:
            spelling = " ".join(node.names)
        return Spelling(tuple(names), spelling, frozenset(qualifiers - {"restrict"})), node


def storage_orders(
    declarations: Iterable[CDeclaration], *, clang: bool
) -> Iterator[tuple[CDeclaration, ByteOrder | UnsupportedError]]:
    """The declarations to which GCC's `scalar_storage_order` gives a byte order."""
    pragma = "default"
    for declaration in declarations:
        texts = declaration.texts
        if texts[0][0] == "#":
            pragma = match[1] if (match := _ORDER.search(texts[0])) else pragma
            continue
        if "{" not in texts or not declaration.names & {"struct", "union"}:
            order, reason = "default", None
        else:
            order, reason = pragma, None
        if "scalar_storage_order" in declaration.attributes():
            match = _ORDER.search(" ".join(texts))
            order = match[1] if match else pragma
            if not match or texts.count("{") != 1:
                reason = "scalar_storage_order is read only on a struct that defines no other"
        if order != "default" and clang:
            reason = "Clang ignores scalar_storage_order, which GCC obeys"
        if reason:
            yield declaration, UnsupportedError(declaration.place, reason)
        elif order != "default":
            yield declaration, "big" if order == "big" else "little"

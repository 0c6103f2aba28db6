"""Find the line of a schema file that declares a field, for a finding to point at."""

import ast
import linecache
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from tilewire.layout import Header
from tilewire.layout.fields import Slot
from tilewire.layout.variant import Variant
from tilewire_headers.findings import Place


def schema_place(header: Header, variant: Variant, slot: Slot | None = None) -> Place:
    """Where a field is declared or, if the source does not show that, where the `Header` is."""
    file, line = header.declared_at
    home = getattr(sys.modules.get(variant.block_type.__module__), "__file__", None)
    wanted = [
        variant.name,
        *(part for part in (slot.path if slot else ()) if isinstance(part, str)),
    ]
    candidates = [file, home] if slot else []
    for candidate in filter(None, candidates):
        linecache.checkcache(candidate)
        declared = _declarations("".join(linecache.getlines(candidate))).get(wanted[-1], ())
        if declared:
            _, at = max(declared, key=lambda item: len(set(item[0]) & set(wanted)))
            return Place(_relative_path(candidate), at)
    return Place(_relative_path(file), line)


def _relative_path(file: str) -> str:
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file


@lru_cache(maxsize=4)
def _declarations(source: str) -> dict[str, list[tuple[tuple[str, ...], int]]]:
    """For each field name, every declaration's enclosing names and its line."""
    found: dict[str, list[tuple[tuple[str, ...], int]]] = {}
    for names, line in _walk(ast.parse(source), ()):
        found.setdefault(names[-1], []).append((names[:-1], line))
    return found


def _walk(node: ast.AST, outer: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], int]]:
    """Each field declared as `name: ...` or `"name" / ...`, with its enclosing names and line."""
    match node:
        case (
            ast.AnnAssign(target=ast.Name(id=name))
            | ast.BinOp(left=ast.Constant(value=str(name)), op=ast.Div())
        ):
            outer = (*outer, name)
            yield outer, node.lineno
        case ast.ClassDef(name=name):
            outer = (*outer, name)
    for child in ast.iter_child_nodes(node):
        yield from _walk(child, outer)

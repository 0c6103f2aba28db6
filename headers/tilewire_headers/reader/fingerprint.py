"""Hashes of code that ignore comments and spacing."""

from itertools import groupby

from tilewire_headers.findings import Place
from tilewire_headers.reader.declarations import CDeclaration
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.tokens import digest
from tilewire_headers.reader.types import Array, CRecord, CType


def fingerprint(header: CHeader, declaration: CDeclaration) -> str:
    """A hash of a declaration and of all that its meaning depends on."""
    scope = header.scope
    layouts: dict[CRecord, str] = {}
    parts = [
        *declaration.texts,
        str(scope.bits),
        str(scope.integer(["char"])),
        str(scope.big_endian),
    ]
    for name in sorted(scope.reachable(declaration.names)):
        if constant := header.enumerators.get(name):
            parts.append(f"{name}={constant.value}:{constant.type}")
        for spelled in (name, f"struct {name}", f"union {name}", f"enum {name}"):
            if spelled in scope.types:
                parts.append(f"{spelled}:{_layout(scope.types[spelled], layouts)}")
        for table in (scope.definitions, scope.objects):
            if name in table and header.is_project(table[name].declaration.place):
                parts += table[name].declaration.texts
    return digest(parts)


def line_digests(declaration: CDeclaration) -> list[tuple[Place, str]]:
    """A short hash of each line, with which an edit can be located without storing the code."""
    lines = groupby(declaration.tokens, key=lambda token: token.place)
    return [(place, digest((token.text for token in tokens), 4)) for place, tokens in lines]


def _layout(ctype: CType, known: dict[CRecord, str]) -> str:
    """A type's layout as text. `known` caches the structs."""
    if isinstance(ctype, Array):
        return f"{_layout(ctype.element, known)}[{ctype.length}]"
    if not isinstance(ctype, CRecord):
        return str(ctype)
    if ctype not in known:
        members = ctype.members.values()
        text = ",".join(f"{m.name}@{m.offset_bits}:{_layout(m.type, known)}" for m in members)
        # Structs that each hold two of the one before would double the text at every level.
        known[ctype] = f"{ctype.size_bytes}{{{text if len(text) < 1 << 18 else digest([text])}}}"
    return known[ctype]

"""Find the conditionals that could give a struct another layout in a build that was not read."""

import re
from collections.abc import Sequence

from tilewire_headers.reader import CHeader
from tilewire_headers.reader.conditionals import Arm
from tilewire_headers.reader.declarations import Declaration
from tilewire_headers.reader.preprocess import load
from tilewire_headers.reader.tokens import names_in, split
from tilewire_headers.reading_findings import unread_arms

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*", re.DOTALL)
_PACKING = re.compile(r"pragma\W+(?:pack|scalar_storage_order)")


def declarations_behind(header: CHeader, name: str) -> list[Declaration]:
    """The project's declarations that a struct is made of: its own, its types' and their sizes'."""
    scope = header.scope
    names = scope.reachable({name.rpartition(" ")[2]})
    tables = (scope.tags, scope.typedefs)
    found = [table[name].declaration for name in sorted(names) for table in tables if name in table]
    return [item for item in dict.fromkeys(found) if header.is_project(item.place)]


def arms_that_shape(headers: Sequence[CHeader], name: str) -> list[Arm]:
    """The arms in or behind a struct that no reading takes, or that every reading takes."""
    first = headers[0]
    declarations = declarations_behind(first, name)
    spans = [(d.place, d.tokens[-1].place) for d in declarations]
    unread = unread_arms(headers)
    always = [
        arm
        for arm in first.arms
        if arm.is_optional() and all(arm.is_read(header.source.live_lines) for header in headers)
    ]
    if not (unread or always):
        return []
    names = _names_written(first, declarations)

    def is_inside(arm: Arm) -> bool:
        return any(start < arm.place < end for start, end in spans)

    def packs(arm: Arm) -> bool:
        is_before = any(arm.place.file != end.file or arm.place < end for _, end in spans)
        return is_before and any(map(_PACKING.search, arm.lines.values()))

    return [
        *(a for a in unread if is_inside(a) or packs(a) or _declares_any(a, names)),
        *(a for a in always if is_inside(a) or packs(a)),
    ]


def _names_written(header: CHeader, declarations: Sequence[Declaration]) -> set[str]:
    """The types, constants and macros in the declarations' source, and in those macros."""
    names: set[str] = set()
    for item in declarations:
        file = item.place.file
        data = header.source.data if file == header.name else load(file)
        lines = data.splitlines()[item.place.line - 1 : item.tokens[-1].place.line]
        text = _COMMENT.sub(" ", b"\n".join(lines).decode(errors="replace"))
        names |= set(re.findall(r"[A-Za-z_]\w*", text))
    waiting = list(names)
    while waiting:
        if macro := header.macros.get(waiting.pop()):
            fresh = names_in(split(macro.body)) - names
            names |= fresh
            waiting += fresh
    tables = (header.macros, header.visible, header.scope.typedefs, header.scope.tags)
    return {name for name in names if any(name in table for table in tables)}


def _declares_any(arm: Arm, names: set[str]) -> bool:
    text = " ".join(arm.lines.values())
    for name in arm.names() & names:
        word = re.escape(name)
        as_type = rf"\btypedef\b[^;]*\b{word}\s*[;\[]|\}}\s*{word}\s*;|\b{word}\s*\{{"
        if arm.declares(name) or re.search(as_type, text):
            return True
    return False

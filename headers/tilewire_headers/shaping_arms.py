"""Find the `#if` arms through which another build may see a different declaration.

`check` calls a bound struct, function or constant undecided if it depends on such an arm. The
compiler never saw the unread arms, so they are searched as text, erring towards a match.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path

from tilewire_headers.reader import CHeader
from tilewire_headers.reader.conditionals import Arm, logical_lines
from tilewire_headers.reader.declarations import CDeclaration
from tilewire_headers.reader.preprocess import load
from tilewire_headers.reader.tokens import names_in, split, without_comments
from tilewire_headers.reader.types import bare_name
from tilewire_headers.reading_findings import unread_arms

_INCLUDE = re.compile(r'#\s*include\s*["<]([^">]+)[">]')
_PACKING = re.compile(r"pragma\W+(?:pack|scalar_storage_order)")


def declarations_behind(header: CHeader, name: str) -> list[CDeclaration]:
    """The project's declarations that a struct or a function is made of, its own among them."""
    scope = header.scope
    names = scope.reachable({bare_name(name)})
    tables = [scope.tags, scope.typedefs]
    if name in scope.definitions:
        tables += [scope.definitions, scope.objects]
    found = [table[name].declaration for name in sorted(names) for table in tables if name in table]
    return [item for item in dict.fromkeys(found) if header.is_project(item.place)]


def arms_that_shape(headers: Sequence[CHeader], *subjects: str) -> list[Arm]:
    """The arms that could change the named structs, functions or constants in another build.

    An arm counts if it lies inside one of the declarations behind the subjects, defines a name that
    they use, or sets their packing; and if no reading takes it, or every reading does.
    """
    first = headers[0]
    unread = [_with_includes(arm, first) for arm in unread_arms(headers)]
    always_read = [
        arm
        for arm in first.arms
        if arm.is_optional() and all(arm.is_read(header.source.live_lines) for header in headers)
    ]
    if not (unread or always_read):
        return []
    constants = {name for name in subjects if name in first.visible or name in first.variables}
    declarations, written = _constant_sources(first, constants)
    others = [d for n in subjects if n not in constants for d in declarations_behind(first, n)]
    has_layout = bool(others) or any({"struct", "union"} & d.names for d in declarations)
    declarations += others
    written |= _names_written(first, others)
    spans = [(d.place, d.tokens[-1].place) for d in declarations]
    tables = (first.macros, first.visible, first.scope.typedefs, first.scope.tags)
    names = {word for word in written if any(word in table for table in tables)}

    def is_inside(arm: Arm) -> bool:
        return any(start < arm.place < end for start, end in spans)

    def redefines(arm: Arm) -> bool:
        return arm.undefines() and _declares(arm, set(), written)

    def packs(arm: Arm) -> bool:
        is_before = any(arm.place.file != end.file or arm.place < end for _, end in spans)
        return is_before and has_layout and any(map(_PACKING.search, arm.lines.values()))

    return [
        *(a for a in unread if is_inside(a) or packs(a) or _declares(a, names, written)),
        *(a for a in always_read if is_inside(a) or packs(a) or redefines(a)),
    ]


def is_conditional_macro(header: CHeader, name: str) -> bool:
    """Whether a macro, or one that it uses, is defined or undefined under an `#if`."""
    used = _names_written(header, [], [name])
    return any(_declares(arm, set(), used) for arm in header.arms if not arm.guard)


def _with_includes(arm: Arm, header: CHeader) -> Arm:
    """An unread arm, extended by the lines of the project files that only this arm includes."""
    lines = dict(arm.lines)
    seen = {Path(file).resolve() for file in header.source.project_files}
    waiting = [(Path(arm.place.file).parent, text) for text in lines.values()]
    numbers = count(-1, -1)  # the added lines have no number in the arm's own file
    while waiting:
        beside, text = waiting.pop()
        if match := _INCLUDE.match(text):
            folders = (beside, *(Path(name) for name in header.options.include_dirs))
            paths = (folder / match[1] for folder in folders)
            path = next((path.resolve() for path in paths if path.is_file()), None)
            if path and path not in seen:
                seen.add(path)
                texts = [line.text for line in logical_lines(load(path))]
                lines.update(zip(numbers, texts, strict=False))
                waiting += [(path.parent, text) for text in texts]
    return replace(arm, lines=lines) if len(lines) > len(arm.lines) else arm


def _constant_sources(header: CHeader, names: Iterable[str]) -> tuple[list[CDeclaration], set[str]]:
    """The declarations that give some constants their values, and every name that those use."""
    ranges, scope = _enumerator_ranges(header), header.scope
    declarations: list[CDeclaration] = []
    taken: dict[tuple[CDeclaration, int], int] = {}
    seen = fresh = set(names)
    while fresh:
        found = []
        for name in fresh:
            if name in ranges:
                enumeration, start, end = ranges[name]
                if end > (done := taken.get((enumeration, start), start + 1)):
                    found.append(CDeclaration(enumeration.tokens[done - 1 : end]))
                    taken[enumeration, start] = end
            elif name in header.variables:
                found.append(scope.objects[name].declaration)
            elif name in scope.typedefs or name in scope.tags:
                found += declarations_behind(header, name)
        declarations += found
        fresh = _names_written(header, found, fresh) - seen
        seen = seen | fresh
    return declarations, seen


def _enumerator_ranges(header: CHeader) -> dict[str, tuple[CDeclaration, int, int]]:
    """For each enumerator: its enumeration, and the range of tokens that decides its value.

    The range starts at the nearest enumerator, itself or an earlier one, that has an `=`.
    """
    ranges = {}
    for declaration in header.unit.declarations:
        listed = set(declaration.enumerators())
        if not listed or not header.is_project(declaration.place):
            continue
        texts, start = declaration.texts, 0
        backwards = reversed(list(enumerate(declaration.tokens)))
        places = sorted({token: n for n, token in backwards if token in listed}.values())
        for own, following in pairwise([*places, len(texts)]):
            is_numbered = texts[own + 1] == "="
            start = own if is_numbered else start
            ranges[texts[own]] = declaration, start, following - 1 if is_numbered else own + 1
    return ranges


def _names_written(
    header: CHeader, declarations: Sequence[CDeclaration], more: Iterable[str] = ()
) -> set[str]:
    """Every name in the declarations' source text, in `more`, and in the macros that they use."""
    names = set(more)
    files = {item.place.file for item in declarations}
    texts = {f: (header.source.data if f == header.name else load(f)).splitlines() for f in files}
    for item in declarations:
        lines = texts[item.place.file][item.place.line - 1 : item.tokens[-1].place.line]
        text = without_comments(b"\n".join(lines).decode(errors="replace"))
        names |= set(re.findall(r"[A-Za-z_]\w*", text))
    waiting = list(names)
    while waiting:
        if macro := header.macros.get(waiting.pop()):
            fresh = names_in(split(macro.body)) - names
            names |= fresh
            waiting += fresh
    return names


def _declares(arm: Arm, names: set[str], written: set[str]) -> bool:
    """Whether an arm seems to declare one of `names`, or to define a macro among `written`."""
    text = " ".join(arm.lines.values())
    if not written.isdisjoint(re.findall(r"#\s*(?:define|undef)\s+(\w+)", text)):
        return True
    for name in arm.names() & names:
        word = re.escape(name)
        as_type = rf"\btypedef\b[^;]*\b{word}\s*[;\[]|\}}\s*{word}\s*;|\b{word}\s*\{{"
        if arm.declares(name) or re.search(as_type, text):
            return True
    return False

"""What a bound struct or function is made of, and whether all of that was read.

In a header that is bound in part, only these declarations can make a result undecided.
"""

import re
from collections.abc import Iterator, Sequence

from tilewire.layout import Header
from tilewire.report import Status
from tilewire_headers.findings import Finding
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.conditionals import Arm
from tilewire_headers.reader.declarations import Declaration
from tilewire_headers.reader.preprocess import load
from tilewire_headers.reader.tokens import names_in, split
from tilewire_headers.reading_findings import problem_finding, unread_arms

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*", re.DOTALL)
_PACKING = re.compile(r"pragma\W+(?:pack|scalar_storage_order)")


def declarations_behind(header: CHeader, name: str) -> list[Declaration]:
    """The project's declarations that a struct or a function is made of, its own among them."""
    scope = header.scope
    names = scope.reachable({name.rpartition(" ")[2]})
    tables = [scope.tags, scope.typedefs]
    tables += [scope.definitions, scope.objects] if name in scope.definitions else []
    found = [table[name].declaration for name in sorted(names) for table in tables if name in table]
    return [item for item in dict.fromkeys(found) if header.is_project(item.place)]


def problems_of(parsed: CHeader, name: str) -> list[Finding]:
    """What could not be read, or is hidden by a macro, among all that a declaration is made of."""
    tag = name.rpartition(" ")[2]
    parts = declarations_behind(parsed, name)
    names = {tag}.union(*(declaration.names for declaration in parts))
    found = [
        p for p in parsed.problems() if p.name in names and p.kind in ("unreadable", "shadowed")
    ]
    findings = [problem_finding(problem) for problem in found]
    macro = parsed.macros.get(tag)
    if tag in parsed.scope.tags and macro and macro.parameters is None and macro.body != tag:
        message = f"{tag}: this macro hides the declaration at {parts[0].place if parts else name}"
        findings.append(Finding("shadowed", tag, Status.FAILS, macro.place, message))
    for rejected in parsed.unit.rejected if not findings else ():
        if tag in rejected.declaration.names and "{" in rejected.declaration.texts and not parts:
            message = f"{name} cannot be read: {rejected.reason}"
            findings.append(Finding("unreadable", name, Status.UNCHECKED, rejected.place, message))
    return findings


def undecided_arms(headers: Sequence[CHeader], header: Header, name: str) -> Iterator[Finding]:
    """A finding for each conditional by which another build may see another declaration."""
    for arm in arms_that_shape(headers, name):
        is_waived = arm.directive in header.skipped_arms
        advice = "" if is_waived else "; add a --target or a -D, or list it in skipped_arms"
        message = f"{name} may differ in a build that decides `{arm.directive}` otherwise{advice}"
        status = Status.SKIPPED if is_waived else Status.UNCHECKED
        yield Finding("unread-arm", arm.directive, status, arm.place, message)


def arms_that_shape(headers: Sequence[CHeader], name: str) -> list[Arm]:
    """The arms in or behind a declaration that no reading takes, or that every reading takes."""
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
    written = _names_written(first, declarations)
    tables = (first.macros, first.visible, first.scope.typedefs, first.scope.tags)
    names = {word for word in written if any(word in table for table in tables)}

    def is_inside(arm: Arm) -> bool:
        return any(start < arm.place < end for start, end in spans)

    def packs(arm: Arm) -> bool:
        is_before = any(arm.place.file != end.file or arm.place < end for _, end in spans)
        return is_before and any(map(_PACKING.search, arm.lines.values()))

    return [
        *(a for a in unread if is_inside(a) or packs(a) or _declares(a, names, written)),
        *(a for a in always if is_inside(a) or packs(a)),
    ]


def _names_written(header: CHeader, declarations: Sequence[Declaration]) -> set[str]:
    """Every name in the declarations' source, and in the macros that it uses."""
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
    return names


def _declares(arm: Arm, names: set[str], written: set[str]) -> bool:
    """Whether an arm declares one of the types and constants `names`, or any `written` macro."""
    text = " ".join(arm.lines.values())
    if not written.isdisjoint(re.findall(r"#\s*(?:define|undef)\s+(\w+)", text)):
        return True
    for name in arm.names() & names:
        word = re.escape(name)
        as_type = rf"\btypedef\b[^;]*\b{word}\s*[;\[]|\}}\s*{word}\s*;|\b{word}\s*\{{"
        if arm.declares(name) or re.search(as_type, text):
            return True
    return False

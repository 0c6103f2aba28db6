"""Read a protocol's kernel headers for the targets of its kernels, and report unread targets."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from typing import NamedTuple

from tilewire.errors import CannotCheckError
from tilewire.protocol import installed_protocols
from tilewire.report import Evidence, Status
from tilewire_headers.check.contracts import Contract
from tilewire_headers.check.reading import Reading
from tilewire_headers.config import DEFAULT
from tilewire_headers.findings import HeaderFinding, Place, Section
from tilewire_headers.layout_findings import layout_sections
from tilewire_headers.reader import CHeader, Options, read_header
from tilewire_headers.reader.preprocess import Preprocessed, preprocess
from tilewire_headers.reader.tokens import names_in, split
from tilewire_headers.reader.types import bare_name
from tilewire_headers.reading_findings import builds_of, unread_arms, unskipped_findings
from tilewire_headers.toolchain.driver import NoCompilerError
from tilewire_headers.toolchain.targets import HOST, RV32, describe_build

_TARGET_MACRO = re.compile(
    r"__riscv\w*|__(?:x86_64|i386|aarch64|arm|powerpc(?:64)?|mips|xtensa|ILP32|LP64|CHAR_UNSIGNED)__"
)
_COMPILER_MACRO = re.compile(r"defined|__(?:has_|GNUC|clang|STDC)\w*|_MSC_VER")
_SAME_IN_CPP = {"_Bool": "bool", "true": "1", "false": "0", "_Static_assert": "static_assert"}
_LINKAGE = re.compile(r'\b(?:static|inline) ?|extern "C"(?: \{)? ?')
_FIXED_WIDTH = re.compile(r"u?int(?:8|16|32|64)_t|U?INT(?:8|16|32)_(?:C|MAX|MIN)|bool|true|false")
_TARGET_DEPENDENT_CODE = re.compile(
    r"\b(?:long|sizeof|_?_?[aA]lignof\w*|__builtin_offsetof|_Generic|\d\w*[lL][uU]?)\b"
    r"|'\\|\bL'|\b__builtin_\w+l\b|\b_*mode_* \("
    r"|(?<!signed )\bchar\b|\{ \}|\benum \w|typedef enum|\b(?:struct|union)(?: \w+)? \{[^}]*\*"
)


class KernelBuilds(NamedTuple):
    """A reading, and those that were added to it for the builds of a kernel."""

    readings: list[Reading]
    same_code: list[str]
    """The builds that were only preprocessed, since that gave the first reading's code."""
    findings: list[HeaderFinding]


def kernel_builds(
    reading: Reading, path: str, contract: Contract, asked: Sequence[str]
) -> KernelBuilds:
    """Read a kernel header for its protocol's targets too, as C and as C++.

    If the user `asked` for targets, no other is added.
    """
    builds, first = KernelBuilds([reading], [], []), reading.header
    own = first.options.target
    flags = tuple(flag for flag in first.options.flags if own != HOST or not flag.startswith("-m"))
    for target in _kernel_targets(contract):
        if target != own and (asked or own != HOST):
            continue
        for language in ("c", "c++") if first.build.language == "c" else ("c++",):
            if (target, language) != (own, first.build.language):
                options = first.options._replace(target=target, language=language, flags=flags)
                _add_build(builds, path, options, is_complete=contract.complete)
    return builds


def with_targets(
    rows: Iterable[Section], builds: Sequence[KernelBuilds], contract: Contract
) -> list[Section]:
    """Name the builds in a header's rows, and add rows for unread targets and for layouts."""
    headers = {r.label: r.header for group in builds for r in group.readings}
    read = builds_of(headers.values())
    named = (*read, *dict.fromkeys(b for group in builds for b in group.same_code))
    findings = list(dict.fromkeys(finding for group in builds for finding in group.findings))
    if contract.complete and not contract.generated:
        findings += _unread_conditions(list(headers.values()), named)
    found = [row._replace(builds=named) for row in rows]
    if findings:
        subject = f"{builds[0].readings[0].header.name}: targets"
        summary = f"not read for {', '.join(dict.fromkeys(f.name for f in findings))}"
        found.append(Section(subject, Evidence.COMPILED, summary, tuple(findings), (), named))
    # A protocol's headers also hold structs that never cross the wire, and are not the user's.
    is_users = contract.bindings and not any(
        protocol.owns(family)
        for protocol in installed_protocols()
        for family, _ in contract.bindings
    )
    if not is_users or contract.generated:
        return found
    return found + layout_sections(
        headers, only=None if contract.complete else _bound_struct_names(builds)
    )


def _bound_struct_names(builds: Sequence[KernelBuilds]) -> set[str]:
    """The names of the structs that a schema binds or passes, and of those inside them."""
    _, header, expected = builds[0].readings[0]
    tags = {bare_name(name) for name in expected.layouts}
    used = header.scope.reachable({*tags, *expected.functions})
    return {name for name in header.records if bare_name(name) in used}


def _kernel_targets(contract: Contract) -> Iterator[str]:
    for protocol in installed_protocols():
        for pattern, targets in protocol.targets.items():
            if fnmatch(contract.file_name, pattern):
                yield from targets


def _add_build(builds: KernelBuilds, path: str, options: Options, *, is_complete: bool) -> None:
    """Read a header for one more target or language, or record why that was not possible.

    If the code is portable and preprocesses to the same tokens, it is not compiled again.
    """
    base, cpp = builds.readings[0], options.language == "c++"
    first, name = base.header, options.target + (" as C++" if cpp else "")

    def unread(status: Status, reason: str) -> None:
        message = f"it was not read for {name}: {reason}"
        builds.findings.append(
            HeaderFinding("target-unread", name, status, Place(first.name), message)
        )

    try:
        source = preprocess(path, first.source.data, options, cpp=cpp, expand=False)
        if _is_portable(base, is_complete=is_complete) and _comparable_code(
            source
        ) == _comparable_code(first.source):
            build = describe_build(options.target, {n: m.body for n, m in source.macros.items()})
            builds.same_code.append(f"{build}, which preprocesses it to the same portable code")
            return None
        header = read_header(path, options, data=first.source.data)
        fresh = {p.name: p for p in header.problems() if p.kind == "unreadable"}
    except NoCompilerError as error:
        return unread(Status.SKIPPED, str(error))
    except CannotCheckError as error:
        return unread(Status.UNCHECKED if is_complete else Status.SKIPPED, str(error))
    for known in first.problems():
        fresh.pop(known.name, None)
    held = [
        n
        for n in base.expected.functions
        if n in header.functions and header.functions[n].declaration.held
    ]
    if not is_complete and (fresh or held):
        # Of a header that is only partly known, a kernel's own includes may well be missing here.
        reasons = [f"{p.name} cannot be read: {p.reason}" for p in fresh.values()]
        return unread(Status.SKIPPED, reasons[0] if reasons else f"{held[0]} is not plain C")
    scoped = {n.rpartition("::")[2] for n in header.visible if "::" in n}
    if not is_complete and (moved := scoped & first.visible.keys() - header.visible.keys()):
        return unread(Status.SKIPPED, f"C++ puts {min(moved)} in a scope, under another name")
    label = name if base.label in (DEFAULT, options.target) else f"{base.label}, {name}"
    builds.readings.append(Reading(label, header, base.expected))
    return None


def _comparable_code(source: Preprocessed) -> tuple[str, dict[str, object]]:
    """The project's tokens and macros, without the spellings in which C and C++ differ."""
    texts = (t.text for t in source.tokens if t.place.file not in source.system_files)
    code = _LINKAGE.sub("", " ".join(_SAME_IN_CPP.get(text, text) for text in texts))
    macros: dict[str, object] = {
        name: (macro.parameters, _LINKAGE.sub("", macro.body))
        for name, macro in source.macros.items()
        if macro.place.file not in source.system_files
    }
    return code, macros


def _checked_tokens(reading: Reading, *, is_complete: bool) -> Iterator[str]:
    """The tokens that the check's results depend on: all of them, if the header is bound whole."""
    _, header, expected = reading
    named = {bare_name(name) for name in (*expected.functions, *expected.layouts)}
    scope, needed = header.scope, header.scope.reachable(named)
    tables = (scope.typedefs, scope.tags, scope.definitions, scope.objects)
    used = {table[name].declaration for table in tables for name in needed & table.keys()}
    for declaration in header.unit.declarations:
        texts = declaration.texts
        if not header.is_project(declaration.place):
            continue
        if is_complete or declaration in used or "_Static_assert" in texts[:2]:
            yield from texts
        elif not declaration.body_start and "=" in texts:
            yield from texts[texts.index("{") if "enum" in texts[:2] and "{" in texts else 0 :]
        elif "typedef" in texts[:2] and "{" not in texts:
            yield from texts  # a constant may be cast to it


def _is_portable(reading: Reading, *, is_complete: bool) -> bool:
    """Whether the code uses only types that are the same on every target with a 32-bit `int`."""
    header = reading.header
    own = list(_checked_tokens(reading, is_complete=is_complete))
    own += [text for macro in header.macros.values() for text in macro.expansion or ()]
    scope = header.scope
    borrowed = {
        n
        for n in scope.typedefs.keys() & own
        if not header.is_project(scope.typedefs[n].declaration.place)
    }
    bodies = " ".join(macro.body for macro in header.macros.values())
    borrowed |= header.source.macros.keys() & re.findall(r"\w+", bodies) - header.macros.keys()
    is_plain = all(map(_FIXED_WIDTH.fullmatch, borrowed)) and not scope.big_endian
    return is_plain and not _TARGET_DEPENDENT_CODE.search(" ".join(own))


def _unread_conditions(
    headers: Sequence[CHeader], builds: Sequence[str]
) -> Iterator[HeaderFinding]:
    """Findings for each `#if` whose arms were all read, but that tests a macro no build defined."""
    reported = {arm.place for arm in unread_arms(headers)}
    reported |= {finding.place for finding in unskipped_findings(headers)}
    defined = {name for header in headers for name in header.source.macros}
    defined |= set(re.findall(r"#\s*define\s+(\w+)", headers[0].source.data.decode("latin-1")))
    if any(" as C++ " in build for build in builds):
        defined.add("__cplusplus")
    has_rv32 = any(build.startswith(RV32) for build in builds)
    for arm in headers[0].arms:
        if arm.place in reported or not arm.matters() or arm.directive.startswith("#else"):
            continue
        condition = re.sub(r"__has_\w+ *\([^)]*\)", "", arm.directive.partition(" ")[2])
        names = {n for n in names_in(split(condition)) if not _COMPILER_MACRO.fullmatch(n)}
        for name in sorted(names - defined):
            if name.startswith("__riscv") and has_rv32:
                continue
            if _TARGET_MACRO.fullmatch(name):
                rule, remedy = "target-unread", "no such target was read; see --target"
            elif len(names) > 1:
                rule, remedy = "condition-unread", "no configuration defines it; add one that does"
            else:
                continue
            message = f"`{arm.directive}` tests {name}, and {remedy}"
            yield HeaderFinding(rule, name, Status.UNCHECKED, arm.place, message)

"""What a header means for the wire, in the same form whether it comes from C or from a lock."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

from tilewire.files import PathLike
from tilewire_headers.drift.formula import Meaning, meaning_of
from tilewire_headers.findings import Finding, Place, merge_configurations
from tilewire_headers.proof.behaviour import lower, signature_of
from tilewire_headers.reader.compiler import Options
from tilewire_headers.reader.declarations import Declaration, UnsupportedError
from tilewire_headers.reader.fingerprint import digest, fingerprint
from tilewire_headers.reader.header import CHeader, read_header
from tilewire_headers.reader.preprocess import COMMAND_LINE, Macro, load
from tilewire_headers.reader.scope import Function
from tilewire_headers.reader.tokens import Token
from tilewire_headers.reader.types import Array, CType, Integer, Record
from tilewire_headers.troubles import missing_includes, problem_finding, unread_arms

_LINKAGE = ("static", "inline", "extern", "__inline", "__inline__", "__attribute__")


class Item(NamedTuple):
    """A named thing that is compared by value: a number, a type, a member's place or a hash."""

    value: int | str
    place: Place


class Layout(NamedTuple):
    """A struct or union. Members of members are listed by their paths."""

    size_bytes: int
    members: dict[str, Item]
    place: Place


class Routine(NamedTuple):
    """A function, or a function-like macro taken as a function of 32-bit unsigned integers."""

    signature: str
    parameters: tuple[str, ...]
    fingerprint: str
    meaning: Callable[[], Meaning | str]
    """Gives its meaning, or the reason why it has none that tilewire can prove."""
    place: Place


class Snapshot(NamedTuple):
    """A header, with the project's files that it includes, under one configuration."""

    defines: tuple[str, ...]
    constants: dict[str, Item]
    types: dict[str, Item]
    layouts: dict[str, Layout]
    routines: dict[str, Routine]
    others: dict[str, Item]
    """Hashes of the rest: prototypes, variables, and macros that are not integers."""
    header: CHeader | None = None


class Version(NamedTuple):
    """A header under each configuration."""

    name: str
    snapshots: dict[str, Snapshot]
    unread: dict[str, Item]
    """Hashes of the code that no configuration reads, by its condition."""
    troubles: tuple[Finding, ...] = ()


def read_version(
    path: PathLike, configurations: Mapping[str, Options], *, data: bytes | None = None
) -> Version:
    """Read a header under each configuration."""
    data = load(path) if data is None else data
    headers = {name: read_header(path, o, data=data) for name, o in configurations.items()}
    unread: dict[str, Item] = {}
    for arm in unread_arms(headers.values()):
        earlier = unread.get(arm.directive, Item("", arm.place))
        code = [str(earlier.value), *" ".join(arm.lines.values()).split()]
        unread[arm.directive] = earlier._replace(value=digest(code))
    return Version(
        next(iter(headers.values())).name,
        {name: _snapshot(header) for name, header in headers.items()},
        unread,
        merge_configurations({name: _troubles(header) for name, header in headers.items()}),
    )


def _troubles(header: CHeader) -> Iterator[Finding]:
    yield from missing_includes(header)
    for problem in header.problems():
        # With every include at hand, such a macro is an alias for something else, kept as text.
        if header.missing_includes or problem.name not in header.unevaluated:
            yield problem_finding(problem)


def _snapshot(header: CHeader) -> Snapshot:
    scope = header.scope
    found = [
        c for c in (header.variables | header.visible).values() if c.place.file != COMMAND_LINE
    ]
    constants = {c.name: Item(c.value, c.place) for c in sorted(found, key=lambda c: c.place)}
    types = {
        name: Item(str(ctype), entity.declaration.place)
        for name, ctype in scope.types.items()
        for entity in [scope.typedefs.get(name) or scope.tags[name.split()[-1]]]
        if header.is_project(entity.declaration.place)
        and not (isinstance(ctype, Record) and name in (ctype.name, ctype.name.split()[-1]))
    }
    layouts = {
        name: Layout(record.size_bytes or 0, dict(_members(record, "", 0)), record.place)
        for name, record in header.records.items()
    }
    routines = {name: _routine(header, signature_of(header, name)) for name in header.functions}
    others = {
        name: Item(
            digest([str(scope.object_types.get(name)), *e.declaration.texts]), e.declaration.place
        )
        for name, e in scope.objects.items()
        if header.is_project(e.declaration.place) and name not in constants and name not in routines
    }
    for name, macro in header.macros.items():
        text = macro.body.split() if macro.expansion is None else macro.expansion
        if name in constants or not text or text[0] in _LINKAGE or macro.place.file == COMMAND_LINE:
            continue
        if macro.parameters is None:
            others[name] = Item(digest(text), macro.place)
        elif name not in routines:
            routines[name] = _routine(header, _as_function(macro, list(text)), is_macro=True)
    return Snapshot(header.options.defines, constants, types, layouts, routines, others, header)


def _members(record: Record, prefix: str, base_bits: int) -> Iterator[tuple[str, Item]]:
    for member in record.members.values():
        path, offset = prefix + member.name, base_bits + member.offset_bits
        inner: CType = member.type
        lengths = ""
        while isinstance(inner, Array):
            lengths += f"[{inner.length}]"
            inner = inner.element
        where = f"byte {offset // 8}" + (f" bit {offset % 8}" if offset % 8 else "")
        if isinstance(inner, Record):
            yield path, Item(f"{inner.size_bytes}-byte struct{lengths} at {where}", member.place)
            yield from _members(inner, f"{path}{'[0]' * lengths.count('[')}.", offset)
        else:
            size = "" if isinstance(inner, Integer) else f" of {member.size_bits // 8} bytes"
            yield path, Item(f"{inner}{lengths}{size} at {where}", member.place)


def _routine(header: CHeader, function: Function, *, is_macro: bool = False) -> Routine:
    names = tuple(function.parameters)
    return Routine(
        f"macro of {len(names)}" if is_macro else function.signature,
        header.macros[function.name].parameters or () if is_macro else names,
        fingerprint(header, function.declaration),
        cache(partial(_meaning, header, function)),
        function.place,
    )


def _meaning(header: CHeader, function: Function) -> Meaning | str:
    try:
        return meaning_of(lower(header, function))
    except UnsupportedError as error:
        return error.reason


def _as_function(macro: Macro, expansion: list[str]) -> Function:
    parameters: dict[str, CType] = {
        f"tilewire_{n}": Integer(32) for n in range(len(macro.parameters or ()))
    }
    head = ["int", "tilewire_macro", "(", ")"]
    texts = [*head, "{", "return", "(", *expansion, ")", ";", "}"]
    declaration = Declaration([Token(text, macro.place) for text in texts], len(head))
    return Function(macro.name, macro.place, Integer(64, signed=True), parameters, declaration)

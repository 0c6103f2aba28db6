"""What a header means for the wire, in the same form whether it comes from C or from a lock."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tilewire.files import PathLike
from tilewire_headers.drift.routines import Routine, function_routine, macro_routine
from tilewire_headers.findings import Finding, Place, merge_configurations
from tilewire_headers.reader.fingerprint import digest
from tilewire_headers.reader.header import CHeader, read_header
from tilewire_headers.reader.preprocess import COMMAND_LINE, load
from tilewire_headers.reader.scope import Entity
from tilewire_headers.reader.tokens import split
from tilewire_headers.reader.traits import (
    UNBRACKETED,
    WIDE,
    conditions,
    is_decoration,
    is_unbracketed,
    prototype_qualifiers,
    qualifiers,
)
from tilewire_headers.reader.types import Array, CType, Integer, Record
from tilewire_headers.reading_findings import missing_includes, problem_finding, unread_arms
from tilewire_headers.toolchain.compiler import Options


class Item(NamedTuple):
    """A named thing that is compared by value: a number, a type, a member's place or a hash."""

    value: int | str
    place: Place


class Layout(NamedTuple):
    """A struct or union. Members of members are listed by their paths."""

    size_bytes: int
    members: dict[str, Item]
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
    traits: dict[str, list[str]]
    """For each name that has any: what it means beyond its value, layout or results."""
    header: CHeader | None = None


class Version(NamedTuple):
    """A header under each configuration."""

    name: str
    snapshots: dict[str, Snapshot]
    unread: dict[str, Item]
    """Hashes of the code that no configuration reads, by its condition."""
    troubles: tuple[Finding, ...] = ()

    def names(self) -> list[str]:
        """All that it declares, under any configuration."""
        tables = (
            (s.constants, s.types, s.layouts, s.routines, s.others) for s in self.snapshots.values()
        )
        return sorted({name for group in tables for table in group for name in table})


def read_version(
    path: PathLike, configurations: Mapping[str, Options], *, data: bytes | None = None
) -> Version:
    """Read a header under each configuration."""
    data = load(path) if data is None else data
    headers = {name: read_header(path, o, data=data) for name, o in configurations.items()}
    unread: dict[str, Item] = {}
    for arm in unread_arms(headers.values()):
        earlier = unread.get(arm.directive, Item("", arm.place))
        code = [str(earlier.value), *arm.outer, *split(" ".join(arm.lines.values()))]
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
        c
        for c in (header.variables | header.visible).values()
        if c.place.file != COMMAND_LINE and c.name not in header.guards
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
    routines = {name: function_routine(header, name) for name in header.functions}
    others = {
        name: Item(digest([str(scope.object_types.get(name)), *_unnamed(e)]), e.declaration.place)
        for name, e in scope.objects.items()
        if header.is_project(e.declaration.place) and name not in constants and name not in routines
    }
    for name, macro in header.macros.items():
        text = macro.body.split() if macro.expansion is None else macro.expansion
        if name in constants or name in header.guards or macro.place.file == COMMAND_LINE:
            continue
        if is_decoration(macro):
            if found_qualifiers := qualifiers(text):
                others[name] = Item(digest(sorted(found_qualifiers)), macro.place)
        elif macro.parameters is None or not text:
            others[name] = Item(digest(text), macro.place)
        elif name not in routines:
            routines[name] = macro_routine(header, macro, list(text))
    traits = {name: sorted(words) for name, words in _traits(header) if words}
    return Snapshot(
        header.options.defines, constants, types, layouts, routines, others, traits, header
    )


def _traits(header: CHeader) -> Iterator[tuple[str, set[str]]]:
    for name, macro in header.macros.items():
        yield name, conditions(header, macro.place)
    for name, constant in (header.variables | header.visible).items():
        words = conditions(header, constant.place)
        if constant.type.bits > 32 and constant.place.file != COMMAND_LINE:
            words.add(WIDE)
        if constant.kind == "macro" and is_unbracketed(header.macros[name].expansion or ()):
            words.add(UNBRACKETED)
        yield name, words
    for name, record in header.records.items():
        places = [record.place, *(member.place for member in record.members.values())]
        words = conditions(header, record.place, max(places))
        words |= {f"volatile on {m.name}" for m in record.members.values() if m.volatile}
        yield name, words | {f"an alignment of {record.alignment_bytes}"}
    for name, function in header.functions.items():
        declaration = function.declaration
        words = conditions(header, declaration.place, declaration.tokens[-1].place)
        yield name, words | prototype_qualifiers(declaration)


def _unnamed(entity: Entity) -> list[str]:
    """A declaration's tokens, less the names of a prototype's parameters."""
    parameters = getattr(getattr(entity.node.type, "args", None), "params", ())
    names = {getattr(parameter, "name", None) for parameter in parameters}
    return [text for text in entity.declaration.texts if text not in names]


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

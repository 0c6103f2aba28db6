"""A snapshot is what a header means under one configuration, whether read from C or a lock."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tilewire_headers.drift.counts import CountSentinels, counts_of
from tilewire_headers.drift.properties import (
    TEXT,
    Properties,
    declared_properties,
    member_properties,
)
from tilewire_headers.drift.routines import HeaderRoutine, function_routine, macro_routine
from tilewire_headers.findings import Place
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.preprocess import COMMAND_LINE
from tilewire_headers.reader.scope import Entity
from tilewire_headers.reader.tokens import digest
from tilewire_headers.reader.traits import (
    UNBRACKETED,
    WIDE,
    conditions,
    is_decoration,
    is_unbracketed,
    prototype_qualifiers,
    qualifiers,
)
from tilewire_headers.reader.types import Array, CRecord, CType, Integer
from tilewire_headers.toolchain.targets import HOST

MOST_NESTED_MEMBERS = 4096
"""A member with more members of its own than this is held by a hash of them."""


class NamedValue(NamedTuple):
    """What is compared for one name: a number, a type, a member's offset, or a hash."""

    value: int | str
    place: Place


class StructLayout(NamedTuple):
    """A struct or union. Members of members are listed by their paths."""

    size_bytes: int
    members: dict[str, NamedValue]
    """Each value reads like `uint16_t[2] at byte 4`."""
    place: Place
    in_unions: tuple[str, ...] = ()
    """The members that lie in an arm of a union."""
    spelled: Mapping[str, str] = {}
    """For each member that is a struct or union: `struct tag`, or `struct {...}` with no tag."""


class SnapshotDetails(NamedTuple):
    """The part of a snapshot that a lock of version 1 lacks."""

    long_bits: int
    is_char_signed: bool
    is_big_endian: bool
    properties: dict[str, Properties]
    """By name, and by `struct tag.member`."""
    counts: CountSentinels


class Snapshot(NamedTuple):
    """A header, with the project's files that it includes, under one configuration."""

    defines: tuple[str, ...]
    constants: dict[str, NamedValue]
    types: dict[str, NamedValue]
    layouts: dict[str, StructLayout]
    routines: dict[str, HeaderRoutine]
    others: dict[str, NamedValue]
    """Hashes of the rest: prototypes, variables, and macros that are not integers."""
    traits: dict[str, list[str]]
    """For each name that has any: its alignment, qualifiers, brackets and conditions."""
    details: SnapshotDetails | None = None
    target: str = HOST
    language: str | None = None
    header: CHeader | None = None

    def places(self) -> dict[str, Place]:
        """The place at which each name is declared."""
        tables = (self.types, self.constants, self.layouts, self.routines, self.others)
        return {name: item.place for table in tables for name, item in table.items()}


def snapshot_of(header: CHeader) -> Snapshot:
    """Collect all that is compared from one reading of a header."""
    scope = header.scope
    found = [
        c
        for c in (header.variables | header.visible).values()
        if c.place.file != COMMAND_LINE and c.name not in header.guards
    ]
    constants = {c.name: NamedValue(c.value, c.place) for c in sorted(found, key=lambda c: c.place)}
    types = {
        name: NamedValue(str(ctype), entity.declaration.place)
        for name, ctype in scope.types.items()
        for entity in [scope.typedefs.get(name) or scope.tags[name.split()[-1]]]
        if header.is_project(entity.declaration.place)
        and not (isinstance(ctype, CRecord) and name == ctype.name)
    }
    properties: dict[str, Properties] = {}
    layouts, flattened = {}, _Flattener()
    for name, record in header.records.items():
        rows = flattened.rows(record)
        members = {row.path: NamedValue(row.describe(), row.place) for row in rows}
        in_unions = tuple(row.path for row in rows if row.is_in_union)
        inner = (m for m in record.members.values() if m.spelling.startswith(("struct", "union")))
        spelled = {member.name: member.spelling for member in inner}
        layouts[name] = StructLayout(
            record.size_bytes or 0, members, record.place, in_unions, spelled
        )
        properties |= {f"{name}.{row.path}": row.properties for row in rows if row.properties}
    routines = {name: function_routine(header, name) for name in header.functions}
    others = {
        name: NamedValue(
            digest([str(scope.object_types.get(name)), *_without_parameter_names(e)]),
            e.declaration.place,
        )
        for name, e in scope.objects.items()
        if header.is_project(e.declaration.place) and name not in constants and name not in routines
    }
    for name, macro in header.macros.items():
        text = macro.body.split() if macro.expansion is None else macro.expansion
        is_constant = name in header.visible and header.visible[name].kind == "macro"
        if is_constant or name in header.guards or macro.place.file == COMMAND_LINE:
            continue
        if name in constants and macro.body == name:
            continue
        if is_decoration(macro):
            if found_qualifiers := qualifiers(text):
                others[name] = NamedValue(digest(sorted(found_qualifiers)), macro.place)
        elif macro.parameters is None or not text or name in routines or name in constants:
            others[name] = NamedValue(digest(text), macro.place)
        else:
            routines[name] = macro_routine(header, macro, list(text))
    traits = {name: sorted(words) for name, words in _traits(header) if words}
    listed = {*constants, *types, *layouts, *routines, *others}
    for name, more in declared_properties(header):
        if more and name.partition(".")[0] in listed:
            properties[name] = properties.get(name, {}) | more
    is_signed = scope.integer(["char"]).signed
    details = SnapshotDetails(
        scope.bits["long"], is_signed, scope.big_endian, properties, counts_of(header)
    )
    options = header.options
    tables = (constants, types, layouts, routines, others, traits)
    return Snapshot(options.defines, *tables, details, options.target, options.language, header)


def _traits(header: CHeader) -> Iterator[tuple[str, set[str]]]:
    """Each name's traits. A lock of version 1 has these and lacks the finer properties."""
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


def _without_parameter_names(entity: Entity) -> list[str]:
    """A declaration's tokens, less the names of a prototype's parameters."""
    parameters = getattr(getattr(entity.node.type, "args", None), "params", ())
    names = {getattr(parameter, "name", None) for parameter in parameters}
    return [text for text in entity.declaration.texts if text not in names]


class _FlatMember(NamedTuple):
    """A member, or a member of a member."""

    path: str
    type: str
    offset_bits: int
    place: Place
    properties: Properties
    is_in_union: bool

    def describe(self) -> str:
        byte, bit = divmod(self.offset_bits, 8)
        return f"{self.type} at byte {byte}" + (f" bit {bit}" if bit else "")


class _Flattener:
    """Lists a struct's members with those of its nested structs, remembering each struct's."""

    def __init__(self) -> None:
        self._rows: dict[CRecord, list[_FlatMember]] = {}

    def rows(self, record: CRecord) -> list[_FlatMember]:
        if record not in self._rows:
            self._rows[record] = list(self._flatten(record))
        return self._rows[record]

    def _flatten(self, record: CRecord) -> Iterator[_FlatMember]:
        for member in record.members.values():
            inner: CType = member.type
            lengths = ""
            while isinstance(inner, Array):
                lengths += f"[{inner.length}]"
                inner = inner.element
            properties, nested = member_properties(member), []
            if isinstance(inner, CRecord):
                spelled, nested = f"{inner.size_bytes}-byte struct{lengths}", self.rows(inner)
            else:
                size = "" if isinstance(inner, Integer) else f" of {member.size_bits // 8} bytes"
                spelled = f"{inner}{lengths}{size}"
            if len(nested) > MOST_NESTED_MEMBERS:
                properties[TEXT] = digest(f"{r.path}{r.describe()}{r.properties}" for r in nested)
                nested = []
            offset, is_arm = member.offset_bits, bool(member.arms)
            yield _FlatMember(member.name, spelled, offset, member.place, properties, is_arm)
            prefix = f"{member.name}{'[0]' * lengths.count('[')}."
            for row in nested:
                yield row._replace(path=prefix + row.path, offset_bits=offset + row.offset_bits)

"""Write a C struct as a Construct schema, at the offsets that the compiler gave it."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from tilewire.errors import InputError
from tilewire.layout.records import is_field_name
from tilewire.layout.shapes import is_anonymous
from tilewire_headers.check.struct_members import flexible_member, is_ieee_float, stated_counter
from tilewire_headers.drafting.enums import Enumeration, enumeration_of
from tilewire_headers.drafting.plan import name_parts
from tilewire_headers.drafting.source import bracketed, literal
from tilewire_headers.generate.text import UniqueNames
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.types import Array, CRecord, CType, Integer, Member, bare_name

_TRAILING_COMMENT = re.compile(r"[^;,/]*;\s*(?:/\*+<?([^*]*)\*/|//+<?(.*))\s*")
_COUNTS = frozenset({"count", "cnt", "n", "nr", "num", "nelems", "nentries"})
_BYTE_COUNTS = frozenset({"len", "length", "size"})


class StructDraft:
    """The source of one struct's schema, and of the types that it needs."""

    def __init__(self, header: CHeader, record: CRecord) -> None:
        if not record.size_bytes:
            raise InputError(f"{record} has no fixed bytes, so it cannot be a block")
        self._header, self._top = header, record
        self._lines = [line.decode(errors="replace") for line in header.source.data.splitlines()]
        self._variables = UniqueNames(("BLOCK", "RULES", "HEADER", "FAMILY"))
        self._hoisted: dict[CRecord | str, str] = {}
        self._anonymous_count = 0
        self.imports: set[str] = set()
        """The names that it needs from Construct."""
        self.definitions: list[str] = []
        """Statements, each after those that it reads. The last defines `BLOCK`."""
        self.enumerations: dict[str, Enumeration] = {}
        """By the variable that holds the values of each."""
        self.doubts: list[str] = []
        members, end_bits, tail = list(record.members.values()), 8 * record.size_bytes, []
        if (flexible := flexible_member(record)) and flexible.offset_bits:
            members.remove(flexible)
            end_bits, tail = flexible.offset_bits, [self._tail(flexible, members)]
        items = [*self._struct_items(record, members, 0, end_bits, depth=0), *tail]
        self.definitions.append(f"BLOCK = {bracketed(self._use('Struct') + '(', items, ')')}")

    def _use(self, name: str) -> str:
        """Note that the draft must import a name from Construct, and give the name."""
        self.imports.add(name)
        return name

    def _anonymous_group(self, source: str) -> str:
        """Mark a group as anonymous, so that its members count as those of its parent."""
        self._anonymous_count += 1
        return f'"_anonymous{self._anonymous_count - 1}" / {source}'

    def _struct_items(
        self, record: CRecord, members: Sequence[Member], start_bits: int, end_bits: int, depth: int
    ) -> Iterator[str]:
        """The items of a Struct for consecutive members, with padding, inside `depth` unions."""

        def kind(member: Member) -> object:
            if len(member.arms) > depth:
                return member.arms[depth][0]
            return None if member.bit_field else member.name

        position = start_bits
        for key, grouped in groupby(members, kind):
            group = list(grouped)
            start, end = _extent(group)
            if start < position:
                raise InputError(f"{group[0].place}: {group[0].name} overlaps the member before it")
            yield from self._padding((start - position) // 8)
            if key is None:
                yield self._anonymous_group(self._bit_fields(record, group, start, end))
            elif isinstance(key, str):
                yield self._member(record, group[0])
            else:
                yield self._anonymous_group(self._union(record, group, start, end, depth))
            position = end
        yield from self._padding((end_bits - position) // 8)

    def _padding(self, size: int) -> list[str]:
        return [f"{self._use('Padding')}({size})"] if size > 0 else []

    def _union(
        self, record: CRecord, members: Sequence[Member], start: int, end: int, depth: int
    ) -> str:
        arms = ["None"]
        for _, grouped in groupby(members, lambda member: member.arms[depth][1]):
            arm = list(grouped)
            items = list(self._struct_items(record, arm, start, _extent(arm)[1], depth + 1))
            many = bracketed(self._use("Struct") + "(", items, ")") if len(items) > 1 else ""
            arms.append(self._anonymous_group(many) if many else items[0])
        opening = f"{self._use('Padded')}({(end - start) // 8}, {self._use('Union')}("
        return bracketed(opening, arms, "))")

    def _bit_fields(self, record: CRecord, members: Sequence[Member], start: int, end: int) -> str:
        items, position = [], start
        for member in members:
            items += [*self._padding(member.offset_bits - position), self._member(record, member)]
            position = member.offset_bits + member.size_bits
        items += self._padding(end - position)
        opening = self._use("BitStruct") + "("
        if record.big_endian:
            return bracketed(opening, items, ")")
        # Construct lists the highest bits first, and a little-endian compiler the lowest.
        return bracketed(f"{self._use('ByteSwapped')}({opening}", items[::-1], "))")

    def _member(self, record: CRecord, member: Member) -> str:
        if is_anonymous(member.name) or not is_field_name(member.name):
            raise InputError(f"{member.place}: a schema cannot have a field called {member.name}")
        source = self._type(record, member, member.type, member.size_bits)
        return f"{literal(member.name)} / {source}{self._trailing_comment(member)}"

    def _trailing_comment(self, member: Member) -> str:
        """The comment after a member's declaration, as a Construct docstring: ` * "..."`."""
        file, line = member.place
        is_here = file == self._header.name and 0 < line <= len(self._lines)
        found = _TRAILING_COMMENT.fullmatch(self._lines[line - 1]) if is_here else None
        text = " ".join((found[1] or found[2] or "").split()) if found else ""
        return f" * {literal(text)}" if text and not isinstance(member.type, CRecord) else ""

    def _type(self, record: CRecord, member: Member, ctype: CType, size_bits: int) -> str:
        if isinstance(ctype, CRecord):
            return self._record(ctype, member)
        if isinstance(ctype, Array):
            each = size_bits // ctype.length if ctype.length else member.element_bits
            element = self._type(record, member, ctype.element, each)
            if element == "Int8ul":
                return f"{self._use('Bytes')}({ctype.length})"
            return f"{self._use('Array')}({ctype.length}, {element})"
        if size_bits > 64:
            self.doubts.append(f"{member.name} is wider than 64 bits, so it is kept as bytes.")
            return f"{self._use('Bytes')}({size_bits // 8})"
        signed = isinstance(ctype, Integer) and ctype.signed
        is_big = member.byte_order == "big" if member.byte_order else record.big_endian
        order = "b" if is_big and size_bits > 8 else "l"
        if member.bit_field:
            source = f"{self._use('BitsInteger')}({size_bits}{', signed=True' if signed else ''})"
        elif is_ieee_float(member.spelling, size_bits):
            return self._use(f"Float{size_bits}{order}")
        else:
            source = self._use(f"Int{size_bits}{'s' if signed else 'u'}{order}")
        return self._with_names(source, member, ctype)

    def _with_names(self, source: str, member: Member, ctype: CType) -> str:
        """Wrap an integer's source in an `Enum`, if an enumeration names its values."""
        found = isinstance(ctype, Integer) and enumeration_of(
            self._header, self._top, member, ctype
        )
        if not found:
            return source
        if found.is_guessed:
            self.doubts.append(
                f"{member.name} is guessed from its name to hold a value of {found.name}. "
                "Remove its Enum if it does not."
            )
        values = [f"{literal(name)}: {value}" for name, value in found.values.items()]
        variable = self._hoist(repr(found.values), found.name, bracketed("{", values, "}"))
        self.enumerations[variable] = found
        return f"{self._use('Enum')}({source}, **{variable})"

    def _record(self, record: CRecord, member: Member) -> str:
        if record in self._hoisted:
            return self._hoisted[record]
        if record.size_bytes is None:
            raise InputError(f"{member.place}: the compiler gives {member.name} no layout")
        items = self._struct_items(
            record, list(record.members.values()), 0, 8 * record.size_bytes, 0
        )
        source = bracketed(self._use("Struct") + "(", items, ")")
        return source if "{" in record.name else self._hoist(record, record.name, source)

    def _hoist(self, key: CRecord | str, c_name: str, source: str) -> str:
        """Define a variable for a named C type, the first time only, and give its name."""
        if key not in self._hoisted:
            stem = "_".join(name_parts(bare_name(c_name))).upper()
            variable = self._variables.claim(stem if stem[:1].isalpha() else f"TYPE_{stem}")
            self._hoisted[key] = variable
            self.definitions.append(f"{variable} = {source}")
        return self._hoisted[key]

    def _tail(self, flexible: Member, others: Sequence[Member]) -> str:
        assert isinstance(flexible.type, Array)
        each = flexible.element_bits
        element = self._type(self._top, flexible, flexible.type.element, each)
        name, counter = flexible.name, _counter(self._header, flexible, others, each)
        if counter is None:
            self.doubts.append(
                f"Nothing says how long {name} is, so it takes the rest of the bytes. If a member "
                "counts it, write Array(this.MEMBER, ...)."
            )
            return f"{literal(name)} / {self._use('GreedyRange')}({element})"
        self.doubts.append(f"{counter} is taken to count the elements of {name}.")
        length = f"{self._use('this')}[{literal(counter)}]"
        return f"{literal(name)} / {self._use('Array')}({length}, {element})"


def _extent(members: Sequence[Member]) -> tuple[int, int]:
    """The first bit and the end of some members, rounded out to whole bytes."""
    end_bits = max(member.offset_bits + member.size_bits for member in members)
    return min(member.offset_bits for member in members) // 8 * 8, -(-end_bits // 8) * 8


def _counter(
    header: CHeader, flexible: Member, others: Sequence[Member], element_size_bits: int
) -> str | None:
    """The member that `counted_by` names, or else the only one whose name says that it counts."""
    integers = [m.name for m in others if isinstance(m.type, Integer) and not m.arms]
    if (stated := stated_counter(header, flexible)) in integers:
        return stated
    marks = _COUNTS | _BYTE_COUNTS if element_size_bits == 8 else _COUNTS
    own = {part.removesuffix("s") for part in name_parts(flexible.name)}
    found = [
        name
        for name in integers
        if marks & {*name_parts(name)}
        and all(part in marks or part.removesuffix("s") in own for part in name_parts(name))
    ]
    return found[0] if len(found) == 1 else None

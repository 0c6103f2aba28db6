"""Write C declarations with the exact layouts that a C++ compiler's debug information gives."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tilewire_headers.findings import Place
from tilewire_headers.reader.cpp.dwarf import (
    POINTERS,
    QUALIFIERS,
    RECORDS,
    Entry,
    NoEquivalentError,
    array_bounds,
    attribute,
    basic_type,
    is_global_typedef,
    keyword_of,
    name_of,
    size_of,
    type_of,
    underlying,
)
from tilewire_headers.reader.declarations import CDeclaration
from tilewire_headers.reader.preprocess import BUILT_IN
from tilewire_headers.reader.struct_limits import MEMBER_LIMIT
from tilewire_headers.reader.tokens import Token, split


class NamedType(NamedTuple):
    """A class, enumeration or alias to which the project gives a name."""

    name: str
    place: Place
    alignment_bytes: int


class TypeWriter:
    """Writes each type once, after the types that it needs, into `declarations`."""

    def __init__(
        self, named: Mapping[int, NamedType], places: Mapping[int, Place], *, big_endian: bool
    ) -> None:
        self.named, self.places, self.big_endian = named, places, big_endian
        self.declarations: list[CDeclaration] = []
        self.sizes: dict[str, int] = {}
        """The size that each struct must turn out to have."""
        self.has_hidden_classes = False
        """Some member is of a class, such as a template's, whose declaration was not seen."""
        self.enums_in_members: set[str] = set()
        self._written: dict[int, list[str]] = {}
        self._members = 0

    def write(self, entry: Entry) -> list[str]:
        """Declare a named type. Give the words by which C refers to it."""
        if entry.offset in self._written:
            return self._written[entry.offset]
        library_type = NamedType(name_of(entry), Place(BUILT_IN), 1)
        name, place, alignment = self.named.get(entry.offset, library_type)
        outer_members, self._members = self._members, 0
        if entry.tag in RECORDS:
            words = [keyword_of(entry), name]
            tokens = self._record(entry, name, place, alignment)
            self.sizes[" ".join(words)] = attribute(entry, "byte_size")
        else:
            words = [name]
            inner = self._declare(underlying(entry), [name], place, alignment)
            tokens = [Token("typedef", place), *inner]
        self.declarations.append(CDeclaration([*tokens, Token(";", tokens[-1].place)]))
        self._written[entry.offset], self._members = words, outer_members
        return words

    def _declare(self, entry: Entry, inner: list[str], place: Place, align: int = 1) -> list[Token]:
        """The tokens that declare `inner`, a name with any array bounds, to be of a type."""
        qualifiers: list[str] = []
        while not isinstance(entry, list):
            if entry.tag in QUALIFIERS:
                qualifiers.append(QUALIFIERS[entry.tag])
                entry = type_of(entry)
            elif entry.tag == "DW_TAG_array_type":
                inner, entry = [*inner, *array_bounds(entry)], type_of(entry)
            elif entry.tag in POINTERS:
                entry, inner = self._pointee(type_of(entry)), ["*", *qualifiers, *inner]
                qualifiers = []
            elif entry.offset in self.named or is_global_typedef(entry):
                self._note_enum(entry)
                entry = self.write(entry)
            elif entry.tag not in RECORDS:
                self._note_enum(entry)
                entry = underlying(entry)
            elif wrapped := self._wrapped(entry):
                entry = wrapped
            else:
                self.has_hidden_classes |= bool(name_of(entry))
                body = self._record(entry, None, place, align)
                return [*_at(place, qualifiers), *body, *_at(body[-1].place, inner)]
        return _at(place, [*dict.fromkeys(qualifiers), *entry, *inner])

    def _note_enum(self, entry: Entry) -> None:
        if entry.tag == "DW_TAG_enumeration_type" and not attribute(entry, "enum_class"):
            self.enums_in_members.add(
                self.named[entry.offset].name if entry.offset in self.named else ""
            )

    def _pointee(self, entry: Entry) -> list[str]:
        """The words before a pointer's star. They need no declaration, so there is no cycle."""
        qualifiers = []
        while entry and (entry.tag in QUALIFIERS or entry.tag == "DW_TAG_typedef"):
            if entry.tag in QUALIFIERS:
                qualifiers.append(QUALIFIERS[entry.tag])
            entry = type_of(entry)
        if entry and entry.tag in RECORDS and entry.offset in self.named:
            return [*qualifiers, keyword_of(entry), self.named[entry.offset].name]
        is_basic = entry and entry.tag == "DW_TAG_base_type"
        return [*qualifiers, *(basic_type(entry) if is_basic else ["void"])]

    def _wrapped(self, entry: Entry) -> Entry | None:
        """The type inside a `std::array` or a `std::atomic`, or None for any other class.

        It stands for the class, as each library names that one member differently.
        """
        if not name_of(entry).startswith(("array<", "atomic<")):
            return None
        members = list(self._flattened(entry, 0))
        fills_it = len(members) == 1 and size_of(type_of(members[0][0])) == size_of(entry)
        return type_of(members[0][0]) if fills_it else None

    def _record(self, entry: Entry, tag: str | None, place: Place, alignment: int) -> list[Token]:
        """A packed struct or union in which each member is moved to its offset."""
        if attribute(entry, "declaration"):
            raise NoEquivalentError("a class that is only declared")
        is_union = entry.tag == "DW_TAG_union_type"
        packing = split(f"__attribute__((packed, aligned({alignment})))")
        tokens = _at(place, [keyword_of(entry), *packing, *([tag] if tag else []), "{"])
        end = 0
        names: set[str] = set()
        for member, offset in self._flattened(entry, 0):
            self._members += 1
            if self._members > MEMBER_LIMIT:
                raise NoEquivalentError(f"more than the limit of {MEMBER_LIMIT:,} members")
            own = self.places.get(attribute(member, "decl_line"))
            place = own or place  # a library class's members stand where it is used
            name, width = _member_name(member, names), attribute(member, "bit_size")
            before = _spacing(
                0 if is_union else end, offset, is_bit_field=bool(width), is_named=bool(name)
            )
            declarator = [name, ":", str(width)] if width else [name] if name else []
            tokens += _at(place, before) + self._declare(type_of(member), declarator, place)
            tokens += _at(tokens[-1].place, [";"])
            end = max(end, offset + (width or 8 * size_of(type_of(member))))
        size = 8 * size_of(entry)
        if _rounded(end, 8 * alignment) != size:
            if is_union:  # only an arm of its full size can pad a union
                padding = [
                    *split("struct __attribute__((packed)) {"),
                    *_unnamed_bits(size),
                    "}",
                    ";",
                ]
            else:
                padding = _unnamed_bits(size - end)
            tokens += _at(place, padding)
        return [*tokens, Token("}", tokens[-1].place)]

    def _flattened(self, entry: Entry, base_bits: int) -> Iterator[tuple[Entry, int]]:
        """The data members of a class and of its bases, by their offsets in bits."""
        found: list[tuple[Entry, int]] = []
        for child in entry.iter_children():
            if child.tag == "DW_TAG_inheritance":
                if attribute(child, "virtuality"):
                    raise NoEquivalentError("a virtual base class")
                base = type_of(child)
                while base.tag not in RECORDS:
                    base = type_of(base)
                found += self._flattened(base, base_bits + self._offset(child))
            elif child.tag == "DW_TAG_member" and not attribute(child, "declaration"):
                found.append((child, base_bits + self._offset(child)))
        return iter(sorted(found, key=lambda pair: pair[1]))

    def _offset(self, member: Entry) -> int:
        start = 8 * attribute(member, "data_member_location") + attribute(member, "data_bit_offset")
        if "DW_AT_bit_offset" not in member.attributes:
            return start
        # This older attribute counts from the top of a storage unit, and may be negative.
        from_top = (attribute(member, "bit_offset") + (1 << 63)) % (1 << 64) - (1 << 63)
        unit = 8 * attribute(member, "byte_size")
        return start + (
            from_top if self.big_endian else unit - from_top - attribute(member, "bit_size")
        )


def _spacing(end: int, offset: int, *, is_bit_field: bool, is_named: bool) -> list[str]:
    """The words before a member that move it from `end` to `offset`, both in bits."""
    if offset < end:
        raise NoEquivalentError("members that overlap")
    if offset == (end if is_bit_field else _rounded(end, 8)):
        return []
    alignment = 1 << (offset - end).bit_length()
    if is_named and not is_bit_field and _rounded(end, alignment) == offset:
        return split(f"__attribute__((aligned({alignment // 8})))")
    return _unnamed_bits(offset - end)


def _unnamed_bits(count: int) -> list[str]:
    if count > 64 * MEMBER_LIMIT:
        raise NoEquivalentError(f"{count // 8:,} bytes of padding")
    widths = [64] * (count // 64) + ([count % 64] if count % 64 else [])
    return [word for width in widths for word in split(f"unsigned long long : {width};")]


def _member_name(member: Entry, taken: set[str]) -> str:
    """A member's name, made unique in C, where a base's members join the derived class's."""
    name = "_vptr" if name_of(member).startswith("_vptr") else name_of(member)
    while name and name in taken:
        name += "_"
    taken.add(name)
    return name


def _rounded(bits: int, multiple: int) -> int:
    return -(-bits // multiple) * multiple


def _at(place: Place, texts: list[str]) -> list[Token]:
    return [Token(text, place) for text in texts]

"""C types, with the sizes and offsets that the compiler gave."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tilewire_headers.findings import Place

ByteOrder = Literal["big", "little"]

_ORDER_IN_NAME = re.compile(
    r"(?:(?:^|_)[us]?(be|le|big|little|net)_?(?:u?int|[usi])?(?:16|24|32|48|64|128)"
    r"|(?:16|24|32|48|64|128)_?(be|le|big|little))(?:_t)?$",
    re.IGNORECASE,
)
_NETWORK_ORDER = frozenset({"in_addr_t", "in_port_t", "fdt16_t", "fdt32_t", "fdt64_t"})


@dataclass(frozen=True)
class Integer:
    """An integer type, an enumeration or a bit-field. `_Bool` has one bit."""

    bits: int
    signed: bool = False
    boolean: bool = False

    def __str__(self) -> str:
        if self.boolean:
            return "bool"
        if self.bits in (8, 16, 32, 64):
            return f"{'' if self.signed else 'u'}int{self.bits}_t"
        return f"{'signed' if self.signed else 'unsigned'}:{self.bits}"

    def wrap(self, value: int) -> int:
        """The value after conversion to this type."""
        if self.boolean:
            return int(value != 0)
        value &= (1 << self.bits) - 1
        is_negative = self.signed and value >> (self.bits - 1)
        return value - (1 << self.bits) if is_negative else value


@dataclass(frozen=True)
class Pointer:
    """A pointer. `length` is set for a parameter that was declared as an array."""

    target: "CType"
    length: int | None = field(default=None, compare=False)
    qualifiers: frozenset[str] = field(default=frozenset(), compare=False)
    """Those of its target, such as `volatile`."""

    def __str__(self) -> str:
        return f"{self.target} *"


@dataclass(frozen=True)
class Array:
    """An array; a flexible array member has length 0."""

    element: "CType"
    length: int

    def __str__(self) -> str:
        return f"{self.element}[{self.length}]"


@dataclass(frozen=True)
class Opaque:
    """A type whose values tilewire does not model, such as `void` or `float`."""

    name: str
    signature: "tuple[CType, ...]" = field(default=(), compare=False)
    """For the type of a function: its result, and then its parameters."""

    def __str__(self) -> str:
        return self.name


class Member(NamedTuple):
    """A member of a struct or union. Those of an anonymous member count as the parent's."""

    name: str
    type: "CType"
    offset_bits: int
    """Counted from the lowest bit of the first byte; in a big-endian struct, from its highest."""
    size_bits: int
    place: Place
    volatile: bool = False
    typedefs: tuple[str, ...] = ()
    """The typedef names of its type, or of its elements' type, outermost first."""
    spelling: str = ""
    """The type to which they lead: `unsigned int`, `enum op`, `struct desc` or `pointer`."""
    qualifiers: frozenset[str] = frozenset()
    """Its own, and those that it has from a typedef or from an anonymous member around it."""
    byte_order: ByteOrder | None = None
    """Set if a typedef name such as `__be32`, or `scalar_storage_order`, states one."""
    alignment_bytes: int = 0
    bit_field: bool = False
    arms: tuple[tuple[int, int], ...] = ()
    """For each union of this record that it lies in: the union's number and the arm's."""
    enumerators: tuple[str, ...] = ()
    """The names of its enumeration's values."""
    element_bits: int = 0
    """The size of one element of a flexible array."""


@dataclass(eq=False)
class CRecord:
    """A struct or a union."""

    name: str
    """How C spells it: `struct tag`, or the typedef name of one without a tag."""
    place: Place
    members: dict[str, Member] = field(default_factory=dict)
    size_bytes: int | None = None
    """None if it is incomplete or the compiler could not lay it out."""
    alignment_bytes: int = 0
    overlapping: bool = False
    """It is a union, or has an anonymous one."""
    nested: bool = False
    """It has anonymous members or unnamed bit-fields."""
    big_endian: bool = False
    """Its storage order, which is the target's unless `scalar_storage_order` gives another."""
    unnamed_bits: bool = False
    """It has unnamed bit-fields, with which its author has written out some padding."""

    def __str__(self) -> str:
        return self.name


CType = Integer | Pointer | Array | CRecord | Opaque
BOOL = Integer(1, boolean=True)
VOID = Opaque("void")


class Scalar(NamedTuple):
    """A scalar inside an object, such as `.slots[2].token`."""

    path: str
    type: CType
    offset_bits: int


def bare_name(type_name: str) -> str:
    """A type's name without its keyword: `desc` for `struct desc`."""
    return type_name.rpartition(" ")[2]


def stated_byte_order(typedefs: Iterable[str]) -> ByteOrder | None:
    """The byte order in the first typedef name that has one, such as `__be32` or `u16le`."""
    for name in typedefs:
        if name in _NETWORK_ORDER:
            return "big"
        if match := _ORDER_IN_NAME.search(name.rpartition("::")[2]):
            return "little" if (match[1] or match[2])[0] in "lL" else "big"
    return None


def size_bits(ctype: CType) -> int | None:
    """The storage that a type takes, where it is known."""
    match ctype:
        case Integer():
            return 8 if ctype.boolean else ctype.bits
        case CRecord(size_bytes=int(size)):
            return size * 8
        case Array() if (element := size_bits(ctype.element)) is not None:
            return element * ctype.length
    return None


def scalars_of(ctype: CType, path: str = "", offset_bits: int = 0) -> Iterator[Scalar]:
    """The scalars of an object, in the order of declaration."""
    if isinstance(ctype, CRecord) and ctype.size_bytes is not None:
        for member in ctype.members.values():
            yield from scalars_of(
                member.type, f"{path}.{member.name}", offset_bits + member.offset_bits
            )
    elif isinstance(ctype, Array) and (stride := size_bits(ctype.element)):
        for index in range(ctype.length):
            yield from scalars_of(ctype.element, f"{path}[{index}]", offset_bits + index * stride)
    else:
        yield Scalar(path, ctype, offset_bits)

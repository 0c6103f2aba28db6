"""List a struct's scalars with all that decides their bytes, and find the gaps between them."""

from collections.abc import Iterator
from typing import NamedTuple

from tilewire_headers.findings import Place
from tilewire_headers.reader.types import Array, ByteOrder, CRecord, CType, Integer, Member

Steps = tuple[str | int, ...]


class StructLeaf(NamedTuple):
    """One scalar inside a struct."""

    path: Steps
    """Member names and array indices, such as `("slots", 2, "token")`."""
    offset_bits: int
    size_bits: int
    type: CType
    byte_order: ByteOrder
    """The order that its declaration states, or else the one in which its struct is stored."""
    stated_order: ByteOrder | None
    typedefs: tuple[str, ...]
    spelling: str
    qualifiers: frozenset[str]
    """Its own, and those of the members that it lies in."""
    alignment_bytes: int
    bit_field: bool
    arms: tuple[tuple[tuple[Steps, int], int], ...]
    """For each union around it: (the path of its record, its number there), and the arm."""
    flexible: bool
    """It lies in the first element of a flexible array."""
    enumerators: tuple[str, ...]
    place: Place
    is_stored_big_endian: bool
    """How the compiler stores the struct that declares it, whatever its type is called."""

    @property
    def name(self) -> str:
        """The path as C spells it: `slots[2].token`."""
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    @property
    def signed(self) -> bool:
        return isinstance(self.type, Integer) and self.type.signed


def struct_leaves(record: CRecord, *, expand_arrays: bool = True) -> Iterator[StructLeaf]:
    """A struct's scalars in the order of declaration.

    Without `expand_arrays`, an array gives only its first element.
    """
    return _record_leaves(record, None, expand_arrays)


def padding(record: CRecord) -> list[tuple[int, int]]:
    """The offset and size, in bits, of each gap that no named member of the struct covers."""
    gaps, end = [], 0
    spans = sorted((member.offset_bits, member.size_bits) for member in record.members.values())
    for offset, size in [*spans, (8 * (record.size_bytes or 0), 0)]:
        if offset > end:
            gaps.append((end, offset - end))
        end = max(end, offset + size)
    return gaps


def _record_leaves(record: CRecord, outer: StructLeaf | None, expand: bool) -> Iterator[StructLeaf]:
    path = outer.path if outer else ()
    for member in record.members.values():
        leaf = _member_leaf(member, record, path)
        if outer:
            leaf = leaf._replace(
                offset_bits=outer.offset_bits + leaf.offset_bits,
                qualifiers=outer.qualifiers | leaf.qualifiers,
                arms=outer.arms + leaf.arms,
                flexible=outer.flexible,
            )
        yield from _scalars(leaf, member.element_bits, expand)


def _member_leaf(member: Member, record: CRecord, path: Steps) -> StructLeaf:
    """A member as if it were a scalar, with its offset in its own struct."""
    return StructLeaf(
        (*path, member.name),
        member.offset_bits,
        member.size_bits,
        member.type,
        member.byte_order or ("big" if record.big_endian else "little"),
        member.byte_order,
        member.typedefs,
        member.spelling,
        member.qualifiers,
        member.alignment_bytes,
        member.bit_field,
        tuple(((path, union), arm) for union, arm in member.arms),
        False,
        member.enumerators,
        member.place,
        record.big_endian,
    )


def _scalars(leaf: StructLeaf, element_bits: int, expand: bool) -> Iterator[StructLeaf]:
    ctype = leaf.type
    if isinstance(ctype, CRecord) and ctype.size_bytes is not None:
        yield from _record_leaves(ctype, leaf, expand)
    elif isinstance(ctype, Array):
        stride = leaf.size_bits // ctype.length if ctype.length else element_bits
        for index in range(ctype.length if expand and ctype.length else 1):
            element = leaf._replace(
                path=(*leaf.path, index),
                offset_bits=leaf.offset_bits + index * stride,
                size_bits=stride,
                type=ctype.element,
                flexible=leaf.flexible or not ctype.length,
            )
            yield from _scalars(element, element_bits, expand)
    else:
        yield leaf

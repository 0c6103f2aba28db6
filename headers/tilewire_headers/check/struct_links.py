"""Pair the members of a C struct with the fields of a block class.

They are paired by name and never by position, so that two members that change places are seen.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import construct

from tilewire.errors import SchemaError
from tilewire.layout import Family, Header, shapes
from tilewire.layout.fields import Slot
from tilewire.layout.variant import Variant
from tilewire_headers.check.struct_members import Path, WireScalar


class MemberLink(NamedTuple):
    """A member and its field; or a member and its bit fields; or bytes and their one field."""

    leaves: Sequence[WireScalar]
    slots: Sequence[Slot]
    """If there are several, they run from the member's lowest bit up."""
    fills: bool = True
    """The fields fill the member. Only a BitStruct, which may have padding, need not."""

    @property
    def is_split(self) -> bool:
        """Whether the schema divides the member into bit fields."""
        return len(self.slots) > 1 or not self.fills


def link(
    leaves: Sequence[WireScalar], variant: Variant, family: Family[Any], header: Header
) -> list[MemberLink]:
    """Pair the struct's scalars with a block class's fields by their names.

    Exact names and `Header.members` go first. What is left is paired by looser spellings, then as a
    member that the schema divides into bit fields, then as an array that it takes as one number.
    """
    free = {slot.name: slot for slot in slots_with_tail(variant)}
    listed: dict[str, Sequence[str]] = {**family.split}
    if not header.converts:
        listed |= {member: (name,) for member, name in header.struct.items()}
    listed |= header.member_fields
    links, waiting = [], []
    for leaf in leaves:
        names = listed.get(leaf.name, (leaf.name,))
        if all(name in free for name in names):
            links.append(MemberLink([leaf], [free.pop(name) for name in names]))
        else:
            waiting.append(leaf)
    if not waiting:
        return links
    respelled = {_loose_name(slot.path): slot for slot in free.values()}
    inside = _by_enclosing_path(free.values())
    arrays: dict[Path, list[WireScalar]] = {}
    for leaf in waiting:
        if slot := respelled.pop(_loose_name(leaf.path), None):
            links.append(MemberLink([leaf], [slot]))
        elif (parts := inside.get(leaf.path)) and _divides_an_integer(parts[0], variant):
            has_gaps = _is_bit_struct(parts[0], variant)
            links.append(MemberLink([leaf], parts[::-1] if has_gaps else parts, not has_gaps))
        else:
            arrays.setdefault(leaf.path[:-1], []).append(leaf)
    for path, group in arrays.items():
        is_bytes = all(isinstance(item.path[-1], int) and item.width_bits == 8 for item in group)
        if (
            path
            and (is_bytes or len(group) == 1)
            and (slot := respelled.pop(_loose_name(path), None))
        ):
            links.append(MemberLink(group, [slot]))
    return links


def require_known_fields(family: Family[Any], header: Header) -> None:
    """Refuse a `members` table that names a field which no block class has."""
    known = {name for variant in family.variants for name in variant.slots}
    for member, names in header.member_fields.items():
        if unknown := [name for name in names if name not in known] or not names:
            raise SchemaError(
                f"{header.file_name}: members gives {member} the fields {unknown}, "
                f"which {family.name} does not have"
            )


def slots_with_tail(variant: Variant) -> list[Slot]:
    """A block class's fields, with those of the first element of its tail."""
    found, tail = list(variant.slots.values()), variant.tail
    if tail is None:
        return found
    for slot in shapes.leaves(tail.element):
        path = (tail.name, 0, *slot.path[1:])
        offset_bits = 8 * variant.size_bytes + slot.offset_bits
        found.append(slot._replace(path=path, name=shapes.path_name(path), offset_bits=offset_bits))
    return found


def _divides_an_integer(slot: Slot, variant: Variant) -> bool:
    """Whether a field can be a bit field of a C integer. One in an Array or a Struct cannot."""
    is_element = isinstance(slot.path[-1], int)
    return _is_bit_struct(slot, variant) or (_is_in_class(slot, variant) and not is_element)


def _is_bit_struct(slot: Slot, variant: Variant) -> bool:
    """Whether a field is in a BitStruct, which lists the highest bits first, unlike a class."""
    is_bits = isinstance(slot.construct, construct.BitsInteger) or slot.width_bits < 8
    return is_bits and not _is_in_class(slot, variant)


def _is_in_class(slot: Slot, variant: Variant) -> bool:
    """Whether a field is in an annotated class that is nested in the block's."""
    fields = variant.layout.declared if isinstance(variant.layout.declared, dict) else {}
    return isinstance(fields.get(slot.path[0]), type)


def _loose_name(path: Path) -> str:
    """One spelling for `from` and `from_`, `__pad` and `pad`, or `xy[0]` and `xy_0`."""
    return "_".join(str(part).strip("_") for part in path)


def _by_enclosing_path(slots: Iterable[Slot]) -> Mapping[Path, list[Slot]]:
    found: dict[Path, list[Slot]] = {}
    for slot in slots:
        for length in range(1, len(slot.path)):
            found.setdefault(slot.path[:length], []).append(slot)
    return found

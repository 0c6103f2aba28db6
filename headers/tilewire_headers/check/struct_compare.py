"""Compare one C struct with a family's fields: size, and each member's place, width and kind."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tilewire.layout import Family, Header
from tilewire.layout.fields import Slot
from tilewire.layout.variant import Variant
from tilewire.report import Status
from tilewire_headers.check.schema_places import schema_place
from tilewire_headers.check.struct_links import MemberLink, link, slots_with_tail
from tilewire_headers.check.struct_members import (
    TARGET_DEPENDENT,
    WireScalar,
    flexible_member,
    members_of,
    stated_counter,
    uncompared_arrays,
    wire_bits,
    without_indices,
)
from tilewire_headers.findings import HeaderFinding, Place, count
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.leaves import StructLeaf
from tilewire_headers.reader.types import CRecord

_RESERVED = re.compile(r"_*(?:reserved|rsvd|resv|unused|pad(?:ding)?|spare)[_\d]*", re.IGNORECASE)
_BYTE_ARRAY = "byte array"
"""The entry of `Header.c_types` for an array of bytes that the schema takes as one number."""


class _Mismatch(NamedTuple):
    """How a member differs from its field, as a rule's name and the two halves of a message."""

    rule: str
    in_header: str
    in_schema: str


class StructComparison:
    """One struct, as one compiler laid it out, against the block classes that it is bound to."""

    def __init__(self, family: Family[Any], header: Header, record: CRecord):
        self.family, self.header, self.record = family, header, record
        has_tail = any(variant.tail for variant in family.variants)
        self.leaves = [
            self._with_declared_order(leaf) for leaf in members_of(record, with_tail=has_tail)
        ]
        self.equal: set[str] = set()
        """The members that were found to be as the schema has them."""

    def links(self, variant: Variant) -> list[MemberLink]:
        """The struct's members, each paired with the schema's fields of that name."""
        return link(self.leaves, variant, self.family, self.header)

    def findings(self, variants: Sequence[Variant]) -> list[HeaderFinding]:
        """Every difference. Of an array, only the first element that differs is reported."""
        found: dict[tuple[str, str], HeaderFinding] = {}
        for finding in self._all_findings(variants):
            found.setdefault((finding.rule, finding.name), finding)
        self.equal -= {name for _, name in found}
        return list(found.values())

    def differences(self, variant: Variant, links: Sequence[MemberLink]) -> Iterator[HeaderFinding]:
        """A finding for each linked member that differs from its fields."""
        for item in links:
            leaf, slot = item.leaves[0], item.slots[0]
            if not (mismatch := _layout_mismatch(item) or self._type_mismatch(item)):
                self.equal.add(self._member_name(leaf))
                continue
            rule, in_header, in_schema = mismatch
            called = "it" if slot.name == leaf.name else ", ".join(s.name for s in item.slots)
            message = (
                f"{leaf.name} in {self.record} {in_header}, but the schema has {called} {in_schema}"
            )
            facts = {"found": _facts(leaf), "expected": _facts(slot)}
            finding = self._finding(
                rule, self._member_name(leaf), leaf.place, message, variant, slot
            )
            yield finding._replace(facts=facts)

    def miscounted(self, parsed: CHeader, variant: Variant) -> Iterator[HeaderFinding]:
        """A flexible array whose `counted_by` names a member that does not count the tail."""
        flexible, tail = flexible_member(self.record), variant.tail
        if not (flexible and tail and tail.counted_by):
            return
        stated = stated_counter(parsed, flexible)
        for item in self.links(variant):
            if item.leaves[0].name == stated and set(item.slots).isdisjoint(tail.counted_by):
                name, counter = f"{self.record}.{flexible.name}", tail.counted_by[0].name
                message = f"{name} is counted by {stated}, but the schema counts it by {counter}"
                yield self._finding("member-resized", name, flexible.place, message, variant)

    def target_dependent(self, variants: Sequence[Variant]) -> list[HeaderFinding]:
        """A finding for each member that may be laid out otherwise on a target that was not read.

        A member whose type is in `Header.c_types` is only noted, as the schema's author knows.
        """
        links = [item for variant in variants for item in self.links(variant)]
        linked = {leaf for item in links for leaf in item.leaves}
        signs_matter = {item.leaves[0] for item in links if len(item.leaves) == 1}
        linked_bits = {bit for leaf in linked if leaf.arms for bit in wire_bits(leaf)}
        found: dict[str, HeaderFinding] = {}
        for leaf in self.leaves:
            if leaf.c_type not in TARGET_DEPENDENT:
                continue
            # As in `union { void *pointer; uint64_t address; }`, which has one size everywhere.
            lies_under_field = leaf not in linked and linked_bits.issuperset(wire_bits(leaf))
            if lies_under_field or (leaf.c_type == "char" and leaf not in signs_matter):
                continue
            name, key = self._member_name(leaf), without_indices(leaf.path)
            message = (
                f"{name} is of type `{leaf.c_type}`, whose {TARGET_DEPENDENT[leaf.c_type]} depends "
                "on the target, and only the host was read; give each machine with --target"
            )
            status = Status.SKIPPED
            if self.header.c_types.get(key) != leaf.c_type:
                status = Status.UNCHECKED
                message += f', or add c_types={{"{key}": "{leaf.c_type}"}} to the Header'
            found[name] = HeaderFinding("depends-on-target", name, status, leaf.place, message)
        return list(found.values())

    def _type_mismatch(self, item: MemberLink) -> _Mismatch | None:
        """For a member with its field's bits: whether its type gives them another meaning."""
        leaf, slot = item.leaves[0], item.slots[0]
        key = without_indices(leaf.path)
        actual = _BYTE_ARRAY if len(item.leaves) > 1 else leaf.c_type
        declared = self.header.c_types.get(key, "")
        if actual == declared or {actual, declared} <= {"", *TARGET_DEPENDENT}:
            return None
        if actual == "bool" and slot.kind == "flag" and not declared:
            return None
        in_header = f"is of type `{actual}`" if actual else f"is {_kind(leaf)}"
        if declared:
            return _Mismatch("member-type", in_header, f"as `{declared}` in its c_types")
        held_as = "bytes" if leaf.kind == "byte" else _kind(slot)
        advice = f'if that is meant, add c_types={{"{key}": "{actual}"}} to the Header'
        return _Mismatch("member-type", in_header, f"as {held_as}; {advice}")

    def _all_findings(self, variants: Sequence[Variant]) -> Iterator[HeaderFinding]:
        linked: set[WireScalar] = set()
        for variant in variants:
            # The class for unknown tags need not describe any struct.
            is_fallback = len(variants) > 1 and variant not in self.family.tagged.values()
            links = self.links(variant)
            linked.update(leaf for item in links for leaf in item.leaves)
            yield from self.differences(variant, links)
            if not is_fallback:
                yield from self._size_findings(variant)
                yield from self._missing_members(variant, links)
        yield from self._unbound_members(linked, variants[0])
        for array in uncompared_arrays(self.record):
            name = self._member_name(array)
            message = f"{name} is not checked: it is in an array of no length, and is no tail"
            yield HeaderFinding("member-unbound", name, Status.SKIPPED, array.place, message)

    def _size_findings(self, variant: Variant) -> Iterator[HeaderFinding]:
        """Compare the size of the fixed part, and the flexible array with the schema's tail."""
        flexible, tail, record = flexible_member(self.record), variant.tail, self.record
        size_bytes = flexible.offset_bits // 8 if flexible and tail else record.size_bytes or 0
        if size_bytes != variant.size_bytes:
            before = f" before {tail.name}" if flexible and tail else ""
            message = (
                f"{record} is {count(size_bytes, 'byte')}{before}, "
                f"but the schema's block is {variant.size_bytes}"
            )
            finding = self._finding("struct-size", record.name, record.place, message, variant)
            yield finding._replace(facts={"found": size_bytes, "expected": variant.size_bytes})
        if flexible and tail and flexible.element_bits != 8 * tail.stride_bytes:
            name = f"{record}.{flexible.name}"
            message = (
                f"an element of {flexible.name} is {count(flexible.element_bits // 8, 'byte')}, "
                f"but the schema's is {tail.stride_bytes}"
            )
            yield self._finding("member-resized", name, flexible.place, message, variant)
        elif tail and not flexible:
            name = f"{record}.{tail.name}"
            message = f"the schema ends in the flexible array {tail.name}, and {record} does not"
            yield self._finding("member-missing", name, record.place, message, variant)
        elif flexible and not tail:
            name = f"{record}.{flexible.name}"
            message = f"{name} is not checked: the schema has no array after its fixed part"
            yield HeaderFinding("member-unbound", name, Status.SKIPPED, flexible.place, message)

    def _missing_members(
        self, variant: Variant, links: Sequence[MemberLink]
    ) -> Iterator[HeaderFinding]:
        linked = {slot.name for item in links for slot in item.slots}
        for slot in slots_with_tail(variant):
            if slot.name not in linked and slot.field.kind != "reserved":
                message = (
                    f"{self.record} has no member {slot.name}; "
                    "if it has another name there, say so with Header(members=...)"
                )
                name, place = self._member_name(slot), self.record.place
                yield self._finding("member-missing", name, place, message, variant, slot)

    def _unbound_members(
        self, linked: set[WireScalar], variant: Variant
    ) -> Iterator[HeaderFinding]:
        """Findings for the members that have no field and are not named as padding.

        A union's arm that the schema leaves out whole is only noted.
        """
        bound_arms = {arm for leaf in linked for arm in leaf.arms}
        for leaf in (leaf for leaf in self.leaves if leaf not in linked):
            name = self._member_name(leaf)
            if any(isinstance(part, str) and _RESERVED.fullmatch(part) for part in leaf.path):
                continue
            if bound_arms.issuperset(leaf.arms):
                where = f"{leaf.name} in {self.record} {_position(leaf)}"
                message = f"{where}, and the schema has no such field"
                yield self._finding("member-unbound", name, leaf.place, message, variant)
            else:
                message = f"{name} is not checked: it is in an arm of a union that the schema lacks"
                yield HeaderFinding("member-unbound", name, Status.SKIPPED, leaf.place, message)

    def _finding(
        self,
        rule: str,
        name: str,
        place: Place,
        message: str,
        variant: Variant,
        slot: Slot | None = None,
    ) -> HeaderFinding:
        declared = schema_place(self.header, variant, slot)
        return HeaderFinding(rule, name, Status.FAILS, place, message, (declared,))

    def _member_name(self, item: WireScalar | StructLeaf | Slot) -> str:
        """The name of a finding about a member, as in `struct desc.sg.len`. It has no indices."""
        return f"{self.record.name}.{without_indices(item.path)}"

    def _with_declared_order(self, leaf: WireScalar) -> WireScalar:
        """The member, as big-endian if `Header.swapped` lists it."""
        names = {leaf.name, without_indices(leaf.path)}
        if leaf.byte_order == "big" or names.isdisjoint(self.header.swapped):
            return leaf
        return leaf._replace(byte_order="big", is_swapped_by_code=True)


def _layout_mismatch(item: MemberLink) -> _Mismatch | None:
    """How a member differs from its fields in width, position, byte order or sign, if it does."""
    leaf, slot = item.leaves[0], item.slots[0]
    member_bits = [bit for each in item.leaves for bit in wire_bits(each)]
    field_bits = [bit for each in item.slots for bit in wire_bits(each)]
    if item.is_split:
        return _split_mismatch(item, member_bits, field_bits)
    if len(member_bits) != len(field_bits):
        return _Mismatch(
            "member-resized", f"is {len(member_bits)} bits wide", f"at {len(field_bits)} bits"
        )
    if min(member_bits) != min(field_bits) or (
        len(item.leaves) > 1 and set(member_bits) != set(field_bits)
    ):
        return _Mismatch("member-moved", _position(leaf), _position(slot).removeprefix("is "))
    if len(item.leaves) > 1:  # an array of bytes has no order or sign of its own
        return None
    if member_bits != field_bits:
        return _Mismatch(
            "member-byte-order", f"is {leaf.byte_order}-endian", f"{slot.byte_order}-endian"
        )
    if _kind(leaf) != _kind(slot):
        return _Mismatch("member-type", f"is {_kind(leaf)}", f"as {_kind(slot)}")
    return None


def _split_mismatch(
    item: MemberLink, member_bits: list[int], field_bits: list[int]
) -> _Mismatch | None:
    """Like `_layout_mismatch`, for a member that the schema divides into bit fields."""
    leaf = item.leaves[0]
    if item.fills and len(member_bits) != len(field_bits):
        return _Mismatch(
            "member-resized",
            f"is {len(member_bits)} bits wide",
            f"at {len(field_bits)} bits in all",
        )
    if not set(field_bits) <= set(member_bits):
        return _Mismatch(
            "member-moved", f"{_position(leaf)} ({len(member_bits)} bits)", "outside it"
        )
    if field_bits != [bit for bit in member_bits if bit in field_bits]:
        return _Mismatch("member-byte-order", f"is {leaf.byte_order}-endian", "in another order")
    if leaf.signed or leaf.kind == "float":
        return _Mismatch("member-type", f"is {_kind(leaf)}", "as bit fields of an unsigned integer")
    return None


def _kind(item: WireScalar | Slot) -> str:
    if item.kind == "float":
        return "a float"
    return "a signed integer" if item.signed else "an unsigned integer"


def _position(item: WireScalar | Slot) -> str:
    byte, bit = divmod(min(wire_bits(item)), 8)
    return f"is at byte {byte}" + (f", bit {bit}" if bit or item.width_bits % 8 else "")


def _facts(item: WireScalar | Slot) -> dict[str, object]:
    return {
        name: getattr(item, name) for name in ("offset_bits", "width_bits", "signed", "byte_order")
    }

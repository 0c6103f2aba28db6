"""Compare one C struct with a family's fields: size, and each member's place, width and kind."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tilewire.layout import Family, Header
from tilewire.layout.fields import Slot
from tilewire.layout.variant import Variant
from tilewire.report import Status
from tilewire_headers.check.schema_places import schema_place
from tilewire_headers.check.struct_links import MemberLink, link, slots_with_tail
from tilewire_headers.check.struct_members import (
    WireScalar,
    flexible_member,
    members_of,
    stated_counter,
    uncompared_arrays,
    wire_bits,
)
from tilewire_headers.findings import HeaderFinding, Place, count
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.leaves import StructLeaf
from tilewire_headers.reader.types import CRecord

_RESERVED = re.compile(r"_*(?:reserved|rsvd|resv|unused|pad(?:ding)?|spare)[_\d]*", re.IGNORECASE)


class StructComparison:
    """One struct, as one compiler laid it out, against the block classes that it is bound to."""

    def __init__(self, family: Family[Any], header: Header, record: CRecord):
        self.family, self.header, self.record = family, header, record
        has_tail = any(variant.tail for variant in family.variants)
        self.leaves = [self._as_declared(leaf) for leaf in members_of(record, with_tail=has_tail)]
        self.equal: set[str] = set()
        """The members that were found to be as the schema has them."""

    def links(self, variant: Variant) -> list[MemberLink]:
        """The struct's members, each paired with the schema's fields of that name."""
        return link(self.leaves, variant, self.family, self.header)

    def findings(self, variants: Sequence[Variant]) -> list[HeaderFinding]:
        """Every difference. Of an array, only the first element that differs is reported."""
        found: dict[tuple[str, str], HeaderFinding] = {}
        for finding in self._all(variants):
            found.setdefault((finding.rule, finding.name), finding)
        self.equal -= {name for _, name in found}
        return list(found.values())

    def differences(self, variant: Variant, links: Sequence[MemberLink]) -> Iterator[HeaderFinding]:
        """How each linked member differs from its fields."""
        for item in links:
            leaf, slot = item.leaves[0], item.slots[0]
            if not (difference := _difference(item)):
                self.equal.add(self._member(leaf))
                continue
            rule, theirs, ours = difference
            called = "it" if slot.name == leaf.name else ", ".join(s.name for s in item.slots)
            message = f"{leaf.name} in {self.record} {theirs}, but the schema has {called} {ours}"
            facts = {"found": _facts(leaf), "expected": _facts(slot)}
            finding = self._finding(rule, self._member(leaf), leaf.place, message, variant, slot)
            yield finding._replace(facts=facts)

    def miscounted(self, parsed: CHeader, variant: Variant) -> Iterator[HeaderFinding]:
        """A flexible array whose `counted_by` names a member that does not count the tail."""
        flexible, tail = flexible_member(self.record), variant.tail
        if not (flexible and tail and tail.counted_by):
            return
        stated = stated_counter(parsed, flexible)
        for item in self.links(variant):
            if item.leaves[0].name == stated and set(item.slots).isdisjoint(tail.counted_by):
                name, ours = f"{self.record}.{flexible.name}", tail.counted_by[0].name
                message = f"{name} is counted by {stated}, but the schema counts it by {ours}"
                yield self._finding("member-resized", name, flexible.place, message, variant)

    def _all(self, variants: Sequence[Variant]) -> Iterator[HeaderFinding]:
        linked: set[WireScalar] = set()
        for variant in variants:
            # The class for unknown tags need not describe any struct.
            is_fallback = len(variants) > 1 and variant not in self.family.tagged.values()
            links = self.links(variant)
            linked.update(leaf for item in links for leaf in item.leaves)
            yield from self.differences(variant, links)
            if not is_fallback:
                yield from self._size(variant)
                yield from self._missing(variant, links)
        yield from self._unbound(linked, variants[0])
        for array in uncompared_arrays(self.record):
            name = self._member(array)
            message = f"{name} is not checked: it is in an array of no length, and is no tail"
            yield HeaderFinding("member-unbound", name, Status.SKIPPED, array.place, message)

    def _size(self, variant: Variant) -> Iterator[HeaderFinding]:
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

    def _missing(self, variant: Variant, links: Sequence[MemberLink]) -> Iterator[HeaderFinding]:
        linked = {slot.name for item in links for slot in item.slots}
        for slot in slots_with_tail(variant):
            if slot.name not in linked and slot.field.kind != "reserved":
                message = (
                    f"{self.record} has no member {slot.name}; "
                    "if it has another name there, say so with Header(members=...)"
                )
                name, place = self._member(slot), self.record.place
                yield self._finding("member-missing", name, place, message, variant, slot)

    def _unbound(self, linked: set[WireScalar], variant: Variant) -> Iterator[HeaderFinding]:
        """Members with no field, apart from padding. A schema may leave out a union's arm."""
        bound_arms = {arm for leaf in linked for arm in leaf.arms}
        for leaf in (leaf for leaf in self.leaves if leaf not in linked):
            name = self._member(leaf)
            if any(isinstance(part, str) and _RESERVED.fullmatch(part) for part in leaf.path):
                continue
            if bound_arms.issuperset(leaf.arms):
                message = (
                    f"{leaf.name} in {self.record} {_place(leaf)}, and the schema has no such field"
                )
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

    def _member(self, item: WireScalar | StructLeaf | Slot) -> str:
        """The name by which a setting can accept a finding. It has no indices."""
        return ".".join([self.record.name, *(part for part in item.path if isinstance(part, str))])

    def _as_declared(self, leaf: WireScalar) -> WireScalar:
        names = {leaf.name, ".".join(part for part in leaf.path if isinstance(part, str))}
        if leaf.byte_order == "big" or names.isdisjoint(self.header.swapped):
            return leaf
        return leaf._replace(byte_order="big", is_swapped_by_code=True)


def _difference(item: MemberLink) -> tuple[str, str, str] | None:
    """A rule's name, what the C member is, and what the schema has instead."""
    leaf, slot = item.leaves[0], item.slots[0]
    theirs = [bit for each in item.leaves for bit in wire_bits(each)]
    ours = [bit for each in item.slots for bit in wire_bits(each)]
    if item.is_split:
        return _split_difference(item, theirs, ours)
    if len(theirs) != len(ours):
        return "member-resized", f"is {len(theirs)} bits wide", f"at {len(ours)} bits"
    if min(theirs) != min(ours) or (len(item.leaves) > 1 and set(theirs) != set(ours)):
        return "member-moved", _place(leaf), _place(slot).removeprefix("is ")
    if len(item.leaves) > 1:  # an array of bytes has no order or sign of its own
        return None
    if theirs != ours:
        return "member-byte-order", f"is {leaf.byte_order}-endian", f"{slot.byte_order}-endian"
    if _kind(leaf) != _kind(slot):
        return "member-type", f"is {_kind(leaf)}", f"as {_kind(slot)}"
    return None


def _split_difference(
    item: MemberLink, theirs: list[int], ours: list[int]
) -> tuple[str, str, str] | None:
    """Like `_difference`, for a member that the schema divides into bit fields."""
    leaf = item.leaves[0]
    if item.fills and len(theirs) != len(ours):
        return "member-resized", f"is {len(theirs)} bits wide", f"at {len(ours)} bits in all"
    if not set(ours) <= set(theirs):
        return "member-moved", f"{_place(leaf)} ({len(theirs)} bits)", "outside it"
    if ours != [bit for bit in theirs if bit in ours]:
        return "member-byte-order", f"is {leaf.byte_order}-endian", "in another order"
    if leaf.signed or leaf.kind == "float":
        return "member-type", f"is {_kind(leaf)}", "as bit fields of an unsigned integer"
    return None


def _kind(item: WireScalar | Slot) -> str:
    if item.kind == "float":
        return "a float"
    return "a signed integer" if item.signed else "an unsigned integer"


def _place(item: WireScalar | Slot) -> str:
    byte, bit = divmod(min(wire_bits(item)), 8)
    return f"is at byte {byte}" + (f", bit {bit}" if bit or item.width_bits % 8 else "")


def _facts(item: WireScalar | Slot) -> dict[str, object]:
    return {
        name: getattr(item, name) for name in ("offset_bits", "width_bits", "signed", "byte_order")
    }

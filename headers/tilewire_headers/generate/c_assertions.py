"""A macro with which a C build asserts that a bound struct is laid out as the schema says."""

import re
from collections.abc import Iterator, Sequence

import construct

from tilewire.layout import Header
from tilewire.layout.binding import bound_structs
from tilewire.layout.fields import Slot
from tilewire.layout.variant import Variant
from tilewire_headers.generate.plan import FamilyPlan

_TYPE_NAME = re.compile(r"(?:(?:struct|union) )?[A-Za-z_]\w*(?:::\w+)*", re.ASCII)
_MEMBER = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[\d+\])*", re.ASCII)


def layout_assertions(plan: FamilyPlan) -> list[str]:
    """The lines that define `<PREFIX>_ASSERT_LAYOUT`. There are none if no struct is bound."""
    conditions = [
        condition
        for header in plan.family.headers
        for name, variants in bound_structs(plan.family, header).items()
        if _TYPE_NAME.fullmatch(name)
        for variant in variants
        if len(variants) == 1 or variant in plan.family.tagged.values()
        for condition in _conditions(name, variant, header)
    ]
    if not conditions:
        return []
    macro = f"{plan.prefix.upper()}_ASSERT_LAYOUT"
    # An array of negative size is the one static assertion that C99 and C++ share.
    rows = [
        f"    typedef char {plan.prefix}_layout_{number}[{condition} ? 1 : -1]"
        for number, condition in enumerate(dict.fromkeys(conditions))
    ]
    return ["#include <stddef.h>", f"#define {macro} \\\n" + "; \\\n".join(rows)]


def _conditions(name: str, variant: Variant, header: Header) -> Iterator[str]:
    if variant.tail is None:
        yield f"sizeof({name}) == {variant.size_bytes}"
    elif _MEMBER.fullmatch(variant.tail.name):
        yield f"offsetof({name}, {variant.tail.name}) == {variant.size_bytes}"
    for member, slots in _members(variant, header):
        bits = [bit + n for slot in slots for bit, _, width in slot.pieces for n in range(width)]
        if _MEMBER.fullmatch(member) and min(bits) % 8 == len(bits) % 8 == 0:
            yield f"offsetof({name}, {member}) == {min(bits) // 8}"
            yield f"sizeof((({name} *)0)->{member}) == {len(bits) // 8}"


def _members(variant: Variant, header: Header) -> Iterator[tuple[str, Sequence[Slot]]]:
    """The C members to assert, with their fields. An array's first two elements are enough."""
    listed = header.member_fields
    for member, names in listed.items():
        if set(names) <= variant.slots.keys():
            yield member, [variant.slots[name] for name in names]
    renamed = {name for names in listed.values() for name in names}
    for slot in variant.slots.values():
        is_far = any(isinstance(step, int) and step > 1 for step in slot.path)
        is_bits = isinstance(slot.construct, construct.BitsInteger)
        if not (is_far or is_bits or slot.name in renamed or slot.field.kind == "reserved"):
            yield slot.name, [slot]

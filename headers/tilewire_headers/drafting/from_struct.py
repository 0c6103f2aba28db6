"""A layout from a struct, at the offsets that the compiler gave it."""

import re
from collections.abc import Iterator

from tilewire.errors import InputError
from tilewire.expr.nodes import WORD_BITS
from tilewire_headers.drafting.plan import MOST_WORDS, DraftField, Plan
from tilewire_headers.reader.types import Array, CType, Integer, Record

_RESERVED = re.compile(r"_*(?:reserved|rsvd|resv|unused|pad)", re.IGNORECASE)


def plan_from_struct(record: Record) -> Plan:
    """One field for each member, or for each word that a member spans."""
    size_bytes = record.size_bytes or 0
    if not 0 < size_bytes <= 4 * MOST_WORDS or size_bytes % 4:
        raise InputError(
            f"{record.name} is {size_bytes} bytes, and a block is 1 to {MOST_WORDS} whole words"
        )
    plan = Plan(word_count=size_bytes // 4)
    plan.doubts.append(
        f"The offsets are this compiler's for {record.name}. `check` compares constants and "
        "functions, so use `tilewire lock` to guard the struct itself."
    )
    for name, ctype, offset_bits, size_bits in _members(record, "", 0, 8 * size_bytes):
        if not isinstance(ctype, Integer) or ctype.signed:
            plan.doubts.append(f"{name} is {ctype}; it is drafted as unsigned bits.")
        pieces = list(_within_words(offset_bits, size_bits))
        suffixes = {1: [""], 2: ["_low", "_high"]}.get(len(pieces))
        for number, place in enumerate(pieces):
            suffix = suffixes[number] if suffixes else f"_{number}"
            plan.place(DraftField(name + suffix, *place, is_reserved=bool(_RESERVED.match(name))))
    return plan


def _members(
    ctype: CType, name: str, offset_bits: int, size_bits: int
) -> Iterator[tuple[str, CType, int, int]]:
    if isinstance(ctype, Record):
        for member in ctype.members.values():
            inner = f"{name}_{member.name}" if name else member.name
            at = offset_bits + member.offset_bits
            yield from _members(member.type, inner, at, member.size_bits)
    elif isinstance(ctype, Array):
        for number in range(ctype.length):
            each = size_bits // ctype.length
            yield from _members(
                ctype.element, f"{name}_{number}", offset_bits + number * each, each
            )
    else:
        yield name, ctype, offset_bits, size_bits


def _within_words(offset_bits: int, size_bits: int) -> Iterator[tuple[int, int, int]]:
    end_bits = offset_bits + size_bits
    while offset_bits < end_bits:
        word_index, bit_offset = divmod(offset_bits, WORD_BITS)
        width_bits = min(WORD_BITS - bit_offset, end_bits - offset_bits)
        yield word_index, bit_offset, width_bits
        offset_bits += width_bits

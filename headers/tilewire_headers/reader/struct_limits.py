"""Limits on nested structs, whose members are listed by path and so can multiply."""

from collections.abc import Iterator, Mapping

from tilewire_headers.reader.types import Array, CRecord, CType

MEMBER_LIMIT = 20_000
HEADER_MEMBER_LIMIT = 100_000
DEPTH_LIMIT = 32


def oversized(records: Mapping[str, CRecord]) -> Iterator[tuple[str, str]]:
    """The name of each struct that is past a limit, with the reason."""
    known: dict[CRecord, tuple[int, int]] = {}
    total = 0
    for name, record in records.items():
        members, depth = _extent(record, known)
        if members > MEMBER_LIMIT:
            yield name, f"with its inner structs it exceeds the limit of {MEMBER_LIMIT:,} members"
        elif depth > DEPTH_LIMIT:
            yield name, f"its structs nest deeper than the limit of {DEPTH_LIMIT}"
        elif total + members > HEADER_MEMBER_LIMIT:
            yield name, f"the header's structs exceed the limit of {HEADER_MEMBER_LIMIT:,} members"
        else:
            total += members


def _extent(ctype: CType, known: dict[CRecord, tuple[int, int]]) -> tuple[int, int]:
    """The number of members in a type and in the structs inside it, and how deep those nest."""
    while isinstance(ctype, Array):
        ctype = ctype.element
    if not isinstance(ctype, CRecord):
        return 0, 0
    if ctype not in known:
        inner = [_extent(member.type, known) for member in ctype.members.values()]
        depth = max((levels for _, levels in inner), default=0)
        known[ctype] = len(inner) + sum(members for members, _ in inner), depth + 1
    return known[ctype]

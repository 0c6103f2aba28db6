"""The changes between two layouts of one struct or union."""

import re
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from tilewire_headers.drift.changes import change
from tilewire_headers.drift.names import find_renames, is_reserved
from tilewire_headers.drift.snapshot import NamedValue, StructLayout
from tilewire_headers.findings import HeaderFinding

_MEMBER = re.compile(r"(.*?)((?:\[\d+\])*)(?: of (\d+) bytes)? at byte (\d+)(?: bit (\d))?")


class MemberExtent(NamedTuple):
    """The type, offset and size of a member, parsed from its description in a snapshot."""

    element: str
    lengths: tuple[int, ...]
    offset_bits: int
    size_bits: int

    @property
    def is_record(self) -> bool:
        """Whether it is a struct or union, or an array of them."""
        return self.element.endswith("-byte struct")


def extent_of(member: NamedValue) -> MemberExtent:
    """Read a description such as `uint16_t[2] at byte 4`. Raises ValueError for anything else."""
    if not (match := _MEMBER.fullmatch(str(member.value))):
        raise ValueError(f"{member.value!r:.60} does not describe a member")
    element, listed, size_bytes, byte, bit = match.groups()
    lengths = tuple(map(int, re.findall(r"\d+", listed)))
    number = int(digits[0]) if (digits := re.search(r"\d+", element)) else 1
    element_bits = 8 * number if element.endswith("-byte struct") else number
    size_bits = 8 * int(size_bytes) if size_bytes else element_bits * prod(lengths)
    return MemberExtent(element, lengths, 8 * int(byte) + int(bit or 0), size_bits)


def layout_changes(name: str, was: StructLayout, now: StructLayout) -> Iterator[HeaderFinding]:
    """Every difference in size and in members. `name` is the struct's in the new version."""
    if was.size_bytes != now.size_bytes:
        message = f"{name} was {was.size_bytes} bytes and is now {now.size_bytes}"
        yield change("wire break", "struct-resized", name, now.place, message, was.place)
    old, new = was.members, now.members
    renames = find_renames(old, new, lambda member: member.value)
    for path in old.keys() - new.keys() - renames.keys():
        head, dot, _ = path.partition(".")
        moved = renames.get(head, head) + path.removeprefix(head)
        if dot and moved not in old and moved in new and new[moved].value == old[path].value:
            renames[path] = moved
    taken = set(renames.values())
    added = [path for path in new if path not in old and path not in taken]
    is_carving = bool(added or renames) and was.size_bytes == now.size_bytes
    siblings = [path for path in old if "." not in path]
    for path, before in old.items():
        full, after = f"{name}.{path}", new.get(renames.get(path, path))
        if after and path in renames:
            later = f"{name}.{renames[path]}"
            message = f"{full} is now called {later}"
            yield change(
                "rename", "member-renamed", later, after.place, message, before.place, was=full
            )
        elif not after or after.value != before.value:
            place, value = (after.place, after.value) if after else (now.place, None)
            message = f"{full} was {before.value} and is " + (f"now {value}" if after else "gone")
            is_spare = any(
                is_reserved(part.partition("[")[0], siblings) for part in path.split(".")
            )
            if is_spare and (
                is_carving or (after and extent_of(after)[2:] == extent_of(before)[2:])
            ):
                message += "; it was reserved space"
                yield change("compatible", "reserved-used", full, place, message, before.place)
            elif after and was.size_bytes == now.size_bytes and _grew_in_union(path, was, now):
                message += "; it is an arm of a union, and nothing moves"
                yield change("compatible", "union-arm-grew", full, place, message, before.place)
            elif after:
                facts = {"expected": before.value, "found": value}
                yield change(
                    "wire break", "member-changed", full, place, message, before.place, **facts
                )
            else:
                message = f"the member {full} = {before.value} is gone"
                yield change("wire break", "member-removed", full, place, message, before.place)
    for path in added:
        message = f"the member {name}.{path} = {new[path].value} was added"
        yield change("compatible", "member-added", f"{name}.{path}", new[path].place, message)
    yield from _first_arms(name, was, now, renames)


def _grew_in_union(path: str, was: StructLayout, now: StructLayout) -> bool:
    """Whether a member of an arm became a longer array or a larger struct, and stayed in place."""
    before, after = extent_of(was.members[path]), extent_of(now.members[path])
    parts = path.split(".")
    around = {".".join(parts[:n]).removesuffix("[0]") for n in range(1, len(parts) + 1)}
    if around.isdisjoint(now.in_unions) or before.offset_bits != after.offset_bits:
        return False
    if before.lengths or after.lengths:
        is_alike = before.element == after.element and before.lengths[1:] == after.lengths[1:]
        is_alike &= len(before.lengths) == len(after.lengths)
    else:
        is_alike = before.is_record and after.is_record
    return is_alike and after.size_bits > before.size_bits


def _first_arms(
    name: str, was: StructLayout, now: StructLayout, renames: dict[str, str]
) -> Iterator[HeaderFinding]:
    """Report a union whose first arm changed, since a brace initializer sets that arm."""
    old_first, new_first = _first_at_each_offset(was), _first_at_each_offset(now)
    for where, path in old_first.items():
        kept, first = renames.get(path, path), new_first.get(where)
        if not first or first == kept or kept not in now.members or first not in now.in_unions:
            continue
        before, after = now.members[kept], now.members[first]
        is_moved = before.value != was.members[path].value
        is_wrapper = extent_of(after).is_record and extent_of(after)[2:] == extent_of(before)[2:]
        if before.value != after.value and not (is_moved or is_wrapper or is_reserved(path)):
            message = (
                f"{name}.{first} now comes before {kept} in their union, "
                "so a brace initializer sets another member"
            )
            yield change("undecided", "union-reordered", name, after.place, message, was.place)


def _first_at_each_offset(layout: StructLayout) -> dict[tuple[str, int], str]:
    first: dict[tuple[str, int], str] = {}
    for path, member in layout.members.items():
        if (span := extent_of(member)).size_bits:
            first.setdefault((path.rpartition(".")[0], span.offset_bits), path)
    return first

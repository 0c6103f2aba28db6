"""The scalars of a C struct, in the terms in which a schema's fields are kept."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from tilewire.errors import InputError, unknown_name
from tilewire.layout.fields import Slot
from tilewire.layout.shapes import MOST_LEAVES, path_name
from tilewire_headers.findings import Place
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.declarations import UnsupportedError
from tilewire_headers.reader.leaves import StructLeaf, struct_leaves
from tilewire_headers.reader.types import Array, CRecord, Integer, Member

FLOATS = frozenset({"_Float16", "__fp16", "float", "_Float32", "double", "_Float64"})
"""The spellings of the IEEE types that a schema has too."""

Path = tuple[str | int, ...]


class WireScalar(NamedTuple):
    """One scalar of a struct. Its position is given as a `Slot` gives its own."""

    path: Path
    offset_bits: int
    width_bits: int
    byte_order: str
    signed: bool
    kind: Literal["integer", "float", "bits", "byte"]
    """`bits` is a pointer, a `bool` or an enum, through which only `memcpy` may pass any pattern.
    `byte` is one byte of a value wider than 64 bits."""
    place: Place
    arms: tuple[object, ...]
    """What tells apart the arms of unions that it lies in, outermost first."""
    is_swapped_by_code: bool = False
    """The compiler stores it in the other order, so code must call `htobe32` or the like."""

    @property
    def name(self) -> str:
        """How C reaches it from the struct, as in `sg[2].len`."""
        return path_name(self.path)


def wire_bits(item: WireScalar | Slot) -> list[int]:
    """Where each bit of a value lies, from its lowest: 8 times the byte, plus the bit in that."""
    bits = range(item.offset_bits, item.offset_bits + item.width_bits)
    return [bit ^ 7 for bit in reversed(bits)] if item.byte_order == "big" else list(bits)


def find_struct(header: CHeader, name: str) -> CRecord:
    """The struct that `struct tag`, a bare tag or a typedef name stands for."""
    known = {n.rpartition(" ")[2]: record for n, record in header.records.items()}
    known |= {
        n: t for n, t in header.scope.types.items() if isinstance(t, CRecord)
    } | header.records
    wanted = " ".join(name.split())
    if wanted not in known:
        raise unknown_name("struct", wanted, known)
    record = known[wanted]
    if record.size_bytes is None:
        raise InputError(f"{name} is declared, but the compiler gives it no layout")
    return record


def flexible_member(record: CRecord) -> Member | None:
    """The array of no stated length with which a struct ends, if it does."""
    *others, last = record.members.values() or [None]
    if last is None or not isinstance(last.type, Array) or last.type.length:
        return None
    is_last = all(m and m.offset_bits + m.size_bits <= last.offset_bits for m in others)
    return last if is_last else None


def stated_counter(header: CHeader, flexible: Member) -> str | None:
    """The member that `counted_by` names on a flexible array's line, in the header itself."""
    lines = header.source.data.splitlines() if flexible.place.file == header.name else []
    line = b"".join(lines[flexible.place.line - 1 :][:1]).decode(errors="replace")
    stated = re.search(r"counted_by\w*\s*\(\s*(\w+)\s*\)", line)
    return stated[1] if stated else None


def members_of(record: CRecord, *, with_tail: bool = False) -> list[WireScalar]:
    """The scalars of a struct. `with_tail` adds those of its flexible array's first element."""
    found = list(islice(struct_leaves(record), MOST_LEAVES + 1))
    if len(found) > MOST_LEAVES:
        reason = f"{record} has more than {MOST_LEAVES:,} scalars, which is the limit"
        raise UnsupportedError(record.place, reason)
    tail = flexible_member(record) if with_tail else None
    kept = (leaf for leaf in found if not leaf.flexible or (tail and leaf.path[0] == tail.name))
    return [part for leaf in kept for part in _as_fields(leaf)]


def uncompared_arrays(record: CRecord) -> list[StructLeaf]:
    """The first scalar of each array of no length, apart from the one that ends the struct."""
    tail = flexible_member(record)
    found: dict[Place, StructLeaf] = {}
    for leaf in struct_leaves(record, expand_arrays=False):
        if leaf.flexible and not (tail and leaf.path[0] == tail.name):
            found.setdefault(leaf.place, leaf)
    return list(found.values())


def _as_fields(leaf: StructLeaf) -> Iterator[WireScalar]:
    path, offset_bits, size_bits = leaf.path, leaf.offset_bits, leaf.size_bits
    rest = leaf.place, leaf.arms
    if size_bits > 64:  # such as `__int128` or `long double`
        for index in range(size_bits // 8):
            yield WireScalar(
                (*path, index), offset_bits + 8 * index, 8, "little", False, "byte", *rest
            )
    elif size_bits:
        # A bit-field lies where the compiler puts it, whatever the name of its type says.
        stored = "big" if leaf.is_stored_big_endian else "little"
        order = stored if leaf.bit_field else leaf.byte_order
        item = WireScalar(path, offset_bits, size_bits, order, leaf.signed, "integer", *rest)
        ctype = leaf.type
        if not isinstance(ctype, Integer) or (
            (ctype.boolean or leaf.enumerators) and not leaf.bit_field
        ):
            item = item._replace(kind="float" if leaf.spelling in FLOATS else "bits")
        yield item._replace(is_swapped_by_code=order != stored)

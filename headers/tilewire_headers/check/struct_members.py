"""Flatten a C struct into scalars that can be compared with a schema's fields, bit for bit."""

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
from tilewire_headers.reader.preprocess import load
from tilewire_headers.reader.types import Array, CRecord, Integer, Member, bare_name

FLOAT_BITS = {
    "_Float16": 16,
    "__fp16": 16,
    "float": 32,
    "_Float32": 32,
    "double": 64,
    "_Float64": 64,
}
"""The IEEE types that a schema has too, with the width of each."""
TARGET_DEPENDENT = {
    "char": "sign",
    "wchar_t": "size and sign",
    **dict.fromkeys(("long", "unsigned long", "pointer"), "size"),
}
"""The C types that differ between common targets, and in what."""
_FIXED_WIDTH = re.compile(r"_*(?:u_?)?int(?:8|16|32|64)_t|__[us](?:8|16|32|64)")

Path = tuple[str | int, ...]


class WireScalar(NamedTuple):
    """One scalar of a struct, with its position counted as that of a schema's `Slot` is."""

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
    c_type: str = ""
    """Its C type if no field type means exactly that on every target: `bool`, `long`, ..."""
    is_swapped_by_code: bool = False
    """The compiler stores it in the other order, so code must call `htobe32` or the like."""

    @property
    def name(self) -> str:
        """How C reaches it from the struct, as in `sg[2].len`."""
        return path_name(self.path)


def without_indices(path: Path) -> str:
    """The name that covers a member in every element of its arrays: `sg.len` for `sg[2].len`."""
    return ".".join(part for part in path if isinstance(part, str))


def wire_bits(item: WireScalar | Slot) -> list[int]:
    """The position in the block of each bit of a value, from its least significant one.

    A position is 8 times the byte's offset, plus the bit's number within that byte.
    """
    bits = range(item.offset_bits, item.offset_bits + item.width_bits)
    return [bit ^ 7 for bit in reversed(bits)] if item.byte_order == "big" else list(bits)


def find_struct(header: CHeader, name: str) -> CRecord:
    """The struct that `struct tag`, a bare tag or a typedef name stands for."""
    known = {bare_name(n): record for n, record in header.records.items()}
    known |= {
        n: t for n, t in header.scope.types.items() if isinstance(t, CRecord)
    } | header.records
    wanted = " ".join(name.split())
    if wanted not in known:
        raise unknown_name("struct", wanted, dict.fromkeys(map(bare_name, known)))
    record = known[wanted]
    if record.size_bytes is None:
        raise InputError(f"{name} is declared, but the compiler gives it no layout")
    return record


def flexible_member(record: CRecord) -> Member | None:
    """The array of no stated length with which a struct ends, if it does."""
    if not record.members:
        return None
    *others, last = record.members.values()
    if not isinstance(last.type, Array) or last.type.length:
        return None
    is_last = all(m.offset_bits + m.size_bits <= last.offset_bits for m in others)
    return last if is_last else None


def stated_counter(header: CHeader, flexible: Member) -> str | None:
    """The member that a `counted_by(...)` on a flexible array's line names, if there is one."""
    file, number = flexible.place
    if file not in header.source.project_files:
        return None
    lines = (header.source.data if file == header.name else load(file)).splitlines()
    line = b"".join(lines[number - 1 : number]).decode(errors="replace")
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
    return [part for leaf in kept for part in _wire_scalars(leaf)]


def uncompared_arrays(record: CRecord) -> list[StructLeaf]:
    """The first scalar of each array of no length, apart from the one that ends the struct."""
    tail = flexible_member(record)
    found: dict[Place, StructLeaf] = {}
    for leaf in struct_leaves(record, expand_arrays=False):
        if leaf.flexible and not (tail and leaf.path[0] == tail.name):
            found.setdefault(leaf.place, leaf)
    return list(found.values())


def is_ieee_float(spelling: str, size_bits: int) -> bool:
    """Whether a type is one of the schema's floats. A vector of floats is wider than its name."""
    return FLOAT_BITS.get(spelling) == size_bits


def _wire_scalars(leaf: StructLeaf) -> Iterator[WireScalar]:
    """One scalar for a leaf; or one for each byte, if it is wider than a field can be."""
    path, offset_bits, size_bits = leaf.path, leaf.offset_bits, leaf.size_bits
    rest = leaf.place, leaf.arms, _inexact_c_type(leaf)
    if size_bits > 64:  # such as `__int128` or `long double`
        for index in range(size_bits // 8):
            start = offset_bits + 8 * index
            yield WireScalar((*path, index), start, 8, "little", False, "byte", *rest)
    elif size_bits:
        # A bit-field lies where the compiler puts it, whatever the name of its type says.
        stored = "big" if leaf.is_stored_big_endian else "little"
        order = stored if leaf.bit_field else leaf.byte_order
        yield WireScalar(
            path, offset_bits, size_bits, order, leaf.signed, _kind(leaf), *rest, order != stored
        )


def _kind(leaf: StructLeaf) -> Literal["integer", "float", "bits"]:
    if not isinstance(leaf.type, Integer):
        return "float" if is_ieee_float(leaf.spelling, leaf.size_bits) else "bits"
    has_few_values = leaf.type.boolean or leaf.enumerators
    return "bits" if has_few_values and not leaf.bit_field else "integer"


def _inexact_c_type(leaf: StructLeaf) -> str:
    """The leaf's type, unless its width, sign and byte order say all that there is to say."""
    if not isinstance(leaf.type, Integer):
        if is_ieee_float(leaf.spelling, leaf.size_bits):
            return ""
        is_swapped = leaf.size_bits > 64 and leaf.stated_order == "big"
        return f"big-endian {leaf.spelling}" if is_swapped else leaf.spelling
    if any(_FIXED_WIDTH.fullmatch(name) for name in leaf.typedefs):
        return ""
    if leaf.spelling == "char" and not leaf.enumerators:
        return "char"
    if leaf.bit_field:
        return ""
    if leaf.type.boolean:
        return "bool"
    if "wchar_t" in leaf.typedefs:
        return "wchar_t"
    if leaf.spelling.split().count("long") == 1:
        return "long" if leaf.signed else "unsigned long"
    return ""

"""Reading and writing the bits of an object, whether it is a variable or lies in memory."""

from collections.abc import Iterator
from itertools import pairwise

import z3

from tilewire_headers.findings import Place
from tilewire_headers.proof.actions import LASTING, overlap_name
from tilewire_headers.proof.integers import EventKind
from tilewire_headers.proof.logic import Condition, Term, all_of, any_of, negate
from tilewire_headers.proof.machine import ExecutorCore, ObjectAccess
from tilewire_headers.proof.memory import ValuePiece, ValuePieces, pieces_of, shifted_pieces
from tilewire_headers.proof.open_types import OpenType
from tilewire_headers.proof.pointers import INDEX_BITS, Location, Offset, Type, Variable
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.types import Array, CRecord, Integer, Pointer, size_bits

OBJECT_LIMIT_BYTES = 1 << 16


class Accessor(ExecutorCore):
    """The executor's layer that reads and writes raw bits. `Values` gives them their types."""

    def __init__(self, header: CHeader, place: Place, *, saturate: bool = False) -> None:
        super().__init__(header, place, saturate=saturate)
        self.function_name = ""
        self.escaping: set[tuple[str, str]] = set()
        """The keys of the variables that must live in memory, because their address is needed."""
        self.regions: dict[str, Location] = {}
        """The object at the start of each region of memory."""

    def size_of(self, ctype: Type) -> int:
        """The bytes that an object takes."""
        if isinstance(ctype, Array):
            return self.size_of(ctype.element) * ctype.length
        if isinstance(ctype, (Pointer, OpenType)):
            return 8 if isinstance(ctype, OpenType) else self.pointer_bits // 8
        if (bits := size_bits(ctype)) is None:
            raise self.unsupported(f"a value of the type `{ctype}`")
        return (bits + 7) // 8

    def width_of(self, location: Location) -> int:
        """The bits that an lvalue takes."""
        return location.bit_field[1] if location.bit_field else self.size_of(location.type) * 8

    def allocate(
        self, name: str, ctype: Type, *, open_ended: bool = False, lasting: bool = False
    ) -> Location:
        """Create an unset object. One that is `lasting`, such as a string, may outlive the call."""
        size_bytes, key = self.size_of(ctype), (self.function_name, name)
        if not 0 < size_bytes <= OBJECT_LIMIT_BYTES:
            raise self.unsupported(f"`{name}`, whose size is not 1 to {OBJECT_LIMIT_BYTES} bytes,")
        if key not in self.escaping:
            return Location(Variable(name, size_bytes, key, open_ended), ctype)
        number = sum(region[0] == "l" for region in self.regions)
        region = f"l{number}{LASTING}" if lasting else f"l{number}"
        self.act("local", region, size_bytes, "")
        return self.region(region, ctype)

    def region(self, name: str, ctype: Type, base: Term = None) -> Location:
        """The object at the start of a region. By default its address is an unknown."""
        base = z3.BitVec(f"&{name}", self.pointer_bits) if base is None else base
        return self.regions.setdefault(name, Location(name, ctype, Offset(0, base, 1)))

    def member(self, parent: Location, name: str) -> Location:
        """A member of a struct or union."""
        record = parent.type
        if (
            not isinstance(record, CRecord)
            or name not in record.members
            or record.size_bytes is None
        ):
            raise self.unsupported(f"the member `{name}` of `{record}`")
        if record.big_endian != self.scope.big_endian:
            raise self.unsupported(f"the `scalar_storage_order` of `{record}`")
        return parent.member(record.members[name])

    def scalars(self, location: Location, path: str = "") -> Iterator[tuple[str, Location]]:
        """Each integer or pointer inside an object, with its path, such as `.rows[2].length`."""
        ctype = location.type
        self.count_steps()
        if isinstance(ctype, CRecord):
            for name in ctype.members:
                yield from self.scalars(self.member(location, name), f"{path}.{name}")
        elif isinstance(ctype, Array):
            for n in range(ctype.length):
                element = location.at(ctype.element, n * self.size_of(ctype.element))
                yield from self.scalars(element, f"{path}[{n}]")
        else:
            yield path, location

    def read_bits(self, location: Location, bits: int) -> ValuePieces:
        """Read the bits at a location, whether or not they have been set."""
        root, bit = location.root, location.bit_field[0] if location.bit_field else 0
        self._note(location, bit, bits, written=False)
        if isinstance(root, str):
            return self.memory.cut(self._load(location, (bit + bits + 7) // 8), bit, bits)
        contents = self.memory.contents(self.state, root)
        pieces: ValuePieces | None = None
        for condition, start in self._places(location, root, (bit + bits + 7) // 8):
            here = self.memory.cut(contents, start * 8 + bit, bits)
            self.count_steps(len(here))
            pieces = here if pieces is None else self.memory.either(condition, here, pieces)
        return pieces or [ValuePiece(0, bits)]  # outside the variable, nothing is set

    def write_bits(self, location: Location, pieces: ValuePieces) -> None:
        """Write bits at a location."""
        root, bit = location.root, location.bit_field[0] if location.bit_field else 0
        bits = pieces[-1].start + pieces[-1].bits
        size_bytes = (bit + bits + 7) // 8
        self._note(location, bit, bits, written=True)
        if isinstance(root, str):
            if location.bit_field:
                pieces = self.memory.put(self._load(location, size_bytes), bit, pieces)
            self._store(location, pieces, size_bytes)
            return
        contents = self.memory.contents(self.state, root)
        for condition, start in self._places(location, root, size_bytes):
            self.count_steps(len(pieces))
            new = pieces
            if condition is not True:
                old = self.memory.cut(contents, start * 8 + bit, bits)
                new = self.memory.either(condition, pieces, old)
            contents = self.memory.put(contents, start * 8 + bit, new)
        self.state.contents[root] = contents

    def refuse_overlap(self, target: Location, source: Location, length: Term, what: str) -> None:
        """Report a copy whose two ranges overlap in part, which C leaves undefined."""
        a, b = target.root, source.root
        if isinstance(a, str) and isinstance(b, str):
            bits, possible = self.pointer_bits, a == b or z3.Bool(overlap_name(a, b))
        elif a is b:
            bits, possible = INDEX_BITS, True
            length = z3.ZeroExt(bits - length.size(), length)
        else:
            return

        def overlaps() -> Condition:
            gap = target.offset.term(bits) - source.offset.term(bits)
            return all_of(possible, gap != 0, any_of(z3.ULT(gap, length), z3.ULT(-gap, length)))

        self.report("undefined", f"{what} copies between ranges that overlap", overlaps)

    def _note(self, location: Location, bit: int, bits: int, *, written: bool) -> None:
        """Record an access, so that operands which interfere with each other can be refused."""
        root, offset = location.root, location.offset
        start = offset.fixed if offset.varying is None else None
        if isinstance(root, str):
            if not self.has_world:
                raise self.unsupported("following a pointer that is made from an integer")
            if "_Atomic" in location.qualifiers:
                raise self.unsupported("an access to an `_Atomic` object")
            if root in self.regions:
                start = offset.distance_from(self.regions[root].offset)
        span = () if start is None else (start * 8 + bit, start * 8 + bit + bits)
        self.accesses.append(ObjectAccess(root, written, *span))

    def _places(self, location: Location, root: Variable, size: int) -> list[tuple[Condition, int]]:
        """Each offset in a variable at which an access may fall, with the condition for it.

        An access that may fall outside the variable, or outside an array in it, is reported.
        """
        offset = location.offset
        low, high = 0, root.size_bytes - size
        within: Condition = True
        for start, length, count in location.bounds:
            inside = _lies_within(offset, start, length - size)
            what = f"an index into `{root.name}` is outside 0..{count - 1}"
            self._report_outside("undefined", what, inside)
            within = all_of(within, inside)
            # A comparison follows such an access into the next member, as compiled code does.
            if start.varying is None and not self.has_world:
                low, high = max(low, start.fixed), min(high, start.fixed + length - size)
        inside = any_of(negate(within), _lies_within(offset, Offset(), root.size_bytes - size))
        if root.open_ended:
            what = f"it reaches outside the {root.size_bytes} assumed bytes of `{root.name}`"
            self._report_outside("unmodelled", what, inside)
        else:
            what = f"an index into `{root.name}` is outside its {root.size_bytes} bytes"
            self._report_outside("undefined", what, inside)
        if offset.varying is None:
            return [(True, offset.fixed)] if low <= offset.fixed <= high else []
        step = offset.step or 1
        starts = range(low + (offset.fixed - low) % step, high + 1, step)
        self.count_steps(len(starts))
        return [(offset.varying == start - offset.fixed, start) for start in starts]

    def _report_outside(self, kind: EventKind, what: str, inside: Condition) -> None:
        if inside is not True:
            self.report(kind, what, lambda: negate(inside))

    def _load(self, location: Location, size_bytes: int) -> ValuePieces:
        cuts = {0, size_bytes}
        if isinstance(location.type, (CRecord, Array)):
            cuts |= {s.offset.fixed - location.offset.fixed for _, s in self.scalars(location)}
        pieces: list[ValuePiece] = []
        for start, size in _words(cuts, size_bytes):
            pieces += shifted_pieces(pieces_of(self._move(location, start, size)), start * 8)
        return pieces

    def _store(self, location: Location, pieces: ValuePieces, size_bytes: int) -> None:
        cuts = {0, size_bytes}
        if not location.bit_field:
            cuts |= {piece.start // 8 for piece in pieces if piece.start % 8 == 0}
        for start, size in _words(cuts, size_bytes):
            value = self.memory.joined(self.memory.cut(pieces, start * 8, size * 8))
            self._move(location, start, size, value.term)

    def _move(self, location: Location, start: int, size: int, *value: Term) -> Term:
        """Load some bytes of a region, or store `value` in them."""
        assert isinstance(location.root, str)
        offset, label = location.at(location.type, start).offset, ""
        volatile = "volatile" in location.qualifiers or _has_volatile(location.type)
        if origin := self.regions.get(location.root):
            distance = offset.distance_from(origin.offset)
            label = "" if distance is None else _path_to(origin.type, distance * 8, size * 8) or ""
        address = offset.term(self.pointer_bits)
        if volatile and location.root[0] not in "vr":
            return self.act(
                "write" if value else "read", location.root, size, label, address, *value
            )
        return self.act("store" if value else "load", location.root, size, label, address, *value)


def _lies_within(offset: Offset, start: Offset, last: int) -> Condition:
    distance = offset.distance_from(start)
    if distance is not None or last < 0:
        return distance is not None and 0 <= distance <= last
    term = offset.term(INDEX_BITS)
    return z3.ULE(term - start.term(INDEX_BITS), last)


def _words(cuts: set[int], size_bytes: int) -> Iterator[tuple[int, int]]:
    """Split an object at `cuts` into accesses of at most 8 bytes, each as (start, size)."""
    for start, end in pairwise(sorted(cut for cut in cuts if cut <= size_bytes)):
        yield from ((at, min(8, end - at)) for at in range(start, end, 8))


def _has_volatile(ctype: Type) -> bool:
    if isinstance(ctype, CRecord):
        members = ctype.members.values()
        return any({"volatile", "_Atomic"} & m.qualifiers or _has_volatile(m.type) for m in members)
    return isinstance(ctype, Array) and _has_volatile(ctype.element)


def _path_to(ctype: Type, offset_bits: int, bits: int) -> str | None:
    """How C spells the scalar at an offset, as in `.slots[2].token`."""
    if isinstance(ctype, CRecord):
        for member in ctype.members.values():
            inner = offset_bits - member.offset_bits
            covers = inner >= 0 and (inner < member.size_bits or not member.size_bits)
            if covers and (rest := _path_to(member.type, inner, bits)) is not None:
                return f".{member.name}{rest}"
    elif isinstance(ctype, Array) and (stride := size_bits(ctype.element)):
        rest = _path_to(ctype.element, offset_bits % stride, bits)
        return None if rest is None else f"[{offset_bits // stride}]{rest}"
    elif offset_bits == 0 and (
        isinstance(ctype, Pointer) or (isinstance(ctype, Integer) and size_bits(ctype) == bits)
    ):
        return ""
    return None

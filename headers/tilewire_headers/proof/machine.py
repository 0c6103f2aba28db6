"""The state of one symbolic execution: names, memory, and the events met on the way."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, TypeVar

from tilewire_headers.findings import Place
from tilewire_headers.proof.integers import Arithmetic, EventKind, Number, constant, convert
from tilewire_headers.proof.logic import Condition, Term, all_of, negate
from tilewire_headers.proof.memory import (
    Address,
    Aggregate,
    Cell,
    Location,
    State,
    Storage,
    merge,
    merge_cells,
)
from tilewire_headers.reader.declarations import UnsupportedError
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.interface import SCALAR_LIMIT
from tilewire_headers.reader.types import Array, CType, Integer, Pointer, Record, leaves, size_bits

Value = Number | Address | Aggregate | None
T = TypeVar("T")

# Wide enough that no index, of any type, wraps when it is added to another.
INDEX = Integer(80, signed=True)


class Event(NamedTuple):
    """Something that happens at a place for some inputs."""

    kind: EventKind
    what: str
    place: Place
    reached: Condition
    happens: Callable[[], Condition]
    term: Term
    """What the operation yields, where it yields something."""

    def condition(self) -> Condition:
        """When it happens."""
        return all_of(self.reached, self.happens())


class Machine:
    """Memory access and branching, on which expressions and statements are built."""

    def __init__(self, header: CHeader, place: Place, *, saturate: bool = False) -> None:
        self.header, self.scope, self.place = header, header.scope, place
        self.arithmetic = Arithmetic(self.scope.integer(["int"]), self.report, saturate=saturate)
        self.state = State(True, {})
        self.context: Condition = True
        """When the current function is entered."""
        self.names: ChainMap[str, Storage | Number | CType] = ChainMap()
        self.events: list[Event] = []
        self.accesses: list[tuple[Storage, int, bool]] = []

    def unsupported(self, what: str) -> UnsupportedError:
        """The error for C that is not lowered."""
        return UnsupportedError(self.place, f"{what} is not supported")

    def report(
        self, kind: EventKind, what: str, happens: Callable[[], Condition], term: Term = None
    ) -> None:
        """Note an event on the current path."""
        reached = all_of(self.context, self.state.guard)
        if reached is not False:
            self.events.append(Event(kind, what, self.place, reached, happens, term))

    def allocate(self, name: str, ctype: CType, *, assumed_length: bool = False) -> Location:
        """A new object, not yet written."""
        scalars = [leaf.type for leaf in islice(leaves(ctype), SCALAR_LIMIT + 1)]
        if len(scalars) > SCALAR_LIMIT:
            raise self.unsupported(f"`{name}`, beyond the limit of {SCALAR_LIMIT} integers,")
        if not isinstance(ctype, Pointer):
            if strange := next((s for s in scalars if not isinstance(s, Integer)), None):
                raise self.unsupported(f"`{strange}`, in `{name}`,")
            if _overlaps(ctype) and (self.scope.big_endian or any(s.boolean for s in scalars)):  # type: ignore[union-attr]
                raise self.unsupported("a union with a bool, or on a big-endian target,")
        return Location(Storage(name, ctype, assumed_length), ctype)

    def peek(self, location: Location) -> Cell:
        """The cell of a scalar, whether or not it has been written."""
        storage, ctype, offsets = location
        self.accesses += [(storage, offset, False) for _, offset in offsets]
        if not isinstance(ctype, Integer):
            if (storage, 0) not in self.state.cells:
                raise self.unsupported(f"reading the pointer `{storage.name}` before it is set")
            return self.state.cells[storage, 0]
        cell = Cell(constant(0, ctype))  # with no offset at all, the access is already reported
        for number, (condition, offset) in enumerate(offsets):
            found = self.state.load(storage, offset, ctype)
            cell = merge_cells(condition, found, cell) if number else found
        return cell

    def read(self, location: Location) -> Value:
        """The value of an lvalue. An array becomes a pointer to its first element."""
        ctype = location.type
        if isinstance(ctype, Array):
            return Address(location.inner(ctype.element, 0), ctype.length, constant(0, INDEX))
        if isinstance(ctype, Record):
            cells = {path: self.peek(location.inner(t, at)) for path, t, at in leaves(ctype)}
            return Aggregate(ctype, cells)
        value, defined = self.peek(location)
        if defined is not True:
            what = f"`{location.storage.name}` is read before it is set"
            self.report("undefined", what, lambda: negate(defined))
        return value

    def write(self, location: Location, value: Value) -> Value:
        """Assign, with C's conversion. Gives the value that was stored."""
        storage, ctype, _ = location
        if isinstance(ctype, Integer) and isinstance(value, Number):
            value = self.arithmetic.cast(value, ctype)
            self._poke(location, Cell(value))
        elif isinstance(value, Aggregate) and value.type is ctype:
            for path, scalar, offset in leaves(ctype):
                self._poke(location.inner(scalar, offset), value.cells[path])
        elif isinstance(ctype, Pointer) and isinstance(value, Address):
            if ctype.target != value.first.type:
                raise self.unsupported(f"reading `{value.first.type}` through `{ctype}`")
            self.accesses.append((storage, 0, True))
            self.state.cells[storage, 0] = Cell(value)
        else:
            raise self.unsupported(f"this assignment to `{ctype}`")
        return value

    def dereference(self, address: Address) -> Location:
        """The object that a pointer leads to."""
        first, length, index = address
        stride = size_bits(first.type) or 0
        if index.known is not None:
            inside: Condition = 0 <= index.known < length
            picks = [(True, index.known)] if inside else []
        else:
            inside = all_of(index.term >= 0, index.term < length)
            picks = [(index.term == n, n) for n in range(length)]
        if first.storage.assumed_length and _is_whole(address):
            what = f"it reaches outside the {length} assumed element(s) of `{first.storage.name}`"
            self.report("unmodelled", what, lambda: negate(inside))
        else:
            what = f"an index into `{first.storage.name}` is outside 0..{length - 1}"
            self.report("undefined", what, lambda: negate(inside))
        offsets = tuple(
            (all_of(c, d), at + n * stride) for c, at in first.offsets for d, n in picks
        )
        return Location(first.storage, first.type, offsets)

    def advance(self, address: Address, by: Number, *, backwards: bool = False) -> Address:
        """Pointer arithmetic."""
        index, step = address.position, convert(by, INDEX)
        if index.known is not None and step.known is not None:
            moved = constant(index.known + (-step.known if backwards else step.known), INDEX)
        else:
            moved = Number(index.term - step.term if backwards else index.term + step.term, INDEX)
        return address._replace(position=moved)

    def branch(
        self, condition: Condition, then: Callable[[], T], otherwise: Callable[[], T]
    ) -> tuple[T, T]:
        """Run both sides of an open condition, and join their paths."""
        before = self.state
        self.state = entered = before.under(condition)
        first, after = then(), self.state
        self.state = other = before.under(negate(condition))
        second = otherwise()
        nobody_left = after.guard is entered.guard and self.state.guard is other.guard
        self.state = merge(after, self.state, condition)
        if nobody_left:
            self.state = self.state._replace(guard=before.guard)
        return first, second

    def unordered(self, operands: Sequence[Callable[[], T]]) -> list[T]:
        """Evaluate operands whose order C leaves open, refusing those for which it matters."""
        marks, values = [len(self.accesses)], []
        for operand in operands:
            values.append(operand())
            marks.append(len(self.accesses))
        if any(written for _, _, written in self.accesses[marks[0] :]):
            users: dict[tuple[Storage, int], set[int]] = {}
            changed = set()
            for number in range(len(operands)):
                for storage, offset, written in self.accesses[marks[number] : marks[number + 1]]:
                    key = (storage, 0 if _overlaps(storage.type) else offset)
                    users.setdefault(key, set()).add(number)
                    changed |= {key} if written else set()
            if clash := next((key for key in changed if len(users[key]) > 1), None):
                raise self.unsupported(f"changing and using `{clash[0].name}` in no fixed order")
        return values

    @contextmanager
    def block(self) -> Iterator[None]:
        """A scope. Its variables end with it."""
        self.names = self.names.new_child()
        yield
        ended = {item for item in self.names.maps[0].values() if isinstance(item, Storage)}
        self.names = self.names.parents
        if ended:
            cells = {key: cell for key, cell in self.state.cells.items() if key[0] not in ended}
            self.state = self.state._replace(cells=cells)

    def _poke(self, location: Location, cell: Cell) -> None:
        for condition, offset in location.offsets:
            self.accesses.append((location.storage, offset, True))
            self.state.store(location.storage, offset, cell, condition)


def _is_whole(address: Address) -> bool:
    """Whether a pointer ranges over its storage itself, and not over an array inside it."""
    ctype = address.first.storage.type
    return address.first.type in (ctype, getattr(ctype, "element", None))


def _overlaps(ctype: CType) -> bool:
    if isinstance(ctype, Record):
        return ctype.overlapping or any(_overlaps(m.type) for m in ctype.members.values())
    return isinstance(ctype, Array) and _overlaps(ctype.element)

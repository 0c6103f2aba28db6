"""Objects during symbolic execution, and the merging of two paths' contents."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import z3

from tilewire_headers.proof.integers import Number, constant, convert, select
from tilewire_headers.proof.logic import Condition, all_of, any_of, choose
from tilewire_headers.reader.types import CType, Integer, leaves


@dataclass(eq=False)
class Storage:
    """One variable. It is cut wherever a scalar of it starts or ends, so a union needs no more."""

    name: str
    type: CType
    assumed_length: bool = False
    """It stands for whatever a pointer parameter leads to, whose real extent is unknown."""
    cuts: list[int] = field(init=False)

    def __post_init__(self) -> None:
        edges = set()
        for _, scalar, offset in leaves(self.type):
            edges |= {offset, offset + (scalar.bits if isinstance(scalar, Integer) else 1)}
        self.cuts = sorted(edges)

    def pieces(self, offset_bits: int, bits: int) -> Iterator[tuple[int, int]]:
        """The start and end of each cell in a range."""
        first = bisect_left(self.cuts, offset_bits)
        return pairwise(self.cuts[first : bisect_left(self.cuts, offset_bits + bits) + 1])


class Location(NamedTuple):
    """An lvalue: an object of a type, at whichever offset's condition holds."""

    storage: Storage
    type: CType
    offsets: tuple[tuple[Condition, int], ...] = ((True, 0),)

    def inner(self, ctype: CType, offset_bits: int) -> "Location":
        """A member or an element."""
        return Location(self.storage, ctype, tuple((c, o + offset_bits) for c, o in self.offsets))


class Address(NamedTuple):
    """A pointer: an index into an array. A single object is an array of one."""

    first: Location
    length: int
    position: Number


class Cell(NamedTuple):
    """The contents of one piece of storage."""

    value: Number | Address
    defined: Condition = True


class Aggregate(NamedTuple):
    """The value of a struct: the cell of each scalar, by its path."""

    type: CType
    cells: dict[str, Cell]


class State(NamedTuple):
    """One path: when it is taken, counted from the entry of its function, and what memory holds."""

    guard: Condition
    cells: dict[tuple[Storage, int], Cell]

    def under(self, condition: Condition) -> "State":
        """A copy for the branch on which `condition` holds."""
        return State(all_of(self.guard, condition), dict(self.cells))

    def load(self, storage: Storage, offset_bits: int, ctype: Integer) -> Cell:
        """An integer, put together from its cells, lowest first."""
        parts = [
            self.cells.get((storage, start)) or Cell(constant(0, Integer(end - start)), False)
            for start, end in storage.pieces(offset_bits, ctype.bits)
        ]
        numbers = [part.value for part in parts if isinstance(part.value, Number)]
        value = numbers[0]
        if len(parts) > 1:
            value = Number(z3.Concat(*(n.term for n in reversed(numbers))), Integer(ctype.bits))
        return Cell(convert(value, ctype), all_of(*(part.defined for part in parts)))

    def store(self, storage: Storage, offset_bits: int, cell: Cell, when: Condition) -> None:
        """Write an integer, if `when` holds."""
        value = cell.value
        assert isinstance(value, Number)
        for start, end in storage.pieces(offset_bits, value.type.bits):
            part = value
            if end - start < value.type.bits:
                low, ctype = start - offset_bits, Integer(end - start)
                part = Number(z3.Extract(low + ctype.bits - 1, low, value.term), ctype)
            key = storage, start
            self.cells[key] = merge_cells(when, Cell(part, cell.defined), self.cells.get(key))


class PointerMergeError(Exception):
    """Which object a pointer leads to depends on the input."""


def merge_cells(condition: Condition, then: Cell | None, otherwise: Cell | None) -> Cell:
    """`then` where the condition holds, else `otherwise`. None has never been written."""
    if then is None:
        assert otherwise is not None
        then = Cell(otherwise.value, False)
    otherwise = otherwise or Cell(then.value, False)
    if then is otherwise or condition is True:
        return then
    defined = choose(condition, then.defined, otherwise.defined)
    a, b = then.value, otherwise.value
    if isinstance(a, Number) and isinstance(b, Number):
        return Cell(select(condition, a, convert(b, a.type)), defined)
    if isinstance(a, Address) and isinstance(b, Address) and _same_array(a, b):
        return Cell(a._replace(position=select(condition, a.position, b.position)), defined)
    raise PointerMergeError


def merge(then: State, otherwise: State, condition: Condition = None) -> State:
    """Join two paths. `condition` tells them apart; by default, the first one's guard does."""
    if then.guard is False or otherwise.guard is False:
        return otherwise if then.guard is False else then
    condition = then.guard if condition is None else condition
    cells = {
        key: merge_cells(condition, then.cells.get(key), otherwise.cells.get(key))
        for key in then.cells | otherwise.cells
    }
    return State(any_of(then.guard, otherwise.guard), cells)


def _same_array(a: Address, b: Address) -> bool:
    same = (a.first.storage, a.first.type, a.length) == (b.first.storage, b.first.type, b.length)
    return (
        same
        and len(a.first.offsets) == len(b.first.offsets)
        and all(
            c is d and o == p
            for (c, o), (d, p) in zip(a.first.offsets, b.first.offsets, strict=True)
        )
    )

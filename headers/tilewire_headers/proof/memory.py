"""The contents of variables, bit by bit, and the merging of two paths' contents."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import z3

from tilewire_headers.proof.integers import Number, constant, convert, select
from tilewire_headers.proof.logic import Condition, Term, all_of, any_of, choose
from tilewire_headers.proof.pointers import Address, Location, Variable, either_address
from tilewire_headers.reader.types import CType, Integer

UNSET = "unset"
"""The name of the unknown byte that stands for whatever an object held before it was set."""
PADDING = "padding"
"""The name of the unknown byte that an initializer leaves between members."""

_START = attrgetter("start")


class ValuePiece(NamedTuple):
    """A run of bits that were written together. Bits are counted as `Member.offset_bits` is."""

    start: int
    bits: int
    value: Number | Address | None = None
    defined: Condition = False


ValuePieces = Sequence[ValuePiece]
"""Pieces in order, with no gaps. Paths share these lists, so they are never changed in place."""


class Aggregate(NamedTuple):
    """The value of a struct or union."""

    type: CType
    pieces: ValuePieces
    source: Location | None = None


class PathState(NamedTuple):
    """One path through a function: its condition since the function's entry, and what it wrote."""

    guard: Condition
    contents: dict[Variable, ValuePieces]

    def under(self, condition: Condition) -> "PathState":
        """A copy for the branch on which `condition` holds."""
        return PathState(all_of(self.guard, condition), dict(self.contents))


@dataclass
class VariableStore:
    """Cuts and joins the contents of variables, in the target's byte order.

    `initial` has what each variable holds until a path writes to it.
    """

    pointer_bits: int
    big_endian: bool
    initial: dict[Variable, ValuePieces]

    def contents(self, state: PathState, variable: Variable) -> ValuePieces:
        """The whole contents of a variable on one path."""
        found = state.contents.get(variable) or self.initial.get(variable)
        return found or [ValuePiece(0, variable.size_bytes * 8)]

    def cut(self, pieces: ValuePieces, start: int, bits: int) -> list[ValuePiece]:
        """The pieces for a range of bits, moved so that they start at bit 0."""
        first = bisect_right(pieces, start, key=_START) - 1
        inside = pieces[first : bisect_left(pieces, start + bits, key=_START)]
        return shifted_pieces([self._part(piece, start, start + bits) for piece in inside], -start)

    def put(self, pieces: ValuePieces, start: int, new: ValuePieces) -> list[ValuePiece]:
        """The pieces, with `new` written over them from bit `start` on."""
        end = start + new[-1].start + new[-1].bits
        first = bisect_right(pieces, start, key=_START) - 1
        after = bisect_left(pieces, end, key=_START)
        head, tail = pieces[first], pieces[after - 1]
        before = [self._part(head, 0, start)] if head.start < start else []
        stop = tail.start + tail.bits
        behind = [self._part(tail, end, stop)] if stop > end else []
        return [*pieces[:first], *before, *shifted_pieces(new, start), *behind, *pieces[after:]]

    def joined(self, pieces: ValuePieces, start: int = 0) -> Number:
        """Pieces as one unsigned number. `start` is where they begin within a byte."""
        numbers = [self._filled(piece, start) for piece in pieces]
        if len(numbers) == 1:
            return numbers[0]
        numbers = numbers if self.big_endian else numbers[::-1]
        term = z3.Concat(*(number.term for number in numbers))
        if all(number.known is not None for number in numbers):
            return constant(z3.simplify(term).as_long(), Integer(term.size()))
        return Number(term, Integer(term.size()))

    def pattern(self, name: str, start: int, bits: int) -> Number:
        """Bits from an object in which every byte is the unknown `name`, such as `UNSET`."""
        count = (start % 8 + bits + 7) // 8
        byte = z3.BitVec(name, 8)
        term = z3.Concat(*[byte] * count) if count > 1 else byte
        repeated = ValuePiece(0, count * 8, Number(term, Integer(count * 8)), True)
        return self._number(self._part(repeated, start % 8, start % 8 + bits))

    def either(
        self, condition: Condition, then: ValuePieces, otherwise: ValuePieces
    ) -> ValuePieces:
        """`then` where the condition holds, else `otherwise`."""
        if then is otherwise or condition is True:
            return then
        merged, i, j, start = [], 0, 0, 0
        while i < len(then):
            a, b = then[i], otherwise[j]
            end = min(a.start + a.bits, b.start + b.bits)
            i, j = i + (end == a.start + a.bits), j + (end == b.start + b.bits)
            a, b = self._part(a, start, end), self._part(b, start, end)
            merged.append(a if a is b else self._either_piece(condition, a, b))
            start = end
        return merged

    def merge(
        self, then: PathState, otherwise: PathState, condition: Condition = None
    ) -> PathState:
        """Join two paths. `condition` tells them apart; by default, the first one's guard does."""
        if then.guard is False or otherwise.guard is False:
            return otherwise if then.guard is False else then
        condition = then.guard if condition is None else condition
        contents = {
            key: self.either(condition, self.contents(then, key), self.contents(otherwise, key))
            for key in then.contents | otherwise.contents
        }
        return PathState(any_of(then.guard, otherwise.guard), contents)

    def _either_piece(
        self, condition: Condition, then: ValuePiece, otherwise: ValuePiece
    ) -> ValuePiece:
        a, b = then.value, otherwise.value
        value: Number | Address | None
        if a is None or b is None or a is b:
            value = b if a is None else a
        elif isinstance(a, Address) and isinstance(b, Address):
            value = either_address(condition, a, b, self.pointer_bits)
        elif isinstance(a, Number) and isinstance(b, Number) and a.type == b.type:
            value = select(condition, a, b)
        else:
            value = select(condition, self._number(then), self._number(otherwise))
        defined = choose(condition, then.defined, otherwise.defined)
        return ValuePiece(then.start, then.bits, value, defined)

    def _part(self, piece: ValuePiece, start: int, end: int) -> ValuePiece:
        start, end = max(start, piece.start), min(end, piece.start + piece.bits)
        if end - start == piece.bits:
            return piece
        if piece.value is None:
            return ValuePiece(start, end - start)
        low = piece.start + piece.bits - end if self.big_endian else start - piece.start
        number, ctype = self._number(piece), Integer(end - start)
        if number.known is not None:
            return ValuePiece(
                start, ctype.bits, constant(number.known >> low, ctype), piece.defined
            )
        part = Number(z3.Extract(low + ctype.bits - 1, low, number.term), ctype)
        return ValuePiece(start, ctype.bits, part, piece.defined)

    def _number(self, piece: ValuePiece) -> Number:
        assert piece.value is not None
        if isinstance(piece.value, Address):
            return piece.value.number(self.pointer_bits)
        return convert(piece.value, Integer(piece.bits))

    def _filled(self, piece: ValuePiece, start: int) -> Number:
        if piece.defined is True:
            return self._number(piece)
        unset = self.pattern(UNSET, start + piece.start, piece.bits)
        return unset if piece.value is None else select(piece.defined, self._number(piece), unset)


def shifted_pieces(pieces: ValuePieces, by_bits: int) -> list[ValuePiece]:
    """The same pieces, `by_bits` further on."""
    if not by_bits:
        return list(pieces)
    return [
        ValuePiece(start + by_bits, bits, value, defined) for start, bits, value, defined in pieces
    ]


def pieces_of(term: Term) -> ValuePieces:
    """A bit-vector as the contents of an object."""
    return [ValuePiece(0, term.size(), Number(term, Integer(term.size())), True)]

"""The column of addresses: whether there is one, and how it counts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tilewire.dumps.rows import Row, RowKind

UNITS = (4, 1, 2, 8)


class Counting(NamedTuple):
    """How a dump's addresses advance."""

    radix: int
    step: int
    """How far each number advances the address: its size in bytes, or 1 for word indices."""

    def read(self, address: str) -> int | None:
        """An address's value, or None if it has digits that this radix lacks."""
        try:
            return int(address, 16 if address[:2].lower() == "0x" else self.radix)
        except ValueError:
            return None


def with_address(row: Row) -> Row:
    """The row with its first number moved into `address`, unless it already has one."""
    if row.kind is not RowKind.DATA or row.address:
        return row
    return row._replace(address=row.tokens[0], tokens=row.tokens[1:])


def has_bare_addresses(rows: Sequence[Row], word_count: int | None) -> bool:
    """Whether each row starts with an offset that no colon marks, as in od and hexdump."""
    data = [row for row in rows if row.kind is RowKind.DATA]
    if any(row.address for row in data):
        return any(row.address and row.column is not None for row in data)
    if len(data) < 2 or len(data[0].tokens) < 2:
        return False
    if word_count != 2 and _is_two_column_table(data):
        return True
    (width, *other_widths) = {len(row.tokens[0]) for row in data}
    if other_widths or width < 6:
        return False
    widths = {len(token) for row in data for token in row.tokens[1:]}
    count = len(data[0].tokens) - 1
    if len(widths) == 1 and widths.isdisjoint({1, width}) and count + 1 != word_count:
        return True
    shifted = [with_address(row) for row in rows]
    ends_in_offset = len(data[-1].tokens) == 1
    if not ends_in_offset and (count + 1 == word_count or count.bit_count() != 1 or count < 2):
        return False
    steps = sum(1 for _ in _steps(shifted))
    return any(
        2 * count_contiguous(shifted, counting) > steps for counting in countings(shifted, UNITS)
    )


def _is_two_column_table(data: Sequence[Row]) -> bool:
    """Whether each row is an index or an address that counts up, and then one word."""
    if len(data) < 3 or any(len(row.tokens) != 2 for row in data):
        return False
    shifted = [with_address(row) for row in data]
    steps = sum(1 for _ in _steps(shifted))
    return any(
        2 * count_contiguous(shifted, counting) > steps for counting in countings(shifted, (4, 1))
    )


def countings(rows: Sequence[Row], steps: Sequence[int]) -> list[Counting]:
    """The ways in which the addresses might count, the likeliest first."""
    first = next(row for row in rows if row.address)
    radices: tuple[int, ...] = (16, 8, 10)
    if len(first.address) <= 3:
        radices = (10, 16)
    elif len(first.address) == 7 and not (first.tokens and len(first.tokens[0]) == 4):
        radices = (8, 16, 10)  # od's; hexdump has seven hex digits before groups of four
    return [Counting(radix, step) for step in steps for radix in radices]


def count_contiguous(rows: Sequence[Row], counting: Counting) -> int:
    """How many rows start where the row before them ends."""
    count = 0
    for before, after, repeated in _steps(rows):
        start, end = counting.read(before.address), counting.read(after.address)
        size = len(before.tokens) * counting.step
        if start is not None and end is not None and end > start and size:
            count += (end - start) % size == 0 if repeated else end - start == size
    return count


def may_be_octal(rows: Sequence[Row], counting: Counting) -> bool:
    """Whether hex offsets also make sense in octal, which makes the length of a `*` ambiguous."""
    first = next(row for row in rows if row.address)
    if counting.radix != 16 or len(first.address) != 7:
        return False
    has_repeat = any(row.kind is RowKind.REPEAT for row in rows)
    return has_repeat and count_contiguous(rows, counting._replace(radix=8)) == count_contiguous(
        rows, counting
    )


def _steps(rows: Sequence[Row]) -> Iterator[tuple[Row, Row, bool]]:
    addressed = [(at, row) for at, row in enumerate(rows) if row.address][:64]
    for (at, before), (_, after) in pairwise(addressed):
        yield before, after, rows[at + 1].kind is RowKind.REPEAT

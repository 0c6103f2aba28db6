"""Tables, such as a logic analyser's CSV, in which only some columns are the data."""

import csv
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import cycle, pairwise
from typing import NamedTuple

from tilewire.dumps.parser import Parser
from tilewire.dumps.rows import NUMBER, LineError, Row, quoted

_DELIMITERS = (",", ";", "\t", "|", " ")
_RADICES = {"hex": 16, "unsigned": 10, "signed": 10, "octal": 8, "binary": 2}
"""As the second heading row of Vivado's ILA export names them."""
_VERILOG_HEX = re.compile(r"\A\d*'h", re.IGNORECASE)
_TIME = re.compile(r"-?\d+[.e]")
_SAMPLE_LINES = 200


class TextTable(NamedTuple):
    """The form of a table, as its first lines show it."""

    delimiter: str
    line: int
    """The line number of the first row of data."""
    headings: list[list[str]]
    """The rows of text above the data. The first has the columns' names."""
    rows: list[list[str]]

    @property
    def names(self) -> list[str]:
        """The columns' names, which are their numbers from 1 if the table gives none."""
        numbers = [str(number + 1) for number in range(len(self.rows[0]))]
        return self.headings[0] if self.headings else numbers

    def choose(self, wanted: Sequence[str]) -> list[int]:
        """The columns with these names, numbers or glob patterns. `data` finds `data[31:0]`."""
        chosen = []
        for pattern in wanted:
            columns = list(enumerate(self.names))
            exact = [
                at for at, name in columns if pattern in (name, name.partition("[")[0].strip())
            ]
            if len(exact) > 1:
                raise LineError(self.line, f"several columns are called {pattern}; give a number")
            found = exact or [
                at for at, name in columns if fnmatchcase(name, pattern) or pattern == str(at + 1)
            ]
            if not found:
                raise LineError(self.line, f"no column is {quoted(pattern)}; {self._listing()}")
            chosen += found
        return chosen

    def require_only_words(
        self, word_count: int | None, word_names: Sequence[str], *, has_addresses: bool
    ) -> None:
        """Refuse to read every cell as a word, if that may not be what the table means."""
        columns = list(zip(*self.rows, strict=True))[has_addresses:]
        if len(columns) == 1:
            return
        is_named = bool(self.headings) and self.delimiter != " "
        if word_count and len(columns) % word_count == 0:
            # The count may be chance: a logic analyser's four columns are no block of four words.
            if self._has_numbers_for_names():
                raise LineError(
                    self.line,
                    "this row may be the columns' numbers, as pandas writes them; remove it, or "
                    "write its words with 0x if it is a block",
                )
            has_heading = is_named or (bool(self.headings) and _columns_differ(columns))
            is_doubtful = has_heading and not _are_words(self.names[has_addresses:], word_names)
        else:
            is_doubtful = is_named or (not has_addresses and _columns_differ(columns))
        if is_doubtful:
            raise LineError(
                self.line,
                f"this is a table, and {self._listing()}; name the one with the words by "
                "--column, or pass --column '*' if they all are words",
            )

    def _has_numbers_for_names(self) -> bool:
        is_csv = self.delimiter != " " and not self.headings and len(self.rows) > 1
        return is_csv and self.rows[0] == [str(number) for number in range(len(self.rows[0]))]

    def _listing(self) -> str:
        return "its columns are " + ", ".join(map(quoted, self.names[:40]))


def find_table(text: str) -> TextTable | None:
    """The table that starts in this text, after any title."""
    lines = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    for delimiter in _DELIMITERS:
        split = ((at, _cells(line[:4096], delimiter)) for at, line in enumerate(lines, 1))
        rows = [(at, cells) for at, cells in split if any(map(_has_text, cells))]
        for start, (line, cells) in enumerate(rows):
            if len(cells) < 2 or not _is_data(cells):
                continue
            body = [row for _, row in rows[start:] if len(row) == len(cells) and _is_data(row)]
            if body[:3] != [row for _, row in rows[start : start + 3]]:
                continue
            above = [row for _, row in rows[:start]]
            # Saleae puts rows with empty cells, for events, between the heading and the data.
            while len(above) > 1 and _is_event(above[-1], above[-2]):
                above.pop()
            above = above[-2:]
            headings = above if above and _is_radix_row(above[-1]) else above[-1:]
            if any(len(row) != len(cells) or _is_data(row) for row in headings):
                headings = []
            return TextTable(delimiter, line, headings, body)
    return None


class TableParser(Parser):
    """Reads the chosen columns of each row, from left to right as they were named."""

    def __init__(self, word_count: int | None, table: TextTable, wanted: Sequence[str]):
        super().__init__(word_count)
        self._table, self._columns = table, table.choose(wanted)
        self.unit_bytes = _width_in_name({table.names[at] for at in self._columns})
        for row in filter(_is_radix_row, table.headings):
            radices = {_RADICES.get(row[at].split()[-1].lower()) for at in self._columns}
            self.radix = radices.pop() if len(radices) == 1 else None
            self.is_radix_stated = self.radix is not None

    def _rows(self, first_line: int, text: str) -> Iterator[Row]:
        table = self._table
        for line, content in enumerate(text.split("\n"), first_line):
            cells = _cells(content, table.delimiter)
            if cells in table.headings or not any(map(_has_text, cells)):
                continue
            is_filled = len(cells) == len(table.names) and any(cells[at] for at in self._columns)
            if line < table.line or not (is_filled or _is_data(cells)):
                self.skipped.add(line, content)
                continue
            if len(cells) != len(table.names):
                raise LineError(line, f"this row has {len(cells)} cells, not {len(table.names)}")
            tokens = [_VERILOG_HEX.sub("0x", cells[at]) for at in self._columns]
            if bad := [token for token in tokens if not NUMBER.match(token)]:
                raise LineError(line, f"{quoted(bad[0])} is not a number")
            yield Row(line, tokens)


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip(" |") if delimiter in " |" else line.rstrip().removesuffix(delimiter)
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        cells = [line]
    return [cell.strip() for cell in cells]


def _has_text(cell: str) -> bool:
    return any(character.isalnum() for character in cell)


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a cell is a number. Short runs of the letters a to f are more likely names."""
    numbers = [cell for cell in cells if NUMBER.match(_VERILOG_HEX.sub("0x", cell))]
    return any(not cell.isalpha() or len(cell) >= 8 for cell in numbers)


def _is_event(cells: Sequence[str], before: Sequence[str]) -> bool:
    """Whether a row has a time in it but no value, unlike a heading."""
    has_time = any(_TIME.match(cell) for cell in cells)
    return has_time and (not cells[-1] or len(cells) < len(before))


def _are_words(names: Sequence[str], word_names: Sequence[str]) -> bool:
    """Whether columns are named as a series, such as w0, w1 and so on, or as the block's words."""
    stems = {re.sub(r"\d+", "", name) for name in names}
    known = [word.lower() == name.lower() for word, name in zip(cycle(word_names), names) if word]
    return len(stems) == 1 or (bool(known) and all(known))


def _is_radix_row(cells: Sequence[str]) -> bool:
    return cells[0].startswith("Radix") and all(cells)


def _width_in_name(names: set[str]) -> int | None:
    """The width in bytes that the column names agree on: 8 for `data[63:0]`."""
    found = [re.search(r"\[(7|15|31|63):0\]\Z", name) for name in names]
    widths = {(int(bits[1]) + 1) // 8 if bits else None for bits in found}
    return widths.pop() if len(widths) == 1 else None


def _columns_differ(columns: Sequence[Sequence[str]]) -> bool:
    """Whether columns of numbers are of different kinds, as a time and a word are."""
    if len(columns[0]) < 4 or not all(NUMBER.match(cell) for column in columns for cell in column):
        return False
    is_padded = any(len(cell) == 8 and cell[0] == "0" for column in columns for cell in column)
    spellings = [{_spelling(c, is_padded) for c in column if c != "0"} for column in columns]
    if any("bare" in a and b and not a & b for a in spellings for b in spellings):
        return True
    rising = [len(column) >= 8 and _rises(column) for column in columns]
    return rising[0] and not all(rising)


def _spelling(cell: str, is_padded: bool) -> str:
    if cell[:2].lower() == "0x":
        return "prefixed"
    return "padded" if is_padded and len(cell) == 8 else "bare"


def _rises(column: Sequence[str]) -> bool:
    keys = [(len(cell), cell.lower()) for cell in column]
    return all(before < after for before, after in pairwise(keys))

"""Join rows into bytes, and refuse a lost line or word, which would shift all that follows."""

from collections import Counter
from collections.abc import Generator, Iterator

from tilewire.dumps.lookalikes import MixedSizes
from tilewire.dumps.notation import Notation
from tilewire.dumps.rows import LineError, Row, RowKind, quoted
from tilewire.dumps.skipped import TIMESTAMP

_LONG_ROW = 4096
"""Tokens. A line this long is a whole file, and may reach us in several pieces."""
_LARGEST_REPEAT_BYTES = 1 << 32


class Assembly:
    """Follows the position in the block and in memory from row to row."""

    def __init__(self, notation: Notation, block_bytes: int, *, is_region: bool, wraps: bool):
        self.notation = notation
        self._is_region, self._block_bytes = is_region, block_bytes
        self._wraps = wraps or not notation.unit_bytes or self._is_region
        self.mixed_sizes: MixedSizes | None = None
        """The check for narrower numbers, if the numbers were only inferred to be words."""
        self.held_bytes = 0
        """How many bytes of the current block have been read."""
        self.block_line = 0
        """Where that block starts."""
        self.skipped: list[int] = []
        self.jumps: list[int] = []
        self._line = 0
        self._last = b""
        self._repeat_line = 0
        self._next_address: int | None = None
        self._labels: Counter[str] = Counter()
        """How often each label occurs on the current block's lines."""

    def add(self, row: Row) -> Iterator[tuple[int | None, bytes]]:
        """A row's bytes, with their address if they do not follow on from those before."""
        if row.kind is RowKind.REPEAT:
            if self._next_address is None:
                raise LineError(row.line, "no address says how many rows * stands for; use od -v")
            self._repeat_line = row.line
        elif row.kind is RowKind.DATA:
            yield from self._data(row)
        elif self.held_bytes and not (self._is_region and row.kind is RowKind.CLOSE):
            raise self._incomplete(f"up to line {row.line}")
        elif row.kind is RowKind.PROSE and self._line and len(self.skipped) < 10:
            self.skipped.append(row.line)

    def advance(self, size_bytes: int, line: int) -> None:
        """Count bytes that end on this line."""
        if self.held_bytes == 0 or self.held_bytes + size_bytes > self._block_bytes:
            self.block_line = line
        self.held_bytes = (self.held_bytes + size_bytes) % self._block_bytes
        self._line = line

    def finish(self) -> None:
        """Refuse a dump that ends inside a block."""
        if self._repeat_line:
            raise LineError(
                self._repeat_line, "no address follows to say how many rows * stands for"
            )
        if self.held_bytes:
            raise self._incomplete("at the end")

    def _data(self, row: Row) -> Iterator[tuple[int | None, bytes]]:
        if self.mixed_sizes:
            self.mixed_sizes.check(row)
        data, address = self.notation.data(row), None
        if self.notation.counting:
            address = yield from self._locate(row)
        elif row.address and self.held_bytes:
            raise self._incomplete(f"before the address on line {row.line}")
        elif not self._wraps and row.line != self._line and len(row.tokens) < _LONG_ROW:
            self._require_no_straddling(row, len(data))
        self._require_one_source(row)
        self.advance(len(data), row.line)
        self._last = data
        yield address, data

    def _require_one_source(self, row: Row) -> None:
        """Refuse interleaved logs: a block's lines must share one label, or all differ."""
        if not self.held_bytes:
            self._labels.clear()
        if row.label:
            self._labels[TIMESTAMP.sub("", row.label).replace(" ", "")] += 1
        if 1 < len(self._labels) < self._labels.total():
            first, second, *_ = map(quoted, self._labels)
            raise LineError(
                row.line,
                f"lines behind {first} and {second} are mixed in one block; keep one source's",
            )

    def _require_no_straddling(self, row: Row, size_bytes: int) -> None:
        if self.held_bytes + size_bytes <= self._block_bytes:
            return
        if self.held_bytes:
            raise self._incomplete(f"before line {row.line}, which runs on past its end")
        if size_bytes % self._block_bytes:
            raise LineError(
                row.line, f"{self._needed()}, but this line has {self._size(size_bytes)}"
            )

    def _locate(self, row: Row) -> Generator[tuple[None, bytes], None, int | None]:
        counting = self.notation.counting
        assert counting is not None
        address = counting.read(row.address)
        if address is None:
            raise LineError(row.line, "expected an address in front, as on the other lines")
        expected = self._next_address
        self._next_address = address + len(row.tokens) * counting.step
        scale = self.notation.unit_bytes // counting.step
        if expected is not None and self._repeat_line:
            yield from self._repeated((address - expected) * scale, row.line)
        elif expected is None:
            return address * scale
        elif address != expected:
            if self.held_bytes or not row.tokens:
                raise LineError(
                    row.line,
                    f"the address {row.address} does not follow from the line before; "
                    "is a line or a number missing?",
                )
            if len(self.jumps) < 10 and len(row.address) > 3:
                self.jumps.append(row.line)
            return address * scale
        return None

    def _repeated(self, size_bytes: int, line: int) -> Iterator[tuple[None, bytes]]:
        if not self._last or size_bytes % len(self._last):
            raise LineError(line, "this address is not a whole number of rows after the *")
        if not 0 < size_bytes <= _LARGEST_REPEAT_BYTES:
            raise LineError(line, "this address is too far from the one before the *")
        self.advance(size_bytes, self._repeat_line)
        self._repeat_line, rows = 0, size_bytes // len(self._last)
        for done in range(0, rows, 1 << 14):
            yield None, self._last * min(rows - done, 1 << 14)

    def _size(self, size_bytes: int) -> str:
        is_whole = size_bytes % 4 == self._block_bytes % 4 == 0
        in_words = self.notation.unit_bytes == 4 and is_whole and not self._is_region
        return f"{size_bytes // 4} words" if in_words else f"{size_bytes} bytes"

    def _needed(self) -> str:
        return f"a {'word' if self._is_region else 'block'} is {self._size(self._block_bytes)}"

    def _incomplete(self, where: str) -> LineError:
        cause = f"{self._needed()}, but the one that starts here has {self._size(self.held_bytes)}"
        guessed_bytes = self.notation.unit_bytes == 1 and not self.notation.counting
        hint = "; if each number is a word, pass --unit 4" if guessed_bytes else ""
        return LineError(self.block_line, f"{cause} {where}{hint}")

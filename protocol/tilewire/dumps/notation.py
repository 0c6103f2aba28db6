"""Work out from a dump's first rows what its numbers mean, or say which flag would settle it."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tilewire.dumps import addresses
from tilewire.dumps.addresses import Counting
from tilewire.dumps.lines import LineParser, characters
from tilewire.dumps.parser import Parser
from tilewire.dumps.rows import LineError, Row, RowKind, quoted

ByteOrder = Literal["little", "big"]

_DECORATION = re.compile(r"[_']|u32\Z|u?l{0,2}\Z", re.IGNORECASE)
# The widths to which dumpers pad one number: its radix and its size in bytes.
_HEX_WIDTHS = {2: 1, 4: 2, 8: 4, 16: 8}
_OTHER_WIDTHS = {3: (8, 1), 6: (8, 2), 11: (8, 4), 22: (8, 8), 5: (10, 2), 32: (2, 4)}
_GDB_ROW_WORDS = 4
_RADIX_FLAGS = "pass --radix hex or --radix decimal"


class Hints(NamedTuple):
    """What the caller knows about a dump. None leaves it to be worked out."""

    binary: bool | None = None
    radix: int | None = None
    """The radix of numbers that have no `0x`."""
    unit_bytes: int | None = None
    """The size of each number."""
    byte_order: ByteOrder | None = None
    """Whether the lowest or the highest byte is written first."""
    columns: Sequence[str] = ()
    """The names, numbers or glob patterns of a table's columns that hold the words."""


class Notation(NamedTuple):
    """How to turn a row's tokens into bytes."""

    radix: int | None
    """None while no number has shown it."""
    unit_bytes: int
    """0 for unbroken runs of hex digits."""
    byte_order: ByteOrder
    counting: Counting | None = None
    c_literals: bool = False
    """Whether a leading 0 means octal."""
    note: str = ""

    def value(self, token: str, line: int) -> int:
        """One token's number, as an unsigned value of the unit's size."""
        text = token if token.isdigit() else _DECORATION.sub("", token)
        radix = 16 if text[:2].lower() == "0x" else self.radix
        if radix is None and not _is_plain(text):
            raise LineError(line, f"{quoted(token)} may be hex or decimal; {_RADIX_FLAGS}")
        if radix == 10 and self.c_literals and text[0] == "0":
            radix = 8
        try:
            value = int(text, radix or 10)
        except ValueError:
            kind = {2: "binary", 8: "octal"}.get(radix or 10, "decimal")
            raise LineError(
                line, f"{quoted(token)} is not {kind}; for hex, pass --radix hex"
            ) from None
        bits = 8 * self.unit_bytes
        if not (-(1 << bits - 1) if radix == 10 else 0) <= value < 1 << bits:
            hint = (
                "; if it is decimal, pass --radix decimal" if radix == 16 and text.isdigit() else ""
            )
            size = f"needs {value.bit_length()} bits, so it" if value > 0 else "is negative and"
            raise LineError(line, f"{quoted(token)} {size} does not fit in {bits}{hint}")
        return value % (1 << bits)

    def data(self, row: Row) -> bytes:
        """A row's bytes. Single bytes stay in the order in which they are written."""
        if not self.unit_bytes:
            try:
                return b"".join(map(bytes.fromhex, row.tokens))
            except ValueError:
                raise LineError(row.line, "expected two hex digits for each byte") from None
        order: ByteOrder = "little" if self.byte_order == "big" else "big"
        return b"".join(
            [self.value(token, row.line).to_bytes(self.unit_bytes, order) for token in row.tokens]
        )


def _is_plain(digits: str) -> bool:
    """Whether it is the same number in hex and in decimal."""
    return digits.isdigit() and len(digits.lstrip("0")) <= 1


class FirstRows:
    """The first rows of a dump, from which its radix, number size and byte order are inferred."""

    def __init__(
        self, rows: Sequence[Row], parser: Parser, word_count: int | None, is_whole_dump: bool
    ):
        self.rows, self.parser, self.word_count = rows, parser, word_count
        self.is_whole_dump = is_whole_dump
        self.data = [row for row in rows if row.tokens]
        self.line = self.data[0].line
        tokens = [_DECORATION.sub("", t).lower() for row in self.data for t in row.tokens]
        self.count = len(tokens)
        self.bare = [token for token in tokens if not token.startswith("0x")]
        self.digits = [token.removeprefix("0x") for token in tokens]
        widths = set(map(len, self.digits))
        self.width = widths.pop() if len(widths) == 1 else 0
        """The number of digits that every number has, or 0 if they differ."""
        self.is_padded = self.width > 1 and any(digits[0] == "0" for digits in self.digits)
        self.has_letters = any(not token.lstrip("-").isdigit() for token in self.bare)
        self.is_addressed = any(row.address for row in self.data)
        self.from_gdb = isinstance(parser, LineParser) and parser.from_gdb

    def notation(self, hints: Hints) -> Notation:
        """The one reading that the hints and the evidence leave."""
        if self._is_run_of_bytes() and hints.unit_bytes is None:
            note = "read as bytes, lowest first; if they are words, pass --byte-order big"
            return Notation(
                16, 0, hints.byte_order or "little", note="" if hints.byte_order else note
            )
        stated = hints.radix or (self.parser.radix if self.parser.is_radix_stated else None)
        radix, note = (stated, "") if stated else self._radix()
        c_literals = not stated and radix == 10 and not self.is_padded
        unit_bytes = hints.unit_bytes or self.parser.unit_bytes or self._unit_bytes(radix)
        counting = None
        if self.is_addressed:
            candidates = addresses.countings(self.rows, (unit_bytes, 1))
            counting = max(candidates, key=lambda way: addresses.count_contiguous(self.rows, way))
            if self.width == 4 and addresses.may_be_octal(self.rows, counting):
                note = "read the offsets as hexdump's, in hex; if they are od's, dump with od -v"
        notation = Notation(radix, unit_bytes, "big", counting, c_literals, note)
        if hints.unit_bytes is None and self.parser.unit_bytes is None:
            self._refuse_narrow_numbers(notation)
        return notation._replace(byte_order=hints.byte_order or self._byte_order(notation))

    def _is_run_of_bytes(self) -> bool:
        """Whether each line is one unbroken run of hex, as from `xxd -p` or `bytes.hex()`."""
        plain = isinstance(self.parser, LineParser) and not self.is_addressed
        alone = all(len(row.tokens) == 1 for row in self.data) and len(self.bare) == self.count
        return plain and alone and len(self.bare[0]) > 16

    def _radix(self) -> tuple[int | None, str]:
        if self.parser.radix:
            if self.is_padded and self.bare and not all(map(_is_plain, self.bare)):
                raise self._unclear("may be hex or C's octal; pass --radix hex or --radix octal")
            return self.parser.radix, ""
        if self.has_letters:
            return 16, ""
        if self.is_padded and self.width in _OTHER_WIDTHS and self.bare:
            if not self.is_addressed:
                raise self._unclear("is padded as od pads; pass --radix octal, decimal or hex")
            return _OTHER_WIDTHS[self.width][0], ""
        if self.width in _HEX_WIDTHS and (self.is_padded or self.data[0].column is not None):
            return 16, ""
        if self.from_gdb:
            return 10, ""  # gdb writes 0x before all hex
        if all(map(_is_plain, self.bare)):
            return None, ""
        if self._looks_like_hex_addresses():
            return 16, "no letter shows the radix, so read as hex; else pass --radix decimal"
        raise self._unclear(f"may be hex or decimal; {_RADIX_FLAGS}")

    def _looks_like_hex_addresses(self) -> bool:
        """Whether several long numbers are page-aligned in hex, and none is so only in decimal."""
        long = [token for token in self.bare if 4 <= len(token) <= 20]
        in_hex = {token for token in long if token.endswith("000")}
        return len(in_hex) >= 3 and not any(int(t) % 1024 == 0 for t in set(long) - in_hex)

    def _unclear(self, cause: str) -> LineError:
        for row in self.data:
            for token in row.tokens:
                if token[:2].lower() != "0x" and not _is_plain(token):
                    return LineError(row.line, f"{quoted(token)} {cause}")
        return LineError(self.line, f"the numbers {cause}")

    def _unit_bytes(self, radix: int | None) -> int:
        is_hex = radix in (16, None) or not self.bare
        is_dumped = self.is_addressed or radix == 8
        if is_dumped and not is_hex and self.is_padded and self.width in _OTHER_WIDTHS:
            return _OTHER_WIDTHS[self.width][1]
        if is_hex and self.width in _HEX_WIDTHS:
            unit_bytes = _HEX_WIDTHS[self.width]
            if self.is_addressed and len(self.data[0].tokens) > 1:
                return unit_bytes
            if unit_bytes == 1 and not self._is_one_block() and not self._has_block_rows():
                return 1
            if unit_bytes == 2 and self._could_be(2) and not self._has_block_rows():
                raise self._words_or("halves", 2)
        if self.is_addressed and len(self.data[0].tokens) > 1 and len(self.data[0].address) > 3:
            # Rows of words with gaps between them would also fit a step of 8.
            is_wide = max(map(len, self.digits)) > (8 if is_hex else 11)
            ways = addresses.countings(self.rows, addresses.UNITS if is_wide else (4, 1, 2))
            if (
                self.from_gdb
                and len(self.data) == 1
                and _GDB_ROW_WORDS < self.count <= 8
                and not is_hex
            ):
                raise LineError(self.line, "these may be halves or bytes; pass --unit 2 or 1")
            return max(ways, key=lambda way: addresses.count_contiguous(self.rows, way)).step
        return 4

    def _is_one_block(self) -> bool:
        return self.is_whole_dump and self.count == self.word_count

    def _has_block_rows(self) -> bool:
        """Whether each list, or each line, is as long as a block of words."""
        if self.parser.wraps:
            first_close = next((n for n, r in enumerate(self.rows) if r.kind is RowKind.CLOSE), 0)
            return sum(len(row.tokens) for row in self.rows[:first_close]) == self.word_count
        # Sixteen or eight to a line is also how bytes are written, and eight how halves are.
        is_dumpers_row = self.width == 2 or (self.width, self.word_count) == (4, 8)
        return not is_dumpers_row and all(len(row.tokens) == self.word_count for row in self.data)

    def _could_be(self, unit_bytes: int) -> bool:
        return not self.is_whole_dump or self.count * unit_bytes % (4 * (self.word_count or 1)) == 0

    def _refuse_narrow_numbers(self, notation: Notation) -> None:
        """Refuse unpadded numbers with no addresses if all are small enough to be narrower."""
        if notation.unit_bytes != 4 or self.is_addressed or self.is_padded:
            return
        if max(map(len, self.digits)) > 5 or (self.parser.wraps and self._has_block_rows()):
            return
        largest = max(notation.value(token, row.line) for row in self.data for token in row.tokens)
        if largest < 1 << 8 and self._could_be(1):
            raise self._words_or("bytes", 1)
        if largest < 1 << 16 and self._could_be(2) and self.parser.wraps and self.word_count:
            raise self._words_or("halves", 2)

    def _words_or(self, units: str, unit_bytes: int) -> LineError:
        cause = f"these may be words or {units}; pass --unit 4 or --unit {unit_bytes}"
        return LineError(self.line, cause)

    def _byte_order(self, notation: Notation) -> ByteOrder:
        if notation.unit_bytes == 1:
            return "little"
        columns = [row for row in self.data if row.column is not None]
        if columns:
            # Characters are in the order of memory, whichever way the groups are written.
            orders: list[ByteOrder] = ["little", "big"]
            for row in columns:
                shown = {
                    order: characters(notation._replace(byte_order=order).data(row)).strip()
                    for order in orders
                }
                agreeing = [order for order in orders if shown[order] == str(row.column).strip()]
                if len(agreeing) == 1:
                    return agreeing[0]
            if self.parser.has_fences:
                return "big"  # od and hexdump print numbers
            if notation.unit_bytes == 2 and not self.data[0].label:
                return "little"  # xxd with no options; in a log, the kernel prints numbers
        elif not (notation.unit_bytes == 2 and self.bare and self.width == 4 and self._like_xxd()):
            return "big"
        raise LineError(
            self.line,
            "cannot tell the byte order of these groups; pass --byte-order little if they are "
            "bytes as they lie in memory (xxd), or --byte-order big if they are numbers (xxd -e)",
        )

    def _like_xxd(self) -> bool:
        """Whether the offsets are like xxd's or tcpdump's. hexdump and od use 6 or 7 digits."""
        address = self.data[0].address
        return address.startswith("0x") or len(address) not in (6, 7)

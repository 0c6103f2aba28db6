"""Dumps that look like a commoner form than they are, such as halves or reversed bytes for words.

They parse without an error, so without these checks they would decode to wrong values.
"""

import re
from collections.abc import Sequence

from tilewire.dumps.notation import Notation
from tilewire.dumps.rows import LineError, Row, quoted

_NARROW_UNITS = {2: "bytes", 4: "16-bit halves"}
"""What a hex number of this many digits holds, when it comes from a hex dumper."""
_WORD_DIGITS = 8
_DUMPER_ROW_NUMBERS = 8
_GROUP = re.compile("[0-9a-fA-F]{8}")


def _is_prefixed(token: str) -> bool:
    return token[:2].lower() == "0x"


def _digits(token: str) -> str:
    return token[2:] if _is_prefixed(token) else token


class MixedSizes:
    """Finds bytes or halves among words, such as the last two in `0x00001000 0020 0010`.

    `first_rows` show how the dump spells its words. If it neither pads them to eight digits nor
    writes `0x`, then short numbers are normal, and nothing is refused.
    """

    def __init__(self, first_rows: Sequence[Row], *, bare_is_hex: bool):
        tokens = [token for row in first_rows for token in row.tokens]
        self._pads_words = any(len(d) == _WORD_DIGITS and d[0] == "0" for d in map(_digits, tokens))
        self._bare_is_hex = bare_is_hex
        self.can_tell = self._pads_words or any(map(_is_prefixed, tokens))

    def check(self, row: Row) -> None:
        """Refuse a row with numbers that are spelt as bytes or halves."""
        if self.can_tell and (token := self._narrow_number(row.tokens)):
            units = _NARROW_UNITS[len(_digits(token))]
            raise LineError(
                row.line,
                f"numbers like {quoted(token)} may be {units} among words; write them as whole "
                "words, or pass --unit 4 if each number is a word",
            )

    def _narrow_number(self, tokens: Sequence[str]) -> str | None:
        bare = [token for token in tokens if not _is_prefixed(token)]
        if bare and self._bare_is_hex:
            for token in bare:
                # C's %#04x prints zero as 0000, so only another padded value is evidence.
                if len(token) in _NARROW_UNITS and token[0] == "0" and token.strip("0"):
                    return token
            if _have_one_narrow_width(bare) and len(bare) * len(bare[0]) >= _WORD_DIGITS:
                return bare[0]
        if not bare and self._pads_words and len(tokens) >= _DUMPER_ROW_NUMBERS:
            digits = [_digits(token) for token in tokens]
            if _have_one_narrow_width(digits) and any(number[0] == "0" for number in digits):
                return tokens[0]
        return None


def _have_one_narrow_width(numbers: Sequence[str]) -> bool:
    widths = set(map(len, numbers))
    return len(widths) == 1 and widths <= _NARROW_UNITS.keys()


def bare_groups(rows: Sequence[Row]) -> list[bytes]:
    """The dump's groups as written, if it has nothing but groups of eight hex digits.

    Those may be words from `%08x`, or bytes from `xxd -p -c4` or `bytes.hex(" ", 4)`.
    """
    tokens = [token for row in rows for token in row.tokens]
    if any(row.address or row.label for row in rows) or not all(map(_GROUP.fullmatch, tokens)):
        return []
    return [bytes.fromhex(token) for token in tokens]


def looks_reversed(words: Sequence[bytes]) -> bool:
    """Whether words have more zero bytes at the end than in front, as `01000000` has.

    Most fields hold small numbers, so real words tend to have their zeros in front.
    """
    in_front = sum(len(word) - len(word.lstrip(b"\0")) for word in words)
    at_the_end = sum(len(word) - len(word.rstrip(b"\0")) for word in words)
    return at_the_end > in_front


def other_reading(rows: Sequence[Row], notation: Notation) -> str:
    """A note if the dump looks like a rarer form than the one that it is read as, else nothing."""
    data = [row for row in rows if row.tokens]
    tokens = [token for row in data for token in row.tokens]
    if notation.radix == 10 and notation.unit_bytes == 4 and all(map(str.isdecimal, tokens)):
        longest = max(map(len, tokens))
        if longest > 4 and set("".join(tokens)) == {"0", "1"}:
            return "read as decimal; if these are binary (gdb's p/t), dump them in hex"
        is_like_od = len(data[0].tokens) == _DUMPER_ROW_NUMBERS and not data[0].address
        if is_like_od and longest <= 5 and max(map(int, tokens)) < 1 << 16:
            return "read each number as a word; if they are halves (od -An -tu2), pass --unit 2"
    if (notation.unit_bytes, notation.byte_order) == (2, "little") and data[0].column is not None:
        halves = [bytes.fromhex(token) for token in tokens if len(token) == 4]
        # Only a printable byte lets the character column show the order.
        is_shown = any(str(row.column).strip(". ") for row in data)
        if not is_shown and looks_reversed([half[::-1] for half in halves]):
            return "read the groups as bytes; if they are numbers (xxd -e), pass --byte-order big"
    return ""

"""What every text form is first reduced to: rows of numbers, still as they were spelt."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from tilewire.errors import InputError

NUMBER = re.compile(
    r"(?:0x[0-9a-f]+(?:[_'][0-9a-f]+)*(?:u?l{0,2}|_?u32)|[0-9a-f]+(?:_[0-9a-f]+)*|-?\d+u?l{0,2})\Z",
    re.IGNORECASE | re.ASCII,
)
_COMMENT = re.compile(r"/\*.*?(\*/|$)|(?://|#).*")


class Kind(Enum):
    """What a row is."""

    DATA = auto()
    REPEAT = auto()
    """A `*`: the row before it recurs up to the next address."""
    PROSE = auto()
    """A title or a remark, which may only stand between blocks."""
    CLOSE = auto()
    """The end of a bracketed list, which must also be the end of a block."""


class Row(NamedTuple):
    """The numbers of one line."""

    line: int
    tokens: Sequence[str] = ()
    address: str = ""
    """The address or word index in front of them."""
    column: str | None = None
    """The same bytes as characters, where a hex dumper adds them."""
    kind: Kind = Kind.DATA


class LineError(InputError):
    """A fault in a dump's text. The reader adds the file's name."""

    def __init__(self, line: int, cause: str):
        super().__init__(f"{line}: {cause}")


def quoted(text: str) -> str:
    """A user's token for a message, cut short if it is long."""
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


class Parser:
    """Turns pieces of one text form into rows."""

    radix: int | None = None
    """What the form itself says that a number with no prefix is."""
    unit_bytes: int | None = None
    """What the form itself says that each number stands for."""
    wraps = False
    """Whether its lines break anywhere, with no regard for blocks."""
    has_fences = False
    """Whether bars or angle brackets set a character column apart."""
    in_comment = False

    def feed(self, first_line: int, text: str) -> Iterator[Row]:
        """The rows of the next piece."""
        raise NotImplementedError

    def finish(self, line: int) -> None:
        """Refuse text that stops short."""
        if self.in_comment:
            raise LineError(line, "a /* comment is never closed")

    def uncommented(self, text: str) -> str:
        """One line without its `#`, `//` and `/* */` comments."""
        if self.in_comment:
            text, self.in_comment = f"/* {text}", False

        def drop(comment: re.Match[str]) -> str:
            self.in_comment = comment.group(1) == ""
            return " "

        return _COMMENT.sub(drop, text)

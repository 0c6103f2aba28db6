"""What every text form is first reduced to: rows of numbers, still as they were spelt."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from tilewire.errors import InputError

NUMBER = re.compile(
    r"(?:0x[0-9a-f]+(?:[_'][0-9a-f]+)*(?:u?l{0,2}|_?u32)|[0-9a-f]+(?:_[0-9a-f]+)*|-?\d+u?l{0,2})\Z",
    re.IGNORECASE | re.ASCII,
)


class RowKind(Enum):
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
    kind: RowKind = RowKind.DATA
    label: str = ""
    """The text in front of it all, such as a log's prefix."""


class LineError(InputError):
    """A fault in a dump's text. The reader adds the file's name."""

    def __init__(self, line: int, cause: str):
        super().__init__(f"{line}: {cause}")


def quoted(text: str) -> str:
    """A user's token for a message, cut short if it is long."""
    return repr(text if len(text) <= 40 else f"{text[:37]}...")

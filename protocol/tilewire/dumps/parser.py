"""The base class of the parsers for each text form, which also strips comments."""

import re
from collections.abc import Iterator

from tilewire.dumps.rows import LineError, Row
from tilewire.dumps.skipped import SkippedText

_COMMENT = re.compile(r"/\*.*?(\*/|$)|((?://|#).*)")


class Parser:
    """Turns pieces of one text form into rows."""

    radix: int | None = None
    """The radix of a number with no prefix, if the form implies one."""
    is_radix_stated = False
    """Whether the text itself names that radix, so that a leading 0 is only padding."""
    unit_bytes: int | None = None
    """The size of each number, if the form implies one."""
    wraps = False
    """Whether its lines break anywhere, with no regard for blocks."""
    has_fences = False
    """Whether bars or angle brackets set a character column apart."""
    in_comment = False

    def __init__(self, word_count: int | None):
        self.word_count = word_count
        self.skipped = SkippedText(word_count)

    def feed(self, first_line: int, text: str) -> Iterator[Row]:
        """The rows of the next piece."""
        for row in self._rows(first_line, text):
            if row.tokens:
                self.skipped.restart()
            yield row

    def _rows(self, first_line: int, text: str) -> Iterator[Row]:
        raise NotImplementedError

    def finish(self, line: int) -> None:
        """Refuse text that stops short."""
        if self.in_comment:
            raise LineError(line, "a /* comment is never closed")

    def uncommented(self, line: int, text: str) -> str:
        """One line without its comments.

        A log may have `#` or `//` in front of a block, so those count as skipped text. Outside
        a list, so does a comment of several lines, whose `/*` may be part of `logs/*.txt`.
        """
        if self.in_comment:
            if not self.wraps:
                self.skipped.add(line, text.partition("*/")[0])
            text, self.in_comment = f"/* {text}", False

        def drop(comment: re.Match[str]) -> str:
            self.in_comment = comment[1] == ""
            self.skipped.add(line, comment[2] or "")
            return " "

        return _COMMENT.sub(drop, text)

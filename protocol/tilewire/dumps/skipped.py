"""Refuse a dump if the text that a parser skips (titles, labels, comments) could hide a block."""

import re

from tilewire.dumps.rows import LineError

TIMESTAMP = re.compile(
    r"\b\d{4}[-/]\d\d[-/]\d\dT?|(?<![\d:])\d\d?:\d\d:\d\d(?:[.,]\d+)?(?![\d:])|\b\d+\.\d+\b"
)
_BUS_ADDRESS = re.compile(r"\b[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d\b")
_NUMBER = re.compile(
    r"(?:0x|'h)([0-9a-f_]+)|\\x?[0-9a-f]|\b([0-9a-f]{8,})h?\b|\b(?=[a-f]*\d)[0-9a-f]+[hul]*\b"
    r"|\b(?:[a-f]{2}|f+)\b",
    re.IGNORECASE,
)
_UNBROKEN = re.compile(r"[A-Za-z0-9+/]{22,}=*")
_VALUE = r"\b(?:0x[0-9a-f]+|[a-f]*\d[0-9a-f]*)[ul]*\b"
# What stands between the items of `1 2`, `a=1, b=2`, `"a": 1, "b": 2` or `np.u8(1), np.u8(2)`.
_GAP = r"""['")]*+[\s,]++(?:['"]?[a-z_][\w.]*+['"]?(?:[=(]|: ))?['"]?-?"""
_SERIES = re.compile(rf"(?>{_VALUE})(?:{_GAP}(?>{_VALUE}))+", re.IGNORECASE)
_FEWEST_NUMBERS = 8
"""Fewer small numbers than this are common in a title, however short a block is."""


class SkippedText:
    """Counts the numbers passed over since the last data, and refuses once they could be a block.

    Three quarters of a block in hex is enough, since the block that matters may be a damaged one.
    """

    def __init__(self, word_count: int | None):
        self._word_count = word_count or _FEWEST_NUMBERS
        self._first_line = self._numbers = self._hex_words = 0
        self._wording, self._alike_lines = "", 0
        """The last line without its numbers, and how many consecutive lines had that wording."""

    def add(self, line: int, text: str) -> None:
        """Count text that will not be decoded."""
        untimed = TIMESTAMP.sub(" ", _BUS_ADDRESS.sub(" ", text))
        for found in _NUMBER.finditer(untimed):
            self._first_line = self._first_line or line
            self._numbers += 1
            self._hex_words += (len(found[1] or found[2] or "") + 7) // 8
        if (wording := _NUMBER.sub("", untimed)) != untimed:
            self._alike_lines = self._alike_lines + 1 if wording == self._wording else 1
            self._wording = wording
        if (
            any(map(self._could_be_base64, _UNBROKEN.findall(text)))
            or any(map(self._could_be_words, _SERIES.finditer(untimed)))
            or self._alike_lines >= max(self._word_count, 3)
            or 4 * self._hex_words >= 3 * self._word_count
            or self._numbers >= max(self._word_count, _FEWEST_NUMBERS)
        ):
            first = self._first_line or line
            where = "on this line" if first == line else f"from here to line {line}"
            raise LineError(
                first,
                f"the text {where} could hold a block, but is not in the form of the rest or in "
                "any that can be read; write it as plain words, or remove it",
            )

    def restart(self) -> None:
        """Reset the counts, because a row of data was read."""
        self._first_line = self._numbers = self._hex_words = self._alike_lines = 0

    def _could_be_base64(self, run: str) -> bool:
        """Whether the run could be a block in base64. A path looks alike, but has few capitals."""
        is_path = "/" in run and not run.endswith("=") and 5 * sum(map(str.isupper, run)) < len(run)
        return 3 * len(run) >= 16 * self._word_count and not is_path

    def _could_be_words(self, series: re.Match[str]) -> bool:
        """Whether numbers side by side fill a short block. A pair needs square brackets."""
        is_list = series.string[: series.start()].rstrip("'\"").endswith("[")
        return len(_NUMBER.findall(series[0])) >= max(self._word_count, 2 if is_list else 3)

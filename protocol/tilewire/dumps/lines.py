"""The forms that are written a line at a time: plain words, gdb's `x`, xxd, hexdump and od."""

import re
from collections.abc import Iterator
from itertools import groupby

from tilewire.dumps.parser import Parser
from tilewire.dumps.rows import NUMBER, LineError, Row, RowKind, quoted

_PROMPT = re.compile(r"\s*(?:\((?:gdb|lldb)\)\s*)+")
_COMMAND = re.compile(r"\s*(?:[$%>] [a-z./]|(?:x|p|print)\s*/|--Type <RET>|---Type <return>|```)")
_ADDRESS = re.compile(r"\s*((?:0x)?[0-9a-f]+)\s*(<.*?>)?:(\s+)(?![0-9a-fx]+:)(.*)", re.IGNORECASE)
_INDEX = re.compile(r"\s*(?:[a-z_.]*\s*\[\s*(\d+)\]|(?:word|w)\s*(\d+))\s*[:=]?\s*(\w+)\s*$", re.I)
_FENCED = re.compile(r"\s*([0-9a-f]{6,}):?((?:\s+[0-9a-f]+)+)\s+[|>](.*)[|<]\s*$", re.IGNORECASE)
_GROUPS = re.compile(r"([0-9a-f]{2,}(?: [0-9a-f]{2,})*)(?: {2,}|\t)(\S.*)", re.IGNORECASE)
_LABEL = re.compile(r".*[g-wyz_\]].*?[:=](?=\s|0x)|\[ *\d+\.\d+\]", re.IGNORECASE)
_LOGGED_GROUPS = re.compile(r"(?<=[:\]] )(?:[0-9a-f]{2,16} ){1,32} +(?=\S)")
_WORD = r"\b(?:0x[0-9a-f]+|[0-9a-f]{8})\b"
_SHORT_LINE = re.compile(rf"((?:(?!{_WORD}).)*[:=])(?:[\s,]*(?:{_WORD}|0\b)){{1,3}}[\s,]*$", re.I)
_LOGGED_OFFSET = re.compile(r"(?<=[\s:\]])(?:0x[0-9a-f]{4,16}|[0-9a-f]{8,16}): +\w\w", re.I)
_LOG_PREFIX = re.compile(r"[g-wyz\].]|^\W*[a-f]+:\s*$", re.IGNORECASE)
_BARRED = re.compile(r"([0-9a-f]{2}(?: [0-9a-f]{2})*) +\| ?(.*)", re.IGNORECASE)
_DIGITS = re.compile(r"[\d\s]+")
# A dash with a gap only before it is a minus sign, as in gdb's x/d.
_DASHED = re.compile(r"\s*\w+(?:(?:-|\s+-\s)\s*\w+){3,}\s*$")
_TOKEN = re.compile(r"""[^\s,;:|/"`()\[\]\u200b]+""")
_BROKEN_NUMBER = re.compile(r"0x|\d\w*\Z", re.IGNORECASE)
_CHARACTERS = bytes(byte if 0x20 <= byte < 0x7F else ord(".") for byte in range(256))


def characters(data: bytes) -> str:
    """Bytes as a hex dumper's right-hand column shows them."""
    return data.translate(_CHARACTERS).decode()


class LineParser(Parser):
    """Reads each line as numbers, perhaps behind an address or a label."""

    def __init__(self, word_count: int | None):
        super().__init__(word_count)
        self.from_gdb = False
        self._repeated_labels: set[str] = set()

    def _rows(self, first_line: int, text: str) -> Iterator[Row]:
        lines = text.split("\n")
        if ":" in text or "=" in text:
            self._repeated_labels |= _labels_of_short_lines(lines)
        for line, content in enumerate(lines, first_line):
            if prompt := _PROMPT.match(content):
                content = content[prompt.end() :]
                if not _ADDRESS.match(content):
                    self.skipped.add(line, content)
                    continue
            if row := self._row(line, content):
                yield row

    def _row(self, line: int, text: str) -> Row | None:
        if not self.in_comment:
            if text.strip() == "*":
                return Row(line, kind=RowKind.REPEAT)
            if _COMMAND.match(text):
                self.skipped.add(line, text)
                return None
            if prefix := _log_prefix(text):
                self.skipped.add(line, prefix)
                row = self._data_row(line, text[len(prefix) :])
                return row and row._replace(label=prefix)
            if row := _logged_without_offset(line, text):
                self.skipped.add(line, row.label)
                return row
        return self._data_row(line, text)

    def _data_row(self, line: int, text: str) -> Row | None:
        if not self.in_comment:
            # A character column may hold anything, comment signs included.
            if fenced := _FENCED.match(text):
                self.has_fences = True
                return Row(line, fenced[2].split(), fenced[1], fenced[3])
            if (found := _ADDRESS.match(text)) and (parts := _split_column(found[4])):
                return Row(line, parts[0], found[1], parts[1])
        text = self.uncommented(line, text)
        if (found := _INDEX.match(text)) and NUMBER.match(found[3]):
            return Row(line, [found[3]], found[1] or found[2])
        if found := _ADDRESS.match(text):
            self.from_gdb |= found[1].startswith("0x") and bool(found[2] or found[3] == "\t")
            row = self._numbers(line, found[4])
            return row and row._replace(address=found[1])
        return self._numbers(line, text)

    def _numbers(self, line: int, text: str) -> Row | None:
        tokens = _tokens(text)
        others = [token for token in tokens if not NUMBER.match(token)]
        if not others:
            return Row(line, tokens) if tokens else None
        if not any(character.isalnum() for character in text) and "..." not in text:
            return None  # a rule drawn under a title
        if labelled := self._after_label(text, tokens, others):
            self.skipped.add(line, labelled[0])
            return Row(line, labelled[1], label=labelled[0])
        count = len(tokens) - len(others)
        is_wordy = count <= len(others) or (count <= 2 and tokens[0] is others[0])
        hides_block = count >= max(self.word_count or 0, 8)
        begins_as_data = tokens[0].lower().startswith("0x") or all(
            _BROKEN_NUMBER.match(token) for token in others
        )
        if is_wordy and not hides_block and not begins_as_data and text.strip() != "...":
            self.skipped.add(line, text)
            return Row(line, kind=RowKind.PROSE)
        raise LineError(line, f"{quoted(others[0])} is not a number")

    def _after_label(
        self, text: str, tokens: list[str], others: list[str]
    ) -> tuple[str, list[str]] | None:
        """A label such as `block 3:` and the numbers behind it, or a bare name and a block."""
        if label := _LABEL.match(text):
            rest = _tokens(text[label.end() :])
            is_clock = len(rest) < 8 and any(mark in text[label.end() :] for mark in ":/")
            is_long = len(rest) >= min(self.word_count or 4, 4)
            is_data = is_long or _DIGITS.sub("", label[0]) in self._repeated_labels
            if rest and is_data and not is_clock and all(map(NUMBER.match, rest)):
                return label[0], rest
        prefixed = [token for token in tokens if token[:2].lower() == "0x"]
        is_block = len(prefixed) == self.word_count and all(map(NUMBER.match, prefixed))
        if is_block and len(prefixed) > 2 and tokens[-len(prefixed) :] == prefixed:
            return text[: text.index(prefixed[0])], prefixed
        is_name = tokens[: len(others)] == others and others[0][0].isalpha()
        if is_name and len(tokens) - len(others) == self.word_count and self.word_count > 2:
            return " ".join(others), tokens[len(others) :]
        return None


def _log_prefix(text: str) -> str:
    """What a log puts before the offset of a hex dump's line, as the kernel's and DPDK's do."""
    offset = _LOGGED_OFFSET.search(text)
    if not offset or _ADDRESS.match(text) or _FENCED.match(text):
        return ""
    prefix = text[: offset.start()]
    return prefix if _LOG_PREFIX.search(prefix) else ""


def _logged_without_offset(line: int, text: str) -> Row | None:
    """Read a kernel hex dump line that has no offset, if its character column matches its bytes."""
    found = _LOGGED_GROUPS.search(text)
    if not found or not _LOG_PREFIX.search(label := text[: found.start()]) or _ADDRESS.match(text):
        return None
    groups, column = found[0].split(), text[found.end() :].rstrip()
    if any(len(group) % 2 for group in groups):
        return None
    shown = characters(bytes.fromhex(found[0]))
    if sorted(shown.replace(" ", "")) != sorted(column.replace(" ", "")):
        return None
    return Row(line, groups, column=column, label=label)


def _labels_of_short_lines(lines: list[str]) -> set[str]:
    """The labels, less their digits, that precede up to three words on consecutive lines.

    One such line is a remark, like `status: 0x1`. A run of them is a log that prints word by word.
    """
    found = [_SHORT_LINE.match(line[:400]) for line in lines if line.strip()]
    labels = [_DIGITS.sub("", short[1]) if short else "" for short in found]
    return {label for label, run in groupby(labels) if label and len(list(run)) >= 3}


def _tokens(text: str) -> list[str]:
    found = _TOKEN.findall(text.replace("-", " ") if _DASHED.match(text) else text)
    return [token.strip("'") or token for token in found] if "'" in text else found


def _split_column(text: str) -> tuple[list[str], str] | None:
    """xxd's groups and its character column, which only a wider gap sets apart."""
    barred = _BARRED.match(text)  # DPDK's rte_hexdump
    if barred and characters(bytes.fromhex(barred[1])).strip() == barred[2].strip():
        return barred[1].split(), barred[2]
    if not (found := _GROUPS.match(text)):
        return None
    groups, column = found[1].split(), found[2].rstrip()
    digits = "".join(groups)
    if len(digits) % 2 or len(column) > len(digits) // 2:
        return None
    shown = characters(bytes.fromhex(digits))
    repeats_groups = sorted(shown.replace(" ", "")) == sorted(column.replace(" ", ""))
    is_more_data = all(map(NUMBER.match, _TOKEN.findall(column)[:1] or "."))
    is_column = repeats_groups or not is_more_data or len(column) == len(shown)
    return (groups, column) if is_column and (repeats_groups or "." in column) else None

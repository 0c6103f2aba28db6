"""The forms that are written a line at a time: plain words, gdb's `x`, xxd, hexdump and od."""

import re
from collections.abc import Iterator

from tilewire.dumps.rows import NUMBER, Kind, LineError, Parser, Row, quoted

_PROMPT = re.compile(r"\s*(?:\((?:gdb|lldb)\)\s*)+")
_COMMAND = re.compile(r"\s*(?:[$%>] [a-z./]|(?:x|p|print)\s*/|--Type <RET>|---Type <return>|```)")
_ADDRESS = re.compile(r"\s*((?:0x)?[0-9a-f]+)\s*(<.*?>)?:(\s+)(?![0-9a-fx]+:)(.*)", re.IGNORECASE)
_INDEX = re.compile(r"\s*(?:[a-z_.]*\s*\[\s*(\d+)\]|(?:word|w)\s*(\d+))\s*[:=]?\s*(\w+)\s*$", re.I)
_FENCED = re.compile(r"\s*([0-9a-f]{6,}):?((?:\s+[0-9a-f]+)+)\s+[|>](.*)[|<]\s*$", re.IGNORECASE)
_GROUPS = re.compile(r"([0-9a-f]{2,}(?: [0-9a-f]{2,})*)(?: {2,}|\t)(\S.*)", re.IGNORECASE)
_LABEL = re.compile(r".*[g-wyz_\]].*?[:=](?=\s|0x)", re.IGNORECASE)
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
        self._word_count = word_count
        self.from_gdb = False

    def feed(self, first_line: int, text: str) -> Iterator[Row]:
        for line, content in enumerate(text.split("\n"), first_line):
            if prompt := _PROMPT.match(content):
                content = content[prompt.end() :]
                if not _ADDRESS.match(content):
                    continue
            if row := self._row(line, content):
                yield row

    def _row(self, line: int, text: str) -> Row | None:
        if not self.in_comment:
            if text.strip() == "*":
                return Row(line, kind=Kind.REPEAT)
            if _COMMAND.match(text):
                return None
            # A character column may hold anything, comment signs included.
            if fenced := _FENCED.match(text):
                self.has_fences = True
                return Row(line, fenced[2].split(), fenced[1], fenced[3])
            if (found := _ADDRESS.match(text)) and (parts := _split_column(found[4])):
                return Row(line, parts[0], found[1], parts[1])
        text = self.uncommented(text)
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
            return Row(line, labelled)
        count = len(tokens) - len(others)
        is_wordy = count <= len(others) or (count <= 2 and tokens[0] is others[0])
        hides_block = count >= max(self._word_count or 0, 8)
        begins_as_data = tokens[0].lower().startswith("0x") or all(
            _BROKEN_NUMBER.match(token) for token in others
        )
        if is_wordy and not hides_block and not begins_as_data and text.strip() != "...":
            return Row(line, kind=Kind.PROSE)
        raise LineError(line, f"{quoted(others[0])} is not a number")

    def _after_label(self, text: str, tokens: list[str], others: list[str]) -> list[str] | None:
        """The numbers behind `block 3:` or a log's prefix, or a whole block behind a bare name."""
        if label := _LABEL.match(text):
            rest = _tokens(text[label.end() :])
            is_clock = ":" in text[label.end() :] or "/" in text[label.end() :]
            enough = len(rest) >= min(self._word_count or 4, 4) and not is_clock
            if enough and all(map(NUMBER.match, rest)):
                return rest
        prefixed = [token for token in tokens if token[:2].lower() == "0x"]
        is_block = len(prefixed) == self._word_count and all(map(NUMBER.match, prefixed))
        if is_block and len(prefixed) > 2 and tokens[-len(prefixed) :] == prefixed:
            return prefixed
        is_name = tokens[: len(others)] == others and others[0][0].isalpha()
        if is_name and len(tokens) - len(others) == self._word_count and self._word_count > 2:
            return tokens[len(others) :]
        return None


def _tokens(text: str) -> list[str]:
    found = _TOKEN.findall(text.replace("-", " ") if _DASHED.match(text) else text)
    return [token.strip("'") or token for token in found] if "'" in text else found


def _split_column(text: str) -> tuple[list[str], str] | None:
    """xxd's groups and its character column, which only a wider gap sets apart."""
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

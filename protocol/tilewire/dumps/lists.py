"""The forms that are bracketed lists: C initializers, gdb's `print`, and arrays in JSON."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence

from tilewire.dumps.parser import Parser
from tilewire.dumps.rows import NUMBER, LineError, Row, RowKind, quoted

_OPENING = re.compile(
    r"(?:^|[=(&!)])\s*(\{|\[(?=\s*(?:$|\[|[-\"']?\w+[\"']?\s*,)))",
    re.MULTILINE,
)
_HEX_DUMP = re.compile(r"^\s*[0-9a-f]{6,}:? |[:\]] +(?:[0-9a-fA-F]{2,16} ){1,32}[ |]")
_PART = re.compile(r"\s*(?:(?:\[(\w+)\]|(\.?[A-Za-z_]\w*))\s*=|([{}\[\],])|([^{}\[\],]+))")
_REPEATS = re.compile(r"(.*?)\s*<repeats (\d{1,7}) times>\Z")
_CAST = re.compile(r"\(\s*(?:uint32_t|unsigned(?: int)?|u32)\s*\)|UINT32_C")
_SUFFIX = re.compile(r"\b(0x[0-9a-f]+|\d+)u?l{0,2}\b", re.IGNORECASE)
_TYPES = {
    1: re.compile(r"\b(?:u?int8_t|char|u8|bytes|bytearray)\b"),
    2: re.compile(r"\b(?:u?int16_t|short|u16)\b"),
    4: re.compile(r"\b(?:u?int32_t|u32)\b"),
    8: re.compile(r"\b(?:u?int64_t|u64)\b"),
}
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.LShift: lambda value, count: value << min(count, 64),
    ast.RShift: operator.rshift,
}
_LONGEST_GROUP = 1 << 16


def has_list(text: str) -> bool:
    """Whether a bracketed list starts in this text."""
    parser = Parser(len(text))  # nothing is decoded here, so nothing is too much to skip
    # A hex dump's character column may hold any bracket.
    lines = (line for line in text.split("\n") if not _HEX_DUMP.search(line))
    return any(_OPENING.search(parser.uncommented(0, line)) for line in lines)


class ListParser(Parser):
    """Reads the elements of lists, however they are nested, and passes over declarations."""

    radix: int | None = 10
    wraps = True

    def __init__(self, word_count: int | None, word_names: Sequence[str]):
        super().__init__(word_count)
        self._word_names = list(word_names)
        self._open: list[tuple[str, int]] = []
        """The bracket and line of each list that is open."""
        self._element, self._element_line = "", 0
        self._member = ""
        self._position = 0
        """Numbers since the innermost list opened."""
        self._designated: dict[int, Row] = {}
        """In a list with designators, which may come in any order: its elements so far."""
        self._is_designated = False
        self._group: list[str] = []
        """The innermost list's numbers, in case gdb says that the whole list repeats."""
        self._expects_element = False

    def _rows(self, first_line: int, text: str) -> Iterator[Row]:
        for line, content in enumerate(text.split("\n"), first_line):
            if self._open and re.match(r"\s*#\s*(?:if|else|elif|include)", content):
                raise LineError(line, "preprocess this list first: it has a directive inside")
            yield from self._line(line, self.uncommented(line, content))

    def finish(self, line: int) -> None:
        super().finish(line)
        if self._open:
            bracket, opened = self._open[-1]
            raise LineError(opened, f"this {bracket} is never closed; is the text cut short?")

    def _line(self, line: int, text: str) -> Iterator[Row]:
        at = 0
        while text[at:].strip() if len(text) - at < 80 else True:
            if not self._open:
                opening = _OPENING.search(text[at:])
                self._declaration(line, text[at : at + opening.start(1)] if opening else text[at:])
                if not opening:
                    return
                at += opening.start(1)
            part = _PART.match(text, at)
            assert part is not None
            at = part.end()
            index, member, mark, element = part.groups()
            if mark:
                yield from self._mark(line, mark)
            elif element:
                self._element, self._element_line = f"{self._element} {element}".strip(), line
            else:
                if index and self._element and self._element_line < line:  # lldb has no commas
                    yield from self._numbers(self._element_line)
                self._designate(line, index, member)

    def _declaration(self, line: int, text: str) -> None:
        words = re.split(r"[\s,:]+", text.strip())
        if sum(bool(NUMBER.match(word)) for word in words) >= 4:
            raise LineError(line, "numbers stand outside the brackets; give one form at a time")
        self.skipped.add(line, text)
        for unit_bytes, pattern in _TYPES.items():
            if "[" in text or "(" in text:  # an array, not the length that xxd -i adds
                if not pattern.search(text):
                    continue
                if self.unit_bytes not in (None, unit_bytes):
                    raise LineError(line, "arrays of different types; give one at a time")
                self.unit_bytes = unit_bytes

    def _designate(self, line: int, index: str | None, member: str | None) -> None:
        if member:
            self._member = member
        elif index and re.fullmatch(r"0x[0-9a-fA-F]{1,4}|[1-9]\d{0,4}|0", index):
            self._member = f"[{int(index, 0)}]"
        else:
            raise LineError(line, f"[{index}] is not a number; give the words in order")

    def _mark(self, line: int, mark: str) -> Iterator[Row]:
        if mark in "{[":
            if self._element or self._member.startswith(".") or self._is_designated:
                raise LineError(line, f"cannot tell which words this {mark} holds")
            self._open.append((mark, line))
            self._member, self._position, self._group = "", 0, []
            self._expects_element = True
            return
        if self._element:
            yield from self._numbers(self._element_line)
        elif mark == "," and self._expects_element:
            raise LineError(line, "a number is missing before this comma")
        self._expects_element = mark == ","
        if mark != ",":
            self._open.pop()
            yield from self._in_order(line)
            yield Row(line, kind=RowKind.CLOSE)

    def _numbers(self, line: int) -> Iterator[Row]:
        text, self._element = self._element, ""
        if text.endswith("..."):
            raise LineError(line, "gdb cut this list short; `set print elements unlimited`")
        repeats = _REPEATS.match(text)
        text, count = (repeats[1], int(repeats[2])) if repeats else (text, 1)
        if not text and not self._expects_element:
            if len(self._group) >= _LONGEST_GROUP:
                raise LineError(line, "too long to repeat; `set print repeats unlimited`")
            yield from (Row(line, self._group) for _ in range(count - 1))
            return
        row = Row(line, [self._number(line, text)] * count)
        self._seek(line)
        if self._is_designated:
            if self._designated.setdefault(self._position, row) is not row:
                raise LineError(line, f"element {self._position} is given twice")
        else:
            yield row
        self._position += count
        self._group += row.tokens[: _LONGEST_GROUP - len(self._group)]

    def _seek(self, line: int) -> None:
        """Move to the word that a designator or one of gdb's member names stands for."""
        member, self._member = self._member, ""
        if not member:
            return
        if member.startswith("["):
            position = int(member[1:-1])
        elif member.lstrip(".") in self._word_names:
            position = self._word_names.index(member.lstrip("."))
        else:
            raise LineError(
                line,
                f"the member {member} is not a whole word of this block; dump the words, as "
                "with gdb's x/xw, or give fields to `tilewire encode`",
            )
        # gdb names every member in order, and an array among them follows on.
        if member[0] in "[." or position != self._position:
            if not self._is_designated and self._position:
                raise LineError(line, f"{member} follows elements with no designator")
            self._is_designated, self._position = True, position

    def _in_order(self, line: int) -> Iterator[Row]:
        """Yield a designated list in order. As in C, elements that are left out are zero."""
        if not self._is_designated:
            return
        size = (self.word_count or 1) * 4 // (self.unit_bytes or 4)
        rows, self._designated, self._is_designated = self._designated, {}, False
        self._group, position = [], 0
        for start, row in sorted(rows.items()):
            tokens = ["0"] * (start - position) + list(row.tokens)
            yield row._replace(tokens=tokens)
            self._group += tokens
            position = start + len(row.tokens)
        self._group += ["0"] * (-position % size)
        yield Row(line, ["0"] * (-position % size))

    def _number(self, line: int, text: str) -> str:
        if text and text[0] in "\"'" and text[0] == text[-1] and NUMBER.match(text[1:-1]):
            self.radix = None  # a string may well hold bare hex
            return text[1:-1]
        text = re.sub(r"(?<=\w) '.*'\Z", "", text)  # gdb shows a byte's character too
        if text.startswith("-") and self._open[0][0] == "[":
            raise LineError(line, f"{quoted(text)} is negative")
        if NUMBER.match(text):
            return text
        try:
            value = _evaluate(
                ast.parse(_SUFFIX.sub(r"\1", _CAST.sub("", text)).strip(), "", "eval")
            )
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            value = -1
        if value < 0:
            raise LineError(line, f"{quoted(text)} is not a number")
        return hex(value)


def _evaluate(node: ast.AST) -> int:
    """Arithmetic on literals, for which Python's operators bind as C's do."""
    match node:
        case ast.Expression(body):
            return _evaluate(body)
        case ast.Constant(value) if type(value) is int:
            return value
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_evaluate(left), _evaluate(right))
            if value >= 0 and not (isinstance(op, ast.RShift) and _evaluate(left) >> 32):
                return value
    raise ValueError("not plain arithmetic")

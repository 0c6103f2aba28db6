"""JSON objects with a `words` member, as `decode --format json` prints them, one at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tilewire.dumps.parser import Parser
from tilewire.dumps.rows import NUMBER, LineError, Row, RowKind, quoted
from tilewire.errors import InputError
from tilewire.files import parse_json

_REMARK = r"(?:(?://|#|```).*\n\s*)*"
_START = re.compile(rf'\s*{_REMARK}\[?\s*\{{\s*"')
_BETWEEN = re.compile(r"(?:[\s,\[\]]+|(?://|#|```).*)*")
_LARGEST_OBJECT = 1 << 24


def has_records(text: str) -> bool:
    """Whether the text is a JSON object, a list of them, or one to a line."""
    return bool(_START.match(text))


class RecordParser(Parser):
    """Reads a stream of JSON records, holding the text of only one object at a time."""

    radix: int | None = 10
    unit_bytes = 4
    wraps = True

    def __init__(self, word_count: int | None):
        super().__init__(word_count)
        self._text, self._line, self._depth = "", 1, 0
        self._error: json.JSONDecodeError | None = None

    def _rows(self, first_line: int, text: str) -> Iterator[Row]:
        text, at, decoder = self._text + text, 0, json.JSONDecoder()
        while gap := _BETWEEN.match(text, at):
            marks = re.sub("(?://|#|```).*", "", gap[0])
            self.skipped.add(self._line, gap[0])
            self._depth += marks.count("[") - marks.count("]")
            self._line += gap[0].count("\n")
            at, self._error = gap.end(), None
            if at == len(text):
                break
            try:
                end = decoder.raw_decode(text, at)[1]
                value = parse_json(text[at:end], "JSON")
            except json.JSONDecodeError as error:
                self._error = error  # unless the next piece completes the object
                self._error_line = self._line + text.count("\n", at, error.pos)
                break
            except (InputError, ValueError, RecursionError) as error:
                raise LineError(self._line, str(error)) from error
            yield from self._record_rows(value)
            self._line += text.count("\n", at, end)
            at = end
        self._text = text[at:]
        if len(self._text) > _LARGEST_OBJECT:
            self.finish(self._line)

    def finish(self, line: int) -> None:
        if self._error:
            raise LineError(self._error_line, f"not JSON: {self._error.msg}")
        if self._depth:
            raise LineError(line, "the list is never closed; is the text cut short?")

    def _record_rows(self, value: Any) -> Iterator[Row]:
        words = value.get("words") if isinstance(value, dict) else None
        if not isinstance(words, list):
            raise LineError(
                self._line,
                'expected an object with a list of "words"; for one of fields, use '
                "`tilewire encode --from`",
            )
        for key, other in value.items():
            if key not in ("words", "fields") and self._holds_block(other):
                raise LineError(
                    self._line, f'{quoted(key)} could hold a block, but only "words" is read'
                )
        tokens = [self._token(word) for word in words]
        if "size_bytes" in value or self.unit_bytes == 1:
            tokens, self.unit_bytes = self._bytes(words, value.get("size_bytes")), 1
        yield Row(self._line, tokens)
        yield Row(self._line, kind=RowKind.CLOSE)

    def _bytes(self, words: list[Any], size_bytes: Any) -> list[str]:
        """The bytes of a record whose block need not fill its last word."""
        if type(size_bytes) is int and all(type(w) is int and w >> 32 == 0 for w in words):
            raw = b"".join(word.to_bytes(4, "little") for word in words)
            if 0 <= len(raw) - size_bytes < 4 and not any(raw[size_bytes:]):
                return [f"{byte:#04x}" for byte in raw[:size_bytes]]
        raise LineError(self._line, '"size_bytes" is not the size of what its "words" hold')

    def _holds_block(self, value: Any) -> bool:
        """Whether another member has words too. Fields by name, as `decode` prints, are not."""
        if isinstance(value, dict):
            nested = (item for key, item in value.items() if key not in ("fields", "values"))
            return isinstance(value.get("words"), list) or any(map(self._holds_block, nested))
        if not isinstance(value, list):
            return False
        numbers = sum(type(item) in (int, str) and bool(NUMBER.match(str(item))) for item in value)
        return numbers >= (self.word_count or 1) or any(map(self._holds_block, value))

    def _token(self, word: Any) -> str:
        if type(word) is int and word >= 0:
            return hex(word)
        if isinstance(word, str) and NUMBER.match(word):
            self.radix = None
            return word
        raise LineError(self._line, f"{quoted(json.dumps(word))} is not a word")

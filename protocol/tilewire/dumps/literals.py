"""Python's bytes literals, as `print`, `repr` and `pprint` write them."""

import ast
import re
import warnings
from collections.abc import Iterator

from tilewire.dumps.parser import Parser
from tilewire.dumps.rows import LineError, Row, RowKind

_LITERAL = re.compile(r"""(?<![\w\\'"])b(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")""")


def has_bytes_literal(text: str) -> bool:
    """Whether the text has a literal with an escaped byte in it."""
    return "\\x" in text and any("\\x" in found[0] for found in _LITERAL.finditer(text))


class LiteralParser(Parser):
    """Reads bytes literals of whole blocks. Adjacent literals are joined, as in Python."""

    radix: int | None = 16
    is_radix_stated = True
    unit_bytes = 1
    wraps = True

    def _rows(self, first_line: int, text: str) -> Iterator[Row]:
        for line, content in enumerate(text.split("\n"), first_line):
            at = 0
            for found in _LITERAL.finditer(content):
                yield from self._between(line, content[at : found.start()])
                yield Row(line, [f"{byte:02x}" for byte in _value(line, found[0])])
                at = found.end()
            yield from self._between(line, content[at:])

    def _between(self, line: int, text: str) -> Iterator[Row]:
        if text.strip():
            self.skipped.add(line, text)
            yield Row(line, kind=RowKind.CLOSE)


def _value(line: int, literal: str) -> bytes:
    try:
        with warnings.catch_warnings(action="error"):
            return bytes(ast.literal_eval(literal))
    except (SyntaxError, ValueError) as error:
        raise LineError(line, f"not a bytes literal: {error.args[0]}") from None

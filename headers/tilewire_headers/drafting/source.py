"""Write pieces of a draft's Python source, quoting whatever comes from the header."""

import json
import textwrap
from collections.abc import Iterable


def literal(text: str) -> str:
    """A string literal with exactly this text."""
    return json.dumps(text) if text.isascii() else ascii(text)


def number(value: int) -> str:
    """Small numbers in decimal, and others in hex."""
    return str(value) if value < 256 else hex(value)


def comment(text: str) -> str:
    """An item of a list in a comment."""
    printable = text if text.isprintable() else ascii(text)[1:-1]
    return textwrap.fill(printable, 100, initial_indent="# - ", subsequent_indent="#   ")


def bracketed(opening: str, items: Iterable[str], closing: str) -> str:
    """A call or a table with one item on each line."""
    lines = "".join(f"{textwrap.indent(item, '    ')},\n" for item in items)
    return f"{opening}\n{lines}{closing}" if lines else opening + closing


def some(names: list[str]) -> str:
    """The first few names of a list, followed by a count of the rest."""
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")

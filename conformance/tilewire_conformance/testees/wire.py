"""The testee protocol's lines: `ID KIND FAMILY key=value...`, answered by `ID ok key=value...`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

VERSIONS = (1, 2)
"""Version 2 adds negative and 64-bit numbers, and is asked only for families that have them."""
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]{1,32}|-?[0-9]{1,40}")


class BreakdownError(Exception):
    """The testee crashed, hung or wrote something that is no answer."""

    def __init__(self, cause: str, *, hung: bool = False, at_start: bool = False):
        super().__init__(cause)
        self.hung = hung
        self.at_start = at_start
        """It did not even answer the greeting."""


class Reply(NamedTuple):
    """A testee's well-formed reply to one request."""

    values: Mapping[str, str]
    """Each value as it was written."""
    declined: str | None = None
    """The reason, if the testee declined."""


def token(text: str) -> str:
    """Percent-encode text, so that it has no space, comma or equals sign."""
    return quote(text, safe="@:", errors="backslashreplace")


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested objects, under keys such as `build.dst_tiles` and `steps.0.do`."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            yield from flattened({str(n): item for n, item in enumerate(value)}, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def spelled(value: Any) -> str:
    """Write a value for a line: a number in decimal, a name, or a list of either with commas."""
    if isinstance(value, list | tuple):
        return ",".join(map(spelled, value))
    return token(value) if isinstance(value, str) else str(int(value))


def line(*leading: object, values: Mapping[str, Any]) -> str:
    """Write a request or a reply, without its line end."""
    pairs = (f"{token(key)}={spelled(value)}" for key, value in flattened(values))
    return " ".join([*(token(str(item)) for item in leading), *pairs])


def pairs(tokens: list[str]) -> dict[str, str]:
    """The `key=value` tokens of a line. Raises `ValueError` for anything else."""
    values: dict[str, str] = {}
    for item in tokens:
        key, equals, value = item.partition("=")
        if not equals or not key:
            raise ValueError(f"{shown(item)} is not key=value")
        if unquote(key) in values:
            raise ValueError(f"{shown(key)} is given twice")
        values[unquote(key)] = value
    return values


def items(text: str) -> list[str]:
    """Split a comma-separated list, and undo the percent-encoding of its items."""
    return [unquote(item) for item in text.split(",")] if text else []


def number(text: str) -> int:
    """A decimal or `0x` number. Raises `ValueError` for anything else."""
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{shown(text)} is not an integer")
    return int(text, 16 if text[:2] in ("0x", "0X") else 10)


def longest_answer_bytes(request: str) -> int:
    """A generous limit on a reply's length, from the request's and the memory that it reads."""
    read_bytes = sum(map(int, re.findall(r" read\.\d+\.size_bytes=(\d+)", request)))
    return (256 << 10) + 16 * len(request) + 2 * read_bytes


def parse_answer(text: str, request_id: int) -> Reply:
    """Parse the reply to the request with this id. Anything else is a `BreakdownError`."""
    tokens = text.split()
    try:
        if tokens[:2] == [str(request_id), "decline"]:
            return Reply({}, " ".join(tokens[2:])[:200] or "no reason given")
        if tokens[:2] != [str(request_id), "ok"]:
            raise ValueError(f"an answer starts with '{request_id} ok' or '{request_id} decline'")
        return Reply(pairs(tokens[2:]))
    except ValueError as error:
        raise BreakdownError(f"garbage on stdout: {shown(text)}; {error}") from None


def shown(text: str, limit: int = 80) -> str:
    """Quote a testee's text for a message, cut to `limit` characters."""
    return repr(text[:limit]) + ("..." if len(text) > limit else "")

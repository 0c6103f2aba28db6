"""The JSON files that this package stores, each of which names its format and version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tilewire.errors import InputError
from tilewire.files import PathLike, parse_json, write_text

VERSION = 1


def write_document(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """Write a document, one item a line, so that a change reads well in a review."""
    write_text(path, _pretty({"format": kind, "version": VERSION, **content}) + "\n")


@contextmanager
def opening(text: str, name: str, kind: str) -> Iterator[dict[str, Any]]:
    """A document's content. A part that the caller finds missing or misshapen is a clear error."""
    content = parse_json(text, name)
    if not isinstance(content, dict) or content.get("format") != kind:
        raise InputError(f"{name}: not a {kind} file")
    if content.get("version") != VERSION:
        raise InputError(
            f"{name}: {kind} version {content.get('version')!r} is not known here, where the "
            f"newest is {VERSION}; upgrade tilewire"
        )
    try:
        yield content
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{name}: this {kind} file is damaged ({error!r})") from error


def _pretty(value: Any, indent: str = "") -> str:
    inner = indent + " "
    if isinstance(value, dict) and value:
        items = (f"{inner}{json.dumps(k)}: {_pretty(v, inner)}" for k, v in value.items())
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value, list) and any(isinstance(item, (dict, list)) for item in value):
        return "[\n" + ",\n".join(inner + _pretty(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value)

"""Read and write the JSON files that tilewire stores. Each file names its format and version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tilewire.errors import InputError
from tilewire.files import PathLike, display_name, parse_json, read_text, write_text


class StoredFormat(NamedTuple):
    """A stored format. Files are written at `version`, and every version from 1 up is read."""

    name: str
    version: int = 1

    def stamped(self, **content: Any) -> dict[str, Any]:
        """The content, after the two keys that name the format and its version."""
        return {"format": self.name, "version": self.version, **content}

    def write(self, path: PathLike, content: dict[str, Any]) -> None:
        """Write a document, one item a line, so that a change reads well in a review."""
        write_text(path, _pretty(self.stamped(**content)) + "\n")

    def read(self, path: PathLike, text: str | None = None) -> dict[str, Any]:
        """Read a file of this format, and refuse a newer version.

        Pass `text` if it is already read.
        """
        name = display_name(path)
        content = parse_json(read_text(path) if text is None else text, name)
        if not isinstance(content, dict) or content.get("format") != self.name:
            raise InputError(f'{name}: not a {self.name} file: it lacks "format": "{self.name}"')
        if type(found := content.get("version")) is not int or not 1 <= found <= self.version:
            raise InputError(
                f"{name}: has version {found!r:.40} of {self.name}, and the newest known here is "
                f"{self.version}; upgrade tilewire to read a newer file"
            )
        return content

    @contextmanager
    def opening(self, path: PathLike, text: str | None = None) -> Iterator[dict[str, Any]]:
        """Like `read`, but turn errors from using a missing or misshapen part into InputError."""
        try:
            yield self.read(path, text)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"{display_name(path)}: damaged {self.name} file: {cause}") from error


def _pretty(value: Any, indent: str = "") -> str:
    inner = indent + " "
    if isinstance(value, dict) and value:
        items = (f"{inner}{json.dumps(k)}: {_pretty(v, inner)}" for k, v in value.items())
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value, list) and any(isinstance(item, (dict, list)) for item in value):
        return "[\n" + ",\n".join(inner + _pretty(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value)

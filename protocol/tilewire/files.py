"""Reading users' files with clear errors, and writing so that a failure loses nothing."""

import codecs
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from os.path import realpath
from pathlib import Path
from typing import Any, BinaryIO

from tilewire.errors import InputError

PathLike = str | os.PathLike[str]


def display_name(path: PathLike) -> str:
    """How messages name a path, where `-` is standard input."""
    return "<stdin>" if path == "-" else os.fspath(path)


@contextmanager
def reading(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file for reading bytes; `-` is standard input."""
    if path == "-":
        yield sys.stdin.buffer
        return
    try:
        stream = Path(path).open("rb")  # noqa: SIM115 - only a failure to open is translated
    except OSError as error:
        raise InputError(f"{display_name(path)}: cannot read: {error.strerror}") from error
    with stream:
        yield stream


def text_encoding(start: bytes) -> str:
    """The codec for a file that begins with these bytes: UTF-16 if it has that mark, else UTF-8."""
    utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if utf16 else "utf-8-sig"


def read_text(path: PathLike) -> str:
    """Read a whole text file."""
    with reading(path) as stream:
        data = stream.read()
    try:
        return data.decode(text_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{display_name(path)}:{line}: not UTF-8 text") from error


def parse_json(text: str, name: str) -> Any:
    """Parse JSON from the file called `name`. A repeated key is an error, not a silent choice."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(pairs)
        if len(result) < len(pairs):
            repeated, _ = Counter(key for key, _ in pairs).most_common(1)[0]
            raise ValueError(f"key {repeated!r} is given twice")
        return result

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from error
    except RecursionError as error:
        raise InputError(f"{name}: JSON is nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error


def read_json(path: PathLike) -> Any:
    """Read a whole JSON file."""
    return parse_json(read_text(path), display_name(path))


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """Parse TOML from the file called `name`."""
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: not TOML: {error}") from error


def read_toml(path: PathLike) -> dict[str, Any]:
    """Read a whole TOML file."""
    return parse_toml(read_text(path), display_name(path))


@contextmanager
def writing(path: PathLike) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all; `-` is standard output."""
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    given = Path(path)
    try:
        if given.exists() and not given.is_file():  # a pipe or a device must not be replaced
            with given.open("wb") as stream:
                yield stream
        else:
            with suppress(FileNotFoundError):
                given.stat()  # for a loop of links, `resolve` would raise no OSError
            with _replacing(given.resolve()) as stream:
                yield stream
    except OSError as error:
        raise InputError(f"{given}: cannot write: {error.strerror}") from error


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with writing(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))


def require_separate_files(inputs: Sequence[str], outputs: Sequence[str | None]) -> None:
    """Refuse an output that would replace an input or another output."""
    taken = {realpath(path) for path in inputs if path != "-"}
    for path in outputs:
        if path is None:
            continue
        if not path:
            raise InputError("the name of a file to write is empty")
        target = path if path == "-" else realpath(path)
        if target in taken:
            raise InputError(f"{path}: is given twice, and writing it would lose its contents")
        taken.add(target)


def bundled(package: str, folder: str) -> Path:
    """The path of a data folder that ships with a package: inside it in a wheel, else beside it."""
    root = Path(str(sys.modules[package].__file__)).parent
    inside = root / "_bundled" / folder
    return inside if inside.is_dir() else root.parent / folder

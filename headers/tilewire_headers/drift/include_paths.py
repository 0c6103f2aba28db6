"""Rewrites include options so that each of two copies of a source tree uses its own files."""

import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from tilewire_headers.toolchain.compiler import Options

_PATH_FLAG = re.compile(r"(-I|-isystem|-iquote|-idirafter|-include|-imacros|--sysroot=?|(?!-))(.+)")
_SYSTEM_FLAG = re.compile(r"(?:-isystem|-idirafter|--sysroot=?)(.*)")


def with_paths_moved(options: Options, source: Path, destination: Path) -> Options:
    """The options with each path under `source` replaced by the same path under `destination`."""

    def move(text: str) -> str:
        return _moved_path(text, source, destination)

    folders = tuple(map(move, options.include_dirs))
    return options._replace(include_dirs=folders, flags=_moved_flags(options, move))


def with_own_includes(options: Options, own: Path, other: Path) -> Options:
    """The options for the folder `own`, which is compared with the folder `other`.

    For `old/inc` and `new/inc`, `-I new/common` becomes `-I old/common -I new/common`.
    """
    own, other = own.resolve(), other.resolve()
    while own != other and own.name == other.name:
        own, other = own.parent, other.parent

    def move(text: str) -> str:
        twin = _moved_path(text, other, own)
        return twin if Path(twin).exists() else text

    folders = (folder for given in options.include_dirs for folder in (move(given), given))
    return options._replace(
        include_dirs=tuple(dict.fromkeys(folders)), flags=_moved_flags(options, move)
    )


def named_paths(options: Options) -> list[str]:
    """The folders and files that the options name."""
    paths = list(options.include_dirs)

    def note(text: str) -> str:
        paths.append(text)
        return text

    _moved_flags(options, note)
    return paths


def system_folders(options: Options) -> list[Path]:
    """The folders whose headers the options tell the compiler to treat as the system's."""
    folders = []
    for flag, following in pairwise([*options.flags, ""]):
        if match := _SYSTEM_FLAG.fullmatch(flag):
            folders.append(Path(match[1] or following).resolve())
    return folders


def _moved_path(text: str, source: Path, destination: Path) -> str:
    path, start, end = Path(text).resolve(), source.resolve(), destination.resolve()
    is_there = path.is_relative_to(end) and end.is_relative_to(start)  # one holds the other
    return (
        str(end / path.relative_to(start)) if path.is_relative_to(start) and not is_there else text
    )


def _moved_flags(options: Options, move: Callable[[str], str]) -> tuple[str, ...]:
    """The options' flags, with `move` applied to each path in them."""
    flags = []
    for before, flag in zip(("", *options.flags), options.flags, strict=False):
        match = _PATH_FLAG.fullmatch(flag)
        is_path = match and (match[1] or before.startswith(("-i", "-I", "--sysroot")))
        is_searched = before in ("-include", "-imacros") and not Path(flag).exists()
        flags.append(match[1] + move(match[2]) if match and is_path and not is_searched else flag)
    return tuple(flags)

"""Build configurations from a `compile_commands.json`."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tilewire.errors import InputError
from tilewire.files import PathLike, read_json
from tilewire_headers.toolchain.compiler import Options

CONFIGURATION_LIMIT = 32

_PATH_FLAGS = ("-isystem", "-iquote", "-idirafter", "-include", "-imacros")
_LAYOUT_FLAG = re.compile(
    r"-std=(?:c|gnu)\d\w*|-m(?:32|64|(?:no-)?ms-bitfields)"
    r"|-f(?:no-)?(?:short-enums|(?:un)?signed-(?:char|bitfields)|pack-struct(?:=\d+)?)"
)


def database_options(path: PathLike) -> dict[str, Options]:
    """The distinct configurations in a compilation database, each named after its first file.

    Only includes, definitions and the flags that change layouts are taken. The compiler that the
    database names is never run.
    """
    file = Path(path) / "compile_commands.json" if Path(path).is_dir() else Path(path)
    entries = read_json(file)
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{file}: expected a list with at least one compile command")
    found: dict[Options, str] = {}
    for number, entry in enumerate(entries, 1):
        try:
            options, name = _entry(entry, file.parent), Path(entry["file"]).name
        except (KeyError, TypeError, ValueError, AttributeError, StopIteration) as error:
            raise InputError(
                f"{file}: entry {number} needs a `file`, and a whole `command` or `arguments`"
            ) from error
        found.setdefault(options, f"{name} (entry {number})")
    if len(found) > CONFIGURATION_LIMIT:
        raise InputError(
            f"{file}: {len(found)} different configurations exceed the limit of "
            f"{CONFIGURATION_LIMIT}; name the ones that matter in the settings"
        )
    return {name: options for options, name in found.items()}


def _entry(entry: Any, base: Path) -> Options:
    folder = base / entry.get("directory", ".")
    words: Iterator[str] = iter(entry.get("arguments") or shlex.split(entry["command"]))
    include_dirs, flags = [], []
    defines: dict[str, str] = {}
    for word in words:
        if word.startswith(("-I", "-D", "-U")):
            value = word[2:] or next(words)
            if word[1] == "I":
                include_dirs.append(str(folder / value))
            elif word[1] == "D":
                defines[value.partition("=")[0]] = value
            else:
                defines.pop(value, None)
        elif flag := next((flag for flag in _PATH_FLAGS if word.startswith(flag)), None):
            value = word.removeprefix(flag) or next(words)
            searched = flag in ("-include", "-imacros") and not (folder / value).exists()
            flags += [] if value == "-pch" else [flag, value if searched else str(folder / value)]
        elif _LAYOUT_FLAG.fullmatch(word):
            flags.append(word)
    return Options(tuple(include_dirs), tuple(defines.values()), tuple(flags))

"""Finds the project's own copies of the installed headers that a reading included.

For example, `include/rdma/a.h` includes `<rdma/b.h>`. With no `-I`, the compiler takes the one in
/usr/include, and an edit to `include/rdma/b.h` would go unseen.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tilewire_headers.reader.conditionals import STANDARD_HEADER, include_guard, logical_lines
from tilewire_headers.reader.preprocess import Preprocessed, load
from tilewire_headers.toolchain.compiler import Options

_INCLUDED = re.compile(rb'#\s*(?:include\w*|define\s+\w+)\s*["<]([^"<>\n]+)[">]')
_SYSTEM_FOLDERS = (Path("/usr/include"), Path("/usr/local/include"))


class OwnCopy(NamedTuple):
    """A file of the project's that was not read, because an installed one has the same name."""

    folder: Path
    """The folder that `-I` must name for it to be read."""
    name: str
    """As an `#include` spells it."""
    installed: Path
    is_meant: bool
    """Whether it is plainly the one to read. A project's `time.h` may only share its name."""


def own_copies(header: Path, source: Preprocessed, options: Options) -> Iterator[OwnCopy]:
    """The copies that a reading passed over, in the folders above the header, nearest first."""
    header = header.parent.resolve() / header.name
    given = [Path(folder).resolve() for folder in options.include_dirs]
    project = {Path(file).absolute() for file in source.project_files}
    system = {Path(file).absolute() for file in source.system_files if not file.startswith("<")}
    waiting = sorted(system)
    included_by = cache(lambda is_direct: _included_names(project if is_direct else system))
    for folder in _folders_above(header):
        for installed, name in list(_same_names(folder, waiting)):
            if name not in included_by(True) and (
                "/" not in name or name not in included_by(False)
            ):
                continue
            waiting = [file for file in waiting if file != installed]
            own = folder / name
            if any(map(installed.resolve().is_relative_to, given)) or any(
                file.is_file() and own.samefile(file) for file in (*project, *system)
            ):
                continue
            is_sibling = header.is_relative_to(folder / Path(name).parts[0])
            is_meant = "/" in name and (is_sibling or folder.name == "include")
            if not is_meant and not STANDARD_HEADER.fullmatch(name):
                is_meant = _have_same_guard(own, installed)
            if is_meant or folder.name == "include":
                yield OwnCopy(folder, name, installed, is_meant)


def _folders_above(header: Path) -> Iterator[Path]:
    """Each folder above a header, and the `include` folder in each, within its git repository."""
    for parent in header.parents:
        if parent in _SYSTEM_FOLDERS:
            return
        for folder in (parent, parent / "include"):
            is_new = folder == parent or not header.is_relative_to(folder)
            if is_new and folder not in _SYSTEM_FOLDERS and os.path.isdir(folder):  # noqa: PTH112
                yield folder
        if (parent / ".git").exists():
            return


def _same_names(folder: Path, installed: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    """Each installed file with each ending of its path that also names a file under `folder`."""
    has_entry = cache(lambda part: os.path.exists(f"{folder}/{part}"))  # noqa: PTH110
    for file in installed:
        for index, part in enumerate(file.parts[1:], 1):
            name = "/".join(file.parts[index:])
            if has_entry(part) and (folder / name).is_file() and file.is_file():
                yield file, name


def _included_names(files: Iterable[Path]) -> set[str]:
    texts = (load(file) for file in files if file.is_file())
    return {os.fsdecode(name) for text in texts for name in _INCLUDED.findall(text)}


def _have_same_guard(one: Path, other: Path) -> bool:
    first, second = (include_guard(logical_lines(load(file))) for file in (one, other))
    return bool(first and second and first.name == second.name)

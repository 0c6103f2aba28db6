"""Find headers by name under some folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilewire.errors import InputError

CPP_HEADER_SUFFIXES = (".hpp", ".hh", ".hxx", ".h++")
HEADER_SUFFIXES = (".h", *CPP_HEADER_SUFFIXES)
SOURCE_SUFFIXES = (*HEADER_SUFFIXES, ".c")


class FileIndex:
    """Every file under the given folders, indexed by its file name."""

    def __init__(self, folders: Iterable[str]) -> None:
        self.files: dict[str, list[Path]] = {}
        seen: set[str] = set()
        for folder in folders:
            for parent, children, names in os.walk(
                folder, onerror=_raise_unreadable, followlinks=True
            ):
                if (real := os.path.realpath(parent)) in seen:
                    children.clear()
                    continue
                seen.add(real)
                children[:] = sorted(c for c in children if not _is_foreign(Path(parent, c)))
                for name in sorted(names):
                    self.files.setdefault(name, []).append(Path(parent, name))

    def folders_for(self, includes: Iterable[str]) -> Iterator[str]:
        """For each include that matches exactly one file, the folder that `-I` must name."""
        for include in includes:
            parts = Path(include).parts
            found = [p for p in self.files.get(parts[-1], ()) if p.parts[-len(parts) :] == parts]
            if len(found) == 1:
                yield str(found[0].parents[len(parts) - 1])


def folder_with_own_copies(header: Path, installed: Iterable[str]) -> str | None:
    """The folder that `-I` must name for a header to find its siblings, not their installed copies.

    For example, `include/rdma/a.h` includes `<rdma/b.h>`, which /usr/include has too. If there is
    an `include/rdma/b.h`, the result is `include`.
    """
    folders = (folder for folder, _, _ in own_copies(header, installed))
    return next((str(folder.parent) for folder in folders if folder.name != "include"), None)


def own_copies(header: Path, installed: Iterable[str]) -> Iterator[tuple[Path, Path, Path]]:
    """Each folder above a header that has its own copy of an installed file, with both copies.

    The installed one must lie under a folder of the same name. The nearest folder comes first, and
    the search does not leave a git repository.
    """
    files = sorted(Path(file) for file in installed if not file.startswith("<"))
    for folder in (header.parent.resolve() / header.name).parents:
        if (folder / ".git").exists():
            break
        for file in files:
            for base in (parent for parent in file.parents if parent.name == folder.name):
                own = folder / file.relative_to(base)
                if own.is_file() and file.is_file() and not own.samefile(file):
                    yield folder, own, file


def _is_foreign(folder: Path) -> bool:
    """Whether a folder is hidden or a virtual environment, and so holds others' headers."""
    return folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()


def _raise_unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot read: {error.strerror}") from error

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


def _is_foreign(folder: Path) -> bool:
    """Whether a folder is hidden or a virtual environment, and so holds others' headers."""
    return folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()


def _raise_unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot read: {error.strerror}") from error

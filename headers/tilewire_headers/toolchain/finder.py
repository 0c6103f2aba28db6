"""Find headers by name under some folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilewire.errors import InputError

CPP_HEADER_SUFFIXES = (".hpp", ".hh", ".hxx", ".h++")
HEADER_SUFFIXES = (".h", *CPP_HEADER_SUFFIXES)
SOURCE_SUFFIXES = (*HEADER_SUFFIXES, ".c")


class FileIndex:
    """The files under the given folders, by name."""

    def __init__(self, folders: Iterable[str]) -> None:
        self.files: dict[str, list[Path]] = {}
        seen: set[str] = set()
        for folder in folders:
            for parent, children, names in os.walk(folder, onerror=_refuse, followlinks=True):
                if (real := os.path.realpath(parent)) in seen:
                    children.clear()
                    continue
                seen.add(real)
                children[:] = sorted(c for c in children if not _is_foreign(Path(parent, c)))
                for name in sorted(names):
                    self.files.setdefault(name, []).append(Path(parent, name))

    def folders_for(self, includes: Iterable[str]) -> Iterator[str]:
        """The `-I` for each missing include that exactly one file can be."""
        for include in includes:
            parts = Path(include).parts
            found = [p for p in self.files.get(parts[-1], ()) if p.parts[-len(parts) :] == parts]
            if len(found) == 1:
                yield str(found[0].parents[len(parts) - 1])


def _is_foreign(folder: Path) -> bool:
    """Hidden folders and virtual environments hold other people's copies of headers."""
    return folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot read: {error.strerror}") from error

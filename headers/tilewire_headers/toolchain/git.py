"""Read files as they were at a git revision, without touching the working tree."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError

_LINK, _SUBMODULE = "120000", "160000"


class _Blob(NamedTuple):
    repository: Path
    object_id: str
    is_link: bool


class GitRevision:
    """One commit of the repository that holds `inside`, with its checked-out submodules."""

    def __init__(self, name: str, inside: Path) -> None:
        self.name = name
        folder = next(f for f in (inside.absolute(), *inside.absolute().parents) if f.is_dir())
        self.top = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").rstrip(b"\n")))
        try:
            commit = _git(
                self.top, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}"
            )
        except InputError as error:
            raise InputError(
                f"--base {name}: no such revision in {self.top}; a shallow clone must fetch it"
            ) from error
        self.files: dict[Path, _Blob] = {}
        """Every file of the revision, by its path from the top."""
        self._list(Path(), commit.decode().strip())

    def links(self) -> list[Path]:
        """The files that are symbolic links."""
        return [path for path, blob in self.files.items() if blob.is_link]

    def working_files(self) -> list[Path]:
        """The files of the working tree that git does not ignore, by their paths from the top."""
        tracked = _git(self.top, "ls-files", "-z", "--recurse-submodules")
        others = _git(self.top, "ls-files", "-z", "--others", "--exclude-standard")
        return [Path(os.fsdecode(name)) for name in (tracked + others).split(b"\0") if name]

    def export(self, paths: Iterable[Path], folder: Path) -> None:
        """Write some of the revision's files under `folder`.

        `git archive` would leave out the files that are marked export-ignore.
        """
        by_repository: dict[Path, list[Path]] = {}
        for path in paths:
            by_repository.setdefault(self.files[path].repository, []).append(path)
        for repository, group in by_repository.items():
            wanted = "".join(f"{self.files[path].object_id}\n" for path in group)
            data, start = _git(repository, "cat-file", "--batch", given=wanted.encode()), 0
            for path in group:
                end = data.index(b"\n", start)
                if not (size := data[start:end].split()[-1]).isdigit():
                    raise CannotCheckError(f"{self.name}:{path}: git does not have its contents")
                content, start = data[end + 1 : end + 1 + int(size)], end + 2 + int(size)
                self._write(folder, path, content)

    def _write(self, folder: Path, path: Path, content: bytes) -> None:
        file = folder / path
        if not file.parent.resolve().is_relative_to(folder.resolve()) or file.is_symlink():
            raise InputError(f"{self.name}:{path}: its path leads out of the repository")
        file.parent.mkdir(parents=True, exist_ok=True)
        if not self.files[path].is_link:
            file.write_bytes(content)
            return
        # A link into the repository leads to the revision's file, and any other stays as it is.
        target = Path(os.path.normpath(self.top / path.parent / os.fsdecode(content)))
        inside = target.is_relative_to(self.top)
        file.symlink_to(folder / target.relative_to(self.top) if inside else target)

    def _list(self, prefix: Path, commit: str) -> None:
        repository = self.top / prefix
        for entry in filter(None, _git(repository, "ls-tree", "-r", "-z", commit).split(b"\0")):
            fields, _, name = entry.partition(b"\t")
            mode, _, object_id = fields.decode().split()
            path = prefix / os.fsdecode(name)
            if mode != _SUBMODULE:
                self.files[path] = _Blob(repository, object_id, mode == _LINK)
            elif (self.top / path / ".git").exists():
                self._list(path, object_id)


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    """Run git in a folder, and give its output."""
    # In a git hook these name the hook's repository, and would misdirect us in a submodule.
    hooks = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in hooks}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, input=given, capture_output=True, env=environment
        )
    except OSError as error:
        raise CannotCheckError(f"--base needs git: {error.strerror}") from error
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise InputError(f"{folder}: git {arguments[0]} failed: {cause}")
    return done.stdout

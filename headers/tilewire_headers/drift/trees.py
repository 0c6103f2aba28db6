"""Compare the headers of two folders, each side with its own includes."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from itertools import product
from pathlib import Path

from tilewire.errors import CannotCheckError, InputError
from tilewire.files import reading
from tilewire.report import Evidence, Status
from tilewire_headers.config import Config
from tilewire_headers.drift.changes import Verdict, change
from tilewire_headers.drift.compare import compare_versions
from tilewire_headers.drift.include_paths import named_paths, with_own_includes, with_paths_moved
from tilewire_headers.drift.version import Version, read_version
from tilewire_headers.findings import HeaderFinding, Place, Section, count
from tilewire_headers.layout_findings import layout_sections
from tilewire_headers.reader import Options
from tilewire_headers.toolchain.finder import HEADER_SUFFIXES, FileIndex

_FILE_NAME = re.compile(rb'(?=["<]([^"<>\n]{1,300})[">])')
_COMPUTED_INCLUDE = re.compile(rb'#\s*include(?:_next)?\s+[^\s"<]')
_INCLUDED = re.compile(rb'#\s*(?:include\w*|define\s+\w+)\s*["<]([^"<>\n]{1,300})[">]')
_INCLUDE_ROUNDS = 4


def version_sections(old: Version, new: Version, config: Config) -> list[Section]:
    """The report's rows for two versions of a header: its changes, and new layout warnings."""
    before, after = old.headers(), new.headers()
    section = compare_versions(
        old, new, timeout_seconds=config.timeout_seconds, is_accepted=config.accepts
    )
    # A lock has no readings, so against one the header's layouts count as known.
    return [section, *(layout_sections(after, before or after) if after else ())]


def compare_folders(old: str, new: str, config: Config) -> list[Section]:
    """Compare each header under `new` with the one at the same path under `old`."""
    listed = [
        {file.relative_to(root) for files in FileIndex([root]).files.values() for file in files}
        for root in (old, new)
    ]
    headers = sorted(path for path in listed[0] | listed[1] if path.suffix in HEADER_SUFFIXES)
    if not headers:
        raise CannotCheckError(f"{old} and {new} hold no header")
    files = listed[0] | listed[1]
    files |= _outside_includes((Path(old), Path(new)), files, headers, config)
    return TwoTrees(Path(old), Path(new), files, config).compare(headers)


def _outside_includes(
    roots: tuple[Path, Path], listed: set[Path], headers: Sequence[Path], config: Config
) -> set[Path]:
    """The files that may be included from beside the two folders, or from a hidden one in them."""
    given = {
        Path(os.path.relpath(Path(path).resolve(), root.resolve()))
        for options in config.configurations.values()
        for root, other in (roots, roots[::-1])
        for path in named_paths(with_own_includes(options, root, other))
    }
    # A folder that both sides share cannot tell them apart.
    given = {path for path in given if len({(root / path).resolve() for root in roots}) == 2}
    seen = {path for path in given if any((root / path).is_file() for root in roots)}
    waiting = [*headers, *seen]
    seen.update(headers)
    while waiting:
        path = waiting.pop()
        text = b"\n".join(file_content(root / path) or b"" for root in roots)
        for name, folder in product(set(_INCLUDED.findall(text)), (path.parent, *given)):
            found = Path(os.path.normpath(folder / os.fsdecode(name)))
            if found not in seen and any(os.path.isfile(root / found) for root in roots):  # noqa: PTH113
                seen.add(found)
                waiting.append(found)
    return seen - listed


class TwoTrees:
    """Two folders that hold two versions of the same headers and their includes."""

    def __init__(
        self,
        old: Path,
        new: Path,
        files: Iterable[Path],
        config: Config,
        fetch: Callable[[Collection[Path]], None] = lambda _: None,
    ) -> None:
        """`fetch` makes sure that some of `files` are under `old`, if that side has them."""
        self.roots, self.config, self.fetch = (old, new), config, fetch
        self.by_name: dict[str, set[Path]] = {}
        """The files by their names in lower case, since some file systems ignore case."""
        for path in files:
            self.by_name.setdefault(path.name.lower(), set()).add(path)
        self.contents = cache(lambda path: tuple(file_content(root / path) for root in self.roots))
        self.mentioned = cache(self._mentioned)

    def compare(self, headers: Sequence[Path]) -> list[Section]:
        """The report's rows for these headers, which are given relative to the two folders."""
        flags = (flag for o in self.config.configurations.values() for flag in o.flags)
        forced = {path for flag in flags for path in self.by_name.get(Path(flag).name.lower(), ())}
        self._reachable({*headers, *forced})  # which fetches all that is needed in a few calls
        sections, unchanged = [], []
        # A link to a folder decides which file an include finds, with no change to any file.
        same_links = self._links(self.roots[0]) == self._links(self.roots[1])
        for header in headers:
            if None in self.contents(header):
                sections += self._added_or_removed(header, headers)
            elif same_links and all(map(self._is_same, self._reachable({header, *forced}))):
                unchanged.append(str(self.roots[1] / header))
            else:
                sections += self._compare_files(header, header)
        if unchanged:
            summary = (
                f"{count(len(unchanged), 'header')} the same, byte for byte, with all includes"
            )
            sections.append(Section("unchanged", Evidence.PROVED, summary, (), tuple(unchanged)))
        return sections

    def _is_same(self, path: Path) -> bool:
        """Whether a file is unchanged, and has no `#include MACRO` that could hide a change."""
        was, now = self.contents(path)
        return was == now and not _COMPUTED_INCLUDE.search(now or b"")

    def _links(self, root: Path) -> dict[Path, str]:
        """Where each symbolic link among the folders of one side leads."""
        parents = {path.parent for paths in self.by_name.values() for path in paths}
        inside = (parent for parent in parents if ".." not in parent.parts and not parent.root)
        folders = {root / folder for parent in inside for folder in (parent, *parent.parents)}
        return {
            entry.relative_to(root): os.path.relpath(os.path.realpath(entry), root.resolve())
            for folder in folders
            if folder.is_dir()
            for entry in folder.iterdir()
            if entry.is_symlink()
        }

    def _reachable(self, start: set[Path]) -> set[Path]:
        """These files, and every file that they might include on either side."""
        seen, fresh = set(start), start
        while fresh:
            self.fetch(fresh)
            fresh = set().union(*map(self.mentioned, fresh)) - seen
            seen |= fresh
        return seen

    def _mentioned(self, path: Path) -> set[Path]:
        """The files that a file names in quotes or angle brackets, or that it links to."""
        text = b"\n".join(filter(None, self.contents(path))).replace(b"\\\n", b"")
        names = {Path(os.fsdecode(name)).name for name in _FILE_NAME.findall(text)}
        names |= {(root / path).resolve().name for root in self.roots if (root / path).is_symlink()}
        if _COMPUTED_INCLUDE.search(text):
            names |= {n for n in self.by_name if n.endswith((*HEADER_SUFFIXES, ".inc", ".def"))}
        return {found for name in names for found in self.by_name.get(name.lower(), ())}

    def _added_or_removed(self, header: Path, headers: Sequence[Path]) -> list[Section]:
        """The rows for a header that only one folder has. It may have moved, byte for byte."""
        old, new = (str(root / header) for root in self.roots)
        was, now = self.contents(header)
        moved_to = next((h for h in headers if was and self.contents(h) == (None, was)), None)
        verdict: Verdict
        if now is not None:
            rule, verdict, what = "header-added", "compatible", "was added"
        elif moved_to:
            rule, verdict, what = "header-renamed", "rename", f"is now {self.roots[1] / moved_to}"
        else:
            rule, verdict, what = "header-removed", "wire break", "is gone"
        finding = change(verdict, rule, header.as_posix(), Place(new), f"the header {what}")
        sections = [Section(f"{old} -> {new}", Evidence.PROVED, f"the header {what}", (finding,))]
        if moved_to and self.mentioned(header):
            # Its includes may have changed, or may lead to other files from the new place.
            sections += self._compare_files(header, moved_to)
        return sections

    def _compare_files(self, old_path: Path, new_path: Path) -> list[Section]:
        try:
            return version_sections(self._read(old_path, 0), self._read(new_path, 1), self.config)
        except (InputError, CannotCheckError) as error:
            old, new = str(self.roots[0] / old_path), str(self.roots[1] / new_path)
            finding = HeaderFinding(
                "unreadable", new_path.name, Status.UNCHECKED, Place(new), str(error)
            )
            return [Section(f"{old} -> {new}", Evidence.COMPILED, "could not be read", (finding,))]

    def _read(self, header: Path, side: int) -> Version:
        """Read one side. An include that the options do not find is looked for in its tree."""
        root, other = self.roots[side], self.roots[1 - side]
        configurations = {
            name: with_own_includes(with_paths_moved(options, other, root), root, other)
            for name, options in self.config.configurations.items()
        }
        folders: set[str] = set()
        for _ in range(_INCLUDE_ROUNDS):
            more = Options(tuple(sorted(folders)))
            version = read_version(
                root / header, {n: o.plus(more) for n, o in configurations.items()}
            )
            missing = {name for h in version.headers().values() for name in h.missing_includes}
            tree = FileIndex(())
            for name in {Path(include).name for include in missing}:
                tree.files[name] = [
                    root / p for p in self.by_name.get(name.lower(), ()) if (root / p).is_file()
                ]
            if not (fresh := set(tree.folders_for(missing)) - folders):
                break
            folders |= fresh
        return version


def file_content(path: Path) -> bytes | None:
    """A file's bytes, or None if there is no such file."""
    if not path.is_file():
        return None
    with reading(path) as stream:
        return stream.read()

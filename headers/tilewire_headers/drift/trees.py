"""Compare many headers at once: two folders, or the working tree against a git revision."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from tilewire.errors import CannotCheckError, InputError
from tilewire.files import reading
from tilewire.report import Evidence, Status
from tilewire_headers.config import Config
from tilewire_headers.drift.compare import compare_versions
from tilewire_headers.drift.version import Version, read_version
from tilewire_headers.findings import Finding, Place, Section, count
from tilewire_headers.layout_findings import layout_sections
from tilewire_headers.reader import Options
from tilewire_headers.toolchain.finder import HEADER_SUFFIXES, Tree
from tilewire_headers.toolchain.git import Revision

_FILE_NAME = re.compile(rb'["<]([\w./+@ -]+)[">]')
_COMPUTED_INCLUDE = re.compile(rb'#\s*include(?:_next)?\s+[^\s"<]')
_PATH_FLAG = re.compile(r"(-I|-isystem|-iquote|-idirafter|-include|-imacros|--sysroot=?|(?!-))(.+)")
_INCLUDE_ROUNDS = 4


def compared(old: Version, new: Version, config: Config) -> list[Section]:
    """The rows for two versions of one header: its changes, and what is new in its layouts."""
    before, after = old.headers(), new.headers()
    section = compare_versions(old, new, timeout_seconds=config.timeout_seconds)
    # A lock has no readings, so against one the header's layouts count as known.
    return [section, *(layout_sections(after, before or after) if after else ())]


def compare_folders(old: str, new: str, config: Config) -> list[Section]:
    """Each header under `new` against the one at the same path under `old`."""
    listed = [
        {file.relative_to(root) for files in Tree([root]).files.values() for file in files}
        for root in (old, new)
    ]
    headers = sorted(path for path in listed[0] | listed[1] if path.suffix in HEADER_SUFFIXES)
    if not headers:
        raise CannotCheckError(f"{old} and {new} hold no header")
    return _TwoTrees(Path(old), Path(new), listed[0] | listed[1], config).compare(headers)


def compare_with_revision(name: str, paths: Sequence[str], config: Config) -> list[Section]:
    """The headers among `paths` against a git revision, read with that revision's includes."""
    revision = Revision(name, Path(paths[0]))
    top, known = revision.top, {*revision.files, *revision.working_files()}
    headers = sorted({header for path in paths for header in _headers_at(path, top, known, name)})
    with tempfile.TemporaryDirectory(prefix="tilewire-") as scratch:
        old = Path(scratch).resolve()
        exported = set(revision.links())
        revision.export(exported, old)
        generated = _generated_files(top, known, headers, config)

        def fetch(wanted: Collection[Path]) -> None:
            revision.export(revision.files.keys() & set(wanted) - exported, old)
            for path in generated.intersection(wanted) - exported:
                if (old / path).parent.resolve().is_relative_to(old):
                    (old / path).parent.mkdir(parents=True, exist_ok=True)
                    (old / path).write_bytes(_content(top / path) or b"")
            exported.update(wanted)

        new = Path(os.path.relpath(top))
        sections = _TwoTrees(old, new, known | generated, config, fetch).compare(headers)
    return [_renamed(section, f"{old}/", f"{name}:") for section in sections]


class _TwoTrees:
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
        for path in files:
            self.by_name.setdefault(path.name, set()).add(path)
        self.contents = cache(lambda path: tuple(_content(root / path) for root in self.roots))
        self.mentioned = cache(self._mentioned)

    def compare(self, headers: Sequence[Path]) -> list[Section]:
        flags = (flag for o in self.config.configurations.values() for flag in o.flags)
        forced = {path for flag in flags for path in self.by_name.get(Path(flag).name, ())}
        self._reachable({*headers, *forced})  # which fetches all that is needed in a few calls
        sections, unchanged = [], []
        for header in headers:
            if None in self.contents(header):
                sections.append(self._one_sided(header, headers))
            elif all(len(set(self.contents(p))) == 1 for p in self._reachable({header, *forced})):
                unchanged.append(str(self.roots[1] / header))
            else:
                sections += self._changed(header)
        if unchanged:
            summary = (
                f"{count(len(unchanged), 'header')} the same, byte for byte, with all includes"
            )
            sections.append(Section("unchanged", Evidence.PROVED, summary, (), tuple(unchanged)))
        return sections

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
        return {found for name in names for found in self.by_name.get(name, ())}

    def _one_sided(self, header: Path, headers: Sequence[Path]) -> Section:
        old, new = (str(root / header) for root in self.roots)
        was, now = self.contents(header)
        twin = next((h for h in headers if was and self.contents(h) == (None, was)), None)
        if now is not None:
            rule, verdict, what = "header-added", "compatible", "was added"
        elif twin:
            rule, verdict, what = "header-renamed", "rename", f"is now {self.roots[1] / twin}"
        else:
            rule, verdict, what = "header-removed", "wire break", "is gone"
        status = Status.FAILS if verdict == "wire break" else Status.WARNING
        message, facts = f"{verdict}: the header {what}", {"change": verdict}
        finding = Finding(rule, header.as_posix(), status, Place(new), message, facts=facts)
        return Section(f"{old} -> {new}", Evidence.PROVED, f"the header {what}", (finding,))

    def _changed(self, header: Path) -> list[Section]:
        try:
            return compared(self._read(header, 0), self._read(header, 1), self.config)
        except (InputError, CannotCheckError) as error:
            old, new = (str(root / header) for root in self.roots)
            finding = Finding("unreadable", header.name, Status.UNCHECKED, Place(new), str(error))
            return [Section(f"{old} -> {new}", Evidence.COMPILED, "could not be read", (finding,))]

    def _read(self, header: Path, side: int) -> Version:
        """Read one side. An include that the options do not find is looked for in its tree."""
        root, other = self.roots[side], self.roots[1 - side]
        configurations = {n: _moved(o, other, root) for n, o in self.config.configurations.items()}
        folders: set[str] = set()
        for _ in range(_INCLUDE_ROUNDS):
            more = Options(tuple(sorted(folders)))
            version = read_version(
                root / header, {n: o.plus(more) for n, o in configurations.items()}
            )
            missing = {name for h in version.headers().values() for name in h.missing_includes}
            tree = Tree(())
            for name in {Path(include).name for include in missing}:
                tree.files[name] = [
                    root / p for p in self.by_name.get(name, ()) if (root / p).is_file()
                ]
            if not (fresh := set(tree.folders_for(missing)) - folders):
                break
            folders |= fresh
        return version


def _moved(options: Options, source: Path, destination: Path) -> Options:
    """The options with each path under `source` replaced by its twin under `destination`."""

    def move(text: str) -> str:
        path, start, end = Path(text).resolve(), source.resolve(), destination.resolve()
        is_there = path.is_relative_to(end) and end.is_relative_to(start)  # one holds the other
        return (
            str(end / path.relative_to(start))
            if path.is_relative_to(start) and not is_there
            else text
        )

    flags = []
    for before, flag in zip(("", *options.flags), options.flags, strict=False):
        match = _PATH_FLAG.fullmatch(flag)
        is_path = match and (match[1] or before.startswith(("-i", "-I", "--sysroot")))
        is_searched = before in ("-include", "-imacros") and not Path(flag).exists()
        flags.append(match[1] + move(match[2]) if match and is_path and not is_searched else flag)
    return options._replace(include_dirs=tuple(map(move, options.include_dirs)), flags=tuple(flags))


def _headers_at(given: str, top: Path, known: set[Path], revision: str) -> Iterator[Path]:
    """The file that a path names, or the headers under it, in the revision or in the tree."""
    path = Path(given).resolve()
    if not path.is_relative_to(top):
        raise InputError(f"{given}: lies outside the repository {top}")
    inner = path.relative_to(top)
    if inner in known and not path.is_dir():
        yield inner
    elif found := [p for p in known if p.suffix in HEADER_SUFFIXES and p.is_relative_to(inner)]:
        yield from found
    else:
        raise InputError(f"{given}: git has no header there, neither now nor at {revision}")


def _generated_files(
    top: Path, known: set[Path], headers: Sequence[Path], config: Config
) -> set[Path]:
    """The files that git ignores in the folders of includes. Both sides get today's."""
    folders = {top / header.parent for header in headers}
    for options in config.configurations.values():
        given = (*options.include_dirs, *(f.removeprefix("-I") for f in options.flags))
        paths = [Path(word).resolve() for word in given if Path(word).exists()]
        folders |= {path if path.is_dir() else path.parent for path in paths}
    inside = [str(folder) for folder in folders if folder.is_relative_to(top) and folder.is_dir()]
    return {p.relative_to(top) for found in Tree(inside).files.values() for p in found} - known


def _content(path: Path) -> bytes | None:
    if not path.is_file():
        return None
    with reading(path) as stream:
        return stream.read()


def _renamed(section: Section, folder: str, label: str) -> Section:
    """The row with the scratch folder of the old side called by its revision."""

    def moved(place: Place) -> Place:
        return place._replace(file=place.file.replace(folder, label))

    findings = tuple(
        finding._replace(
            place=moved(finding.place),
            message=finding.message.replace(folder, label),
            related=tuple(map(moved, finding.related)),
        )
        for finding in section.findings
    )
    return section._replace(subject=section.subject.replace(folder, label), findings=findings)

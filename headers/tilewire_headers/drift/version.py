"""One version of a header: its snapshot under each configuration, and the outline of its text."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tilewire.files import PathLike
from tilewire.report import Status
from tilewire_headers.drift.other_arms import covering_define_sets
from tilewire_headers.drift.other_targets import read_for
from tilewire_headers.drift.outline import outline_of
from tilewire_headers.drift.passage import Outline, identifier_of
from tilewire_headers.drift.snapshot import NamedValue, Snapshot, snapshot_of
from tilewire_headers.findings import HeaderFinding, Place, merge_configurations
from tilewire_headers.reader.header import CHeader, read_header
from tilewire_headers.reader.preprocess import COMMAND_LINE, load
from tilewire_headers.reader.tokens import digest, split
from tilewire_headers.reader.types import CRecord
from tilewire_headers.reading_findings import missing_includes, problem_finding, unread_arms
from tilewire_headers.toolchain.compiler import Options

_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
"""A path here, such as `/dev/stdin`, has no includes beside it, even if it leads to a file."""


class Version(NamedTuple):
    """A header under each configuration."""

    name: str
    snapshots: dict[str, Snapshot]
    unread: dict[str, NamedValue]
    """Hashes of the code that no configuration reads, which is all that a version 1 lock has."""
    read_problems: tuple[HeaderFinding, ...] = ()
    outline: Outline | None = None
    """None for a lock of version 1."""
    snapshot_for_build: Callable[[str, str], Snapshot | None] = lambda _configuration, _target: None
    """Takes a configuration and a build as `other_targets.read_for` does, and gives its snapshot.
    """
    other_arms: Callable[[str], tuple[str, ...]] = lambda _name: ()
    """Takes a varying name, and gives the sets of `-D`s that show all its other definitions."""
    borrowed_includes: tuple[str, ...] = ()
    """The includes of a header that came from a pipe. They were read from the working tree."""
    lock_version: int | None = None
    """The version of the format, if it was read from a lock."""
    unlocked_folders: tuple[str, ...] = ()
    """The folders with own copies of installed headers that an older lock does not hold."""

    def headers(self) -> dict[str, CHeader]:
        """The readings behind it, by configuration. A lock has none."""
        return {name: s.header for name, s in self.snapshots.items() if s.header}

    def names(self) -> list[str]:
        """Every name that it declares, under any configuration."""
        return sorted({name for snapshot in self.snapshots.values() for name in snapshot.places()})


def read_version(
    path: PathLike,
    configurations: Mapping[str, Options],
    *,
    data: bytes | None = None,
    plain_macros: Container[str] = (),
) -> Version:
    """Read a header under each configuration. `plain_macros` is as `CHeader` describes it."""
    text = load(path) if data is None else data
    headers = {name: read_header(path, o, data=text) for name, o in configurations.items()}

    def snapshot(header: CHeader) -> Snapshot:
        header.plain_macros = plain_macros
        return snapshot_of(header)

    snapshots = {name: snapshot(header) for name, header in headers.items()}
    name = next(iter(headers.values())).name
    outline = outline_of(list(headers.values()), _declared(snapshots.values()))

    @cache
    def snapshot_for_build(configuration: str, target: str) -> Snapshot | None:
        header = read_for(target, path, headers[configuration])
        return snapshot(header) if header else None

    @cache
    def other_arms(varying: str) -> tuple[str, ...]:
        def places_under(defines: str) -> set[Place]:
            return _places_of(varying, (snapshot_for_build(label, defines) for label in headers))

        choice, seen = outline.choices.get(varying), _places_of(varying, snapshots.values())
        return covering_define_sets(choice, seen, places_under) if choice else ()

    is_piped = not Path(path).is_file() or Path(path).absolute().parent in _STREAM_FOLDERS
    included = {file for h in headers.values() for file in h.source.project_files}
    included |= {passage.place.file for passage in outline.passages}
    return Version(
        name,
        snapshots,
        _unread(headers.values()),
        merge_configurations({label: _read_problems(header) for label, header in headers.items()}),
        outline,
        snapshot_for_build,
        other_arms,
        tuple(sorted(included - {name, "", COMMAND_LINE})) if is_piped else (),
    )


def _places_of(identifier: str, snapshots: Iterable[Snapshot | None]) -> set[Place]:
    """Where each snapshot has the declaration of an identifier."""
    places = (
        [place for name, place in snapshot.places().items() if identifier_of(name) == identifier]
        for snapshot in filter(None, snapshots)
    )
    return {min(found) for found in places if found}


def _unread(headers: Iterable[CHeader]) -> dict[str, NamedValue]:
    """A hash of the code under each `#if` directive that no configuration takes."""
    unread: dict[str, NamedValue] = {}
    for arm in unread_arms(list(headers)):
        earlier = unread.get(arm.directive, NamedValue("", arm.place))
        code = [str(earlier.value), *arm.outer, *split(" ".join(arm.lines.values()))]
        unread[arm.directive] = earlier._replace(value=digest(code))
    return unread


def _read_problems(header: CHeader) -> Iterator[HeaderFinding]:
    """Findings for what the reader could not read, as `diff` and `lock` report them."""
    yield from missing_includes(header)
    unparsed = {error.place for error in header.scope.unreadable.values()}
    for problem in header.problems():
        finding = problem_finding(problem)
        if problem.kind == "shadowed":
            yield finding._replace(status=Status.WARNING)  # a comparison fails if it is new
        elif problem.kind == "unreadable" and problem.place in unparsed:
            message = f"{problem.name} is compared only by its text: {problem.reason}"
            yield finding._replace(status=Status.WARNING, message=message)
        # With every include at hand, such a macro is an alias for something else, kept as text.
        elif header.missing_includes or problem.name not in header.unevaluated:
            yield finding


def _declared(snapshots: Iterable[Snapshot]) -> dict[Place, set[str | None]]:
    """The names that the snapshots hold for each line. None marks an unreadable declaration."""
    declared: dict[Place, set[str | None]] = {}
    for snapshot in snapshots:
        for name, place in _declarations(snapshot):
            declared.setdefault(place, set()).add(name)
    return declared


def _declarations(snapshot: Snapshot) -> Iterator[tuple[str | None, Place]]:
    for table in (snapshot.constants, snapshot.types, snapshot.layouts, snapshot.others):
        yield from ((name, item.place) for name, item in table.items())
    if header := snapshot.header:
        scope = header.scope
        yield from ((name, macro.place) for name, macro in header.macros.items())
        yield from ((name, constant.place) for name, constant in header.enumerators.items())
        for entities in (scope.definitions, scope.objects):
            yield from ((name, entity.declaration.place) for name, entity in entities.items())
        lost = [*scope.unreadable, *(rejected.declaration for rejected in header.unit.rejected)]
        yield from ((None, declaration.place) for declaration in lost)
        for ctype in scope.types.values():
            if isinstance(ctype, CRecord) and ctype.size_bytes is None and ctype.members:
                yield None, ctype.place

"""Run `tilewire check`: find the headers, and apply each kind of check to them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError, unknown_name
from tilewire.files import display_name, reading
from tilewire.protocol import protocol_of
from tilewire.report import Evidence, Status
from tilewire.revisions import at_revision
from tilewire_headers.check.aliases import alias_sections
from tilewire_headers.check.contracts import (
    AnyFamily,
    Contract,
    contracts_of,
    generated_contracts,
)
from tilewire_headers.check.header_sections import constants_section, function_sections
from tilewire_headers.check.partial import conditional_readings, pairs_section, partial_section
from tilewire_headers.check.reading import (
    Reading,
    ReadingPlan,
    identify,
    read_as_planned,
    reading_plans,
)
from tilewire_headers.check.revisions import FoundConstants, HeaderHistory, too_new
from tilewire_headers.check.structs import struct_sections
from tilewire_headers.check.targets import KernelBuilds, kernel_builds, with_targets
from tilewire_headers.check.unchecked import strictly, unchecked_sections
from tilewire_headers.check.unique import assignments, unique_sections
from tilewire_headers.config import Config, judge, stale_entries
from tilewire_headers.drift import LOCK_SUFFIX
from tilewire_headers.drift.pairs import check_pairing
from tilewire_headers.findings import Assignment, HeaderFinding, Place, Section, count
from tilewire_headers.reader import CHeader, read_header
from tilewire_headers.reader.preprocess import load
from tilewire_headers.toolchain.finder import SOURCE_SUFFIXES, FileIndex


def check_headers(
    paths: Sequence[str | os.PathLike[str]],
    families: Iterable[AnyFamily],
    config: Config | None = None,
) -> list[Section]:
    """Check the headers among `paths` (files or folders; by default those of the settings)."""
    config = config or Config()
    for options in config.configurations.values():
        options.command()  # a missing compiler is one error, and not one for each header
    run = _CheckRun([os.fspath(path) for path in paths or config.paths], families, config)
    sections = judge([*run.sections(), *run.not_given()], config)
    whole_project = not paths or sorted(run.paths) == sorted(config.paths)
    return sections + stale_entries(sections, config, None if whole_project else run.files())


class _BoundFile(NamedTuple):
    """A file to check against a contract. `data` is set if it has been read already."""

    path: str
    contract: Contract
    data: bytes | None = None


class _CheckRun:
    """One run of `check`: the files that were found, and what has been learnt from them."""

    def __init__(self, paths: Sequence[str], families: Iterable[AnyFamily], config: Config) -> None:
        self.paths, self.config = paths, config
        self.all_families = list(families)
        self.families = at_revision(self.all_families, config.revision)
        self.history = HeaderHistory(self.all_families, config.revision)
        self.facts = self.history.facts
        self.contracts = dict(self.history.contracts(config.revision))
        self.tree = FileIndex(path for path in paths if Path(path).is_dir())
        names = {*self.tree.files, *(Path(path).name for path in paths)}
        if any(name.startswith("tilewire_") for name in names):
            self.contracts |= generated_contracts(self.all_families, names)
        self.found: list[tuple[str, FoundConstants]] = []
        """For each header that was read: its contract's file name, and the constants in it."""
        self.bound_files: dict[Path, _BoundFile] = {}
        self.locked: dict[Path, str] = {}
        for name, found in self.tree.files.items():
            for path in map(str, found):
                self._add(path, name)
        for path in dict.fromkeys(path for path in paths if not Path(path).is_dir()):
            if not self._add(path, Path(path).name):
                self._add_by_contents(path)
        if not (self.bound_files or self.locked or config.pairings or config.unique):
            raise CannotCheckError(
                f"{', '.join(paths)}: no header here is bound by a schema or has a lock, "
                "so nothing was checked; see --schema and `tilewire lock`"
            )

    def files(self) -> list[str]:
        """The headers that are checked."""
        return [*(bound.path for bound in self.bound_files.values()), *self.locked.values()]

    def sections(self) -> Iterator[Section]:
        """The rows of the report."""
        # Every reading ends before the first proof begins, as Z3's objects are not for threads.
        with ThreadPoolExecutor(min(8, (os.cpu_count() or 1) + 1)) as pool:
            pending = [(t, self._start_reading(t, pool)) for t in self.bound_files.values()]
            if any(header.functions for t, _ in pending for _, header in t.contract.bindings):
                import tilewire_headers.check.functions  # noqa: F401 - loads Z3 while the compiler runs
        rows: list[Section] = []
        for bound, futures in pending:
            try:
                builds = [future.result() for future in futures]
                readings = [reading for group in builds for reading in group.readings]
                rows += with_targets(
                    self._check_bound_file(bound, readings), builds, bound.contract
                )
            except (InputError, CannotCheckError) as error:
                rows.append(_unreadable(bound.path, error))
        yield from self._with_hints(rows)
        yield from map(self._check_lock, self.locked.values())
        yield from pairs_section(self.history.pairs, [found for _, found in self.found])
        yield from self.history.skew_sections(self.found)
        yield from self._unknown_headers()
        for pairing in self.config.pairings:
            yield check_pairing(pairing, self.config.configurations, self.config.timeout_seconds)
        yield from self._uniqueness()

    def not_given(self) -> Iterator[Section]:
        """A row that names the headers which belong with the given ones and are not among them.

        It fails for a family that is required.
        """
        given = {
            t.contract.file_name for t in self.bound_files.values() if not t.contract.generated
        }
        by_name = {family.base_name: family for family in self.families if family.headers}
        findings = []
        for name in self.config.require:
            if name not in by_name:
                raise unknown_name("family with a header", name, by_name)
            # A built-in family's further headers are shared ones, which it does not require.
            headers = by_name[name].headers[: 1 if protocol_of(by_name[name]) else None]
            for file in sorted({header.file_name for header in headers} - given):
                message = f"{name} is required, and {file} is not among the paths"
                findings.append(
                    HeaderFinding("header-missing", name, Status.FAILS, Place(file), message)
                )
        found = [n for n, f in by_name.items() if any(h.file_name in given for h in f.headers)]
        present = {protocol_of(by_name[name]) for name in found}
        present |= {p for p, facts in self.facts.items() if given & facts.versions().keys()}
        absent = [n for n, f in by_name.items() if n not in found and protocol_of(f) in present]
        for family in (by_name[name] for name in found if not protocol_of(by_name[name])):
            files = sorted({header.file_name for header in family.headers} - given)
            absent += [f"{file} of {family.name}" for file in files]
        if findings or absent:
            yield Section(
                "not given",
                Evidence.ASSUMED,
                ", ".join(absent or self.config.require),
                tuple(findings),
            )

    def _add(self, path: str, name: str) -> bool:
        """Add a file that has a contract or a lock under its name. False if it has neither."""
        header = path.removesuffix(LOCK_SUFFIX)
        is_locked = _has_lock(header)
        if is_locked:
            self.locked.setdefault(Path(header).resolve(), header)
        if name in self.contracts:
            contract = self.history.with_binding(self.contracts[name])
            self.bound_files.setdefault(Path(path).absolute(), _BoundFile(path, contract))
        return is_locked or name in self.contracts

    def _add_by_contents(self, path: str) -> None:
        """Identify a named file by its contents. It is an error if nothing would check it."""
        data = load(path)
        if contract := identify(data, self.contracts.values()):
            self.bound_files[Path(path).absolute()] = _BoundFile(path, contract, data)
            return
        header = read_header(path, next(iter(self.config.configurations.values())), data=data)
        has_unique = any(assignments(prefix, [header]) for prefix in self.config.unique)
        if Path(path).resolve() not in self._paired_files() and not has_unique:
            cause = next((f" ({p.place}: {p.reason})" for p in header.constant_problems()), "")
            raise CannotCheckError(
                f"{header.name}: no schema binds this header and it has no lock{cause}; "
                "see --schema and `tilewire lock`"
            )

    def _paired_files(self) -> set[Path]:
        pairings = self.config.pairings
        return {Path(file).resolve() for pair in pairings for file in (pair.host, pair.device)}

    def _start_reading(
        self, bound: _BoundFile, pool: ThreadPoolExecutor
    ) -> list[Future[KernelBuilds]]:
        """Start reading a file under each configuration, in the pool's threads."""

        def read(plan: ReadingPlan) -> KernelBuilds:
            data = load(bound.path) if bound.data is None else bound.data
            reading = read_as_planned(plan, bound.path, data, bound.contract, self.tree)
            return kernel_builds(reading, bound.path, bound.contract, self.config.targets)

        return [
            pool.submit(read, plan)
            for plan in reading_plans(bound.contract, self.config.configurations)
        ]

    def _check_bound_file(
        self, bound: _BoundFile, readings: Sequence[Reading]
    ) -> Iterator[Section]:
        """The rows for one bound header."""
        contract, first = bound.contract, readings[0].header
        file = contract.file_name
        found: FoundConstants = first.all_constants
        extras = (
            []
            if contract.complete
            else conditional_readings(bound.path, readings, self.history.names(file))
        )
        found = {n: c for extra in extras for n, c in extra.visible.items()} | dict(found)
        version = self.history.version(file, found)
        excerpt = self._excerpt_sections(contract, first)
        if excerpt:
            contract = self.contracts[file]
        if excerpt or version.later:
            kept = {header for _, header in contract.bindings}
            readings = [
                r._replace(expected=r.expected.narrowed(kept, version.later)) for r in readings
            ]
        if contract.complete:
            section = constants_section(readings)
        else:
            optional = self.history.optional_names
            section, found = partial_section(readings, extras, version.constants, optional)
            section = section._replace(findings=section.findings + too_new(version, found))
        own = {
            n: c for n, c in found.items() if c.place.file == first.name and n not in first.guards
        }
        self.found.append((file, own))
        has_only_structs = readings[0].expected.layouts and not (
            section.checked or section.findings
        )
        rows = [] if has_only_structs else [section]
        rows += [*excerpt, *struct_sections(readings, self.config.targets)]
        rows += function_sections(readings, contract, self.config)
        rows += alias_sections(readings, bound.contract.aliases)
        families = {family.base_name for family, _ in contract.bindings}
        required = self.config.strict or not families.isdisjoint(self.config.require)
        yield from map(strictly, rows) if required else rows
        hidden = [Reading(" ".join(h.options.defines), h, readings[0].expected) for h in extras]
        yield from unchecked_sections([*readings, *hidden], contract, rows, required=required)

    def _excerpt_sections(self, contract: Contract, header: CHeader) -> list[Section]:
        """A warning for a header that has none of the functions which its protocol binds.

        Such a file is taken for an excerpt, and only its constants are checked.
        """
        schemas = self.contracts[contract.file_name].bindings
        functions = {name for _, h in contract.bindings[len(schemas) :] for name in h.functions}
        written = {token.text for token in header.source.tokens} | header.macros.keys()
        if not functions or not functions.isdisjoint(written):
            return []
        summary = f"it has none of the {count(len(functions), 'function')} that are bound in it"
        message = f"{summary}, so only its constants were checked"
        finding = HeaderFinding(
            "functions-absent", contract.file_name, Status.WARNING, Place(header.name), message
        )
        return [Section(f"{header.name}: bound functions", Evidence.COMPILED, summary, (finding,))]

    def _with_hints(self, rows: Sequence[Section]) -> Sequence[Section]:
        """Name the nearest revision in each row of constants that fails."""
        failed = [r for r in rows if r.status is Status.FAILS and r.subject.endswith(": constants")]
        hint = self.history.hint(self.found) if failed else ""
        return [
            r._replace(summary=f"{r.summary}; {hint}") if hint and r in failed else r for r in rows
        ]

    def _unknown_headers(self) -> list[Section]:
        """A warning for each `*_protocol.h` in the folders that nothing checked."""
        checked = {Path(path).resolve() for path in self.files()}
        checked |= self._paired_files()
        message = "no schema binds it and it has no lock, so it was not checked"
        findings = tuple(
            HeaderFinding(
                "header-unknown", name, Status.WARNING, Place(str(path)), f"{name}: {message}"
            )
            for name, paths in self.tree.files.items()
            if name.endswith("_protocol.h")
            for path in paths
            if path.resolve() not in checked
        )
        summary = ", ".join(finding.name for finding in findings)
        return [Section("unknown headers", Evidence.ASSUMED, summary, findings)] if findings else []

    def _check_lock(self, header: str) -> Section:
        from tilewire_headers.drift.lock import check_lock

        lock = header + LOCK_SUFFIX
        if not Path(header).exists():
            finding = HeaderFinding(
                "header-missing",
                header,
                Status.FAILS,
                Place(lock),
                f"{header} is locked, and is gone",
            )
            return Section(f"{header}: lock", Evidence.COMPILED, "the header is gone", (finding,))
        try:
            return check_lock(header, lock, self.config)
        except (InputError, CannotCheckError) as error:
            return _unreadable(header, error)

    def _uniqueness(self) -> Iterator[Section]:
        """The rows about numbers that must be unique: each protocol's own, and the settings'."""
        for protocol, facts in self.facts.items():
            files = {*facts.versions(), *contracts_of(filter(protocol.owns, self.families))}
            declared = [
                Assignment(c.name, c.value, c.place)
                for file, found in self.found
                if file in files
                for c in found.values()
            ]
            yield from facts.check_headers(self.families, declared)
        if self.config.unique:
            named = [path for path in self.paths if path != "-" and not Path(path).is_dir()]
            listed = [
                str(p)
                for name, found in self.tree.files.items()
                for p in found
                if name.endswith(SOURCE_SUFFIXES)
            ]
            yield from unique_sections([*named, *listed], self.config)


def _has_lock(header: str) -> bool:
    """Whether a header has a tilewire lock beside it.

    Other tools' files end in `.lock` too, so the content decides. Beside a C file, any lock counts,
    so that a damaged one is reported.
    """
    lock = Path(header + LOCK_SUFFIX)
    if not lock.is_file():
        return False
    with reading(lock) as stream:
        return Path(header).suffix in SOURCE_SUFFIXES or b'"tilewire-lock"' in stream.read(200)


def _unreadable(path: str, error: Exception) -> Section:
    name = display_name(path)
    message = str(error).removeprefix(f"{name}: ")
    finding = HeaderFinding("unreadable", Path(name).name, Status.UNCHECKED, Place(name), message)
    return Section(name, Evidence.COMPILED, "could not be read", (finding,))

"""The whole of `tilewire check`: which headers there are, and each kind of check on them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError, unknown_name
from tilewire.files import display_name, reading
from tilewire.protocol import protocol_of
from tilewire.report import Evidence, Status
from tilewire_headers.check.contracts import (
    AnyFamily,
    Contract,
    at_revision,
    contracts_of,
    generated_contracts,
    other_revisions,
)
from tilewire_headers.check.facts import header_facts
from tilewire_headers.check.partial import pairs_section, partial_section
from tilewire_headers.check.reading import Plan, Reading, carry_out, identify, plans
from tilewire_headers.check.unique import unique_sections
from tilewire_headers.check.whole import constants_section, function_sections
from tilewire_headers.config import Config, judge, stale_entries
from tilewire_headers.drift import LOCK_SUFFIX
from tilewire_headers.drift.pairs import check_pairing
from tilewire_headers.findings import Assignment, Finding, Place, Section
from tilewire_headers.reader import read_header
from tilewire_headers.reader.header import Constant
from tilewire_headers.reader.preprocess import load
from tilewire_headers.toolchain.finder import Tree


def check_headers(
    paths: Sequence[str | os.PathLike[str]],
    families: Iterable[AnyFamily],
    config: Config | None = None,
) -> list[Section]:
    """Check the headers among `paths` (files or folders; by default those of the settings)."""
    config = config or Config()
    for options in config.configurations.values():
        options.command()
    run = Run([os.fspath(path) for path in paths or config.paths], families, config)
    sections = judge([*run.sections(), *run.not_given()], config)
    whole_project = not paths or sorted(run.paths) == sorted(config.paths)
    return sections + stale_entries(sections, config, None if whole_project else run.files())


class _Target(NamedTuple):
    path: str
    contract: Contract
    data: bytes | None = None


class Run:
    """One check of some paths."""

    def __init__(self, paths: Sequence[str], families: Iterable[AnyFamily], config: Config) -> None:
        self.paths, self.config = paths, config
        self.facts = header_facts()
        self.transcribed = {n: t for f in self.facts.values() for n, t in f.constants().items()}
        self.pairs = [pair for facts in self.facts.values() for pair in facts.pairs()]
        self.all_families = list(families)
        self.families = at_revision(self.all_families, config.revision)
        self.contracts = {file: Contract(file) for file in self.transcribed}
        self.contracts |= contracts_of(self.families)
        self.tree = Tree(path for path in paths if Path(path).is_dir())
        names = {*self.tree.files, *(Path(path).name for path in paths)}
        if any(name.startswith("tilewire_") for name in names):
            self.contracts |= generated_contracts(self.all_families, names)
        self.constants: dict[str, list[Constant]] = {}
        self.declared: dict[str, list[Constant]] = {}
        """The same constants, by the file name of their header's contract."""
        self.targets: dict[Path, _Target] = {}
        self.locked: dict[Path, str] = {}
        for name, found in self.tree.files.items():
            for path in map(str, found):
                self._add(path, name)
        for path in dict.fromkeys(path for path in paths if not Path(path).is_dir()):
            if not self._add(path, Path(path).name):
                self._add_stranger(path)
        if not (self.targets or self.locked or config.pairings or config.unique):
            raise CannotCheckError(
                f"{', '.join(paths)}: no header here is bound by a schema or has a lock, "
                "so nothing was checked; see --schema and `tilewire lock`"
            )

    def files(self) -> list[str]:
        """The headers that are checked."""
        return [*(target.path for target in self.targets.values()), *self.locked.values()]

    def sections(self) -> Iterator[Section]:
        """The rows of the report."""
        # Every reading ends before the first proof begins, as Z3's objects are not for threads.
        with ThreadPoolExecutor(min(8, (os.cpu_count() or 1) + 1)) as pool:
            pending = [(t, self._start(t, pool)) for t in self.targets.values()]
            if any(header.functions for t, _ in pending for _, header in t.contract.bindings):
                import tilewire_headers.check.functions  # noqa: F401 - loads Z3 while the compiler runs
        for target, futures in pending:
            try:
                yield from self._check(target, [future.result() for future in futures])
            except (InputError, CannotCheckError) as error:
                yield _unreadable(target.path, error)
        yield from map(self._check_lock, self.locked.values())
        yield from pairs_section(self.pairs, self.constants)
        for pairing in self.config.pairings:
            yield check_pairing(pairing, self.config.configurations)
        yield from self._uniqueness()

    def not_given(self) -> Iterator[Section]:
        """A row for the families whose protocol has headers here, but not theirs."""
        given = {t.contract.file_name for t in self.targets.values() if not t.contract.generated}
        by_name = {family.base_name: family for family in self.families if family.headers}
        findings = []
        for name in self.config.require:
            if name not in by_name:
                raise unknown_name("family with a header", name, by_name)
            file = by_name[name].headers[0].file_name
            if file not in given:
                message = f"{name} is required, and {file} is not among the paths"
                findings.append(Finding("header-missing", name, Status.FAILS, Place(file), message))
        found = [n for n, f in by_name.items() if any(h.file_name in given for h in f.headers)]
        present = {protocol_of(by_name[name]) for name in found}
        present |= {p for p, facts in self.facts.items() if given & facts.constants().keys()}
        absent = [n for n, f in by_name.items() if n not in found and protocol_of(f) in present]
        if findings or absent:
            yield Section(
                "not given",
                Evidence.ASSUMED,
                ", ".join(absent or self.config.require),
                tuple(findings),
            )

    def _add(self, path: str, name: str) -> bool:
        """Take a file by its name. False if nothing is known of it."""
        header = path.removesuffix(LOCK_SUFFIX)
        is_locked = _has_lock(header)
        if is_locked:
            self.locked.setdefault(Path(header).resolve(), header)
        if name in self.contracts:
            self.targets.setdefault(Path(path).absolute(), _Target(path, self.contracts[name]))
        return is_locked or name in self.contracts

    def _add_stranger(self, path: str) -> None:
        """A file that is asked for by name must be checked somehow, or be an error."""
        data = load(path)
        if contract := identify(data, self.contracts.values()):
            self.targets[Path(path).absolute()] = _Target(path, contract, data)
            return
        paired = {Path(p).resolve() for pairing in self.config.pairings for p in pairing[:2]}
        header = read_header(path, next(iter(self.config.configurations.values())), data=data)
        if Path(path).resolve() not in paired and not any(
            n.startswith(tuple(self.config.unique)) for n in header.constants
        ):
            cause = next((f" ({p.place}: {p.reason})" for p in header.constant_problems()), "")
            raise CannotCheckError(
                f"{header.name}: no schema binds this header and it has no lock{cause}; "
                "see --schema and `tilewire lock`"
            )

    def _start(self, target: _Target, pool: ThreadPoolExecutor) -> list[Future[Reading]]:
        def read(plan: Plan) -> Reading:
            data = load(target.path) if target.data is None else target.data
            return carry_out(plan, target.path, data, target.contract, self.tree)

        return [
            pool.submit(read, plan) for plan in plans(target.contract, self.config.configurations)
        ]

    def _check(self, target: _Target, readings: Sequence[Reading]) -> Iterator[Section]:
        contract, first = target.contract, readings[0].header
        found: Mapping[str, Constant] = first.visible
        if contract.complete:
            yield self._with_hint(constants_section(readings), contract, readings[0])
        else:
            transcribed = self.transcribed.get(contract.file_name, {})
            section, found = partial_section(
                target.path, readings, transcribed, self._optional_names()
            )
            yield section
        for name, constant in found.items():
            if constant.place.file == first.name:
                self.constants.setdefault(name, []).append(constant)
                self.declared.setdefault(contract.file_name, []).append(constant)
        yield from function_sections(readings, contract, self.config)

    def _with_hint(self, section: Section, contract: Contract, first: Reading) -> Section:
        """Say so if the header's constants are those of another revision."""
        if section.status is not Status.FAILS:
            return section
        found = {name: constant.value for name, constant in first.header.constants.items()}
        for revision, contracts in other_revisions(self.all_families, self.config.revision):
            other = contracts.get(contract.file_name, Contract(contract.file_name))
            if found == {
                n: c.value for n, c in next(iter(other.expected.values())).constants.items()
            }:
                hint = f"pass --revision {revision}" if revision else "drop --revision"
                return section._replace(
                    summary=f"{section.summary}; all equal another revision's: {hint}"
                )
        return section

    def _optional_names(self) -> set[str]:
        """The host's names for device constants that the chosen revision does not have."""
        whole = [contract for contract in self.contracts.values() if contract.complete]
        device = set().union(*self.transcribed.values(), *(c.names() for c in whole))
        return {host for name, host in self.pairs if name not in device}

    def _check_lock(self, header: str) -> Section:
        from tilewire_headers.drift.lock import check_lock

        lock = header + LOCK_SUFFIX
        if not Path(header).exists():
            finding = Finding(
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
        for protocol, facts in self.facts.items():
            files = {*facts.constants(), *contracts_of(filter(protocol.owns, self.families))}
            declared = [
                Assignment(c.name, c.value, c.place)
                for file, constants in self.declared.items()
                if file in files
                for c in constants
            ]
            yield from facts.check_headers(self.families, declared)
        if self.config.unique:
            named = [path for path in self.paths if path != "-" and not Path(path).is_dir()]
            listed = [
                str(p)
                for name, found in self.tree.files.items()
                for p in found
                if name.endswith((".h", ".c"))
            ]
            yield from unique_sections([*named, *listed], self.config)


def _has_lock(header: str) -> bool:
    """Other tools' files end in `.lock` too. Beside a C file, even a damaged one counts."""
    lock = Path(header + LOCK_SUFFIX)
    if not lock.is_file():
        return False
    with reading(lock) as stream:
        return Path(header).suffix in (".h", ".c") or b'"tilewire-lock"' in stream.read(200)


def _unreadable(path: str, error: Exception) -> Section:
    name = display_name(path)
    message = str(error).removeprefix(f"{name}: ")
    finding = Finding("unreadable", Path(name).name, Status.UNCHECKED, Place(name), message)
    return Section(name, Evidence.COMPILED, "could not be read", (finding,))

"""The settings of the header commands: the project's `check` table, plus the command line.

It also applies those settings to a report, by marking accepted findings and enforcing `strict`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import InputError
from tilewire.report import Evidence, Status
from tilewire.settings import ProjectSettings
from tilewire_headers.findings import HeaderFinding, Place, Section, count
from tilewire_headers.toolchain.compiler import Options
from tilewire_headers.toolchain.database import Database, read_database
from tilewire_headers.toolchain.targets import HOST, check_target

DEFAULT = "default"

_COMPILE_KEYS = ("include", "define", "flags", "compiler", "language")
_KEYS = (
    *_COMPILE_KEYS,
    *("paths", "compile_commands", "configurations", "revision", "require", "targets"),
    *("strict", "timeout", "pairs", "unique", "accept"),
)


class Acceptance(NamedTuple):
    """Findings that a project has decided to live with. `rule` and `name` may hold `*` and `?`."""

    rule: str
    name: str
    reason: str
    file: str | None = None
    value: int | None = None

    def covers(self, finding: HeaderFinding) -> bool:
        """Whether this entry is for that finding."""
        return (
            _matches(self.rule, finding.rule)
            and _matches(self.name, finding.name)
            and self.is_for(finding.place.file)
            and self.value in (None, (finding.facts or {}).get("found"))
        )

    def is_for(self, file: str) -> bool:
        """Whether this entry applies to a file. One that names no file applies to all."""
        return self.file is None or Path(file).absolute().match(self.file)


class Pairing(NamedTuple):
    """Two headers that state the same numbers under different names."""

    host: str
    device: str
    names: Sequence[tuple[str, str]] = ()
    prefixes: tuple[str, str] | None = None


class Config(NamedTuple):
    """Everything that tells a header command how to read headers and how to judge findings."""

    configurations: Mapping[str, Options] = {DEFAULT: Options()}
    paths: Sequence[str] = ()
    revision: str | None = None
    require: Sequence[str] = ()
    """The families whose headers must be among the paths."""
    strict: bool = False
    timeout_seconds: float = 20.0
    pairings: Sequence[Pairing] = ()
    unique: Sequence[str] = ()
    """Prefixes of constants, such as opcodes, of which no two may be equal."""
    accepted: Sequence[Acceptance] = ()
    source: str = "the settings"
    hazards: bool = True
    targets: Sequence[str] = ()
    """The targets that the user asked for. `configurations` has an entry for each of them."""
    dropped_flags: tuple[HeaderFinding, ...] = ()
    """The flags of a compilation database that were not used, though they may matter."""

    def accepts(self, finding: HeaderFinding) -> bool:
        """Whether an `accept` entry covers a finding."""
        return any(entry.covers(finding) for entry in self.accepted)


def load_config(
    settings: ProjectSettings,
    given: Options,
    compile_commands: str | None = None,
    targets: Sequence[str] = (),
) -> Config:
    """Read the settings' `check` table. The other arguments come from the command line."""
    table = settings.table("check").only(_KEYS)
    timeout = table.values.get("timeout", Config().timeout_seconds)
    if type(timeout) not in (int, float) or not 0 < timeout <= 86400:
        raise table.error("timeout", "expected a number of seconds, up to 86400")
    if not isinstance(strict := table.values.get("strict", False), bool):
        raise table.error("strict", "expected true or false")
    if compile_commands is None and (listed := _string(table, "compile_commands")):
        compile_commands = _path(table, listed)
    targets = tuple(dict.fromkeys(targets or _targets(table)))
    database = read_database(compile_commands) if compile_commands else None
    return Config(
        for_targets(_configurations(table, given, database), targets),
        [_path(table, path) for path in table.strings("paths")],
        _string(table, "revision"),
        table.strings("require"),
        strict,
        timeout,
        [_pairing(entry) for entry in _entries(table, "pairs")],
        table.strings("unique"),
        [_acceptance(entry) for entry in _entries(table, "accept")],
        _path(table, table.source.name) if table.source else Config().source,
        targets=targets,
        dropped_flags=tuple(_dropped_flags(database, [*table.strings("flags"), *given.flags]))
        if database
        else (),
    )


def for_targets(
    configurations: Mapping[str, Options], targets: Sequence[str]
) -> dict[str, Options]:
    """A copy of each configuration for each target, under a label such as `debug, rv32`.

    A configuration for the host keeps its own name.
    """
    found: dict[str, Options] = {}
    for target in targets or [HOST]:
        for name, options in configurations.items():
            if target == HOST:
                found[name] = options
            elif (moved := options._replace(target=check_target(target))) not in found.values():
                found[target if name == DEFAULT else f"{name}, {target}"] = moved
    return found


def judge(sections: Iterable[Section], config: Config) -> list[Section]:
    """Mark the accepted findings, and under `strict` make warnings and skipped pairs fail."""

    def apply_settings(finding: HeaderFinding) -> HeaderFinding:
        if entry := next((entry for entry in config.accepted if entry.covers(finding)), None):
            return finding._replace(accepted=entry.reason)
        fails = config.strict and (
            finding.status is Status.WARNING or finding.rule == "pair-skipped"
        )
        return finding._replace(status=Status.FAILS) if fails else finding

    if config.dropped_flags:
        summary = f"{count(len(config.dropped_flags), 'flag')} not used"
        sections = list(sections)
        # As a row of its own, a warning would count as something that was checked and held.
        if any(section.status is not Status.SKIPPED for section in sections):
            sections.append(
                Section("compile commands", Evidence.ASSUMED, summary, config.dropped_flags)
            )
    return [s._replace(findings=tuple(map(apply_settings, s.findings))) for s in sections]


def stale_entries(
    sections: Sequence[Section], config: Config, files: Sequence[str] | None
) -> list[Section]:
    """A row that fails each `accept` entry which matches no finding.

    If only some `files` were checked, the entries that are for other files are left out.
    """
    findings = [finding for section in sections for finding in section.findings]
    applicable = [
        entry for entry in config.accepted if files is None or any(map(entry.is_for, files))
    ]
    stale = tuple(
        HeaderFinding(
            "stale-acceptance",
            entry.name,
            Status.FAILS,
            Place(config.source),
            f"{entry.rule} is accepted for {entry.name}, but there is no such finding; "
            "remove the entry",
        )
        for entry in applicable
        if not any(map(entry.covers, findings))
    )
    summary = f"{count(len(applicable), 'finding')} accepted, {len(stale)} stale"
    return [Section("accepted findings", Evidence.ASSUMED, summary, stale)] if applicable else []


def _configurations(
    table: ProjectSettings, given: Options, database: Database | None
) -> dict[str, Options]:
    base = _options(table)
    named = table.table("configurations")
    found = {name: _options(named.table(name).only(_COMPILE_KEYS)) for name in named.values}
    if database:
        found |= database.configurations
    found = found or {DEFAULT: Options()}
    return {name: base.plus(options).plus(given) for name, options in found.items()}


def _dropped_flags(database: Database, given: Sequence[str]) -> Iterator[HeaderFinding]:
    """A warning for each flag of the database that was not used and that the user did not pass."""
    for flag, entry in database.dropped.items():
        if flag in given:
            continue
        message = (
            f"{flag}, of {entry}, is not used; if a header depends on it, pass it with --cflag"
        )
        yield HeaderFinding("flag-dropped", flag, Status.WARNING, Place(database.file), message)


def _targets(table: ProjectSettings) -> list[str]:
    try:
        return [check_target(name) for name in table.strings("targets")]
    except InputError as error:
        raise table.error(
            "targets", "expected a list of host, rv32 or compilers' triples"
        ) from error


def _options(table: ProjectSettings) -> Options:
    if (language := _string(table, "language")) not in (None, "c", "c++"):
        raise table.error("language", 'expected "c" or "c++"')
    return Options(
        tuple(_path(table, folder) for folder in table.strings("include")),
        tuple(table.strings("define")),
        tuple(table.strings("flags")),
        _string(table, "compiler"),
        language=language,
    )


def _pairing(table: ProjectSettings) -> Pairing:
    table.only(Pairing._fields)
    names, prefixes = table.table("names").values, table.strings("prefixes")
    if not all(isinstance(name, str) for name in names.values()):
        raise table.error("names", 'expected HOST_NAME = "deviceName"')
    if len(prefixes) not in (0, 2) or not (names or prefixes):
        raise table.error("prefixes", "expected the host's and the device's, or else `names`")
    host, device = (_path(table, _required(table, key)) for key in ("host", "device"))
    return Pairing(
        host, device, list(names.items()), (prefixes[0], prefixes[1]) if prefixes else None
    )


def _acceptance(table: ProjectSettings) -> Acceptance:
    table.only(Acceptance._fields)
    rule, name, reason = (_required(table, key) for key in ("rule", "name", "reason"))
    value = table.values.get("value")
    # Without the value, an accepted change would also hide every later one.
    is_one_constant = _matches(rule, "constant-changed") and not {"*", "?"} & set(name)
    if type(value) is not int and (value is not None or is_one_constant):
        raise table.error("value", "expected the integer that is accepted")
    return Acceptance(rule, name, reason, _string(table, "file") or None, value)


def _matches(pattern: str, text: str) -> bool:
    """Match a pattern with `*` and `?`. Brackets are plain text, as in `slots[0].op`."""
    return fnmatchcase(text, pattern.replace("[", "[[]"))


def _entries(table: ProjectSettings, key: str) -> list[ProjectSettings]:
    entries = table.values.get(key, [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise table.error(key, "expected a list of tables")
    return [
        ProjectSettings(e, table.source, f"{table.prefix}{key}[{n}].")
        for n, e in enumerate(entries)
    ]


def _string(table: ProjectSettings, key: str) -> str | None:
    value = table.values.get(key)
    if value is not None and not isinstance(value, str):
        raise table.error(key, "expected a string")
    return value


def _required(table: ProjectSettings, key: str) -> str:
    if not (value := (_string(table, key) or "").strip()):
        raise table.error(key, "is required")
    return value


def _path(table: ProjectSettings, relative: str) -> str:
    path = table.path(relative)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

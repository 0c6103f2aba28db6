"""Check that no two constants with a given prefix, such as a set of opcodes, are equal."""

from collections.abc import Iterator, Sequence

from tilewire.report import Evidence, Status
from tilewire_headers.check.constants import repeats, wire_value
from tilewire_headers.config import Config
from tilewire_headers.findings import (
    Assignment,
    HeaderFinding,
    Place,
    Section,
    count,
    merge_configurations,
)
from tilewire_headers.reader import CHeader, read_header
from tilewire_headers.reader.preprocess import load
from tilewire_headers.reading_findings import arm_findings, problem_finding, unread_arms


def unique_sections(paths: Sequence[str], config: Config) -> Iterator[Section]:
    """A row for each prefix, over those of the files that mention it."""
    contents = {path: load(path) for path in paths}
    for prefix in config.unique:
        files = [
            {name: read_header(path, o, data=data) for name, o in config.configurations.items()}
            for path, data in contents.items()
            if prefix.rpartition("::")[2].encode() in data
        ]
        by_configuration = {name: [file[name] for file in files] for name in config.configurations}
        findings = merge_configurations(
            {n: _findings(prefix, h) for n, h in by_configuration.items()}
        )
        for arm in (arm for file in files for arm in unread_arms(file.values())):
            if any(name.startswith(prefix) and arm.declares(name) for name in arm.names()):
                findings += tuple(arm_findings([arm]))
        names = {
            c.name for headers in by_configuration.values() for c in assignments(prefix, headers)
        }
        if not names:
            message = f"no constant starts with {prefix}"
            findings += (
                HeaderFinding("empty", prefix, Status.UNCHECKED, Place(config.source), message),
            )
        summary = f"{count(len(names), 'constant')} in {count(len(files), 'file')}"
        yield Section(
            f"{prefix}*: unique", Evidence.COMPILED, summary, findings, tuple(sorted(names))
        )


def _has_prefix(name: str, prefix: str) -> bool:
    """Whether a name starts with the prefix, with or without its C++ scope."""
    return name.startswith(prefix) or name.rpartition("::")[2].startswith(prefix)


def assignments(prefix: str, headers: Sequence[CHeader]) -> list[Assignment]:
    """The constants with a prefix that these files themselves declare."""
    return [
        Assignment(name, wire_value(constant.value), constant.place)
        for header in headers
        for name, constant in sorted(header.all_constants.items(), key=lambda item: item[1].place)
        if constant.place.file == header.name and _has_prefix(name, prefix)
    ]


def _findings(prefix: str, headers: Sequence[CHeader]) -> Iterator[HeaderFinding]:
    yield from repeats(assignments(prefix, headers))
    for header in headers:
        lost = {
            r.place
            for r in header.unit.rejected
            if any(t.text.startswith(prefix) for t in r.declaration.enumerators())
        }
        for problem in header.constant_problems():
            if _has_prefix(problem.name, prefix) or problem.place in lost:
                yield problem_finding(problem)

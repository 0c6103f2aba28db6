"""The report's rows for the constants of a fully bound header, and for any bound functions."""

from collections.abc import Iterator, Sequence

from tilewire.report import Evidence, Status
from tilewire_headers.check.constants import compare_values, unbound
from tilewire_headers.check.contracts import Contract
from tilewire_headers.check.dependencies import problems_of, undecided_arms
from tilewire_headers.check.reading import Reading, configurations_note
from tilewire_headers.check.recorded import (
    constants_summary,
    hazards_summary,
    recording_of,
)
from tilewire_headers.check.recorded_forms import at_the_edit, form_findings
from tilewire_headers.config import Config
from tilewire_headers.findings import HeaderFinding, Place, Section, count, merge_configurations
from tilewire_headers.reader.traits import UNBRACKETED, is_unbracketed
from tilewire_headers.reading_findings import (
    arm_findings,
    missing_includes,
    problem_finding,
    unread_arms,
    unskipped_findings,
)


def constants_section(readings: Sequence[Reading]) -> Section:
    """The row for a fully bound header's constants: none may differ, be missing or be unknown."""
    findings = merge_configurations({r.label: _constant_findings(r) for r in readings})
    headers = [reading.header for reading in readings]
    findings += (*arm_findings(unread_arms(headers)), *unskipped_findings(headers))
    names = {name for reading in readings for name in reading.expected.constants}
    equal = sorted(names - {f.name for f in findings if f.status is not Status.WARNING})
    summary = constants_summary(len(equal), len(names)) + configurations_note(readings)
    return Section(
        f"{readings[0].header.name}: constants", Evidence.COMPILED, summary, findings, tuple(equal)
    )


def function_sections(
    readings: Sequence[Reading], contract: Contract, config: Config
) -> list[Section]:
    """The rows for a header's bound functions and for their hazards."""
    name = readings[0].header.name
    bound = {function for reading in readings for function in reading.expected.functions}
    if not bound:
        return []
    from tilewire_headers.check.functions import FunctionChecker

    recording, seeks_hazards = (
        recording_of(contract.file_name),
        config.hazards and not contract.generated,
    )
    checker = FunctionChecker(config.timeout_seconds, hazards=seeks_hazards)
    findings = merge_configurations(
        {
            label: [
                at_the_edit(finding, header, recording)
                for part in (expected, *expected.overridden)
                for finding in checker.check(header, part)
            ]
            for label, header, expected in readings
        }
    )
    if recording:
        findings += merge_configurations(
            {r.label: form_findings(r.header, recording) for r in readings}
        )
    if not contract.complete:
        findings += tuple(dict.fromkeys(_threats_to_proofs(readings, contract)))
    proved = tuple(sorted(bound - {f.name for f in findings if f.status is not Status.HOLDS}))
    ran = (
        f"not run: {checker.not_run}"
        if checker.not_run and not checker.calls
        else f"{checker.calls:,} compiled calls compared"
    )
    note = configurations_note(readings)
    summary = f"{len(proved)} of {count(len(bound), 'function')} proved{note}; {ran}"
    hazards = tuple(sorted(checker.hazards.values(), key=lambda finding: finding.place))
    found = hazards_summary(len(hazards))
    rows = [Section(f"{name}: functions", Evidence.PROVED, summary, findings, proved)]
    if seeks_hazards:
        rows.append(Section(f"{name}: hazards", Evidence.PROVED, found, hazards, proved))
    return rows


def _threats_to_proofs(readings: Sequence[Reading], contract: Contract) -> Iterator[HeaderFinding]:
    """The macros and unread arms that could void a proof in a partly bound header."""
    headers = [reading.header for reading in readings]
    for _, binding in contract.bindings:
        for name in (name for name in binding.functions if name in headers[0].functions):
            yield from (f for f in problems_of(headers[0], name) if f.rule == "shadowed")
            if binding.evidence is not Evidence.TRANSCRIBED:
                yield from undecided_arms(headers, binding, name)


def _constant_findings(reading: Reading) -> Iterator[HeaderFinding]:
    """Every finding about the constants of a fully bound header under one configuration."""
    _, header, expected = reading
    yield from missing_includes(header)
    problems = [
        p for p in header.problems() if p.name not in expected.functions or p.kind != "unreadable"
    ]
    yield from map(problem_finding, problems)
    constants = header.all_constants
    found = {name: (c.value, c.place) for name, c in constants.items()}
    lost = {p.name for p in problems if p.kind == "unreadable"}
    lost = lost.union(*(rejected.declaration.names for rejected in header.unit.rejected))
    wanted = {n: c for n, c in expected.constants.items() if n in found or n not in lost}
    for finding in compare_values(found, wanted, Place(header.name), expected.wide_masks):
        if finding.name in header.macros and finding.name not in found:
            message = finding.message.replace("is missing", "is no longer an integer", 1)
            finding = finding._replace(place=header.macros[finding.name].place, message=message)
        yield finding
    for name, constant in constants.items():
        if constant.place.file != header.name or name in header.guards:
            continue
        if name not in expected.constants:
            yield unbound(name, constant.value, constant.place)
        elif constant.kind == "macro" and is_unbracketed(header.macros[name].expansion or ()):
            message = f"{name} has {UNBRACKETED}, so an expression that uses it may split it"
            yield HeaderFinding("unbracketed", name, Status.WARNING, constant.place, message)

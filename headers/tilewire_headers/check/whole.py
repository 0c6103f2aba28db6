"""A header that the schemas claim whole: nothing in it may differ, be missing or be unknown."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from tilewire.claims import Evidence, Status
from tilewire_headers.check.constants import compare_values, unbound
from tilewire_headers.check.contracts import Contract
from tilewire_headers.check.reading import Reading
from tilewire_headers.check.recorded import (
    Recording,
    constants_summary,
    hazards_summary,
    recording_of,
)
from tilewire_headers.config import Config
from tilewire_headers.findings import Finding, Place, Section, count, merge_configurations
from tilewire_headers.reader.fingerprint import line_digests
from tilewire_headers.reader.header import CHeader
from tilewire_headers.troubles import arm_findings, missing_includes, problem_finding, unread_arms


def constants_section(readings: Sequence[Reading]) -> Section:
    """Its constants, and whatever in it could not be read."""
    findings = merge_configurations({r.label: _constant_findings(r) for r in readings})
    findings += tuple(arm_findings(unread_arms([reading.header for reading in readings])))
    names = {name for reading in readings for name in reading.expected.constants}
    equal = sorted(names - {finding.name for finding in findings})
    summary = constants_summary(len(equal), len(names)) + _under(readings)
    return Section(
        f"{readings[0].header.name}: constants", Evidence.COMPILED, summary, findings, tuple(equal)
    )


def function_sections(
    readings: Sequence[Reading], contract: Contract, config: Config
) -> list[Section]:
    """Its functions and their hazards. In a partly bound file, the others are only listed."""
    name = readings[0].header.name
    bound = {function for reading in readings for function in reading.expected.functions}
    loose = merge_configurations({r.label: _unbound_functions(r, contract) for r in readings})
    if not bound:
        summary = f"{count(len(loose), 'function')} not checked, for want of a counterpart"
        return (
            [Section(f"{name}: functions", Evidence.TRANSCRIBED, summary, loose)] if loose else []
        )
    from tilewire_headers.check.functions import FunctionChecker

    recording, search = recording_of(contract.file_name), config.hazards and not contract.generated
    checker = FunctionChecker(config.timeout_seconds, hazards=search)
    findings = merge_configurations(
        {
            label: [_at_the_edit(f, header, recording) for f in checker.check(header, expected)]
            for label, header, expected in readings
        }
    )
    findings += merge_configurations({r.label: _narrowed(r.header, recording) for r in readings})
    proved = tuple(sorted(bound - {f.name for f in findings if f.status is not Status.HOLDS}))
    ran = (
        f"not run: {checker.not_run}"
        if checker.not_run
        else f"{checker.calls:,} compiled calls compared"
    )
    summary = f"{len(proved)} of {count(len(bound), 'function')} proved{_under(readings)}; {ran}"
    hazards = tuple(sorted(checker.hazards.values(), key=lambda finding: finding.place))
    found = hazards_summary(len(hazards))
    return [
        Section(f"{name}: functions", Evidence.PROVED, summary, findings + loose, proved),
        *([Section(f"{name}: hazards", Evidence.PROVED, found, hazards, proved)] if search else []),
    ]


def _under(readings: Sequence[Reading]) -> str:
    return f" in {len(readings)} configurations" if len(readings) > 1 else ""


def _constant_findings(reading: Reading) -> Iterator[Finding]:
    _, header, expected = reading
    yield from missing_includes(header)
    problems = [
        p for p in header.problems() if p.name not in expected.functions or p.kind != "unreadable"
    ]
    yield from map(problem_finding, problems)
    constants = header.variables | header.visible
    found = {name: (c.value, c.place) for name, c in constants.items()}
    lost = {p.name for p in problems if p.kind == "unreadable"}
    lost = lost.union(*(rejected.declaration.names for rejected in header.unit.rejected))
    wanted = {n: c for n, c in expected.constants.items() if n in found or n not in lost}
    for finding in compare_values(found, wanted, Place(header.name)):
        if finding.name in header.macros and finding.name not in found:
            message = finding.message.replace("is missing", "is no longer an integer", 1)
            finding = finding._replace(place=header.macros[finding.name].place, message=message)
        yield finding
    for name, constant in constants.items():
        if constant.place.file == header.name and name not in expected.constants:
            yield unbound(name, constant.value, constant.place)


def _unbound_functions(reading: Reading, contract: Contract) -> Iterator[Finding]:
    """Functions with no counterpart. One that a bound function calls is proved as part of it."""
    _, header, expected = reading
    helpers = header.scope.reachable(set(expected.functions))
    status = Status.UNCHECKED if contract.complete else Status.SKIPPED
    for name, function in header.functions.items():
        if function.place.file == header.name and name not in helpers:
            message = f"{name} is not checked: no schema has a counterpart for it"
            yield Finding("function-unbound", name, status, function.place, message)
    for name, macro in (
        header.macros.items() if contract.complete and not contract.generated else ()
    ):
        if macro.place.file == header.name and macro.parameters and macro.body:
            message = f"the macro {name} is checked only where a constant or a function uses it"
            yield Finding("macro-unbound", name, Status.WARNING, macro.place, message)


def _narrowed(header: CHeader, recording: Recording | None) -> Iterator[Finding]:
    """Members that hold less than they did, which changes code that fills the struct itself."""
    for record in header.records.values() if recording else ():
        for member in record.members.values():
            name = f"{record.name}.{member.name}"
            if recording and member.size_bits < (was := recording.members.get(name, 0)):
                message = f"{name} has {member.size_bits} bits, and had {was} when it was recorded"
                yield Finding("member-narrowed", name, Status.FAILS, member.place, message)


def _at_the_edit(finding: Finding, header: CHeader, recording: Recording | None) -> Finding:
    """Move a difference to the first line of its function that the recorded header lacks."""
    if not recording or finding.rule != "function-differs" or finding.name not in recording.lines:
        return finding
    lines = line_digests(header.functions[finding.name].declaration)
    edits = (
        SequenceMatcher(None, known, [digest for _, digest in lines], autojunk=False).get_opcodes()
        for known in recording.lines[finding.name]
    )
    starts = [[start for tag, _, _, start, _ in steps if tag != "equal"] for steps in edits]
    fewest = min(starts, key=len)
    if not fewest:
        return finding
    place = lines[min(fewest[0], len(lines) - 1)][0]
    return finding._replace(place=place, related=() if place == finding.place else (finding.place,))

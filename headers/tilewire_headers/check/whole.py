"""A header that the schemas claim whole: nothing in it may differ, be missing or be unknown."""

from collections.abc import Iterator, Sequence

from tilewire.report import Evidence, Status
from tilewire_headers.check.constants import compare_values, unbound
from tilewire_headers.check.contracts import Contract
from tilewire_headers.check.reading import Reading
from tilewire_headers.check.recorded import (
    constants_summary,
    hazards_summary,
    recording_of,
)
from tilewire_headers.check.recorded_forms import at_the_edit, form_findings
from tilewire_headers.config import Config
from tilewire_headers.findings import Finding, Place, Section, count, merge_configurations
from tilewire_headers.reader.traits import UNBRACKETED, is_decoration, is_unbracketed
from tilewire_headers.reading_findings import (
    arm_findings,
    missing_includes,
    problem_finding,
    unread_arms,
    unskipped_findings,
)


def constants_section(readings: Sequence[Reading]) -> Section:
    """Its constants, and whatever in it could not be read."""
    findings = merge_configurations({r.label: _constant_findings(r) for r in readings})
    headers = [reading.header for reading in readings]
    findings += (*arm_findings(unread_arms(headers)), *unskipped_findings(headers))
    names = {name for reading in readings for name in reading.expected.constants}
    equal = sorted(names - {f.name for f in findings if f.status is not Status.WARNING})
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
            label: [at_the_edit(f, header, recording) for f in checker.check(header, expected)]
            for label, header, expected in readings
        }
    )
    if recording:
        findings += merge_configurations(
            {r.label: form_findings(r.header, recording) for r in readings}
        )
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
        if constant.place.file != header.name or name in header.guards:
            continue
        if name not in expected.constants:
            yield unbound(name, constant.value, constant.place)
        elif constant.kind == "macro" and is_unbracketed(header.macros[name].expansion or ()):
            message = f"{name} has {UNBRACKETED}, so an expression that uses it may split it"
            yield Finding("unbracketed", name, Status.WARNING, constant.place, message)


def _unbound_functions(reading: Reading, contract: Contract) -> Iterator[Finding]:
    """Functions with no counterpart. One that a bound function calls is proved as part of it."""
    _, header, expected = reading
    helpers = header.scope.reachable(set(expected.functions))
    status = Status.UNCHECKED if contract.complete else Status.SKIPPED
    for name, function in header.functions.items():
        if name in contract.reasons:
            message = f"{name} cannot be proved: {contract.reasons[name]}"
            yield Finding("function-unprovable", name, Status.SKIPPED, function.place, message)
        elif function.place.file == header.name and name not in helpers:
            message = f"{name} is not checked: no schema has a counterpart for it"
            yield Finding("function-unbound", name, status, function.place, message)
    if contract.complete and not contract.generated:
        yield from _unbound_others(reading, helpers)


def _unbound_others(reading: Reading, used: set[str]) -> Iterator[Finding]:
    """Macros and tables that hold numbers and are not integer constants."""
    _, header, expected = reading
    known = {*header.visible, *header.unevaluated, *header.variables, *expected.constants}
    for name, macro in header.macros.items():
        if macro.place.file != header.name or not macro.body or is_decoration(macro):
            continue
        numeric = any(text[0].isdigit() for text in macro.expansion or ())
        if macro.parameters is not None or (numeric and name not in known):
            message = f"the macro {name} is checked only where a constant or a function uses it"
            yield Finding("macro-unbound", name, Status.WARNING, macro.place, message)
    for name, (node, declaration) in header.scope.objects.items():
        if declaration.place.file == header.name and node.init and name not in known | used:
            message = f"{name} is not checked: no schema has it, and no proved function uses it"
            yield Finding("constant-unbound", name, Status.FAILS, declaration.place, message)

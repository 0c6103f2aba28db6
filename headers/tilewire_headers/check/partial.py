"""Check the constants of a header that is bound in part, by a schema or by a transcription.

A transcription is a table of constants that was copied from upstream's source text.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from tilewire.errors import CannotCheckError
from tilewire.layout.binding import Constant
from tilewire.report import Evidence, Status
from tilewire_headers.check.constants import changed, missing, same_on_wire, wire_value
from tilewire_headers.check.reading import Reading
from tilewire_headers.drift.pairs import unequal_pair
from tilewire_headers.findings import HeaderFinding, Place, Section, count, merge_configurations
from tilewire_headers.reader import CHeader, Options, read_header
from tilewire_headers.reader.header import HeaderConstant
from tilewire_headers.reading_findings import (
    arm_findings,
    missing_includes,
    problem_finding,
    unread_arms,
)
from tilewire_headers.shaping_arms import arms_that_shape

_EXTRA_READINGS = 8


def partial_section(
    readings: Sequence[Reading],
    extras: Sequence[CHeader],
    transcribed: Mapping[str, int],
    optional: Collection[str],
) -> tuple[Section, dict[str, HeaderConstant]]:
    """The row for a header's known constants, and all the constants that the header has.

    `extras` are the header's `conditional_readings`. The `optional` names belong to another
    revision, so they may be absent.
    """
    names = set(transcribed).union(*(reading.expected.constants for reading in readings))
    headers = [reading.header for reading in readings]
    behind = {n: c for extra in extras for n, c in extra.all_constants.items()}
    findings = merge_configurations(
        {r.label: _compare(r, behind, transcribed, optional) for r in readings}
        | {
            " ".join(extra.options.defines): _changes(extra, readings[0], transcribed)
            for extra in extras
        }
    )
    unread = unread_arms([*headers, *extras])
    arms = {a.place: a for a in unread if any(a.declares(name) for name in a.names() & names)}
    bound = [header for _, header, _ in readings[0].expected.bindings]
    is_transcribed = transcribed or any(h.evidence is Evidence.TRANSCRIBED for h in bound)
    if not is_transcribed:
        waived = {directive for binding in bound for directive in binding.skipped_arms}
        shaping = arms_that_shape([*headers, *extras], *names & headers[0].all_constants.keys())
        arms |= {arm.place: arm for arm in shaping if arm.directive not in waived}
    findings += tuple(arm_findings(arms.values()))
    found = behind | {n: c for header in reversed(headers) for n, c in header.all_constants.items()}
    equal = sorted((names & found.keys()) - {finding.name for finding in findings})
    others = sum(c.place.file == headers[0].name and n not in names for n, c in found.items())
    noun = "transcribed constant" if is_transcribed else "constant"
    summary = f"{len(equal)} of {count(len(names), noun)} equal"
    summary += f"; {count(others, 'other')} not checked"
    subject = f"{headers[0].name}: constants"
    evidence = Evidence.TRANSCRIBED if is_transcribed else Evidence.COMPILED
    return Section(subject, evidence, summary, findings, tuple(equal)), found


def pairs_section(
    pairs: Sequence[tuple[str, str]], headers: Sequence[Mapping[str, HeaderConstant]]
) -> list[Section]:
    """A row that compares each host constant with the device constant that it must equal."""
    found: dict[str, list[HeaderConstant]] = {}
    for name, constant in (item for constants in headers for item in constants.items()):
        found.setdefault(name, []).append(constant)
    both = [(device, host) for device, host in pairs if device in found and host in found]
    if not both:
        return []
    findings = tuple(
        finding
        for device, host in both
        for one in found[device]
        for other in found[host]
        for finding in unequal_pair(*(c._replace(value=wire_value(c.value)) for c in (one, other)))
    )
    equal = tuple(sorted({device for device, _ in both} - {finding.name for finding in findings}))
    summary = f"{count(len(both), 'pair')} compared; {len(pairs) - len(both)} more lack a side here"
    return [Section("host and device pairs", Evidence.TRANSCRIBED, summary, findings, equal)]


def _wanted(
    reading: Reading, transcribed: Mapping[str, int]
) -> Iterator[tuple[str, Constant, str]]:
    """Each expected constant: its name, its value, and who expects it."""
    for name, constant in reading.expected.constants.items():
        yield name, constant, "the schema"
    for name, value in transcribed.items():
        if name not in reading.expected.constants:
            yield name, Constant(value), "the transcription"


def _changes(
    header: CHeader, reading: Reading, transcribed: Mapping[str, int]
) -> Iterator[HeaderFinding]:
    """A finding for each expected constant that `header` has with another value."""
    found = header.all_constants
    for name, wanted, whose in _wanted(reading, transcribed):
        is_wide = name in reading.expected.wide_masks
        if name in found and not same_on_wire(found[name].value, wanted.value, is_wide=is_wide):
            yield changed(name, found[name].value, wanted, found[name].place, whose)


def _compare(
    reading: Reading,
    behind: Mapping[str, HeaderConstant],
    transcribed: Mapping[str, int],
    optional: Collection[str],
) -> Iterator[HeaderFinding]:
    """The findings for one reading. `behind` has the constants that only an `#ifdef` shows."""
    header = reading.header
    yield from missing_includes(header)
    yield from _changes(header, reading, transcribed)
    found = header.all_constants
    problems = {problem.name: problem for problem in header.problems()}
    yield from (problem_finding(p) for p in problems.values() if p.kind == "assertion")
    for name, wanted, whose in _wanted(reading, transcribed):
        rejected = next((r for r in header.unit.rejected if name in r.declaration.names), None)
        if name in problems and (name not in found or problems[name].kind == "shadowed"):
            yield problem_finding(problems[name])
        elif name in found or name in behind or name in optional:
            continue
        elif rejected:
            message = f"{name} cannot be read: {rejected.reason}"
            yield HeaderFinding("unreadable", name, Status.UNCHECKED, rejected.place, message)
        else:
            yield missing(name, wanted, Place(header.name), whose)


def conditional_readings(
    path: str, readings: Sequence[Reading], transcribed: set[str]
) -> list[CHeader]:
    """Read a header again for each `#ifdef` that hides a known constant, with its macro set."""
    headers = [reading.header for reading in readings]
    first, names = headers[0], transcribed.union(*(r.expected.constants for r in readings))
    switches: set[tuple[str, ...]] = set()
    for arm in unread_arms(headers):
        if any(arm.declares(name) for name in arm.names() & names):
            undefined = arm.tested - first.source.macros.keys() - {"__cplusplus"}
            switches.add(tuple(sorted(f"{macro}=1" for macro in undefined)))
    extras = []
    for defines in sorted(filter(None, switches))[:_EXTRA_READINGS]:
        try:
            extras.append(
                read_header(
                    path, first.options.plus(Options(defines=defines)), data=first.source.data
                )
            )
        except CannotCheckError:
            continue  # the arm then stays unread, which is reported
    return extras

"""Compare the schemas with facts that were recorded from real headers, with no header at hand.

`record` writes the recordings.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tilewire.documents import StoredFormat
from tilewire.layout.header import Counterpart
from tilewire.report import Evidence, Status
from tilewire_headers.check.constants import compare_values, unbound
from tilewire_headers.check.contracts import Contract, Requirements
from tilewire_headers.check.facts import header_facts
from tilewire_headers.findings import (
    HeaderFinding,
    Place,
    Section,
    count,
    merge_configurations,
    show_inputs,
)

FORMAT = StoredFormat("tilewire-recorded")


class Calls(NamedTuple):
    """Calls of one compiled function. A slot is a position and a path, as in `0.rows`."""

    line: int
    inputs: list[str]
    outputs: list[str]
    rows: list[list[int]]
    """The inputs and then the outputs of each call."""


class HeaderRecording(NamedTuple):
    """What one header's compiled form showed. It holds none of the header's code."""

    file_name: str
    sha256: str
    constants: dict[str, dict[str, tuple[int, int]]]
    """By configuration: each constant's value and line."""
    calls: dict[str, dict[str, Calls]]
    """By configuration, then by function."""
    lines: dict[str, list[list[str]]]
    """For each function, the hashes of its lines, once for each form that it takes."""
    hazards: list[HeaderFinding]
    members: dict[str, int]
    """The width in bits of each struct member."""
    qualifiers: dict[str, list[str]]
    """The qualifiers of each function, and of each macro that decorates declarations."""
    copy_of: str = ""
    """The commit, if a copy of the header's code was compiled. Such a recording has only calls,
    hazards and members, as the copy's lines and bytes were not the header's."""


def read_recording(path: Path) -> HeaderRecording:
    """Read a recording."""
    with FORMAT.opening(path) as content:
        name, tables = content["header"], [_calls(table) for table in content["calls"]]
        constants, calls = {}, {}
        for label, entry in content["configurations"].items():
            listed = entry["constants"].items()
            constants[label] = {n: (int(value), int(line)) for n, (value, line) in listed}
            calls[label] = {n: tables[index] for n, index in entry["functions"].items()}
        return HeaderRecording(
            file_name=name,
            sha256=content["sha256"],
            constants=constants,
            calls=calls,
            lines={n: [form.split() for form in forms] for n, forms in content["lines"].items()},
            hazards=[_hazard(name, entry) for entry in content["hazards"]],
            members={member: int(bits) for member, bits in content["members"].items()},
            qualifiers={n: list(map(str, q)) for n, q in content.get("qualifiers", {}).items()},
            copy_of=str(content.get("copy_of", "")),
        )


def _hazard(file_name: str, entry: Mapping[str, Any]) -> HeaderFinding:
    place, message = Place(file_name, entry["line"]), entry["message"]
    return HeaderFinding(
        "hazard", entry["function"], Status.WARNING, place, message, facts=entry["witness"]
    )


@cache
def recording_of(file_name: str) -> HeaderRecording | None:
    """The recording that an installed protocol has of this header, if any."""
    paths = (facts.recordings / f"{file_name}.json" for facts in header_facts().values())
    return next((read_recording(path) for path in paths if path.is_file()), None)


def recorded_sections(contract: Contract, recording: HeaderRecording) -> list[Section]:
    """The rows that compare a contract with its recording, using no compiler and no solver."""
    name, expected = recording.file_name, contract.expected
    differing = merge_configurations(
        {c: _function_findings(recording, c, e) for c, e in expected.items()}
    )
    functions = {n for e in expected.values() for n in e.functions}
    agreeing = tuple(sorted(functions - {finding.name for finding in differing}))
    tables = {id(t): t for by_name in recording.calls.values() for t in by_name.values()}
    calls = sum(len(table.rows) for table in tables.values())
    hazards = (*recording.hazards, *_hazards_not_refused(contract, recording))

    def row(
        part: str, summary: str, found: tuple[HeaderFinding, ...], held: tuple[str, ...]
    ) -> Section:
        return Section(f"{name}: {part}", Evidence.RECORDED, summary, found, held)

    agreement = f"{len(agreeing)} of {count(len(functions), 'function')} agree"
    source = f" of a copy of {recording.copy_of}" if recording.copy_of else ""
    rows = [
        row("functions", f"{agreement} on {calls:,} recorded calls{source}", differing, agreeing),
        row("hazards", hazards_summary(len(recording.hazards)), hazards, agreeing),
    ]
    if recording.copy_of:
        return rows if hazards else rows[:1]
    wrong = merge_configurations(
        {c: _constant_findings(recording, c, e) for c, e in expected.items()}
    )
    constants = {n for e in expected.values() for n in e.constants}
    equal = tuple(sorted(constants - {finding.name for finding in wrong}))
    return [row("constants", constants_summary(len(equal), len(constants)), wrong, equal), *rows]


def constants_summary(equal: int, total: int) -> str:
    """The summary of a report's row of constants, for a real header or a recording."""
    return f"{equal} of {count(total, 'constant')} equal the schema's"


def hazards_summary(found: int) -> str:
    """The summary of a report's row of hazards, for a real header or a recording."""
    return f"{count(found, 'hazard')} where arithmetic wraps or a mask drops bits"


def spell_slot(slot: tuple[int, str]) -> str:
    """How a recording names an input or an output, such as `0.rows` or `result`."""
    return f"{slot[0]}{slot[1]}" if slot[0] >= 0 else f"result{slot[1]}"


def _calls(table: Mapping[str, Any]) -> Calls:
    inputs, outputs = table["inputs"].split(), table["outputs"].split()
    rows = [[int(word, 16) for word in row.split()] for row in table["rows"].split(",")]
    if any(len(row) != len(inputs) + len(outputs) for row in rows):
        raise ValueError("a row has the wrong length")
    return Calls(table["line"], inputs, outputs, rows)


def _constant_findings(
    recording: HeaderRecording, configuration: str, expected: Requirements
) -> Iterator[HeaderFinding]:
    file = recording.file_name
    if configuration not in recording.constants:
        message = f"the configuration {configuration} was not recorded"
        yield HeaderFinding("unrecorded", configuration, Status.UNCHECKED, Place(file), message)
        return
    found = {n: (v, Place(file, at)) for n, (v, at) in recording.constants[configuration].items()}
    yield from compare_values(found, expected.constants, Place(file))
    yield from (unbound(n, *found[n]) for n in found if n not in expected.constants)


def _function_findings(
    recording: HeaderRecording, configuration: str, expected: Requirements
) -> Iterator[HeaderFinding]:
    recorded = recording.calls.get(configuration, {})
    for name in dict.fromkeys([*expected.functions, *recorded]):
        place = Place(recording.file_name, recorded[name].line if name in recorded else 0)
        if name not in recorded or name not in expected.functions:
            side = "the schema" if name in recorded else "the recorded header"
            yield HeaderFinding(
                "function-missing", name, Status.FAILS, place, f"{side} has no {name}"
            )
        elif why := _disagreement(recorded[name], expected.functions[name]):
            message = f"{name} differs from the schema: {why}"
            yield HeaderFinding("function-differs", name, Status.FAILS, place, message)


def _disagreement(calls: Calls, counterpart: Counterpart) -> str | None:
    """Describe the first recorded call on which the counterpart gives another result."""
    import numpy as np

    from tilewire_headers.check.samples import results
    from tilewire_headers.check.signature import input_slots, output_slots

    inputs, outputs = (
        {name: spell_slot(slot) for name, slot in slots(counterpart).items()}
        for slots in (input_slots, output_slots)
    )
    if set(inputs.values()) != set(calls.inputs) or set(outputs.values()) != set(calls.outputs):
        return "it takes or gives other things than were recorded"
    table = np.array(calls.rows, np.int64)
    rows = table[:, [calls.inputs.index(slot) for slot in inputs.values()]].astype(np.uint32)
    for name, values in results(counterpart, rows).items():
        recorded = table[:, len(inputs) + calls.outputs.index(outputs[name])]
        if len(wrong := np.flatnonzero(values != recorded)):
            at = wrong[0]
            given = show_inputs(dict(zip(inputs, rows[at].tolist(), strict=True)))
            return f"for {given}, its {name} is {recorded[at]} and the schema's is {values[at]}"
    return None


def _hazards_not_refused(contract: Contract, recording: HeaderRecording) -> Iterator[HeaderFinding]:
    """A finding for each recorded hazard whose example block no rule of the family refuses."""
    for hazard in recording.hazards:
        words = (hazard.facts or {}).get("words", ())
        for family, _ in contract.bindings:
            if len(words) == family.word_count and not family.problems(family.from_words(words)):
                message = f"{family.name}'s encoder accepts this hazard: {hazard.message}"
                yield hazard._replace(rule="hazard-admitted", status=Status.FAILS, message=message)

"""Name each declaration of a bound header that no comparison and no proof covered."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tilewire.report import Evidence, Status
from tilewire_headers.check.contracts import Contract
from tilewire_headers.check.reading import Reading
from tilewire_headers.findings import HeaderFinding, Place, Section, count, merge_configurations
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.traits import is_decoration
from tilewire_headers.reader.types import bare_name
from tilewire_headers.reading_findings import unread_arms

_RULES = {"arm": "unread-arm", "unreadable": "unreadable"}
_NOUNS = {"unread-arm": "conditional arm", "unreadable": "unreadable declaration"}
_UNPROVABLE = "function-unprovable"
"""The protocol itself says why no proof is possible, so a user has nothing to mend."""


class _Declared(NamedTuple):
    kind: str
    name: str
    place: Place
    reason: str = "no schema has it"


def unchecked_sections(
    readings: Sequence[Reading], contract: Contract, rows: Sequence[Section], *, required: bool
) -> list[Section]:
    """One more row for a header, with whatever its other `rows` neither checked nor named.

    In a header that is bound in part these are notes, unless the header is `required` to be
    checked whole, as under `--strict` or `--require`.
    """
    covered = {name for row in rows for name in row.checked}
    reported = [finding for row in rows for finding in row.findings]
    covered |= {finding.name for finding in reported}
    findings = merge_configurations(
        {r.label: list(_findings(r, contract, covered)) for r in readings}
    )
    places = {finding.place for finding in reported if finding.rule == "unread-arm"}
    name = readings[0].header.name
    findings += tuple(
        _finding(_Declared("arm", arm.directive, arm.place, "no configuration reads its code"))
        for arm in unread_arms([reading.header for reading in readings])
        if arm.place.file == name and arm.place not in places
    )
    nouns = Counter(_NOUNS.get(f.rule, f.rule.partition("-")[0]) for f in findings)
    counts = (count(number, noun) for noun, number in nouns.items())
    summary = f"{', '.join(counts)} not checked"
    row = Section(f"{name}: the rest", Evidence.ASSUMED, summary, findings)
    return [strictly(row, Status.WARNING) if required else row] if findings else []


def strictly(row: Section, *also: Status) -> Section:
    """The row with its skipped findings, and those with a status in `also`, made failures."""

    def failed_if_unchecked(finding: HeaderFinding) -> HeaderFinding:
        fails = finding.status in (Status.SKIPPED, *also) and finding.rule != _UNPROVABLE
        return finding._replace(status=Status.FAILS) if fails else finding

    return row._replace(findings=tuple(map(failed_if_unchecked, row.findings)))


def _finding(item: _Declared, status: Status = Status.SKIPPED) -> HeaderFinding:
    rule = _RULES.get(item.kind, f"{item.kind}-unbound")
    return HeaderFinding(
        rule, item.name, status, item.place, f"{item.name} is not checked: {item.reason}"
    )


def _findings(
    reading: Reading, contract: Contract, covered: Collection[str]
) -> Iterator[HeaderFinding]:
    _, header, expected = reading
    # What a bound function calls or takes has been checked as a part of it.
    used = header.scope.reachable(set(expected.functions))
    # So have the types of a bound struct's members.
    types = header.scope.reachable({bare_name(name) for name in expected.layouts})
    seen = {*covered, *expected.constants, *header.guards}
    for item in _declarations(header):
        tag = bare_name(item.name)
        is_used = item.kind not in ("constant", "macro") and tag in used
        is_used |= item.kind == "type" and tag in types
        is_used &= item.name not in contract.reasons
        if item.place.file != header.name or item.name in seen or is_used:
            continue
        seen.add(item.name)
        if item.name in contract.reasons:
            message = f"{item.name} cannot be proved: {contract.reasons[item.name]}"
            yield HeaderFinding(_UNPROVABLE, item.name, Status.SKIPPED, item.place, message)
        elif not contract.complete:
            yield _finding(item)
        elif item.kind == "function" and item.name in header.functions:
            yield _finding(item, Status.UNCHECKED)
        elif item.kind == "table":
            yield _finding(item._replace(kind="constant"), Status.FAILS)
        elif item.kind == "macro" and _may_hold_numbers(header, item.name):
            reason = "only its uses in a constant or a proved function are"
            if not contract.generated:
                yield _finding(item._replace(reason=reason), Status.WARNING)
        else:
            yield _finding(item)


def _declarations(header: CHeader) -> Iterator[_Declared]:
    """Every named declaration of a header. If two share a name, the caller takes the first."""
    for name, constant in header.all_constants.items():
        yield _Declared("constant", name, constant.place)
    for problem in header.problems():
        if problem.kind == "unreadable":
            reason = f"it cannot be read: {problem.reason}"
            yield _Declared("unreadable", problem.name, problem.place, reason)
    for name, macro in header.macros.items():
        is_switch = not macro.body and macro.parameters is None
        if not is_switch and not is_decoration(macro):
            yield _Declared("macro", name, macro.place)
    for name, function in header.functions.items():
        yield _Declared("function", name, function.place, "no schema has a counterpart for it")
    for name, (node, declaration) in header.scope.objects.items():
        if node.init:
            yield _Declared("table", name, declaration.place, "no proved function uses it")
        else:
            reason = declaration.held or "it is defined elsewhere"
            yield _Declared("declaration", name, declaration.place, reason)
    for name, record in header.records.items():
        yield _Declared("type", name, record.place, "no schema binds it")
    for name, (_, declaration) in header.scope.typedefs.items():
        if header.scope.types.get(name) not in header.records.values():
            yield _Declared("type", name, declaration.place, "no schema binds it")


def _may_hold_numbers(header: CHeader, name: str) -> bool:
    """Whether a macro that is no constant could still state part of the protocol."""
    macro = header.macros[name]
    return macro.parameters is not None or any(text[0].isdigit() for text in macro.expansion or ())

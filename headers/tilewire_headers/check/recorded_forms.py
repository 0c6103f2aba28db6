"""Compare a header's member widths, qualifiers and source lines with its recording."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from tilewire.report import Status
from tilewire_headers.check.recorded import HeaderRecording
from tilewire_headers.findings import HeaderFinding, Place, show_difference
from tilewire_headers.reader.fingerprint import line_digests
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.traits import is_decoration, prototype_qualifiers, qualifiers
from tilewire_headers.reader.types import Integer


def member_bits(header: CHeader) -> dict[str, tuple[int, Place]]:
    """Each struct member's width in bits, not counting a sign bit, and its place."""
    return {
        f"{record.name}.{m.name}": (
            m.size_bits - (isinstance(m.type, Integer) and m.type.signed),
            m.place,
        )
        for record in header.records.values()
        for m in record.members.values()
    }


def qualifiers_of(header: CHeader) -> dict[str, tuple[set[str], Place]]:
    """The qualifiers in each macro that decorates declarations, and then in each function."""
    macros = {n: m for n, m in header.macros.items() if is_decoration(m) or not m.body}
    return {
        **{n: (qualifiers(m.expansion or ()), m.place) for n, m in macros.items()},
        **{n: (prototype_qualifiers(f.declaration), f.place) for n, f in header.functions.items()},
    }


def form_findings(header: CHeader, recording: HeaderRecording) -> Iterator[HeaderFinding]:
    """Findings for narrowed members and changed qualifiers, which no proof of results can see."""
    for name, (bits, place) in member_bits(header).items():
        if bits < (was := recording.members.get(name, 0)):
            message = f"{name} holds {bits} bits, and held {was} when it was recorded"
            yield HeaderFinding("member-narrowed", name, Status.FAILS, place, message)
    explained: set[str] = set()
    for name, (now, place) in qualifiers_of(header).items():
        if name not in recording.qualifiers:
            continue
        before = set(recording.qualifiers[name])
        # A macro that the build defines for itself is the user's choice, and no drift.
        if (before ^ now) - explained and place.file == header.name:
            message = f"since it was recorded, {name} {show_difference(before, now)}"
            yield HeaderFinding("qualifier-changed", name, Status.FAILS, place, message)
        if name in header.macros:
            explained |= before ^ now


def at_the_edit(
    finding: HeaderFinding, header: CHeader, recording: HeaderRecording | None
) -> HeaderFinding:
    """Point a `function-differs` finding at the first line that changed since the recording."""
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

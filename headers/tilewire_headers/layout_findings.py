"""Findings about a struct's layout in itself: implicit padding, and builds that disagree on it."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from tilewire.report import Evidence, Status
from tilewire_headers.findings import HeaderFinding, Section, count, merge_configurations
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.leaves import padding, struct_leaves
from tilewire_headers.reader.types import Array, CRecord, Member
from tilewire_headers.reading_findings import builds_of

Readings = Mapping[str, CHeader]
"""One header under each configuration."""


def layout_sections(
    headers: Readings, before: Readings | None = None, *, only: set[str] | None = None
) -> list[Section]:
    """A row for the findings about a header's structs, if there are any.

    With `before`, an earlier version of it, only what is new counts in full: old padding is not
    mentioned, and an old disagreement between targets is a warning. `only` names the structs
    that matter, if not all do.
    """
    old = {(f.rule, f.name): f for f in layout_findings(before)} if before else {}
    findings = []
    for finding in (f for f in layout_findings(headers) if only is None or f.name in only):
        earlier = old.get((finding.rule, finding.name))
        if not earlier or (earlier.status, earlier.facts) != (finding.status, finding.facts):
            findings.append(finding)
        elif finding.status is Status.FAILS:
            findings.append(finding._replace(status=Status.WARNING))
    if not findings:
        return []
    names = {name for header in headers.values() for name in header.records}
    if only is not None:
        names &= only
    varying = len({f.name for f in findings if f.rule == "layout-varies"})
    padded = len({f.name for f in findings if f.rule == "implicit-padding"})
    summary = f"of {count(len(names), 'struct')}, {varying} vary by build and {padded} have padding"
    subject, builds = f"{next(iter(headers.values())).name}: layouts", builds_of(headers.values())
    sound = tuple(sorted(names - {finding.name for finding in findings}))
    return [Section(subject, Evidence.COMPILED, summary, tuple(findings), sound, builds)]


def layout_findings(headers: Readings) -> list[HeaderFinding]:
    """The structs on which two builds disagree, and those with implicit padding."""
    padded = merge_configurations(
        {label: _padding_findings(header) for label, header in headers.items()}
    )
    return [*disagreements(headers), *padded]


def disagreements(headers: Readings) -> Iterator[HeaderFinding]:
    """One finding for each struct. Two targets that disagree fail, and two configurations warn."""
    found: dict[str, HeaderFinding] = {}
    for (label, one), (other_label, other) in combinations(headers.items(), 2):
        is_same_build = one.options.defines == other.options.defines
        fails = is_same_build and one.options.target != other.options.target
        for name in (name for name in one.records if name in other.records):
            if name in found and (found[name].status is Status.FAILS or not fails):
                continue
            if difference := _layout_difference(one.records[name], other.records[name]):
                what, first, second = difference
                labels = (
                    [one.options.target, other.options.target] if fails else [label, other_label]
                )
                message = (
                    f"{name} is not laid out alike: {what} {first} under {labels[0]}, "
                    f"and {second} under {labels[1]}"
                )
                found[name] = HeaderFinding(
                    "layout-varies",
                    name,
                    Status.FAILS if fails else Status.WARNING,
                    one.records[name].place,
                    message,
                    facts={"layouts": dict(zip(labels, (first, second), strict=True))},
                )
    return iter(found.values())


def _layout_difference(one: CRecord, other: CRecord) -> tuple[str, str, str] | None:
    """The first way in which two layouts differ: its subject, and how each of them has it."""
    first, second = (
        {leaf.name: leaf for leaf in struct_leaves(record, expand_arrays=False)}
        for record in (one, other)
    )
    for name in one.members | other.members:
        spans = [_span(record.members.get(name)) for record in (one, other)]
        if spans[0] != spans[1]:
            return f"{name} is", spans[0], spans[1]
    if one.size_bytes != other.size_bytes:
        return "it takes", f"{one.size_bytes} bytes", f"{other.size_bytes} bytes"
    for name, leaf in first.items():
        twin = second.get(name)
        if not twin or (leaf.offset_bits, leaf.size_bits) != (twin.offset_bits, twin.size_bits):
            there = _bits(twin.offset_bits, twin.size_bits) if twin else "absent"
            return f"{name} is", _bits(leaf.offset_bits, leaf.size_bits), there
        has_order = leaf.bit_field or leaf.size_bits > 8
        if has_order and leaf.byte_order != twin.byte_order:
            return f"{name} is", f"{leaf.byte_order}-endian", f"{twin.byte_order}-endian"
    return None


def _span(member: Member | None) -> str:
    return _bits(member.offset_bits, member.size_bits) if member else "absent"


def _bits(offset: int, size: int) -> str:
    if offset % 8 or size % 8:
        return f"{count(size, 'bit')} at bit {offset}"
    return f"{count(size // 8, 'byte')} at byte {offset // 8}"


def _padding_findings(header: CHeader) -> Iterator[HeaderFinding]:
    """A warning for each of the header's own structs that has implicit padding."""
    for name, record in header.records.items():
        if record.place.file == header.name and (gaps := list(_gaps(record, ""))):
            message = (
                f"{name} has implicit padding, whose bytes are unset on the wire: "
                f"{', '.join(gaps)}; give it a name, or pack the struct"
            )
            facts = {"padding": gaps}
            yield HeaderFinding(
                "implicit-padding", name, Status.WARNING, record.place, message, facts=facts
            )


def _gaps(record: CRecord, prefix: str) -> Iterator[str]:
    """Describe each run of whole bytes that no member covers, also in untagged inner structs."""
    members = record.members.values()
    # Whoever writes unnamed bit-fields has laid out the gaps on purpose.
    gaps = padding(record) if members and not record.unnamed_bits else []
    for offset, size in gaps:
        if whole_bytes := (offset + size) // 8 - (offset + 7) // 8:
            last = [m.name for m in members if m.offset_bits + m.size_bits == offset]
            yield f"{count(whole_bytes, 'byte')} after {prefix}{last[-1] if last else 'its start'}"
    for member in members:
        inner = member.type
        while isinstance(inner, Array):
            inner = inner.element
        if isinstance(inner, CRecord) and inner.name.endswith("{...}"):
            yield from _gaps(inner, f"{prefix}{member.name}.")

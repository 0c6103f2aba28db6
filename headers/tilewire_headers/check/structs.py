"""The rows of `check` about structs: those that a schema binds, and those that mirror a block."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tilewire.errors import InputError
from tilewire.layout import Family, Header
from tilewire.layout.binding import bound_structs, header_functions
from tilewire.layout.header import Counterpart
from tilewire.report import Evidence, Status
from tilewire_headers.check.dependencies import problems_of, undecided_arms
from tilewire_headers.check.reading import Reading, configurations_note
from tilewire_headers.check.struct_compare import StructComparison
from tilewire_headers.check.struct_links import require_known_fields
from tilewire_headers.check.struct_members import find_struct
from tilewire_headers.findings import HeaderFinding, Place, Section, count, merge_configurations
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.declarations import UnsupportedError
from tilewire_headers.reader.types import CRecord, Pointer
from tilewire_headers.toolchain.targets import HOST


def struct_sections(readings: Sequence[Reading], targets: Sequence[str]) -> Iterator[Section]:
    """A row for each bound struct, and one for the unbound structs that look like a block.

    `targets` are those that the user named. With none, nothing says that the host is the only
    machine that uses the structs.
    """
    first, headers = readings[0], [reading.header for reading in readings]
    is_host_only = not targets and all(header.options.target == HOST for header in headers)
    for family, header, _ in first.expected.bindings:
        require_known_fields(family, header)
        for name in bound_structs(family, header):
            results = {
                r.label: _compare(r.header, family, header, name, is_host_only=is_host_only)
                for r in readings
            }
            findings = merge_configurations({label: found for label, (found, _) in results.items()})
            findings += tuple(undecided_arms(headers, header, name))
            equal = set().union(*(members for _, members in results.values()))
            equal -= {f.name for f in findings if f.status is not Status.SKIPPED}
            summary = f"{count(len(equal), 'member')} as in {family.name}"
            summary += configurations_note(readings)
            subject = f"{first.header.name}: {name}"
            yield Section(subject, Evidence.COMPILED, summary, findings, (name, *sorted(equal)))
    mirrors: set[str] = set()
    findings = merge_configurations({r.label: list(_mirror_findings(r, mirrors)) for r in readings})
    if mirrors:
        summary = f"{', '.join(sorted(mirrors))} compared as a block, although no layout is bound"
        subject = f"{first.header.name}: structs"
        yield Section(subject, Evidence.COMPILED, summary, findings, tuple(sorted(mirrors)))


def _compare(
    parsed: CHeader, family: Family[Any], header: Header, name: str, *, is_host_only: bool
) -> tuple[list[HeaderFinding], set[str]]:
    """The findings about one struct under one configuration, and the members that hold."""
    if problems := problems_of(parsed, name):
        return problems, set()  # a layout that was read despite them may not be the real one
    variants = bound_structs(family, header)[name]
    try:
        comparison = StructComparison(family, header, find_struct(parsed, name))
    except UnsupportedError as error:
        return [
            HeaderFinding("unsupported", name, Status.UNCHECKED, error.place, error.reason)
        ], set()
    except InputError as error:
        place = Place(parsed.name)
        return [HeaderFinding("struct-missing", name, Status.FAILS, place, str(error))], set()
    findings = comparison.findings(variants)
    findings += [f for variant in variants for f in comparison.miscounted(parsed, variant)]
    if is_host_only:
        reported = {finding.name for finding in findings if finding.status is Status.FAILS}
        findings += [f for f in comparison.target_dependent(variants) if f.name not in reported]
    return findings, comparison.equal


def passed_structs(parsed: CHeader, functions: Mapping[str, Counterpart]) -> list[CRecord]:
    """The structs in which the bound functions take a block."""
    found = []
    for name, counterpart in functions.items():
        ctypes = parsed.functions[name].parameters.values() if name in parsed.functions else ()
        for ctype, parameter in zip(ctypes, counterpart.parameters, strict=False):
            target = ctype.target if isinstance(ctype, Pointer) else ctype
            if parameter.kind == "struct" and isinstance(target, CRecord):
                found.append(target)
    return list(dict.fromkeys(found))


def mirrors_block(comparison: StructComparison, *, by_all_names: bool = False) -> bool:
    """Whether a struct looks like the block's own bytes, wherever its members stand.

    It does if two of these hold: it has a member for each field; those members are as wide as
    their fields; it is as large as the block. A decoded struct, with a word for each field, has
    only the first.
    """
    for variant in comparison.family.variants:
        links = comparison.links(variant)
        linked = {slot.name for item in links for slot in item.slots}
        has_all = all(n in linked or s.field.kind == "reserved" for n, s in variant.slots.items())
        as_wide = all(
            sum(leaf.width_bits for leaf in item.leaves) == sum(s.width_bits for s in item.slots)
            for item in links
        )
        as_large = comparison.record.size_bytes == variant.size_bytes
        if (
            links
            and [has_all, as_wide, as_large].count(True) >= 2
            and (has_all or not by_all_names)
        ):
            return True
    return False


def _mirror_findings(reading: Reading, mirrors: set[str]) -> Iterator[HeaderFinding]:
    """Moved members of structs that are not bound as a layout. Their names go in `mirrors`."""
    _, parsed, expected = reading
    for family, header, configuration in expected.bindings:
        if header.layout or header.evidence is Evidence.TRANSCRIBED:
            continue
        functions = header_functions(family, header, configuration) if header.struct else {}
        passed = passed_structs(parsed, functions)
        # With no function to show which struct is the block, only the members' names can.
        own = [r for r in parsed.records.values() if r.place.file == parsed.name]
        for record in passed if header.functions else own:
            if (record.size_bytes or 0) > 4 * family.size_bytes:
                continue
            comparison = StructComparison(family, header, record)
            if not mirrors_block(comparison, by_all_names=not passed):
                continue
            mirrors.add(record.name)
            # With a decoder between the words and the struct, the order of members may be free.
            status = Status.FAILS if header.struct and not header.converts else Status.WARNING
            advice = f'; if it is the block itself, bind it with layout="{record}"'
            for variant in family.variants:
                for finding in comparison.differences(variant, comparison.links(variant)):
                    if finding.rule != "member-type":  # the proofs judge what a sign does
                        yield finding._replace(status=status, message=finding.message + advice)

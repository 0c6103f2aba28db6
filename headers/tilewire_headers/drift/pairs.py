"""Compares a host header with a device header that states the same things under other names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tilewire.errors import InputError
from tilewire.files import PathLike, display_name, read_json
from tilewire.report import Evidence, Status
from tilewire_headers.config import Pairing
from tilewire_headers.findings import (
    HeaderFinding,
    Place,
    Section,
    count,
    merge_configurations,
    show,
)
from tilewire_headers.proof.solver import DEFAULT_TIMEOUT_SECONDS
from tilewire_headers.reader.conditionals import Arm
from tilewire_headers.reader.header import CHeader, HeaderConstant, read_header
from tilewire_headers.reader.preprocess import load
from tilewire_headers.reading_findings import (
    arm_findings,
    builds_of,
    missing_includes,
    problem_finding,
    unread_arms,
)
from tilewire_headers.shaping_arms import arms_that_shape
from tilewire_headers.toolchain.compiler import Options


def read_pairs(path: PathLike) -> list[tuple[str, str]]:
    """A JSON list of two-name lists, alone or under the key `pairs`."""
    content = read_json(path)
    pairs = content.get("pairs") if isinstance(content, dict) else content
    if not isinstance(pairs, list) or not all(
        isinstance(pair, list) and len(pair) == 2 and all(isinstance(n, str) for n in pair)
        for pair in pairs
    ):
        raise InputError(f'{display_name(path)}: expected a list of pairs, such as [["A", "kA"]]')
    return [(first, second) for first, second in pairs]


def unequal_pair(one: HeaderConstant, other: HeaderConstant) -> Iterator[HeaderFinding]:
    """Yield a finding that points at both constants, if their values differ."""
    if one.value != other.value:
        message = f"{one.name} is {show(one.value)} but {other.name} is {show(other.value)}"
        facts = {"found": one.value, "expected": other.value}
        yield HeaderFinding(
            "pair-differs", one.name, Status.FAILS, one.place, message, (other.place,), (), facts
        )


def check_pairing(
    pairing: Pairing,
    configurations: Mapping[str, Options],
    seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Section:
    """Compare the two headers under each configuration. Each proof may take `seconds`."""
    data = {path: load(path) for path in (pairing.host, pairing.device)}
    sides = [
        {
            name: read_header(path, options, data=data[path])
            for name, options in configurations.items()
        }
        for path in (pairing.host, pairing.device)
    ]
    equal: set[str] = set()
    findings = merge_configurations(
        {
            name: _compare(pairing, sides[0][name], sides[1][name], equal, seconds)
            for name in configurations
        }
    )
    for side, other in (sides, sides[::-1]):
        findings += tuple(arm_findings(_deciding_arms(pairing, [*side.values()], other.values())))
    if all(finding.status is not Status.FAILS for finding in findings):
        findings += tuple(_differences_on_32_bits(pairing, sides[0], sides[1], seconds))
    subject = f"{display_name(pairing.host)} = {display_name(pairing.device)}"
    if not equal and all(f.status in (Status.SKIPPED, Status.WARNING) for f in findings):
        message = "no name is paired"
        findings += (
            HeaderFinding("empty", subject, Status.UNCHECKED, Place(pairing.host), message),
        )
    summary = f"{count(len(equal), 'pair')} equal"
    builds = builds_of(header for side in sides for header in side.values())
    return Section(subject, Evidence.COMPILED, summary, findings, tuple(sorted(equal)), builds)


def _deciding_arms(
    pairing: Pairing, side: Sequence[CHeader], other: Iterable[CHeader]
) -> list[Arm]:
    """The `#if` arms of one header under which a paired name may mean something else."""
    first, unread = side[0], unread_arms(side)
    arms = {a.place: a for a in unread if any(_is_paired(pairing, n) for n in a.names())}
    names = [
        n for n in (*first.visible, *first.variables, *first.functions) if _is_paired(pairing, n)
    ]
    if pairing.prefixes:
        from tilewire_headers.drift.paired_declarations import paired_structs

        names += paired_structs(pairing.prefixes, first, next(iter(other)))
    arms |= {arm.place: arm for arm in arms_that_shape(side, *names)}
    return list(arms.values())


def _differences_on_32_bits(
    pairing: Pairing, hosts: Mapping[str, CHeader], devices: Mapping[str, CHeader], seconds: float
) -> Iterator[HeaderFinding]:
    """The pairs that differ between a 64-bit host and a 32-bit device.

    A difference fails if a 32-bit target was named, and is undecided if tilewire chose one.
    """
    from tilewire_headers.drift.other_targets import LIKE_RV32, read_for

    named = [device for device in devices.values() if device.scope.bits["long"] == 32]
    found: dict[str, HeaderFinding] = {}
    for configuration, host in hosts.items():
        if host.scope.bits["long"] == 32:
            continue
        narrow = [device for device in named if device.options.defines == host.options.defines]
        is_named = bool(narrow)
        if not is_named:
            device = devices[configuration]
            if reading := read_for(LIKE_RV32, pairing.device, device):
                narrow = [reading]
            elif _may_depend_on_widths(device):
                message = f"{device.name} may differ on {LIKE_RV32}, where it could not be read"
                found[device.name] = HeaderFinding(
                    "depends-on-target", device.name, Status.UNCHECKED, Place(device.name), message
                )
        for device in narrow:
            for finding in _compare(pairing, host, device, set(), seconds):
                if finding.rule == "pair-differs":
                    target = device.build.machine if is_named else LIKE_RV32
                    finding = finding._replace(
                        message=f"if the device is {target}, {finding.message}"
                    )
                    if not is_named:
                        finding = finding._replace(
                            rule="depends-on-target", status=Status.UNCHECKED
                        )
                    found.setdefault(finding.name, finding)
    yield from found.values()


def _may_depend_on_widths(header: CHeader) -> bool:
    """Whether the header uses `long`, plain `char`, a pointer or the like anywhere."""
    from tilewire_headers.drift.portability import WIDTHS, Portability

    tokens = [token.text for token in header.source.tokens if header.is_project(token.place)]
    tokens += [text for macro in header.macros.values() for text in macro.expansion or ()]
    return WIDTHS in Portability([header]).marks(tokens, list(header.records))


def _is_paired(pairing: Pairing, name: str) -> bool:
    return name.startswith(pairing.prefixes or ()) or any(name in pair for pair in pairing.names)


def _compare(
    pairing: Pairing, host: CHeader, device: CHeader, equal: set[str], seconds: float
) -> Iterator[HeaderFinding]:
    """Compare one reading of each header. The host's names of equal pairs are added to `equal`."""
    tables = [header.variables | header.visible for header in (host, device)]
    for header in (host, device):
        yield from missing_includes(header)
        for problem in header.problems():
            if problem.name not in header.unevaluated or _is_paired(pairing, problem.name):
                yield problem_finding(problem)
    if pairing.prefixes:
        from tilewire_headers.drift.paired_declarations import compare_declarations

        yield from compare_declarations(pairing, (host, device), equal, seconds)
    for first, second in _pairs(pairing, *tables):
        is_reversed = first not in tables[0] and (first in tables[1] or second in tables[0])
        if is_reversed and (first, second) in pairing.names:  # it names the device's side first
            first, second = second, first
        one, other = tables[0].get(first), tables[1].get(second)
        if one and other:
            if one.value == other.value:
                equal.add(first)
            yield from unequal_pair(one, other)
            continue
        present = one or other
        lacking = f"{device.name} has no {second}" if one else f"{host.name} has no {first}"
        message = (
            f"{present.name} has no partner: {lacking}"
            if present
            else f"neither {first} nor {second} exists"
        )
        place = present.place if present else Place(host.name)
        yield HeaderFinding(
            "pair-missing", present.name if present else first, Status.FAILS, place, message
        )


def _pairs(
    pairing: Pairing, host: Mapping[str, HeaderConstant], device: Mapping[str, HeaderConstant]
) -> Iterator[tuple[str, str]]:
    """The listed pairs, then those whose names match but for prefix, case and underscores."""
    yield from pairing.names
    if not pairing.prefixes:
        return
    listed = {name for pair in pairing.names for name in pair}
    stems: dict[str, tuple[list[str], list[str]]] = {}
    for side, (prefix, table) in enumerate(zip(pairing.prefixes, (host, device), strict=True)):
        for name in table:
            if name.startswith(prefix) and name not in listed:
                stem = name.removeprefix(prefix).replace("_", "").lower()
                stems.setdefault(stem, ([], []))[side].append(name)
    for firsts, seconds in stems.values():
        for first in firsts or [f"name like it after {pairing.prefixes[0]}"]:
            for second in seconds or [f"name like it after {pairing.prefixes[1]}"]:
                yield first, second

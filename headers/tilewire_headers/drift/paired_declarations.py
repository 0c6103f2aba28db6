"""Compares the structs, functions and non-integer macros of a host header and a device header."""

from collections.abc import Iterator, Mapping

from tilewire.report import Status
from tilewire_headers.config import Pairing
from tilewire_headers.drift.equivalence import equivalent
from tilewire_headers.drift.member_changes import extent_of
from tilewire_headers.drift.names import are_related, is_reserved, words_of
from tilewire_headers.drift.properties import BYTE_ORDER
from tilewire_headers.drift.snapshot import Snapshot, snapshot_of
from tilewire_headers.findings import HeaderFinding, Place
from tilewire_headers.reader.header import CHeader

_Pair = tuple[str | None, str | None]


def compare_declarations(
    pairing: Pairing, headers: tuple[CHeader, CHeader], equal: set[str], seconds: float
) -> Iterator[HeaderFinding]:
    """Compare what the prefixes pair besides constants, and name what is left out.

    Structs pair by the same name too. The host's names of equal pairs are added to `equal`.
    """
    assert pairing.prefixes
    host, device = map(snapshot_of, headers)
    unasked = []
    for first, second in _struct_pairs(pairing.prefixes, host, device):
        if first and second:
            differences = list(_layout_differences(host, first, device, second))
            if not differences:
                equal.add(first)
            yield from differences
            continue
        side, prefix = (host, pairing.prefixes[0]) if first else (device, pairing.prefixes[1])
        name = first or second or ""
        if _stem(name, prefix) != _stem(name, ""):
            yield _skipped(name, side.layouts[name].place, "the other header has none like it")
        else:
            unasked.append(name)
    if unasked:
        message = f"not compared, having neither the prefix nor a partner: {', '.join(unasked)}"
        yield HeaderFinding(
            "pair-unasked", unasked[0], Status.SKIPPED, Place(pairing.host), message
        )
    yield from _other_pairs(pairing.prefixes, host, device, equal, seconds)


def paired_structs(prefixes: tuple[str, str], own: CHeader, other: CHeader) -> list[str]:
    """The structs of one header, the host's or the device's, that have a partner in the other."""
    sides = snapshot_of(own), snapshot_of(other)
    pairs = (pair for order in (prefixes, prefixes[::-1]) for pair in _struct_pairs(order, *sides))
    return list(dict.fromkeys(first for first, second in pairs if first and second))


def _stem(name: str, prefix: str) -> str:
    """A name without its prefix, case and underscores: `rowcount` for `HOST_ROW_COUNT`."""
    return "".join(words_of(name)).removeprefix("".join(words_of(prefix)))


def _match(first: Mapping[str, str], second: Mapping[str, str]) -> Iterator[_Pair]:
    """Pair names by their stems. The mappings go from name to stem."""
    partners: dict[str, list[str]] = {}
    for name, stem in second.items():
        partners.setdefault(stem, []).append(name)
    for name, stem in first.items():
        yield from ((name, other) for other in partners.get(stem) or [None])  # type: ignore[list-item]
    stems = set(first.values())
    yield from ((None, name) for name, stem in second.items() if stem not in stems)


def _struct_pairs(prefixes: tuple[str, str], host: Snapshot, device: Snapshot) -> list[_Pair]:
    """Pair layouts by their own names or by those of their typedefs."""
    named = [
        {name: name for name in side.layouts}
        | {name: str(item.value) for name, item in side.types.items() if item.value in side.layouts}
        for side in (host, device)
    ]
    stems = [
        {name: _stem(name, prefix) for name in names}
        for names, prefix in zip(named, prefixes, strict=True)
    ]
    alike = [*_match(*stems), *((name, name) for name in named[0] if name in named[1])]
    pairs: list[_Pair] = [*dict.fromkeys((named[0][a], named[1][b]) for a, b in alike if a and b)]
    firsts, seconds = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
    pairs += [(name, None) for name in host.layouts if name not in firsts]
    return pairs + [(None, name) for name in device.layouts if name not in seconds]


def _layout_differences(
    host: Snapshot, first: str, device: Snapshot, second: str
) -> Iterator[HeaderFinding]:
    """Compare two structs. Members pair by name, ignoring case and `_`, and else by offset."""
    one, other = host.layouts[first], device.layouts[second]

    def differs(name: str, message: str, place: Place, related: Place) -> HeaderFinding:
        return HeaderFinding("pair-differs", name, Status.FAILS, place, message, (related,))

    def described(side: Snapshot, name: str, path: str) -> str:
        properties = side.details.properties if side.details else {}
        order = properties.get(f"{name}.{path}", {}).get(BYTE_ORDER)
        native = "big-endian" if side.details and side.details.is_big_endian else "little-endian"
        value = side.layouts[name].members[path].value
        return str(value) if order in (None, native) else f"{order} {value}"

    if one.size_bytes != other.size_bytes:
        message = (
            f"{first} has {one.size_bytes} bytes on the host, "
            f"but {second} has {other.size_bytes} on the device"
        )
        yield differs(first, message, one.place, other.place)
    pairs = list(_match(*({path: _stem(path, "") for path in s.members} for s in (one, other))))
    lone = {described(device, second, b): b for a, b in pairs if b and not a}
    # `src` is the partner of `srcAddr` wherever that lies, unless a related name is in its place.
    for index, (a, b) in enumerate(pairs):
        if a and not b and not is_reserved(a):
            related = [where for where, path in lone.items() if are_related(a, path)]
            if len(related) == 1 and related[0] != described(host, first, a):
                pairs[index] = a, lone.pop(related[0])
    for a, b in pairs:
        if not a:
            continue
        here, place = described(host, first, a), one.members[a].place
        if b and here != (there := described(device, second, b)):
            if (
                not is_reserved(a)
                or extent_of(one.members[a])[2:] != extent_of(other.members[b])[2:]
            ):
                message = f"{first}.{a} is {here} on the host, but {there} on the device"
                yield differs(f"{first}.{a}", message, place, other.members[b].place)
        elif not b and not lone.pop(here, None) and not is_reserved(a):
            message = f"{first}.{a} is {here} on the host, and the device has no such member"
            yield differs(f"{first}.{a}", message, place, other.place)
    for there, b in lone.items():
        if not is_reserved(b):
            message = f"{second}.{b} is {there} on the device, and the host has no such member"
            yield differs(f"{second}.{b}", message, other.members[b].place, one.place)


def _other_pairs(
    prefixes: tuple[str, str], host: Snapshot, device: Snapshot, equal: set[str], seconds: float
) -> Iterator[HeaderFinding]:
    """Compare the functions, and the macros that are not integers, that the prefixes pair."""
    stems = [
        {n: _stem(n, prefix) for n in (*side.routines, *side.others) if n.startswith(prefix)}
        for side, prefix in zip((host, device), prefixes, strict=True)
    ]
    host_places, device_places = host.places(), device.places()
    for first, second in _match(*stems):
        if not (first and second):
            name = first or second or ""
            place = host_places[name] if first else device_places[name]
            yield _skipped(
                name, place, "it is no integer, and the other header has nothing like it"
            )
            continue
        place, related = host_places[first], (device_places[second],)
        if first in host.routines and second in device.routines:
            pair = host.routines[first], device.routines[second]
            verdict, why, *_ = equivalent(*pair, timeout_seconds=seconds)
            why = f"taking the host's for the old one, {why}"
        elif first not in host.others or second not in device.others:
            yield _skipped(first, place, f"it is of another kind than {second}")
            continue
        elif host.others[first].value == device.others[second].value:
            verdict, why = "equal", ""
        elif host.header and first in host.header.macros:
            verdict, why = "undecided", "they are not integers, and their text differs"
        else:  # the hash of a prototype or a variable covers its name, and so always differs
            yield _skipped(first, place, f"it is no integer, and its text is not that of {second}")
            continue
        if verdict == "differs":
            message = f"{first} and {second} differ; {why}"
            yield HeaderFinding("pair-differs", first, Status.FAILS, place, message, related)
        elif verdict == "undecided":
            message = f"{first} and {second} are not proved equal; {why}"
            yield HeaderFinding("pair-undecided", first, Status.UNCHECKED, place, message, related)
        else:
            equal.add(first)


def _skipped(name: str, place: Place, why: str) -> HeaderFinding:
    return HeaderFinding(
        "pair-skipped", name, Status.SKIPPED, place, f"{name} was not compared: {why}"
    )

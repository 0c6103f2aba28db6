"""Reads and writes lock files. They hold no line numbers, so editing a comment changes no lock."""

import json
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from tilewire.documents import StoredFormat
from tilewire.files import PathLike, display_name
from tilewire_headers.drift.counts import CountSentinels
from tilewire_headers.drift.member_changes import extent_of
from tilewire_headers.drift.other_targets import LIKE_I386, LIKE_X32, unread_targets
from tilewire_headers.drift.passage import Outline, Passage, UseGraph, identifier_of
from tilewire_headers.drift.portability import ALIGNMENT, WIDTHS
from tilewire_headers.drift.routines import dump_routine, load_routine
from tilewire_headers.drift.snapshot import NamedValue, Snapshot, SnapshotDetails, StructLayout
from tilewire_headers.drift.version import Version
from tilewire_headers.findings import Place
from tilewire_headers.reader.tokens import digest

FORMAT = StoredFormat("tilewire-lock", 3)
MOST_OTHER_ARMS = 8
"""How many sets of `-D`s a lock tries, to read the arms that its configurations skip."""
T = TypeVar("T")

Json = dict[str, Any]


def write_lock(path: PathLike, version: Version) -> None:
    """Write a lock of a header that was read from C."""
    assert version.outline
    configurations = {name: _dump(snapshot) for name, snapshot in version.snapshots.items()}
    uses = UseGraph(version.outline)
    other_arms = _other_arms(version, version.outline, uses)
    content = {
        "header": Path(version.name).name,
        "targets": list(dict.fromkeys(s.target for s in version.snapshots.values())),
        "configurations": configurations,
        "other_builds": _dump_other_builds(version, uses, other_arms, configurations),
        "other_arms": other_arms,
        "unread": _values(version.unread),
        "passages": [_dump_passage(passage) for passage in version.outline.passages],
        "varying": version.outline.varying,
    }
    if library_names := version.outline.library_names:
        content["library_names"] = sorted(library_names)
    FORMAT.write(path, content | {"checksum": _checksum(FORMAT.stamped(**content))})


def read_lock(path: PathLike, text: str | None = None) -> Version:
    """Read a lock of any version, from `text` if that is already at hand."""
    place = Place(display_name(path))
    with FORMAT.opening(path, text) as content:
        is_first = content["version"] == 1 and "checksum" not in content
        if not is_first and content.pop("checksum") != _checksum(content):
            raise ValueError(
                "its checksum does not match, as after a merge or an edit by hand; "
                "restore it, or delete it and lock the header again"
            )
        parts = content["configurations"]
        snapshots = {name: _load(part, place, is_first=is_first) for name, part in parts.items()}
        if not any(snapshot.places() for snapshot in snapshots.values()):
            raise ValueError("it holds no name")
        unread = _items(content["unread"], str, place)
        version = Version(place.file, snapshots, unread, lock_version=content["version"])
        if is_first:
            return version
        snapshot_for_build = {
            (name, target): _load(_patched(parts[name], delta), place, is_first=False)
            for target, deltas in content["other_builds"].items()
            for name, delta in deltas.items()
        }
        outline = Outline(
            [_load_passage(passage, place) for passage in content["passages"]],
            {name: tuple(words) for name, words in content["varying"].items()},
            library_names=frozenset(content.get("library_names", ())),
        )
        other_arms = content["other_arms"]
        return version._replace(
            outline=outline,
            snapshot_for_build=lambda *key: snapshot_for_build.get(key),
            other_arms=lambda name: tuple(other_arms.get(name, ())),
        )


def _checksum(content: Json) -> str:
    return digest([json.dumps(content)])


def _values(items: Mapping[str, NamedValue]) -> dict[str, int | str]:
    return {name: item.value for name, item in items.items()}


def _items(values: Json, kind: type[int] | type[str], place: Place) -> dict[str, NamedValue]:
    return {name: NamedValue(_typed(value, kind), place) for name, value in values.items()}


def _typed(value: Any, kind: type[T]) -> Any:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.60} is no {kind.__name__}")
    return value


def _dump(snapshot: Snapshot) -> Json:
    assert snapshot.details
    long_bits, is_char_signed, is_big_endian, properties, counts = snapshot.details
    return {
        "defines": snapshot.defines,
        "target": snapshot.target,
        "language": snapshot.language,
        "machine": {"long": long_bits, "signed_char": is_char_signed, "big_endian": is_big_endian},
        "constants": _values(snapshot.constants),
        "types": _values(snapshot.types),
        "layouts": {
            name: {"size_bytes": layout.size_bytes, "members": _values(layout.members)}
            | ({"in_unions": layout.in_unions} if layout.in_unions else {})
            | ({"spelled": layout.spelled} if layout.spelled else {})
            for name, layout in snapshot.layouts.items()
        },
        "functions": {name: dump_routine(routine) for name, routine in snapshot.routines.items()},
        "others": _values(snapshot.others),
        "traits": snapshot.traits,
        "properties": {name: [*map(": ".join, own.items())] for name, own in properties.items()},
        "sentinels": counts.sentinels,
        "made_from_sentinels": counts.macros,
    }


def _load(part: Json, place: Place, *, is_first: bool) -> Snapshot:
    snapshot = Snapshot(
        tuple(_typed(define, str) for define in _typed(part["defines"], list)),
        _items(part["constants"], int, place),
        _items(part["types"], str, place),
        {name: _load_layout(layout, place) for name, layout in part["layouts"].items()},
        {name: load_routine(stored, place) for name, stored in part["functions"].items()},
        _items(part["others"], str, place),
        {n: [_typed(w, str) for w in _typed(words, list)] for n, words in part["traits"].items()},
    )
    if is_first:
        return snapshot
    machine = part["machine"]
    details = SnapshotDetails(
        machine["long"],
        machine["signed_char"],
        machine["big_endian"],
        {
            name: dict(word.split(": ", 1) for word in own)
            for name, own in part["properties"].items()
        },
        CountSentinels(part["sentinels"], part["made_from_sentinels"]),
    )
    return snapshot._replace(details=details, target=part["target"], language=part["language"])


def _load_layout(stored: Json, place: Place) -> StructLayout:
    members = _items(stored["members"], str, place)
    for member in members.values():
        extent_of(member)
    size_bytes = _typed(stored["size_bytes"], int)
    in_unions = tuple(stored.get("in_unions", ()))
    return StructLayout(size_bytes, members, place, in_unions, stored.get("spelled", {}))


def _other_arms(version: Version, outline: Outline, uses: UseGraph) -> dict[str, tuple[str, ...]]:
    """For each used name that an `#if` chooses, the `-D`s that show its other definitions."""
    found = {}
    tried: set[str] = set()
    for name, choice in outline.choices.items():
        is_used = any(
            name not in map(identifier_of, user.names) for user in uses.using.get(name, ())
        )
        if is_used and len(tried.union(choice.define_sets)) <= MOST_OTHER_ARMS:
            tried.update(choice.define_sets)
            found[name] = version.other_arms(name)
    return {name: define_sets for name, define_sets in found.items() if define_sets}


def _dump_other_builds(
    version: Version,
    uses: UseGraph,
    other_arms: Mapping[str, tuple[str, ...]],
    configurations: Json,
) -> Json:
    """How each configuration's snapshot differs on other targets and under other `-D`s."""
    targets = unread_targets([s.details for s in version.snapshots.values() if s.details])
    causes = {target: {WIDTHS, ALIGNMENT} for target in targets}
    if LIKE_I386 in targets and version.outline and version.outline.library_names:
        causes[LIKE_X32] = {WIDTHS}
    for name, define_sets in other_arms.items():
        for defines in define_sets:
            causes.setdefault(defines, set()).add(name)
    stored: Json = {}
    for (build, cause), (name, part) in product(causes.items(), configurations.items()):
        if cause.isdisjoint(uses.using):
            stored.setdefault(build, {})[name] = {}  # it means the same there
        elif snapshot := version.snapshot_for_build(name, build):
            routines = snapshot.routines
            dependent = {
                n: r for n, r in routines.items() if cause & uses.closure([identifier_of(n)])
            }
            other = _dump(snapshot._replace(routines=dependent))
            shared = {n: f for n, f in part["functions"].items() if n in routines}
            other["functions"] = shared | other["functions"]
            stored.setdefault(build, {})[name] = _delta(part, other)
    return stored


def _delta(base: Json, other: Json) -> Json:
    """For each table, the entries in which `other` differs, with None for those that it lacks."""
    tables = {
        key: {n: other[key].get(n) for n in table | other[key] if table.get(n) != other[key].get(n)}
        for key, table in base.items()
        if isinstance(table, dict)
    }
    return {key: table for key, table in tables.items() if table}


def _patched(base: Json, delta: Json) -> Json:
    """The inverse of `_delta`: `base` with the differences applied."""
    return base | {
        key: {name: value for name, value in (base[key] | table).items() if value is not None}
        for key, table in delta.items()
    }


def _dump_passage(passage: Passage) -> list[str]:
    """A passage as a list of strings. Empty strings at its end are left out."""
    lists = ("; ".join(words) for words in (passage.names, passage.uses, passage.conditions))
    parts = [passage.digest, *lists, passage.unread, passage.unskipped, passage.opaque]
    while not parts[-1]:
        parts.pop()
    return parts


def _load_passage(stored: list[str], place: Place) -> Passage:
    hashed, *parts = [*stored, *[""] * (7 - len(stored))]
    names, uses, conditions = (tuple(filter(None, part.split("; "))) for part in parts[:3])
    return Passage(hashed, place, names, uses, conditions, *parts[3:])

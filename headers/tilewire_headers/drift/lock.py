"""A header's lock: its snapshots as a file to commit beside it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from tilewire.documents import Format
from tilewire.files import PathLike, display_name
from tilewire.report import Status
from tilewire_headers.config import DEFAULT, Config
from tilewire_headers.drift.compare import compare_versions
from tilewire_headers.drift.routines import dump_routine, load_routine
from tilewire_headers.drift.snapshot import Item, Layout, Snapshot, Version, read_version
from tilewire_headers.findings import Place, Section
from tilewire_headers.toolchain.compiler import Options

FORMAT = Format("tilewire-lock")
T = TypeVar("T")


def write_lock(path: PathLike, version: Version) -> None:
    """Write a lock. It has no line numbers, so an edit to a comment leaves it as it is."""
    content = {
        "header": Path(version.name).name,
        "configurations": {name: _dump(snapshot) for name, snapshot in version.snapshots.items()},
        "unread": _values(version.unread),
    }
    FORMAT.write(path, content)


def read_lock(path: PathLike, text: str | None = None) -> Version:
    """Read a lock, from `text` if that is already at hand."""
    place = Place(display_name(path))
    with FORMAT.opening(path, text) as content:
        snapshots = {name: _load(part, place) for name, part in content["configurations"].items()}
        if not snapshots:
            raise ValueError("it has no configuration")
        return Version(place.file, snapshots, _items(content["unread"], str, place))


def is_configured(config: Config) -> bool:
    """Whether the user has said which macros to define. If not, a lock's own are used."""
    return list(config.configurations) != [DEFAULT] or bool(config.configurations[DEFAULT].defines)


def locked_configurations(lock: Version, config: Config) -> dict[str, Options]:
    """Today's configurations, and those that only the lock has, with its `-D`s."""
    first = next(iter(config.configurations.values()))
    locked = {name: first._replace(defines=s.defines) for name, s in lock.snapshots.items()}
    return {**locked, **config.configurations} if is_configured(config) else locked


def check_lock(header: PathLike, lock_path: PathLike, config: Config) -> Section:
    """A header against its lock. Every change fails, since the lock then needs a review."""
    lock = read_lock(lock_path)
    current = read_version(header, locked_configurations(lock, config))
    section = compare_versions(lock, current, timeout_seconds=config.timeout_seconds)
    findings = tuple(
        finding._replace(status=Status.FAILS) if "change" in (finding.facts or {}) else finding
        for finding in section.findings
    )
    summary = section.summary
    if any(finding.status is Status.FAILS for finding in findings):
        summary += "; if that is meant, lock it again"
    return section._replace(subject=f"{current.name}: lock", summary=summary, findings=findings)


def _values(items: Mapping[str, Item]) -> dict[str, int | str]:
    return {name: item.value for name, item in items.items()}


def _items(values: Mapping[str, Any], kind: type[int] | type[str], place: Place) -> dict[str, Item]:
    return {name: Item(_typed(value, kind), place) for name, value in values.items()}


def _typed(value: Any, kind: type[T]) -> Any:
    if type(value) is not kind:
        raise TypeError(f"{value!r} is no {kind.__name__}")
    return value


def _dump(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "defines": snapshot.defines,
        "constants": _values(snapshot.constants),
        "types": _values(snapshot.types),
        "layouts": {
            name: {"size_bytes": layout.size_bytes, "members": _values(layout.members)}
            for name, layout in snapshot.layouts.items()
        },
        "functions": {name: dump_routine(routine) for name, routine in snapshot.routines.items()},
        "others": _values(snapshot.others),
        "traits": snapshot.traits,
    }


def _load(part: Mapping[str, Any], place: Place) -> Snapshot:
    return Snapshot(
        tuple(_typed(define, str) for define in part["defines"]),
        _items(part["constants"], int, place),
        _items(part["types"], str, place),
        {
            name: Layout(
                _typed(layout["size_bytes"], int), _items(layout["members"], str, place), place
            )
            for name, layout in part["layouts"].items()
        },
        {name: load_routine(stored, place) for name, stored in part["functions"].items()},
        _items(part["others"], str, place),
        {name: [_typed(w, str) for w in words] for name, words in part["traits"].items()},
    )

"""The changes between two versions of a header, each compatible, a rename or a wire break."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeVar

from tilewire.report import Evidence, Status
from tilewire_headers.drift.equivalence import equivalent, replay
from tilewire_headers.drift.routines import Routine
from tilewire_headers.drift.snapshot import Item, Layout, Snapshot, Version
from tilewire_headers.findings import (
    Finding,
    Place,
    Section,
    count,
    merge_configurations,
    show,
    show_difference,
)
from tilewire_headers.reader.traits import WIDE

Verdict = Literal["compatible", "rename", "wire break", "undecided"]
T = TypeVar("T", Item, Layout, Routine)

_STATUSES: Mapping[Verdict, Status] = {
    "compatible": Status.WARNING,
    "rename": Status.WARNING,
    "wire break": Status.FAILS,
    "undecided": Status.UNCHECKED,
}


def compare_versions(old: Version, new: Version, *, timeout_seconds: float) -> Section:
    """Every change, with whatever could not be read on either side."""
    by_configuration = {
        name: list(_Comparison(old.snapshots[name], now, new.name, timeout_seconds).changes())
        for name, now in new.snapshots.items()
        if name in old.snapshots
    }
    changes = list(merge_configurations(dict(by_configuration)))
    for name in sorted(new.snapshots.keys() ^ old.snapshots.keys()):
        message = f"the configuration {name} is on one side only"
        changes.append(
            _change("undecided", "configuration-unmatched", name, Place(new.name), message)
        )
    for name in dict.fromkeys(old.unread | new.unread):
        was, now = old.unread.get(name), new.unread.get(name)
        if (was and was.value) != (now and now.value):
            message = f"the code under `{name}` changed, and no configuration reads it"
            place = now.place if now else Place(new.name)
            changes.append(_change("undecided", "unread-arm-changed", name, place, message))
    checked = new.names()
    troubles = [*old.troubles, *new.troubles]
    if not checked and not changes:
        message = "it declares nothing to compare"
        troubles.append(Finding("empty", new.name, Status.UNCHECKED, Place(new.name), message))
    summary = f"{_tally(changes)} among {_contents(new)}"
    subject = f"{old.name} -> {new.name}"
    return Section(subject, Evidence.PROVED, summary, (*changes, *troubles), tuple(checked))


def _change(
    verdict: Verdict,
    rule: str,
    name: str,
    place: Place,
    message: str,
    *related: Place,
    **facts: Any,
) -> Finding:
    facts["change"] = verdict
    return Finding(
        rule, name, _STATUSES[verdict], place, f"{verdict}: {message}", related, (), facts
    )


def _tally(changes: list[Finding]) -> str:
    verdicts = Counter((change.facts or {})["change"] for change in changes)
    nouns = {
        "wire break": "wire break",
        "rename": "rename",
        "compatible": "addition",
        "undecided": "undecided change",
    }
    parts = [count(verdicts[verdict], noun) for verdict, noun in nouns.items() if verdicts[verdict]]
    return ", ".join(parts) or "no change"


def _contents(version: Version) -> str:
    sizes = (
        count(len({name for s in version.snapshots.values() for name in getattr(s, table)}), noun)
        for table, noun in (
            ("constants", "constant"),
            ("layouts", "layout"),
            ("routines", "function"),
        )
    )
    return ", ".join(sizes)


class _Comparison:
    def __init__(self, old: Snapshot, new: Snapshot, file: str, timeout_seconds: float) -> None:
        self.old, self.new, self.file, self.timeout_seconds = old, new, file, timeout_seconds
        self.old_places = _places(old)

    def changes(self) -> Iterator[Finding]:
        found = list(self._declarations())
        yield from found
        broken = {f.name.partition(".")[0] for f in found if f.status is not Status.WARNING}
        renamed = {f.name: (f.facts or {}).get("was", f.name) for f in found}
        for name, item in _places(self.new).items():
            if name not in broken and (was := renamed.get(name, name)) in self.old_places:
                yield from self._traits(was, name, item)

    def _traits(self, was: str, name: str, place: Place) -> Iterator[Finding]:
        before, after = set(self.old.traits.get(was, ())), set(self.new.traits.get(name, ()))
        if before - after or after - before - {WIDE}:
            message = f"{name} is the same in itself, but {show_difference(before, after)}"
            yield _change("undecided", "trait-changed", name, place, message, self.old_places[was])

    def _declarations(self) -> Iterator[Finding]:
        old, new = self.old, self.new
        tags = _renames(old.layouts, new.layouts, _same_layout)
        types = {n: t._replace(value=_retagged(str(t.value), tags)) for n, t in old.types.items()}
        yield from self._values("constant", old.constants, new.constants)
        yield from self._values("type", types, new.types)
        yield from self._names("struct", old.layouts, new.layouts, _same_layout)
        for name in filter(old.layouts.__contains__, new.layouts):
            yield from self._layout(name, old.layouts[name], new.layouts[name])
        yield from self._names("function", old.routines, new.routines, self._same_function)
        for name in filter(old.routines.__contains__, new.routines):
            yield from self._function(name, old.routines[name], new.routines[name])
        yield from self._values("declaration", old.others, new.others)

    def _values(
        self, kind: str, old: Mapping[str, Item], new: Mapping[str, Item], home: Place | None = None
    ) -> Iterator[Finding]:
        for name, now in new.items():
            if name not in old or (was := old[name]).value == now.value:
                continue
            if kind == "declaration":
                message = f"{name} changed, and it is not an integer, a layout or a function body"
                yield _change("undecided", f"{kind}-changed", name, now.place, message, was.place)
            else:
                message = f"{name} was {_show(was.value)} and is now {_show(now.value)}"
                yield _change(
                    "wire break", f"{kind}-changed", name, now.place, message, was.place,
                    expected=was.value, found=now.value,
                )  # fmt: skip
        yield from self._names(kind, old, new, lambda a, b: a.value == b.value, home)

    def _names(
        self,
        kind: str,
        old: Mapping[str, T],
        new: Mapping[str, T],
        same: Callable[[T, T], bool],
        home: Place | None = None,
    ) -> Iterator[Finding]:
        """The renamed, the removed and the added."""
        renames = _renames(old, new, same)
        for was, name in renames.items():
            message = f"{was} is now called {name}"
            yield _change(
                "rename", f"{kind}-renamed", name, new[name].place, message, old[was].place, was=was
            )
        for name, item in old.items():
            if name not in new and name not in renames:
                message = f"the {kind} {name}{_value_of(kind, item)} is gone"
                yield _change(
                    "wire break",
                    f"{kind}-removed",
                    name,
                    home or Place(self.file),
                    message,
                    item.place,
                )
        for name, item in new.items():
            if name not in old and name not in renames.values():
                message = f"the {kind} {name}{_value_of(kind, item)} was added"
                yield _change("compatible", f"{kind}-added", name, item.place, message)

    def _layout(self, name: str, was: Layout, now: Layout) -> Iterator[Finding]:
        if was.size_bytes != now.size_bytes:
            message = f"{name} was {was.size_bytes} bytes and is now {now.size_bytes}"
            yield _change("wire break", "struct-resized", name, now.place, message, was.place)
        old, new = (
            {f"{name}.{m}": item for m, item in side.members.items()} for side in (was, now)
        )
        yield from self._values("member", old, new, now.place)

    def _same_function(self, was: Routine, now: Routine) -> bool:
        return (
            was.signature == now.signature
            and equivalent(was, now, timeout_seconds=self.timeout_seconds).verdict == "equal"
        )

    def _function(self, name: str, was: Routine, now: Routine) -> Iterator[Finding]:
        outcome = equivalent(was, now, timeout_seconds=self.timeout_seconds)
        outcome = replay(name, outcome, self.old, self.new)
        if outcome.verdict != "equal":
            verdict: Verdict = "wire break" if outcome.verdict == "differs" else "undecided"
            message = f"{name} changed: {outcome.why}"
            yield _change(verdict, "function-changed", name, now.place, message, was.place)


def _places(snapshot: Snapshot) -> dict[str, Place]:
    tables = (snapshot.constants, snapshot.layouts, snapshot.routines, snapshot.others)
    return {name: item.place for table in tables for name, item in table.items()}


def _retagged(spelled: str, tags: Mapping[str, str]) -> str:
    """A type, with the struct that it begins with under that struct's new name."""
    return re.sub(r"^(?:struct|union) \w+", lambda match: tags.get(match[0], match[0]), spelled)


def _renames(
    old: Mapping[str, T], new: Mapping[str, T], same: Callable[[T, T], bool]
) -> dict[str, str]:
    """Pair a name that went with one that came, if they mean the same.

    An equal value alone is weak evidence, so the new name must also stand where the old one
    stood, or be the only candidate and begin as it does.
    """
    gone, come = _anchors(old, new), _anchors(new, old)
    renames: dict[str, str] = {}
    for name, anchor in gone.items():
        candidates = [other for other in come if same(old[name], new[other])]
        in_place = [other for other in candidates if come[other] == anchor]
        akin = len(candidates) == 1 and candidates[0][:3] == name[:3]
        if in_place or akin:
            renames[name] = (in_place or candidates)[0]
            del come[renames[name]]
    return renames


def _anchors(names: Mapping[str, object], others: Mapping[str, object]) -> dict[str, str]:
    """For each name that the others lack, the last name before it that they share."""
    anchors, last = {}, ""
    for name in names:
        if name in others:
            last = name
        else:
            anchors[name] = last
    return anchors


def _same_layout(was: Layout, now: Layout) -> bool:
    old, new = ({name: item.value for name, item in side.members.items()} for side in (was, now))
    return was.size_bytes == now.size_bytes and old == new


def _show(value: int | str) -> str:
    return show(value) if isinstance(value, int) else value


def _value_of(kind: str, item: object) -> str:
    return f" = {_show(item.value)}" if isinstance(item, Item) and kind != "declaration" else ""

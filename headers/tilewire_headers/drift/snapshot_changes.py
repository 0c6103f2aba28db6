"""Compares two snapshots name by name: constants, types, layouts, functions and properties."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeVar

from tilewire.report import Status
from tilewire_headers.drift import properties as p
from tilewire_headers.drift.changes import Verdict, accepts_nothing, blocked_names, change
from tilewire_headers.drift.counts import grown_counts
from tilewire_headers.drift.cpp_additions import CppAdditions
from tilewire_headers.drift.equivalence import equivalent, replay
from tilewire_headers.drift.member_changes import layout_changes
from tilewire_headers.drift.names import find_renames
from tilewire_headers.drift.routines import HeaderRoutine
from tilewire_headers.drift.snapshot import NamedValue, Snapshot, StructLayout
from tilewire_headers.findings import HeaderFinding, Place, show, show_difference
from tilewire_headers.reader.traits import WIDE

T = TypeVar("T", NamedValue, StructLayout, HeaderRoutine)

_TYPE_NAME = re.compile(r"(?:(?:struct|union) )?[\w:]+")
# Properties and the outline say these more exactly, where both sides have them.
_SUPERSEDED_TRAITS = ("the condition `", "volatile on ")


def snapshot_changes(
    old: Snapshot,
    new: Snapshot,
    file: str,
    *,
    timeout_seconds: float,
    is_accepted: Callable[[HeaderFinding], bool] = accepts_nothing,
) -> list[HeaderFinding]:
    """Every change in a value, type, layout, function or property. `file` is the new header."""
    return _SnapshotComparison(old, new, file, timeout_seconds).changes(is_accepted)


class _SnapshotComparison:
    def __init__(self, old: Snapshot, new: Snapshot, file: str, timeout_seconds: float) -> None:
        self.old, self.new, self.file, self.timeout_seconds = old, new, file, timeout_seconds
        self.old_places, self.new_places = old.places(), new.places()
        self.additions = CppAdditions(old, new)
        self.is_detailed = bool(old.details and new.details)

    def changes(self, is_accepted: Callable[[HeaderFinding], bool]) -> list[HeaderFinding]:
        found = [*self._constants(), *self._types(), *self._functions(), *self._others()]
        blocked = blocked_names(found, is_accepted)
        earlier = {f.name: f.facts["was"] for f in found if f.facts and "was" in f.facts}
        for name, place in self.new_places.items():
            if (was := earlier.get(name, name)) not in self.old_places:
                continue
            if name not in blocked:
                # A typedef whose struct has gained a tag has handed its traits to that.
                has_lost_layout = was in self.old.layouts and name not in self.new.layouts
                traits = [] if has_lost_layout else list(self._traits(was, name, place))
                same_name = name if name in self.old_places else was
                found += traits or self._properties(same_name, name, place)
            found += self._member_properties(was, name, earlier)
        return found

    def _constants(self) -> Iterator[HeaderFinding]:
        old, new = self.old.constants, self.new.constants
        grown = {}
        if self.old.details and self.new.details:
            before, after = (
                {n: int(item.value) for n, item in side.items()} for side in (old, new)
            )
            grown = grown_counts(before, after, self.old.details.counts, self.new.details.counts)
        for finding in self._values("constant", old, new):
            if finding.rule == "constant-changed" and (reason := grown.get(finding.name)):
                was, now = old[finding.name], new[finding.name]
                message = f"{finding.message.partition(': ')[2]}: {reason}"
                yield change(
                    "compatible", "count-grew", finding.name, now.place, message,
                    was.place, expected=was.value, found=now.value,
                )  # fmt: skip
            else:
                yield finding

    def _types(self) -> Iterator[HeaderFinding]:
        old, new = self.old.layouts, self.new.layouts
        old_types, new_types = self._typedefs(self.old), self._typedefs(self.new)
        tags = find_renames(old, new, _layout_key)
        # A typedef that leads from a struct that went to one that came shows that they are one.
        for name in filter(new_types.__contains__, old_types):
            was, now = str(old_types[name].value), str(new_types[name].value)
            if was in old and was not in new and now in new and now not in old:
                tags = {a: b for a, b in tags.items() if b != now} | {was: now}

        def retagged(items: Mapping[str, NamedValue]) -> dict[str, NamedValue]:
            return {
                name: NamedValue(_TYPE_NAME.sub(lambda m: tags.get(m[0], m[0]), str(value)), place)
                for name, (value, place) in items.items()
            }

        for finding in self._values("type", retagged(old_types), new_types):
            name = finding.name
            if finding.rule == "type-removed" and name.startswith("enum "):
                message = f"the tag of {name} is gone; its enumerators are compared by themselves"
                yield change("compatible", "tag-dropped", name, finding.place, message)
            elif finding.rule == "type-changed" or (name not in old and name not in new):
                yield finding
        inlined = {
            spelled: f"{name}.{member}"
            for name in filter(new.__contains__, old)
            for member, spelled in old[name].spelled.items()
            if new[name].spelled.get(member, "").endswith("{...}")
        }
        for finding in self._names("struct", old, new, tags):
            if finding.rule == "struct-removed" and (member := inlined.get(finding.name)):
                message = f"{finding.name} has lost its tag, and is still the type of {member}"
                yield change("compatible", "tag-dropped", finding.name, finding.place, message)
            else:
                yield finding
        for was, layout in old.items():
            if (name := tags.get(was, was)) in new:
                before = layout._replace(members=retagged(layout.members)) if tags else layout
                if before[:2] != new[name][:2] or list(before.members) != list(new[name].members):
                    yield from layout_changes(name, before, new[name])

    def _typedefs(self, snapshot: Snapshot) -> dict[str, NamedValue]:
        """A snapshot's typedefs, including those that are the only name of an untagged struct."""
        types = snapshot.types
        if not self.is_detailed:  # version 1 left out `typedef struct job job`
            types = {
                name: item
                for name, item in types.items()
                if item.value not in (f"struct {name}", f"union {name}")
            }
        untagged = {n: NamedValue(n, s.place) for n, s in snapshot.layouts.items() if " " not in n}
        return untagged | types

    def _functions(self) -> Iterator[HeaderFinding]:
        old, new = self.old.routines, self.new.routines

        def same(was: HeaderRoutine, now: HeaderRoutine) -> bool:
            return equivalent(was, now, timeout_seconds=self.timeout_seconds).verdict == "equal"

        renames = find_renames(old, new, lambda routine: routine.signature, same)
        yield from self._names("function", old, new, renames)
        for name in filter(old.__contains__, new):
            was, now = old[name], new[name]
            outcome = equivalent(was, now, timeout_seconds=self.timeout_seconds)
            outcome = replay(name, outcome, self.old, self.new)
            if outcome.verdict == "retyped":
                message = f"{name} gives the same values, but {outcome.why}"
                yield change("compatible", "function-retyped", name, now.place, message, was.place)
            elif outcome.verdict != "equal":
                verdict: Verdict = "wire break" if outcome.verdict == "differs" else "undecided"
                message = f"{name} changed: {outcome.why}"
                yield change(verdict, "function-changed", name, now.place, message, was.place)
            elif outcome.assumes:
                message = f"{name} is proved the same, given that {'; '.join(outcome.assumes)}"
                yield HeaderFinding("precondition", name, Status.HOLDS, now.place, message)

    def _others(self) -> Iterator[HeaderFinding]:
        """Compare the declarations that are held by a hash, and report names that changed kind."""
        yield from self._values("declaration", self.old.others, self.new.others)
        for name in filter(self.old_places.__contains__, self.new_places):
            was, now = _kinds(self.old, name), _kinds(self.new, name)
            if was - now:
                message = f"{name} was {min(was - now)} and is now {min(now - was or now)}"
                place, before = self.new_places[name], self.old_places[name]
                yield change("undecided", "declaration-changed", name, place, message, before)

    def _values(
        self, kind: str, old: Mapping[str, NamedValue], new: Mapping[str, NamedValue]
    ) -> Iterator[HeaderFinding]:
        """Compare two tables of one `kind` by value, and then by which names they have."""
        for name, now in new.items():
            if name not in old or (was := old[name]).value == now.value:
                continue
            if kind == "declaration":
                message = f"{name} changed, and it is not an integer, a layout or a function body"
                yield change("undecided", f"{kind}-changed", name, now.place, message, was.place)
            else:
                message = f"{name} was {_show(was.value)} and is now {_show(now.value)}"
                yield change(
                    "wire break", f"{kind}-changed", name, now.place, message, was.place,
                    expected=was.value, found=now.value,
                )  # fmt: skip
        yield from self._names(kind, old, new, find_renames(old, new, lambda item: item.value))

    def _names(
        self, kind: str, old: Mapping[str, T], new: Mapping[str, T], renames: Mapping[str, str]
    ) -> Iterator[HeaderFinding]:
        """Report renamed, removed and added names. `_others` reports those that changed kind."""
        for was, name in renames.items():
            place, before = new[name].place, old[was].place
            if kind == "struct" and " " in was and " " not in name:
                message = f"{was} has lost its tag, and is still {name}"
                yield change("compatible", "tag-dropped", name, place, message, before, was=was)
            else:
                message = f"{was} is now called {name}"
                yield change("rename", f"{kind}-renamed", name, place, message, before, was=was)
        for name, item in old.items():
            if name not in self.new_places and name not in renames:
                message = f"{_described(kind, name, item)} is gone"
                home = Place(self.file)
                yield change("wire break", f"{kind}-removed", name, home, message, item.place)
        taken = set(renames.values())
        for name, item in new.items():
            if name not in self.old_places and name not in taken:
                message = f"{_described(kind, name, item)} was added"
                if effect := self.additions.effect_of(name):
                    message += f", and {effect}"
                    yield change("undecided", "declaration-changed", name, item.place, message)
                else:
                    yield change("compatible", f"{kind}-added", name, item.place, message)

    def _traits(self, was: str, name: str, place: Place) -> Iterator[HeaderFinding]:
        left_out = _SUPERSEDED_TRAITS if self.is_detailed else ()
        before, after = (
            {word for word in side.traits.get(key, ()) if not word.startswith(left_out)}
            for side, key in ((self.old, was), (self.new, name))
        )
        if before - after or after - before - {WIDE}:
            message = f"{name} is the same in itself, but {show_difference(before, after)}"
            yield change("undecided", "trait-changed", name, place, message, self.old_places[was])

    def _member_properties(
        self, was: str, name: str, earlier: Mapping[str, str]
    ) -> Iterator[HeaderFinding]:
        if not (self.new.details and was in self.old.layouts and name in self.new.layouts):
            return
        for path, member in self.new.layouts[name].members.items():
            full = f"{name}.{path}"
            old_path = earlier.get(full, full).partition(".")[2]
            if old_path in self.old.layouts[was].members:
                yield from self._properties(f"{was}.{old_path}", full, member.place)
            elif self.is_detailed and p.CPP_SIZE in self.new.details.properties.get(full, {}):
                message = f"{full} is an empty struct, which takes a byte in C++ and none in C"
                yield change("undecided", "trait-changed", name, member.place, message)

    def _properties(self, was: str, name: str, place: Place) -> Iterator[HeaderFinding]:
        if not (self.old.details and self.new.details):
            return
        old = self.old.details.properties.get(was, {})
        new = self.new.details.properties.get(name, {})
        for key in old | new:
            before, after = old.get(key), new.get(key)
            if before != after and not self._is_harmless(key, before, after):
                verdict, rule = _judge_property(key, before, after)
                how = f"went from {before or 'none'} to {after or 'none'}"
                message = f"the {key} of {name} {how}"
                if key == p.TEXT:
                    message = f"the text of {name} changed in a way that no value or layout shows"
                elif key == p.FILLED:
                    message = f"{name} fills a struct by position, and its members changed"
                about = name.partition(".")[0] if rule == "trait-changed" else name
                related = self.old_places[was.partition(".")[0]]
                yield change(verdict, rule, about, place, message, related)

    def _is_harmless(self, key: str, before: str | None, after: str | None) -> bool:
        """Whether a change in the property `key` needs no finding."""
        if key == p.ENUMERATION:  # one that is gone was renamed, or is reported by itself
            return not after or before not in self.new.types
        if key == p.PARAMETERS:  # they may be renamed, but not take each other's places
            was, now = ((names or "").split(", ") for names in (before, after))
            return all(a == b or not b or b not in was for a, b in zip(was, now, strict=False))
        if key == p.CLASSES:  # plain data has gained a method
            return not before and "<" not in (after or "")
        return key == p.KIND and after == "a macro"


def _judge_property(key: str, before: str | None, after: str | None) -> tuple[Verdict, str]:
    if key == p.BYTE_ORDER:
        is_flipped = before and after and before.count("endian") == after.count("endian")
        return "wire break" if is_flipped else "undecided", "byte-order-changed"
    if key in (p.TYPE, p.KIND, p.CONSTNESS):
        return "compatible", "retyped"
    return "undecided", "trait-changed"


def _kinds(snapshot: Snapshot, name: str) -> set[str]:
    is_in = {
        "an integer": name in snapshot.constants,
        "a type": name in snapshot.types or name in snapshot.layouts,
        "a function or a macro with arguments": name in snapshot.routines,
        "a declaration that is compared by its text": name in snapshot.others,
    }
    return {kind for kind, holds in is_in.items() if holds}


def _layout_key(layout: StructLayout) -> Hashable:
    return layout.size_bytes, tuple((name, item.value) for name, item in layout.members.items())


def _show(value: int | str) -> str:
    return show(value) if isinstance(value, int) else value


def _described(kind: str, name: str, item: object) -> str:
    value = (
        f" = {_show(item.value)}" if isinstance(item, NamedValue) and kind != "declaration" else ""
    )
    return f"{name}{value}" if " " in name else f"the {kind} {name}{value}"

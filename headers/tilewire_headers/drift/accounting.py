"""Accounts for every passage in which two versions differ.

Comparing snapshots says what each name means in the builds that were read. A changed passage is
settled by that only if all of it was read, its conditions stayed, and nothing that it uses means
something else in another build. What depends on the target is read for other targets as well,
and what depends on one plain `#if` is read with `-D`s that take its other arms.
Every other difference is undecided.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from tilewire.report import Status
from tilewire_headers.drift.changes import blocked_names, change, is_blocking, owner_of, verdict_of
from tilewire_headers.drift.other_targets import LIKE_I386, LIKE_X32, unread_targets
from tilewire_headers.drift.passage import Outline, Passage, UseGraph, identifier_of
from tilewire_headers.drift.portability import ALIGNMENT, BYTE_ORDER, WIDTHS, flipped_orders
from tilewire_headers.drift.snapshot import Snapshot
from tilewire_headers.drift.snapshot_changes import snapshot_changes
from tilewire_headers.drift.version import Version
from tilewire_headers.findings import HeaderFinding, Place


def unaccounted_differences(
    old: Version,
    new: Version,
    found: Sequence[HeaderFinding],
    *,
    timeout_seconds: float,
    is_accepted: Callable[[HeaderFinding], bool],
) -> list[HeaderFinding]:
    """The differences that `found`, the changes between the snapshots, do not account for."""
    assert old.outline and new.outline
    audit = _PassageAudit(old, new, found, blocked_names(found, is_accepted), timeout_seconds)
    sides = ((new.outline, old.outline, True), (old.outline, new.outline, False))
    for outline, other, is_new in sides:
        audit.examine(outline, other, is_new=is_new)
    audit.examine_users_of_counts([f.name for f in found if f.rule == "count-grew"])
    audit.read_other_builds()
    return [*audit.findings.values(), *audit.note_on_targets()]


class _PassageAudit:
    def __init__(
        self,
        old: Version,
        new: Version,
        found: Sequence[HeaderFinding],
        blocked: set[str],
        timeout_seconds: float,
    ) -> None:
        self.old, self.new, self.timeout_seconds = old, new, timeout_seconds
        self.findings: dict[tuple[str, str], HeaderFinding] = {}
        self.reported = {(finding.rule, finding.name) for finding in found}
        self.blocked = blocked
        self.named = {owner_of(finding) for finding in found if verdict_of(finding)}
        renames = {f.facts["was"]: f.name for f in found if f.facts and "was" in f.facts}
        self.later = {was: name for was, name in renames.items() if "." not in was}
        self.earlier = {name: was for was, name in self.later.items()}
        self.named |= self.later.keys()
        self.compared = {*old.names(), *new.names()}
        self.dependent: dict[str, Place] = {}
        """The names in both versions whose change may show on another target only."""
        self.under_defines: dict[str, dict[str, Place]] = {}
        """For each set of `-D`s that takes an unread arm, the names whose change may show there."""
        passages = new.outline.passages if new.outline else ()
        self.under_ifs = {name for p in passages if p.conditions for name in p.names}
        self.marks: set[str] = set()
        self.targets_read: list[str] = []
        readings = [s.details for s in new.snapshots.values() if s.details]
        self.targets = unread_targets(readings)
        self.has_both_orders = len({reading.is_big_endian for reading in readings}) == 2

    def examine(self, outline: Outline, other: Outline, *, is_new: bool) -> None:
        """Account for the passages that one side has and the other lacks, and for their users."""
        uses, other_uses = UseGraph(outline), UseGraph(other)
        partner = self.earlier if is_new else self.later
        for passage, cause in self._affected(outline, other, uses):
            place = passage.place if is_new else Place(self.new.name)
            related = () if is_new else (passage.place,)
            kept = [
                name
                for name in passage.names
                if name not in self.blocked and partner.get(name, name) not in self.blocked
                if partner.get(name, name) in other_uses.declaring
            ]
            what = f"uses {cause}, which changed" if cause else "changed"
            if passage.unread:
                message = f"the code under `{passage.unread}` {what}, and no configuration reads it"
                if passage.names and not passage.conditions:
                    message = (
                        f"{passage.names[0]} {what}, and no configuration reads the part of it "
                        f"under `{passage.unread}`"
                    )
                self._add("unread-arm-changed", passage.unread, place, message, *related)
            elif passage.opaque:
                if not passage.names or not self.blocked.issuperset(passage.names):
                    message = f"`{passage.opaque}` {what}, and is compared only by its text"
                    if passage.opaque.startswith("#pragma"):
                        message = f"`{passage.opaque}` outlasts the header in one version only"
                    self._add("text-changed", passage.opaque, place, message, *related)
            elif kept:
                for name in kept:
                    others = other_uses.declaring[partner.get(name, name)]
                    if is_new and self._conditions_differ(name, others, uses.declaring[name]):
                        break
                shown = {name if is_new else partner.get(name, name) for name in kept}
                if is_new:
                    self._check_orders(
                        kept[0], other_uses.declaring[partner.get(kept[0], kept[0])], passage
                    )
                else:
                    place = other_uses.declaring[partner.get(kept[0], kept[0])][0].place
                self._check_uses(passage, sorted(shown), place, outline, uses)
                if not is_new:
                    was, name = kept[0], partner.get(kept[0], kept[0])
                    self._conditions_differ(name, uses.declaring[was], other_uses.declaring[name])

    def examine_users_of_counts(self, counts: Sequence[str]) -> None:
        """A table or a C++ method keeps its text when a count in it grows, but not its values."""
        assert self.new.outline
        if not counts:
            return
        uses = UseGraph(self.new.outline)
        held = {
            name
            for snapshot in self.new.snapshots.values()
            for name in (
                *snapshot.others,
                *(snapshot.routines if snapshot.language == "c++" else ()),
            )
        }
        for count in counts:
            for user in uses.using.get(identifier_of(count), ()):
                for name in sorted(held.intersection(user.names) - self.blocked):
                    if all(name in old.places() for old in self.old.snapshots.values()):
                        message = f"{name} has no value to compare, and uses {count}, which grew"
                        self._add("declaration-changed", name, user.place, message)

    def _affected(
        self, outline: Outline, other: Outline, uses: UseGraph
    ) -> Iterator[tuple[Passage, str]]:
        """The changed passages, and then the users of names that no longer mean quite the same."""
        spare = Counter(passage.digest for passage in other.passages)
        seen, waiting = set(), []
        for passage in outline.passages:
            spare[passage.digest] -= 1
            if spare[passage.digest] < 0:
                seen.add(id(passage))
                yield passage, ""
                waiting += [
                    (name, name)
                    for name in passage.names
                    if name in self.named
                    or name not in self.compared
                    or len(uses.declaring[name]) > 1
                ]
        followed = set(self.blocked)
        while waiting:
            name, cause = waiting.pop()
            if name in followed:
                continue
            followed.add(name)
            for user in uses.using.get(identifier_of(name), ()):
                if id(user) not in seen:
                    seen.add(id(user))
                    yield user, cause
                    waiting += [(declared, cause) for declared in user.names]

    def _conditions_differ(self, name: str, old: list[Passage], new: list[Passage]) -> bool:
        before, after = ({frozenset(p.conditions) for p in side} for side in (old, new))
        # A macro that becomes a default keeps its value in every build that compiled before.
        default = f"not defined {name} @"
        eased = {frozenset(w for w in words if not w.startswith(default)) for words in after}
        if before in (after, eased):
            return False
        message = (
            f"{name} is the same in the builds that were read, but the #if conditions, pragmas or "
            "inline namespaces over it changed, or a macro that they test"
        )
        self._add("trait-changed", name, new[0].place, message, old[0].place)
        return True

    def _check_orders(self, name: str, old: list[Passage], new: Passage) -> None:
        for flipped in flipped_orders([mark for passage in old for mark in passage.uses], new.uses):
            message = f"the stated byte order of {flipped} in {name} changed"
            self._add("byte-order-changed", name, new.place, message, old[0].place)

    def _check_uses(
        self, passage: Passage, names: list[str], place: Place, outline: Outline, uses: UseGraph
    ) -> None:
        own = set(map(identifier_of, passage.names))
        reached = uses.closure(set(passage.uses) - own) | set(passage.uses) - own
        name = names[0]
        start = f"{name} is the same in the builds that were read, but"
        if passage.unskipped:
            message = f"{start} it changed, and no configuration skips `{passage.unskipped}` in it"
            self._add("unread-arm-changed", passage.unskipped, place, message)
        varying = [
            used
            for used in sorted(reached & outline.varying.keys() - own)
            if not (only := outline.varying[used][1:]) or not set(only) <= set(passage.conditions)
        ]
        is_portable = reached.isdisjoint({WIDTHS, BYTE_ORDER})
        if varying and is_portable and (define_sets := self._other_arms(varying, outline, reached)):
            for defines in define_sets:
                listed = dict.fromkeys(self.compared.intersection(names), place)
                self.under_defines.setdefault(defines, {}).update(listed)
        elif varying:
            message = (
                f"{start} its change involves {varying[0].partition(' where ')[0]}, which depends "
                f"on `{outline.varying[varying[0]][0]}`; add configurations that take and skip that"
            )
            self._add("depends-on-unread-arm", name, place, message)
        if BYTE_ORDER in reached and not self.has_both_orders:
            message = f"{start} it converts byte order; add a --target of the other order"
            self._add("depends-on-target", name, place, message)
        elif WIDTHS in reached:
            self.marks |= reached & {ALIGNMENT}
            self.dependent |= dict.fromkeys(self.compared.intersection(names), place)

    def _other_arms(self, varying: list[str], outline: Outline, used: set[str]) -> tuple[str, ...]:
        """The `-D`s that take every other arm, if one conditional decides all these names."""
        if len({outline.varying[name][0] for name in varying}) > 1:
            return ()
        found = {side.other_arms(name) for side in (self.old, self.new) for name in varying}
        define_sets = found.pop() if len(found) == 1 else ()
        # Code that uses a guessed value itself may do something else with any other value.
        return define_sets if used.isdisjoint(re.findall(r"-D(\w+)", " ".join(define_sets))) else ()

    def read_other_builds(self) -> None:
        """Compare the names that depend on an arm or on the target again, in those builds."""
        for defines, names in self.under_defines.items():
            self._compare_in(defines, f"with {defines}", "depends-on-unread-arm", names)
        by_target = dict.fromkeys(self.targets, self.dependent)
        if LIKE_I386 in by_target:  # only 64-bit targets were named
            by_target[LIKE_X32] = self._with_other_library_names()
            if ALIGNMENT not in self.marks:
                del by_target[LIKE_I386]
        for target, names in by_target.items():
            if names:
                self._compare_in(target, f"on {target}", "depends-on-target", names)
                self.targets_read.append(target)

    def note_on_targets(self) -> Iterator[HeaderFinding]:
        """Say which targets stand behind the changes that depend on the target and passed."""
        names = sorted(self.dependent.keys() - {name for _, name in self.findings})
        if names:
            listed = names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
            also = "".join(f", and for {target}" for target in self.targets_read)
            message = (
                f"the edit to {listed} may depend on the target; it was compared for the builds "
                f"that this report names{also}, and for no other"
            )
            place = self.dependent[names[0]]
            yield HeaderFinding("precondition", names[0], Status.HOLDS, place, message)

    def _with_other_library_names(self) -> dict[str, Place]:
        """The changed names that start or stop using a system header's name, such as `time_t`."""
        assert self.old.outline and self.new.outline
        library = self.old.outline.library_names | self.new.outline.library_names
        if not library or not self.dependent:
            return {}
        old_uses, new_uses = UseGraph(self.old.outline), UseGraph(self.new.outline)
        found = {}
        for name, place in self.dependent.items():
            before = old_uses.closure([identifier_of(self.earlier.get(name, name))])
            after = new_uses.closure([identifier_of(name)])
            if library & (before ^ after):
                found[name] = place
        return found

    def _compare_in(self, build: str, where: str, rule: str, places: dict[str, Place]) -> None:
        names = places.keys() - {name for _, name in self.findings}
        unsettled = set()
        for configuration, base in self.new.snapshots.items() if names else ():
            if not (earlier := self.old.snapshots.get(configuration)):
                continue
            before = self.old.snapshot_for_build(configuration, build)
            after = before and self.new.snapshot_for_build(configuration, build)
            if not (before and after):
                unsettled |= names & base.places().keys()
                continue
            self._compare(before, after, names, where, rule)
            # That build may have taken another arm than the one that changed. A lock has no lines
            # by which to tell, so between two locks no name under an #if is settled.
            moved = {
                self.later.get(n, n) for n in _names_declared_elsewhere(earlier, before)
            } | _names_declared_elsewhere(base, after)
            unsettled |= names & (
                moved if base.header or earlier.header else moved | self.under_ifs
            )
        for name in sorted(unsettled):
            message = (
                f"{name} is the same in the builds that were read, but may differ {where}, "
                "where it could not be read; add a --target or a configuration"
            )
            self._add(rule, name, places[name], message)

    def _compare(
        self, old: Snapshot, new: Snapshot, names: set[str], where: str, rule: str
    ) -> None:
        wanted = names | {self.earlier.get(name, name) for name in names}
        old, new = (
            side._replace(routines={n: r for n, r in side.routines.items() if n in wanted})
            for side in (old, new)
        )
        for finding in snapshot_changes(
            old, new, self.new.name, timeout_seconds=self.timeout_seconds
        ):
            owner, text = owner_of(finding), finding.message.partition(": ")[2]
            if not verdict_of(finding) or (finding.rule, finding.name) in self.reported:
                continue
            if is_blocking(finding) and owner not in self.blocked:
                message = f"{where}, {text}"
                self._add(rule, owner, finding.place, message, *finding.related)
            elif owner in names and owner not in self.named:
                shown = finding._replace(message=f"{verdict_of(finding)}: {where}, {text}")
                self.findings.setdefault((finding.rule, f"{finding.name} elsewhere"), shown)

    def _add(self, rule: str, name: str, place: Place, message: str, *related: Place) -> None:
        finding = change("undecided", rule, name, place, message, *related)
        self.findings.setdefault((rule, name), finding)


def _names_declared_elsewhere(base: Snapshot, other: Snapshot) -> set[str]:
    """The names that another build lacks, or declares on another line."""
    places = other.places()
    return {name for name, place in base.places().items() if places.get(name) != place}

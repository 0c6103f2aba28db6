"""Compares changed declarations again in builds that the user did not name.

`accounting` decides which names need it: those that may depend on the target, and those that use
a name which an `#if ... #else` defines in each arm.
"""

from collections.abc import Iterator, Sequence

from tilewire.report import Status
from tilewire_headers.drift.changes import change, is_blocking, owner_of, verdict_of
from tilewire_headers.drift.other_targets import LIKE_I386, LIKE_X32, unread_targets
from tilewire_headers.drift.passage import UseGraph, identifier_of
from tilewire_headers.drift.snapshot import Snapshot
from tilewire_headers.drift.snapshot_changes import snapshot_changes
from tilewire_headers.drift.version import Version
from tilewire_headers.findings import HeaderFinding, Place


class OtherBuildAudit:
    """Holds two versions, the names queued for other builds, and the findings so far."""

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
        """The names that already fail the run."""
        self.named = {owner_of(finding) for finding in found if verdict_of(finding)}
        """The names for which a change, of any verdict, is already reported."""
        renames = {f.facts["was"]: f.name for f in found if f.facts and "was" in f.facts}
        self.later = {was: name for was, name in renames.items() if "." not in was}
        """The new name of each renamed declaration, by its old name. `earlier` is the inverse."""
        self.earlier = {name: was for was, name in self.later.items()}
        self.named |= self.later.keys()
        self.compared = {*old.names(), *new.names()}
        """The names that some snapshot has a value, a layout or a hash for."""
        self.dependent: dict[str, Place] = {}
        """The names in both versions whose change may show on another target only."""
        self.under_defines: dict[str, dict[str, Place]] = {}
        """For each set of `-D`s that takes an unread arm, the names whose change may show there."""
        passages = new.outline.passages if new.outline else ()
        self.under_ifs = {name for p in passages if p.conditions for name in p.names}
        self.depends_on_alignment = False
        self.targets_read: list[str] = []
        readings = [s.details for s in new.snapshots.values() if s.details]
        self.targets = unread_targets(readings)
        self.has_both_orders = len({reading.is_big_endian for reading in readings}) == 2

    def read_other_builds(self) -> None:
        """Compare the names that depend on an arm or on the target again, in those builds."""
        for defines, names in self.under_defines.items():
            self._compare_in(defines, f"with {defines}", "depends-on-unread-arm", names)
        by_target = dict.fromkeys(self.targets, self.dependent)
        if LIKE_I386 in by_target:  # only 64-bit targets were named
            by_target[LIKE_X32] = self._with_other_library_names()
            if not self.depends_on_alignment:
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
        """Read both versions for another build, and report the names in `places` that differ.

        `build` is a kind of target or a set of `-D`s, and `where` is how messages describe it.
        """
        names = places.keys() - {name for _, name in self.findings}
        if not names:
            return
        unsettled = set()
        for configuration, base in self.new.snapshots.items():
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
        """Report the changes between two snapshots of another build that the first builds hid."""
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
    """The names of `base` that the other build lacks, or declares on another line."""
    places = other.places()
    return {name for name, place in base.places().items() if places.get(name) != place}

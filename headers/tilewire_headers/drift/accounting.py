"""Makes sure that no difference in the text of two versions passes unexplained.

Snapshots say what each name means in the builds that were read. That settles a changed passage (see
`passage`) only if all of it was read, its `#if` conditions are the same, and nothing that it uses
has another meaning in another build. A passage that may depend on the target is compared again for
other targets. One that depends on a plain `#if ... #else` is compared again with `-D`s that take
the other arms. Every other difference is undecided.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from tilewire_headers.drift.changes import blocked_names
from tilewire_headers.drift.other_builds import OtherBuildAudit
from tilewire_headers.drift.passage import Outline, Passage, UseGraph, identifier_of
from tilewire_headers.drift.portability import ALIGNMENT, BYTE_ORDER, WIDTHS, flipped_orders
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
    """Findings for the differences in text that the snapshots' changes, `found`, do not explain."""
    assert old.outline and new.outline
    audit = _PassageAudit(old, new, found, blocked_names(found, is_accepted), timeout_seconds)
    sides = ((new.outline, old.outline, True), (old.outline, new.outline, False))
    for outline, other, is_new in sides:
        audit.examine(outline, other, is_new=is_new)
    audit.examine_users_of_counts([f.name for f in found if f.rule == "count-grew"])
    audit.read_other_builds()
    return [*audit.findings.values(), *audit.note_on_targets()]


class _PassageAudit(OtherBuildAudit):
    """Goes through the changed passages of two versions, and collects the undecided ones."""

    def examine(self, outline: Outline, other: Outline, *, is_new: bool) -> None:
        """Account for the passages that `outline` has and `other` lacks, and for their users."""
        uses, other_uses = UseGraph(outline), UseGraph(other)
        renamed = self.earlier if is_new else self.later
        for passage, cause in self._affected(outline, other, uses):
            if passage.unread or passage.opaque:
                self._report_uncompared(passage, cause, is_new=is_new)
                continue
            # Each of its names that both versions declare, with its spelling in the other version.
            kept = {}
            for name in passage.names:
                other_name = renamed.get(name, name)
                if (
                    self.blocked.isdisjoint({name, other_name})
                    and other_name in other_uses.declaring
                ):
                    kept[name] = other_name
            if not kept:
                continue
            first = next(iter(kept))
            counterparts = other_uses.declaring[kept[first]]
            if is_new:
                for name, was in kept.items():
                    if self._conditions_differ(
                        name, other_uses.declaring[was], uses.declaring[name]
                    ):
                        break
                self._check_orders(first, counterparts, passage)
                self._check_uses(passage, sorted(kept), passage.place, outline, uses)
            else:
                new_names = sorted(set(kept.values()))
                self._check_uses(passage, new_names, counterparts[0].place, outline, uses)
                self._conditions_differ(kept[first], uses.declaring[first], counterparts)

    def _report_uncompared(self, passage: Passage, cause: str, *, is_new: bool) -> None:
        """Report a changed passage that no configuration reads, or that no snapshot holds."""
        place = passage.place if is_new else Place(self.new.name)
        related = () if is_new else (passage.place,)
        what = f"uses {cause}, which changed" if cause else "changed"
        if passage.unread:
            message = f"the code under `{passage.unread}` {what}, and no configuration reads it"
            if passage.names and not passage.conditions:
                message = (
                    f"{passage.names[0]} {what}, and no configuration reads the part of it "
                    f"under `{passage.unread}`"
                )
            self._add("unread-arm-changed", passage.unread, place, message, *related)
        elif not passage.names or not self.blocked.issuperset(passage.names):
            message = f"`{passage.opaque}` {what}, and is compared only by its text"
            if passage.opaque.startswith("#pragma"):
                message = f"`{passage.opaque}` outlasts the header in one version only"
            self._add("text-changed", passage.opaque, place, message, *related)

    def examine_users_of_counts(self, counts: Sequence[str]) -> None:
        """Report tables and C++ methods that use a count that grew.

        Their text is unchanged, and so is their hash, although their values are not.
        """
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
        """Yield each changed passage, and then each that uses a name whose meaning changed.

        The second item is the changed name that a passage uses, or "" if it changed itself.
        """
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
        """Report a name that stands under other `#if`s or pragmas than before. True if it does."""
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
        """Report a byte order that changed in a pointer's target type or in a macro's name."""
        for flipped in flipped_orders([mark for passage in old for mark in passage.uses], new.uses):
            message = f"the stated byte order of {flipped} in {name} changed"
            self._add("byte-order-changed", name, new.place, message, old[0].place)

    def _check_uses(
        self, passage: Passage, names: list[str], place: Place, outline: Outline, uses: UseGraph
    ) -> None:
        """Follow all that a changed passage uses, to see whether another build could differ.

        It is then either reported, or queued for `read_other_builds`.
        """
        own = set(map(identifier_of, passage.names))
        reached = uses.closure(set(passage.uses) - own)
        name = names[0]
        start = f"{name} is the same in the builds that were read, but"
        if passage.unskipped:
            message = f"{start} it changed, and no configuration skips `{passage.unskipped}` in it"
            self._add("unread-arm-changed", passage.unskipped, place, message)
        varying = []
        for used in sorted((reached & outline.varying.keys()) - own):
            _, *has_one_meaning_if = outline.varying[used]
            if not has_one_meaning_if or not set(has_one_meaning_if) <= set(passage.conditions):
                varying.append(used)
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
            self.depends_on_alignment |= ALIGNMENT in reached
            self.dependent |= dict.fromkeys(self.compared.intersection(names), place)

    def _other_arms(self, varying: list[str], outline: Outline, used: set[str]) -> tuple[str, ...]:
        """The sets of `-D`s that take every other arm, if one conditional decides all `varying`."""
        if len({outline.varying[name][0] for name in varying}) > 1:
            return ()
        found = {side.other_arms(name) for side in (self.old, self.new) for name in varying}
        define_sets = found.pop() if len(found) == 1 else ()
        # Code that uses a guessed value itself may do something else with any other value.
        return define_sets if used.isdisjoint(re.findall(r"-D(\w+)", " ".join(define_sets))) else ()

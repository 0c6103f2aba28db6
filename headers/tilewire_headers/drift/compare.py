"""Compares two versions of a header. Each difference is proved harmless, named, or undecided."""

from collections import Counter
from collections.abc import Callable, Iterator

from tilewire.report import Evidence, Status
from tilewire_headers.drift.accounting import unaccounted_differences
from tilewire_headers.drift.changes import accepts_nothing, change, verdict_of
from tilewire_headers.drift.passage import identifier_of
from tilewire_headers.drift.snapshot_changes import snapshot_changes
from tilewire_headers.drift.system_includes import system_include_findings
from tilewire_headers.drift.version import Version
from tilewire_headers.findings import HeaderFinding, Place, Section, count, merge_configurations
from tilewire_headers.reading_findings import builds_of

_NOUNS = ("wire break", "rename", "addition", "compatible change", "undecided change")


def compare_versions(
    old: Version,
    new: Version,
    *,
    timeout_seconds: float,
    is_accepted: Callable[[HeaderFinding], bool] = accepts_nothing,
) -> Section:
    """The report's row for two versions: every change, and whatever could not be read."""
    found = merge_configurations(
        {
            name: snapshot_changes(
                old.snapshots[name],
                now,
                new.name,
                timeout_seconds=timeout_seconds,
                is_accepted=is_accepted,
            )
            for name, now in new.snapshots.items()
            if name in old.snapshots
        }
    )
    found = tuple(_doubt_removal(finding, old, new) for finding in found)
    changes = [*found, *_one_sided_inputs(old, new), *system_include_findings(old, new)]
    has_outlines = bool(old.outline and new.outline)
    if has_outlines:
        changes += unaccounted_differences(
            old, new, found, timeout_seconds=timeout_seconds, is_accepted=is_accepted
        )
    else:
        changes += _unread_arm_changes(old, new)
    read_problems = list(_read_problems(old, new, has_outlines=has_outlines))
    checked = new.names()
    if not checked and not any(map(verdict_of, changes)):
        message = "it declares nothing to compare"
        read_problems.append(
            HeaderFinding("empty", new.name, Status.UNCHECKED, Place(new.name), message)
        )
    summary = f"{_tally(changes)} among {_contents(new)}"
    if not has_outlines:
        summary += " (a lock of version 1 guards less than one written today)"
    headers = [*old.headers().values(), *new.headers().values()]
    subject, findings = f"{old.name} -> {new.name}", (*changes, *read_problems)
    return Section(subject, Evidence.PROVED, summary, findings, tuple(checked), builds_of(headers))


def _doubt_removal(finding: HeaderFinding, old: Version, new: Version) -> HeaderFinding:
    """Make a removal undecided if the name may be in an unread part of the new version."""
    if not finding.rule.endswith("-removed") or "." in finding.name:
        return finding
    lost = {f[:2] for f in new.read_problems} - {f[:2] for f in old.read_problems}
    if ("unreadable", identifier_of(finding.name)) in lost:
        message = f"{finding.name} can no longer be read"
    elif missing := [name for rule, name in lost if rule == "missing-include"]:
        message = f"{finding.message.partition(': ')[2]}, unless the missing {min(missing)} has it"
    else:
        return finding
    doubted = change("undecided", finding.rule, finding.name, finding.place, message)
    return doubted._replace(related=finding.related, configurations=finding.configurations)


def _one_sided_inputs(old: Version, new: Version) -> Iterator[HeaderFinding]:
    """Findings for a configuration or an include that was not read for both versions."""
    for name in sorted(new.snapshots.keys() ^ old.snapshots.keys()):
        message = f"the configuration {name} is on one side only"
        yield change("undecided", "configuration-unmatched", name, Place(new.name), message)
    for file in old.borrowed_includes:
        message = (
            f"{old.name} comes from a pipe, so it was read with today's {file}, and a change "
            "there would not show; use --base REF, or two folders"
        )
        yield change("undecided", "include-not-compared", file, Place(file), message)


def _unread_arm_changes(old: Version, new: Version) -> Iterator[HeaderFinding]:
    """Compare the code that no configuration reads by its hashes, as a lock of version 1 needs."""
    for name in old.unread | new.unread:
        was, now = old.unread.get(name), new.unread.get(name)
        if (was and was.value) != (now and now.value):
            message = f"the code under `{name}` changed, and no configuration reads it"
            place = now.place if now else Place(new.name)
            yield change("undecided", "unread-arm-changed", name, place, message)


def _read_problems(old: Version, new: Version, *, has_outlines: bool) -> Iterator[HeaderFinding]:
    """Findings for what could not be read. A problem that both sides have is listed once."""
    in_old, in_new = ({finding[:2] for finding in side.read_problems} for side in (old, new))
    if not old.headers():  # a lock keeps no problems, only the macros that hid something
        in_old = {
            ("shadowed", name)
            for snapshot in old.snapshots.values()
            for name in {*snapshot.constants, *snapshot.others, *snapshot.routines}
            if name not in snapshot.routines
            or name in snapshot.others
            or snapshot.routines[name].signature.startswith("macro")
        }
    for finding in (*(f for f in old.read_problems if f[:2] not in in_new), *new.read_problems):
        if finding.rule == "unreadable" and not has_outlines:
            yield finding._replace(status=Status.UNCHECKED)  # nothing holds its text
        elif finding.rule == "shadowed" and finding[:2] not in in_old:
            yield finding._replace(status=Status.FAILS)
        else:
            yield finding


def _tally(changes: list[HeaderFinding]) -> str:
    """The changes counted by kind, as in `1 rename, 2 additions`."""
    nouns: Counter[str] = Counter()
    for finding in changes:
        if verdict := verdict_of(finding):
            noun = verdict if verdict in _NOUNS else f"{verdict} change"
            nouns["addition" if finding.rule.endswith("-added") else noun] += 1
    return ", ".join(count(nouns[noun], noun) for noun in _NOUNS if nouns[noun]) or "no change"


def _contents(version: Version) -> str:
    """What a version declares, as in `3 constants, 1 layout, 0 functions`."""
    snapshots = version.snapshots.values()
    tables = {
        "constant": {name for s in snapshots for name in s.constants},
        "layout": {name for s in snapshots for name in s.layouts},
        "function": {name for s in snapshots for name in s.routines},
    }
    return ", ".join(count(len(names), noun) for noun, names in tables.items())

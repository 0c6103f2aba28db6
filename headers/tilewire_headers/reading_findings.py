"""Findings about the reading of a header: what could not be read, and what no build reads.

An "arm" is the code under one `#if`, `#elif` or `#else`. A "reading" is one header under one build
configuration.
"""

import filecmp
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tilewire.report import Status
from tilewire_headers.findings import HeaderFinding, Place
from tilewire_headers.reader.conditionals import STANDARD_HEADER, Arm
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.own_copies import own_copies
from tilewire_headers.reader.problems import ReadProblem


def builds_of(headers: Iterable[CHeader]) -> tuple[str, ...]:
    """Each target and compiler of these readings once, for `Section.builds`."""
    return tuple(dict.fromkeys(str(header.build) for header in headers))


def missing_includes(header: CHeader) -> Iterator[HeaderFinding]:
    """A warning for each include that was not found, and the findings of `installed_copies`.

    What needed a missing include has its own finding.
    """
    for name, place in header.missing_includes.items():
        message = f"{name} was not found, and was read as empty; pass its folder with -I"
        yield HeaderFinding("missing-include", name, Status.WARNING, place, message)
    yield from installed_copies(header)


def installed_copies(header: CHeader) -> Iterator[HeaderFinding]:
    """An undecided finding for each installed header that hid a different one of the project's.

    C fixes what a standard header such as `<stdint.h>` means, so that is only a warning.
    """
    for folder, name, installed, _ in own_copies(Path(header.name), header.source, header.options):
        if not filecmp.cmp(folder / name, installed, shallow=False):
            status = Status.WARNING if STANDARD_HEADER.fullmatch(name) else Status.UNCHECKED
            message = (
                f"{installed} was read, not your own {name}, which differs; pass -I {folder} if "
                "your build reads yours, and otherwise accept this finding in the settings"
            )
            yield HeaderFinding("installed-copy", name, status, Place(header.name), message)


def problem_finding(problem: ReadProblem) -> HeaderFinding:
    """The finding for a problem that the reader met, with the status that its kind deserves."""
    kind, name, place, reason = problem
    if kind == "unreadable":
        return HeaderFinding(
            kind, name, Status.UNCHECKED, place, f"{name} cannot be read: {reason}"
        )
    status = Status.WARNING if kind in ("pragma-leak", "undefined-constant") else Status.FAILS
    return HeaderFinding(
        kind, name, status, place, reason if kind == "assertion" else f"{name}: {reason}"
    )


def unread_arms(headers: Collection[CHeader]) -> list[Arm]:
    """The arms that hold real code and that none of these readings of one file compiles."""
    live = set().union(*(header.source.live_lines for header in headers))
    arms = {arm.place: arm for header in headers for arm in header.arms}
    return [arm for arm in arms.values() if arm.matters() and not arm.is_read(live)]


def arm_findings(arms: Iterable[Arm]) -> Iterator[HeaderFinding]:
    """An undecided finding for each of these unread arms, since some build may compile it."""
    for arm in arms:
        message = f"no configuration reads the code under `{arm.directive}`; add one that does"
        yield HeaderFinding("unread-arm", arm.directive, Status.UNCHECKED, arm.place, message)


def unskipped_findings(headers: Collection[CHeader]) -> Iterator[HeaderFinding]:
    """An undecided finding for each `#if` with no `#else` that every reading takes.

    Only those count that lie inside a declaration or hold an `#undef`. A build that skips such an
    arm still compiles, and sees something else.
    """
    first = next(iter(headers))
    spans = [(d.place, d.tokens[-1].place) for d in first.unit.declarations]
    for arm in first.arms:
        if not arm.is_optional() or not all(arm.is_read(h.source.live_lines) for h in headers):
            continue
        if arm.undefines() or any(start < arm.place < end for start, end in spans):
            message = f"no configuration skips the code under `{arm.directive}`; add one that does"
            yield HeaderFinding("unread-arm", arm.directive, Status.UNCHECKED, arm.place, message)

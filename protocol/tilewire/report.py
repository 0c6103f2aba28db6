"""What every check reports: a claim, how it came out, and what it rests on."""

from collections.abc import Iterable
from enum import StrEnum
from math import isfinite
from typing import Any, NamedTuple, Protocol


class Status(StrEnum):
    """How a claim came out."""

    HOLDS = "holds"
    WARNING = "warning"
    """The claim holds, but there is something to know, such as a hazard."""
    FAILS = "fails"
    UNCHECKED = "unchecked"
    """The check was asked for and could not be made. This is never a pass."""
    SKIPPED = "skipped"
    """The check was not asked for, or was declined. Skipped checks alone are not a pass."""


class Evidence(StrEnum):
    """What a claim rests on, strongest first."""

    PROVED = "proved"
    """A solver showed it for every input."""
    COMPILED = "compiled"
    """The real C was compiled and run."""
    RECORDED = "recorded"
    """Results kept from an earlier run of the real C or of another outside program."""
    ORACLE = "oracle"
    """Compared with plain mathematics that shares no code with what it judges."""
    TRANSCRIBED = "transcribed"
    """Copied from upstream's source by reading it."""
    ASSUMED = "assumed"
    """Follows from our own schema or from inference; nothing independent confirms it."""


class PlacedFinding(Protocol):
    """A finding that knows its place, such as a header's line or a core's address."""

    def to_json(self) -> dict[str, Any]:
        """Its kind, place and message as JSON."""


class Claim(NamedTuple):
    """One checked statement, such as "the constants of this header equal the schema's"."""

    area: str
    """The part of the job, such as `headers`, `vectors`, `device` or `faults`."""
    subject: str
    status: Status
    evidence: Evidence
    summary: str
    """One line: what was counted or measured, or why it fails."""
    findings: tuple[PlacedFinding | str, ...] = ()
    """What was found: findings with a place, or plain strings for remarks without one."""
    error: float | None = None
    tolerance: float | None = None

    @property
    def details(self) -> tuple[str, ...]:
        """Each finding as text."""
        return tuple(map(str, self.findings))

    def to_json(self) -> dict[str, Any]:
        """The claim as JSON.

        An infinite or NaN `error` becomes a string, as JSON has no such number.
        """
        error = self.error if self.error is None or isfinite(self.error) else str(self.error)
        placed = [found.to_json() for found in self.findings if not isinstance(found, str)]
        return {**self._asdict(), "details": self.details, "findings": placed, "error": error}


def exit_code(statuses: Iterable[Status]) -> int:
    """The exit status: 1 if anything fails, 2 if anything is unchecked or nothing holds, else 0."""
    seen = set(statuses)
    if Status.FAILS in seen:
        return 1
    if Status.UNCHECKED in seen or not seen & {Status.HOLDS, Status.WARNING}:
        return 2
    return 0

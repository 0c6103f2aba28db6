"""The values that the header commands report: findings, and the rows that group them.

`tilewire_headers.cli.report` renders them as text, JSON, JUnit or SARIF.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tilewire.number_text import show_values
from tilewire.report import Claim, Evidence, Status

RESULT_NAME = "result"
"""What reports and counterparts call the value that a function returns."""

_WORST_FIRST = (Status.FAILS, Status.UNCHECKED, Status.WARNING)


class Place(NamedTuple):
    """A line of a file. Line 0 means the file as a whole."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Assignment(NamedTuple):
    """A constant's name and number, with the place that assigns it."""

    name: str
    value: int
    place: Place


class HeaderFinding(NamedTuple):
    """One problem, or one remark, about one name in a header."""

    rule: str
    """Its kind, such as `constant-changed`. With `name`, it is what a setting can accept."""
    name: str
    status: Status
    place: Place
    message: str
    related: tuple[Place, ...] = ()
    """Other places to look, such as the other side's declaration."""
    configurations: tuple[str, ...] = ()
    """The build configurations in which it arises, unless it does in all."""
    facts: dict[str, Any] | None = None
    """The values behind the message, for programs."""
    accepted: str | None = None
    """The reason for which the settings accept it."""

    @property
    def identity(self) -> tuple[object, ...]:
        """What two findings share if they are the same one, met under two configurations."""
        return self.rule, self.name, self.status, self.place, self.message

    def describe(self) -> str:
        """The message with its configurations and, if accepted, the reason."""
        under = f" [under {'; '.join(self.configurations)}]" if self.configurations else ""
        return f"{self.message}{under}" + (f" (accepted: {self.accepted})" if self.accepted else "")

    def __str__(self) -> str:
        also = f" (see {', '.join(map(str, self.related))})" if self.related else ""
        return f"{self.place}: {self.describe()}{also}"

    def to_json(self) -> dict[str, Any]:
        """The finding as JSON."""
        return {
            "rule": self.rule,
            "name": self.name,
            "status": self.status,
            "file": self.place.file,
            "line": self.place.line or None,
            "message": self.message,
            "related": [{"file": p.file, "line": p.line or None} for p in self.related],
            "configurations": list(self.configurations),
            "accepted": self.accepted,
            **(self.facts or {}),
        }


class Section(NamedTuple):
    """One row of a report, such as the constants of one header, with its findings."""

    subject: str
    evidence: Evidence
    summary: str
    findings: tuple[HeaderFinding, ...] = ()
    checked: tuple[str, ...] = ()
    """The names that were found to hold. With none, and no finding, the row is skipped."""
    builds: tuple[str, ...] = ()
    """The targets for which the headers were read, each with its compiler."""

    @property
    def status(self) -> Status:
        """The worst status among the findings that are not accepted."""
        seen = {finding.status for finding in self.findings if not finding.accepted}
        quiet = Status.HOLDS if self.checked else Status.SKIPPED
        return next((status for status in _WORST_FIRST if status in seen), quiet)

    def claim(self) -> Claim:
        """The row as a `Claim`, which is what `conform` and the JUnit writer take."""
        return Claim(
            "headers", self.subject, self.status, self.evidence, self.summary, self.findings
        )


def merge_configurations(
    by_configuration: dict[str, Iterable[HeaderFinding]],
) -> tuple[HeaderFinding, ...]:
    """Each finding once, naming its configurations unless it arises in all of them."""
    merged: dict[tuple[object, ...], tuple[HeaderFinding, list[str]]] = {}
    for label, findings in by_configuration.items():
        for finding in findings:
            _, labels = merged.setdefault(finding.identity, (finding, []))
            if label not in labels:
                labels.append(label)
    return tuple(
        finding._replace(
            configurations=tuple(labels) if len(labels) < len(by_configuration) else ()
        )
        for finding, labels in merged.values()
    )


def count(number: int, noun: str) -> str:
    """A number with its noun, as in `1 function` and `2 functions`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show(value: int) -> str:
    """A number for a message: `7`, or `4096 (0x1000)` if it does not fit in a byte."""
    return str(value) if value < 256 else f"{value} ({value:#x})"


def show_inputs(inputs: Mapping[str, int]) -> str:
    """A function's inputs, as in `rows=16, first_row=0xfffffff0`. Many zeros are left out."""
    shown = {name: value for name, value in inputs.items() if value or len(inputs) <= 4}
    text = show_values(shown)
    if len(shown) == len(inputs):
        return text or "no input"
    return f"{text} (all else 0)" if shown else "all inputs 0"


def show_difference(before: set[str], after: set[str]) -> str:
    """How a set of words changed, as in `has lost a and has gained b`."""
    parts = (("lost", before - after), ("gained", after - before))
    return " and ".join(f"has {verb} {', '.join(sorted(words))}" for verb, words in parts if words)

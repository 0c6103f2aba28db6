"""Makes and classifies the findings that describe a change between two versions."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from tilewire.report import Status
from tilewire_headers.findings import HeaderFinding, Place

Verdict = Literal["compatible", "rename", "wire break", "undecided"]

_STATUSES: Mapping[Verdict, Status] = {
    "compatible": Status.WARNING,
    "rename": Status.WARNING,
    "wire break": Status.FAILS,
    "undecided": Status.UNCHECKED,
}


def change(
    verdict: Verdict,
    rule: str,
    name: str,
    place: Place,
    message: str,
    *related: Place,
    **facts: Any,
) -> HeaderFinding:
    """A finding for one change. The verdict starts its message, and is in its facts as `change`."""
    facts["change"] = verdict
    status = _STATUSES[verdict]
    return HeaderFinding(rule, name, status, place, f"{verdict}: {message}", related, (), facts)


def verdict_of(finding: HeaderFinding) -> Verdict | None:
    """The verdict of a finding that describes a change, or None for any other finding."""
    return (finding.facts or {}).get("change")


def is_blocking(finding: HeaderFinding) -> bool:
    """Whether a finding is a wire break or an undecided change, and so fails the run."""
    return verdict_of(finding) in ("wire break", "undecided")


def accepts_nothing(_finding: HeaderFinding) -> bool:
    """The default for `is_accepted` arguments: no finding is accepted."""
    return False


def blocked_names(
    findings: Iterable[HeaderFinding], is_accepted: Callable[[HeaderFinding], bool]
) -> set[str]:
    """The names that already fail the run, so that their other changes need not be sought."""
    return {owner_of(f) for f in findings if is_blocking(f) and not is_accepted(f)}


def owner_of(finding: HeaderFinding) -> str:
    """The declaration that a finding is about: `struct job` for the member `struct job.op`."""
    return finding.name.partition(".")[0]

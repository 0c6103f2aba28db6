"""The short form of a `tilewire conform` report: its table rows, caveats and verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import ceil

from tilewire.report import Claim, Evidence, Status
from tilewire_conformance.conform.jobs import SHAPE_MARK, is_ornith_layer
from tilewire_conformance.conform.run import ConformReport
from tilewire_conformance.models.case_jobs import CaseJob
from tilewire_conformance.models.fault_jobs import FaultJob
from tilewire_headers.findings import count

_WORST_FIRST = (Status.FAILS, Status.UNCHECKED, Status.WARNING, Status.HOLDS, Status.SKIPPED)
VERDICTS = ("PASS", "FAIL", "NOT CHECKED")
"""The word for the overall result, indexed by exit code."""

Runs = Sequence[tuple[CaseJob, Claim]]


def worst(claims: Iterable[Claim]) -> Status:
    """The worst status among the claims."""
    return min((claim.status for claim in claims), key=_WORST_FIRST.index)


def share_of_tolerance(claim: Claim) -> float | None:
    """A claim's error as a fraction of what is allowed."""
    if claim.error is None or claim.tolerance is None:
        return None
    if claim.error == 0:
        return 0.0
    return claim.error / claim.tolerance if claim.tolerance else float("inf")


def percent(share: float) -> str:
    """A share of a tolerance, rounded up."""
    if share == 0:
        return "exact"
    return f"{ceil(share * 100)}%" if share < 10 else "far over"


def runs_by_family(report: ConformReport) -> dict[str, list[tuple[CaseJob, Claim]]]:
    """The cases that ran on the device model, with their claims, grouped by family."""
    runs: dict[str, list[tuple[CaseJob, Claim]]] = {}
    for job, claim in report.results:
        if isinstance(job, CaseJob):
            runs.setdefault(job.family, []).append((job, claim))
    return runs


def short_rows(report: ConformReport) -> list[Claim]:
    """The claims, with one row for each family's cases and one for all the seeded faults."""
    rows = [claim for job, claim in report.results if not isinstance(job, CaseJob | FaultJob)]
    at = sum(row.area != "device" for row in rows)
    rows[at:at] = [row for item in runs_by_family(report).items() for row in _device_rows(*item)]
    if faults := [(job, claim) for job, claim in report.results if isinstance(job, FaultJob)]:
        claims = [claim for _, claim in faults]
        caught = sum(claim.status is Status.HOLDS for claim in claims)
        families = len({job.family for job, _ in faults})
        summary = (
            f"{caught} of {len(claims)} caught, in {families} famil{'ies' if families > 1 else 'y'}"
        )
        rows.append(Claim("faults", "seeded faults", worst(claims), Evidence.ORACLE, summary))
    return rows


def caveats(report: ConformReport) -> list[str]:
    """What a reader must know before trusting the verdict."""
    request, notes = report.request, []
    stand_ins = " and ".join(report.files.recorded)
    if request.headers is None:
        instead = ", so recorded facts stood in for them" if stand_ins else ""
        notes.append(f"No headers were given{instead}. Pass --headers DIR to check real ones.")
    elif stand_ins:
        notes.append(f"{request.headers} has no {stand_ins}: recorded facts stood in.")
    if request.families:
        notes.append(f"Checked only: {', '.join(family.name for family in request.chosen())}.")
    if request.revision:
        notes.append(
            f"Revision {request.revision} applies to the headers. Vectors and descriptors ran in "
            "the forms for which they were written."
        )
    if request.shard.total > 1:
        notes.append(f"This is shard {request.shard}. The whole passes only if every shard does.")
    if any(claim.status is Status.WARNING for claim in report.claims):
        notes.append("A warning is a hazard in the protocol: -v lists each, --strict fails on it.")
    return [*notes, "Nothing ran on a card: descriptors run on a model of the device."]


def verdict(report: ConformReport) -> str:
    """One line that counts the claims by status."""
    counts = Counter(claim.status for claim in report.claims)
    held = counts[Status.HOLDS] + counts[Status.WARNING]
    others = {
        Status.WARNING: "with a warning",
        Status.FAILS: "failed",
        Status.UNCHECKED: "could not be checked",
        Status.SKIPPED: "skipped",
    }
    rest = "".join(f", {counts[s]} {words}" for s, words in others.items() if counts[s])
    return f"{held:,} of {count(len(report.claims), 'claim')} hold{rest}"


def _device_rows(family: str, runs: Runs) -> Iterator[Claim]:
    if usual := [(job, claim) for job, claim in runs if not is_ornith_layer(job)]:
        yield _device_row(family, usual)
    if layer := [(job, claim) for job, claim in runs if is_ornith_layer(job)]:
        row = _device_row(f"{family}: the Ornith layer", layer)
        sizes = [size for _, c in layer for size in c.summary.partition(SHAPE_MARK)[2].split(", ")]
        widths = [size for size in dict.fromkeys(sizes) if size and "positions" not in size]
        yield row._replace(summary=f"{row.summary.partition(';')[0]}: {', '.join(widths)}")


def _device_row(subject: str, runs: Runs) -> Claim:
    claims = [claim for _, claim in runs]
    agree = sum(claim.status is Status.HOLDS for claim in claims)
    summary = f"{agree} of {count(len(runs), 'run')} agree"
    shares = [share for share in map(share_of_tolerance, claims) if share is not None]
    if agree == len(runs) and shares:
        # A run that holds beyond its tolerance was held to an oracle that rounds as the card does.
        most, drifting = max((s for s in shares if s <= 1), default=1.0), sum(s > 1 for s in shares)
        summary += f"; the worst error is {percent(most)} of its tolerance" if most else " exactly"
        summary += f", but for the card's own drift in {drifting}" if drifting else ""
    return Claim("device", subject, worst(claims), Evidence.ORACLE, summary)

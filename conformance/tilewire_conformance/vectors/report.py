"""What a run of the vectors showed: as claims, as a table and as JSON."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tilewire.report import Claim, Evidence, Status, exit_code
from tilewire_conformance.testees import wire
from tilewire_conformance.vectors.runner import CaseResult, VectorResult

_STATUSES = {
    VectorResult.PASSED: Status.HOLDS,
    VectorResult.FAILED: Status.FAILS,
    VectorResult.DECLINED: Status.SKIPPED,
    VectorResult.KNOWN: Status.SKIPPED,
    VectorResult.NOT_RUN: Status.UNCHECKED,
}
_ANSWERERS = {"header": "real headers", "generated": "generated code"}
_UNSTATED = "the loosest tolerance (state a precision, or give --precision)"
_LONGEST_REQUEST = 600
NOTHING_PASSED = "no case passed, so nothing was established"


class Report(NamedTuple):
    """One testee's outcomes."""

    testee: str
    notes: tuple[str, ...]
    outcomes: Sequence[CaseResult]

    @property
    def exit_code(self) -> int:
        """1 for a failure; else 2 if a case was not run or none passed; else 0."""
        return exit_code(_STATUSES[outcome.result] for outcome in self.outcomes)

    def having(self, result: VectorResult) -> list[CaseResult]:
        """The outcomes with one result."""
        return [outcome for outcome in self.outcomes if outcome.result is result]

    def case_claims(self) -> list[Claim]:
        """One claim for each case, plus an "unchecked" claim if every case was skipped."""
        claims = [
            Claim(
                f"{o.case.family}.{o.case.kind}",
                o.case.id,
                _STATUSES[o.result],
                o.case.source.evidence,
                f"{o.result}: {o.message}" if o.message else o.result,
                (request_line(o),) if o.result is VectorResult.FAILED else (),
            )
            for o in self.outcomes
        ]
        if {claim.status for claim in claims} <= {Status.SKIPPED}:
            claims.append(
                Claim("run", self.testee, Status.UNCHECKED, Evidence.ASSUMED, NOTHING_PASSED)
            )
        return claims

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A heading, and a row for each family."""
        results = [
            r
            for r in VectorResult
            if r in (VectorResult.PASSED, VectorResult.FAILED) or self.having(r)
        ]
        heading = ["family", *results, "expected values", "answered by"]
        rows = [
            [
                family,
                *(str(sum(o.result is result for o in outcomes)) for result in results),
                _tally(
                    o.case.source.evidence
                    for o in outcomes
                    if o.result is not VectorResult.DECLINED
                ),
                _tally(_answerer(o) for o in outcomes if o.by),
            ]
            for family, outcomes in grouped(self.outcomes, lambda o: o.case.family).items()
        ]
        return heading, rows

    def summary(self) -> list[str]:
        """The lines that end the text report: precisions, declined cases and the counts."""
        declined, not_run = self.having(VectorResult.DECLINED), self.having(VectorResult.NOT_RUN)
        answerers = _tally(_answerer(o) for o in self.outcomes if o.by)
        held = _tally(
            o.precision or _UNSTATED
            for o in self.outcomes
            if o.case.executes and o.result in (VectorResult.PASSED, VectorResult.FAILED)
        )
        lines = []
        if held:
            lines.append(f"executions held to: {held}")
        if answerers:
            lines.append(f"answered by: {answerers}")
        for reason, outcomes in list(grouped(declined, lambda o: o.message).items())[:5]:
            lines.append(f"declined ({reason}): {_tally(o.case.kind for o in outcomes)}")
        if not_run:
            lines.append(f"not run: {not_run[0].message}")
        counts = f"{len(self.outcomes)} cases: {_tally(o.result for o in self.outcomes)}"
        if not self.having(VectorResult.PASSED):
            counts += f"; {NOTHING_PASSED}"
        return [*lines, counts]

    def to_json(self) -> dict[str, Any]:
        """The whole report, as `--format json` prints it."""
        return {
            "format": "tilewire-vectors-report",
            "version": 1,
            "testee": self.testee,
            "notes": self.notes,
            "exit_code": self.exit_code,
            "counts": {result: len(self.having(result)) for result in VectorResult},
            "answered_by": Counter(o.by for o in self.outcomes if o.by),
            "cases": [
                {"id": o.case.id, "result": o.result, "evidence": o.case.source.evidence}
                | {key: text for key, text in _remarks(o).items() if text}
                for o in self.outcomes
            ],
        }


def request_line(outcome: CaseResult) -> str:
    """The request, ready to be piped into the testee unless it is too long to show."""
    case = outcome.case
    text = wire.line(1, case.kind, case.family, values=case.request)
    return f"request: {text[:_LONGEST_REQUEST]}{'...' if len(text) > _LONGEST_REQUEST else ''}"


def failure_lines(outcome: CaseResult) -> list[str]:
    """What went wrong, with what it takes to repeat it."""
    source = outcome.case.source
    return [outcome.message, request_line(outcome), f"source: {source.name} ({source.evidence})"]


def grouped(
    outcomes: Iterable[CaseResult], key: Callable[[CaseResult], str]
) -> dict[str, list[CaseResult]]:
    """Outcomes by a key, in order of first appearance."""
    groups: dict[str, list[CaseResult]] = {}
    for outcome in outcomes:
        groups.setdefault(key(outcome), []).append(outcome)
    return groups


def _remarks(outcome: CaseResult) -> dict[str, str]:
    return {"by": outcome.by, "precision": outcome.precision, "message": outcome.message}


def _answerer(outcome: CaseResult) -> str:
    return _ANSWERERS.get(outcome.by, outcome.by)


def _tally(labels: Iterable[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in Counter(labels).most_common())

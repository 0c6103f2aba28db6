"""Send cases to a testee, and compare its answers with the expected ones."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from tilewire.number_text import show_number
from tilewire_conformance.testees import Testee, wire
from tilewire_conformance.vectors.case import VectorCase
from tilewire_conformance.vectors.memory import held_precision, memory_differences

MOST_HANGS = 3
MOST_BREAKDOWNS = 50


class VectorResult(StrEnum):
    """How a case came out."""

    PASSED = "passed"
    FAILED = "failed"
    DECLINED = "declined"
    KNOWN = "known"
    """It failed, as the list of known failures says that it does."""
    NOT_RUN = "not run"


class CaseResult(NamedTuple):
    """One case's result."""

    case: VectorCase
    result: VectorResult
    message: str = ""
    by: str = ""
    """What the testee says computed the answer, such as `header` or `generated`."""
    breakdown: wire.BreakdownError | None = None
    precision: str = ""
    """For an execution, the precision that the testee was held to. Empty means the loosest."""


def run_case(testee: Testee, case: VectorCase) -> CaseResult:
    """Run one case. A crash, a hang or garbage fails it, and leaves the testee usable."""
    try:
        answer = testee.ask(case.kind, case.family, case.request)
    except wire.BreakdownError as error:
        return CaseResult(case, VectorResult.FAILED, str(error), breakdown=error)
    if answer.declined is not None:
        return CaseResult(case, VectorResult.DECLINED, answer.declined)
    if case.executes:
        differences = memory_differences(case.request, case.expect, answer.values)
    else:
        differences = list(_differences(case.expect, answer.values))
    result = VectorResult.FAILED if differences else VectorResult.PASSED
    more = [f"and {len(differences) - 6} more"] if len(differences) > 6 else []
    message, by = "; ".join(differences[:6] + more), answer.values.get("by", "")[:40]
    precision = held_precision(case.request, answer.values) if case.executes else ""
    return CaseResult(case, result, message, by, precision=precision[:40])


def at_precision(cases: Iterable[VectorCase], precision: str) -> list[VectorCase]:
    """The cases, with each execution asking for this precision and held to it."""
    return [
        c._replace(request={**c.request, "precision": precision}) if c.executes else c
        for c in cases
    ]


def _differences(expect: Mapping[str, Any], answered: Mapping[str, str]) -> Iterator[str]:
    if "words" in expect and answered.get("refused", "0") != "0":
        yield "expected words, got a refusal"
        return
    for key, wanted in wire.flattened(expect):
        if key not in answered:
            yield f"{key}: expected {wire.spelled(wanted) or 'an empty list'}, but it is missing"
            continue
        try:
            yield from _compared(key, wanted, answered[key])
        except ValueError as error:
            yield f"{key}: {error}"


def _compared(key: str, wanted: Any, text: str) -> Iterator[str]:
    if isinstance(wanted, int):
        if (got := wire.number(text)) != wanted:
            yield f"{key}: expected {show_number(wanted)}, got {show_number(got)}"
    elif not isinstance(wanted, str) and wanted and all(isinstance(w, int) for w in wanted):
        numbers = [wire.number(item) for item in wire.items(text)]
        if len(numbers) != len(wanted):
            raise ValueError(f"expected {len(wanted)} numbers, got {len(numbers)}")
        for index, (one, got) in enumerate(zip(wanted, numbers, strict=True)):
            if one != got:
                yield f"{key}[{index}]: expected {one:#x}, got {got:#x}"
    else:
        names = sorted(map(str, [wanted] if isinstance(wanted, str) else wanted))
        if sorted(wire.items(text)) != names:
            yield f"{key}: expected {wire.shown(','.join(names), 400)}, got {wire.shown(text, 400)}"


class BreakdownLimit:
    """Decides when a testee has broken down so often that going on would only cost time."""

    def __init__(self, *, endless: bool = False):
        self._endless = endless
        self._hangs = self._breakdowns = 0
        self.ended = ""
        """Why the remaining cases are not run."""

    def note(self, outcome: CaseResult) -> None:
        """Take a result into account. A known failure does not count."""
        if outcome.breakdown and outcome.breakdown.at_start:
            self.ended = "the testee does not answer the greeting"
        elif outcome.breakdown and outcome.result is VectorResult.FAILED and not self._endless:
            self._hangs += outcome.breakdown.hung
            self._breakdowns += 1
            if self._hangs >= MOST_HANGS or self._breakdowns >= MOST_BREAKDOWNS:
                count = f"{self._breakdowns} crashes, hangs or garbled answers"
                self.ended = f"stopped after {count}; `vectors run --keep-going` runs every case"


def run_cases(
    testee: Testee,
    cases: Iterable[VectorCase],
    *,
    known: Mapping[str, str] = {},
    keep_going: bool = False,
) -> Iterator[CaseResult]:
    """Run cases in order. `known` gives, for each id that should fail, the place that says so."""
    limit = BreakdownLimit(endless=keep_going)
    for case in cases:
        if limit.ended:
            yield CaseResult(case, VectorResult.NOT_RUN, limit.ended)
            continue
        outcome = against_known(run_case(testee, case), known)
        limit.note(outcome)
        yield outcome


def as_required(outcome: CaseResult) -> CaseResult:
    """The result of a case that the testee may not decline."""
    if outcome.result is not VectorResult.DECLINED:
        return outcome
    message = f"it is required, but was declined: {outcome.message}"
    return outcome._replace(result=VectorResult.FAILED, message=message)


def against_known(outcome: CaseResult, known: Mapping[str, str]) -> CaseResult:
    """A listed case that fails is excused. One that passes fails, so that the list stays true."""
    place = known.get(outcome.case.id)
    if place is None or (outcome.breakdown and outcome.breakdown.at_start):
        return outcome
    if outcome.result is VectorResult.PASSED:
        message = f"it passes now, but {place} lists it as a known failure; remove that entry"
        return outcome._replace(result=VectorResult.FAILED, message=message)
    return (
        outcome._replace(result=VectorResult.KNOWN)
        if outcome.result is VectorResult.FAILED
        else outcome
    )

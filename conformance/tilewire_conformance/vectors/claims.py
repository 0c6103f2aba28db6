"""Run the vectors for `tilewire conform`, and sum the results up as claims."""

from collections.abc import Sequence

from tilewire.catalog import Catalog
from tilewire.errors import CannotCheckError
from tilewire.files import PathLike
from tilewire.report import Claim, Evidence, Status
from tilewire_conformance.testees import open_testee
from tilewire_conformance.vectors.report import grouped
from tilewire_conformance.vectors.runner import CaseResult, VectorResult, run_cases
from tilewire_conformance.vectors.selection import families_of, load_suite

_MOST_DETAILS = 10
_SUBJECTS = {
    Evidence.RECORDED: "recorded from the real headers",
    Evidence.ORACLE: "executions against oracles",
    Evidence.ASSUMED: "derived from the schemas",
}


def vector_claims(
    catalog: Catalog | None = None,
    *,
    families: Sequence[str] = (),
    headers: PathLike | None = None,
    include_dirs: Sequence[str] = (),
) -> list[Claim]:
    """Run every vector through `python`, and the recorded ones through any real headers.

    With `families`, only the vectors of those.
    """
    catalog = catalog or Catalog()
    cases = load_suite(catalog, families=families)
    with open_testee("python", catalog=catalog) as testee:
        by_evidence = grouped(run_cases(testee, cases), lambda o: o.case.source.evidence)
    claims = [
        _claim(f"python: {_SUBJECTS.get(Evidence(name), name)}", Evidence(name), by_evidence[name])
        for name in Evidence
        if name in by_evidence
    ]
    if headers is None:
        return claims
    subject = "c: the real headers"
    recorded = [case for case in cases if case.source.evidence is Evidence.RECORDED]
    try:
        with open_testee(
            "c", families=families_of(catalog, recorded), headers=headers, include_dirs=include_dirs
        ) as testee:
            outcomes = [
                o._replace(result=VectorResult.FAILED, message="the real header did not answer it")
                if o.result is VectorResult.PASSED and o.by != "header"
                else o
                for o in run_cases(testee, recorded)
            ]
    except CannotCheckError as error:
        summary, *details = str(error).splitlines()
        return [
            *claims,
            Claim("vectors", subject, Status.UNCHECKED, Evidence.COMPILED, summary, tuple(details)),
        ]
    return [*claims, _claim(subject, Evidence.COMPILED, outcomes)]


def _claim(subject: str, evidence: Evidence, outcomes: Sequence[CaseResult]) -> Claim:
    others = [outcome for outcome in outcomes if outcome.result is not VectorResult.PASSED]
    failed = any(outcome.result is VectorResult.FAILED for outcome in others)
    status = Status.FAILS if failed else Status.UNCHECKED if others else Status.HOLDS
    families = len({outcome.case.family for outcome in outcomes})
    where = f"{families} famil{'y' if families == 1 else 'ies'}"
    summary = f"{len(outcomes) - len(others)} of {len(outcomes)} cases pass, in {where}"
    details = tuple(f"{o.case.id}: {o.result}: {o.message}" for o in others[:_MOST_DETAILS])
    return Claim("vectors", subject, status, evidence, summary, details)

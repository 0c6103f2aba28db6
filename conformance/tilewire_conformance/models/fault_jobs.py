"""Seeded faults as jobs: each must make a case fail that passes without it."""

from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

from tilewire.report import Claim, Evidence, Status
from tilewire_conformance.models import Result, run_op
from tilewire_conformance.models.case_jobs import CaseJob, models_for, run_case


class FaultJob(NamedTuple):
    """One seeded fault to try. It holds only names, so it can be sent to another process."""

    family: str
    fault: str
    schemas: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """`family/fault`."""
        return f"{self.family}/{self.fault}"


def fault_jobs(*, schemas: Iterable[str] = (), families: Iterable[str] = ()) -> list[FaultJob]:
    """The jobs of these families, by default of every model and workload."""
    files = tuple(map(str, schemas))
    models = models_for(files)
    return [
        FaultJob(family, fault.name, files)
        for family in list(families) or models.workload_names()
        for fault in models.workload(family).faults
    ]


_run_clean = cache(run_case)


def run_fault(job: FaultJob) -> Claim:
    """Run one job. Its claim holds if the fault is caught. Not for threads: it patches modules."""
    models = models_for(job.schemas)
    model = models.workload(job.family)
    fault = next(fault for fault in model.faults if fault.name == job.fault)
    case, claim = model.case(fault.case), partial(Claim, "faults", job.name)
    clean = _run_clean(CaseJob(job.family, case.id, str(fault.precision), case.real, job.schemas))
    if clean.status != Status.HOLDS:
        summary = f"{case.id} does not pass even without it"
        return claim(Status.UNCHECKED, Evidence.ORACLE, summary, clean.findings)
    try:
        result = run_op(
            case.adapted(model.op(case.op), fault.precision),
            case.arrays(),
            options=case.options,
            precision=fault.precision,
            models=models,
            fault=fault,
        )
    except Exception as error:  # a fault that crashes the model has shown nothing about the suite
        cause = f"{type(error).__name__}: {error}"
        return claim(Status.UNCHECKED, Evidence.ORACLE, "could not be seeded", (cause,))
    if result.holds:
        return claim(Status.FAILS, Evidence.ORACLE, f"{case.id} missed it", (fault.summary,))
    summary = f"{case.id} caught it by {' and '.join(_catchers(result))}"
    caught = result.claim(job.name)
    return caught._replace(area="faults", status=Status.HOLDS, summary=summary)


def _catchers(result: Result) -> list[str]:
    """What caught a fault: the oracle, and the rule or kind of each finding."""
    catchers = list(dict.fromkeys(finding.rule or finding.kind for finding in result.findings))
    if any(comparison.mismatch for comparison in result.comparisons):
        catchers.insert(0, "the oracle")
    return catchers

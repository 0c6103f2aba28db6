"""Conformance cases as jobs: each runs descriptors on the device model against an oracle."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from tilewire.catalog import Catalog
from tilewire.errors import TilewireError
from tilewire.report import Claim, Evidence, Status
from tilewire_conformance.models import Models, run_op


class CaseJob(NamedTuple):
    """One case at one precision. It holds only names, so it can go to another process."""

    family: str
    case: str
    precision: str
    real: bool = False
    schemas: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """`op/case/precision`."""
        return f"{self.case}/{self.precision}"


@cache
def models_for(schemas: tuple[str, ...], revision: str | None = None) -> Models:
    """The models, with those of these schema files. The result is cached in each process."""
    return Models(Catalog(schemas, revision=revision))


def case_jobs(*, schemas: Iterable[str] = (), families: Iterable[str] = ()) -> list[CaseJob]:
    """The jobs of these families, by default of every model and workload."""
    files = tuple(map(str, schemas))
    models = models_for(files)
    return [
        CaseJob(family, case.id, str(precision), case.real, files)
        for family in list(families) or models.workload_names()
        for case in models.workload(family).cases
        for precision in case.precisions
    ]


def run_case(job: CaseJob) -> Claim:
    """Run one case at one precision, and return its claim."""
    models = models_for(job.schemas)
    model = models.workload(job.family)
    case = model.case(job.case)
    try:
        result = run_op(
            case.adapted(model.op(case.op), job.precision),
            case.arrays(),
            options=case.options,
            precision=job.precision,
            models=models,
        )
    except TilewireError as error:
        return Claim(
            "device", job.name, Status.UNCHECKED, Evidence.ORACLE, "could not run", (str(error),)
        )
    return result.claim(job.name)

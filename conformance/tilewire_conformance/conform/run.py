"""Run the jobs of `tilewire conform` and collect their claims."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

from tilewire.errors import CannotCheckError
from tilewire.report import Claim, Evidence, Status, exit_code
from tilewire_conformance.conform.jobs import AREAS, Job, all_jobs, is_long, run_job
from tilewire_conformance.conform.parallel import Lost, run_jobs
from tilewire_conformance.conform.request import ConformRequest, HeaderFiles, header_files

Progress = Callable[[int], AbstractContextManager[Callable[[float], None]]]


class ConformReport:
    """How a run came out: every claim, with the job that made it."""

    def __init__(
        self, request: ConformRequest, files: HeaderFiles, results: list[tuple[Job, Claim]]
    ):
        self.request, self.files, self.results = request, files, results

    @cached_property
    def claims(self) -> list[Claim]:
        """Every claim, in the order of the report."""
        return [claim for _, claim in self.results]

    @property
    def exit_code(self) -> int:
        """0 if it holds, 1 for a finding, 2 if something could not be checked."""
        return exit_code(claim.status for claim in self.claims)


def conform(
    request: ConformRequest,
    *,
    workers: int = 1,
    progress: Progress = lambda _total: nullcontext(lambda _amount: None),
) -> ConformReport:
    """Run a request. The outcome does not depend on the number of workers."""
    files = header_files(request)
    every_job = all_jobs(request, files)
    if not (jobs := request.shard.take(every_job)):
        raise CannotCheckError(
            f"--shard {request.shard} is empty, as there are only {len(every_job)} jobs; "
            "nothing was checked"
        )
    order = sorted(range(len(jobs)), key=lambda index: not is_long(jobs[index]))
    claims: dict[int, list[Claim]] = {}
    with progress(len(jobs)) as advance:
        for at, result in run_jobs(run_job, [jobs[index] for index in order], workers=workers):
            claims[order[at]] = _claims(jobs[order[at]], result, strict=request.strict)
            advance(1)
    return ConformReport(
        request, files, [(job, c) for at, job in enumerate(jobs) for c in claims[at]]
    )


def _claims(job: Job, result: list[Claim] | Lost, *, strict: bool) -> list[Claim]:
    if isinstance(result, Lost) or not result:
        cause = result.cause if isinstance(result, Lost) else "it had nothing to check"
        area = AREAS[type(job)]
        return [
            Claim(area, job.name, Status.UNCHECKED, Evidence.ASSUMED, "could not run", (cause,))
        ]
    return [
        claim._replace(status=Status.FAILS) if strict and claim.status is Status.WARNING else claim
        for claim in result
    ]

"""`tilewire conform` split into jobs that can run in any process and in any order."""

from typing import NamedTuple

from tilewire.report import Claim, Evidence, Status
from tilewire_conformance.conform.headers import headers_claims
from tilewire_conformance.conform.request import ConformRequest, HeaderFiles
from tilewire_conformance.models.case_jobs import CaseJob, case_jobs, models_for, run_case
from tilewire_conformance.models.fault_jobs import FaultJob, fault_jobs, run_fault


class HeadersJob(NamedTuple):
    """The schemas against the headers, or against what was recorded from them."""

    request: ConformRequest
    unseen: tuple[str, ...]
    name: str = "the schemas against the headers"


class VectorsJob(NamedTuple):
    """The vectors through the Python codec, and through the pinned headers if they are given."""

    request: ConformRequest
    name: str = "the vectors"


class UntestedJob(NamedTuple):
    """A placeholder that reports a family as skipped: a device would run it, but it has no case."""

    name: str


Job = HeadersJob | VectorsJob | UntestedJob | CaseJob | FaultJob
SHAPE_MARK = "; with "
"""Separates the summary of a run of the Ornith layer from the shape that is appended to it."""
AREAS = {
    HeadersJob: "headers",
    VectorsJob: "vectors",
    UntestedJob: "device",
    CaseJob: "device",
    FaultJob: "faults",
}


def all_jobs(request: ConformRequest, files: HeaderFiles) -> list[Job]:
    """Every job, in the order of the report."""
    from tilewire_headers.check.recorded import recording_of

    families, models = request.chosen(), models_for(request.schemas)
    # The vectors were recorded from the pinned headers, which a later revision may contradict.
    has_pinned = any(map(recording_of, files.given)) and not request.revision
    jobs: list[Job] = [VectorsJob(request if has_pinned else request._replace(headers=None))]
    if any(family.headers for family in families):
        jobs.insert(0, HeadersJob(request, tuple(files.unseen)))
    names = models.names()
    modelled = [f.name for f in families if f.name in names and models[f.name].cases]
    if not request.families:  # a case that spans families, as the hybrid model does
        modelled += [name for name in models.workload_names() if name not in names]
    if modelled:
        jobs += case_jobs(schemas=request.schemas, families=modelled)
    jobs += [
        UntestedJob(family.name)
        for family in families
        if family.name not in modelled
        and (family.name in models.catalog.own or family.opcode is not None)
        and not family.revision
    ]
    if modelled:
        jobs += fault_jobs(schemas=request.schemas, families=modelled)
    return jobs


def is_long(job: Job) -> bool:
    """Whether it may take seconds, and so should start early."""
    return isinstance(job, HeadersJob | VectorsJob) or (isinstance(job, CaseJob) and job.real)


def is_ornith_layer(job: CaseJob) -> bool:
    """Whether it is the delta net of Ornith, the model for which the protocol was made."""
    return job.real and job.case.endswith("/ornith")


def run_job(job: Job) -> list[Claim]:
    """One job's claims."""
    match job:
        case HeadersJob():
            return headers_claims(job.request, job.unseen)
        case VectorsJob():
            return _vectors(job.request)
        case CaseJob():
            return [_with_shape(job, run_case(job)) if is_ornith_layer(job) else run_case(job)]
        case FaultJob():
            return [run_fault(job)]
    summary = "has no model with cases, so no descriptor ran"
    return [Claim("device", job.name, Status.SKIPPED, Evidence.ASSUMED, summary)]


def _with_shape(job: CaseJob, claim: Claim) -> Claim:
    """Append the size of each axis of the case's inputs to the claim's summary."""
    model = models_for(job.schemas).workload(job.family)
    case = model.case(job.case)
    arrays = case.arrays()
    sizes = {
        axis: size
        for given in model.op(case.op).inputs
        if given.axes and not given.optional
        for axis, size in zip(given.axes, arrays[given.name].shape, strict=True)
    }
    shape = ", ".join(f"{axis} {size}" for axis, size in sizes.items())
    return claim._replace(summary=f"{claim.summary}{SHAPE_MARK}{shape}")


def _vectors(request: ConformRequest) -> list[Claim]:
    from tilewire_conformance.vectors import vector_claims

    return vector_claims(
        request.catalog,
        families=[family.name for family in request.chosen()],
        headers=request.headers,
        include_dirs=request.include_dirs,
    )

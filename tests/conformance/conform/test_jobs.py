from tilewire_conformance.conform.jobs import all_jobs
from tilewire_conformance.conform.request import ConformRequest, header_files
from tilewire_conformance.models.case_jobs import CaseJob, case_jobs
from tilewire_conformance.models.fault_jobs import FaultJob, fault_jobs


def test_the_main_job_runs_every_case_and_every_fault():
    jobs = all_jobs(ConformRequest(), header_files(ConformRequest()))
    modelled = {job for job in jobs if isinstance(job, CaseJob | FaultJob)}
    assert modelled == {*case_jobs(), *fault_jobs()}
    assert "hybrid" in {job.family for job in modelled}

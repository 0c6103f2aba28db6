"""Both extensions join by entry point, their cases hold, and their faults are caught."""

from importlib.metadata import entry_points

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilewire.report import Status
from tilewire_conformance.models import Models, run_op
from tilewire_conformance.models.case_jobs import case_jobs, run_case
from tilewire_conformance.models.fault_jobs import fault_jobs, run_fault

both = pytest.mark.parametrize("family", ["gemm", "block-scaled"])


@both
def test_cases_hold_and_faults_are_caught(family):
    assert family in entry_points(group="tilewire.models").names
    cases, faults = case_jobs(families=[family]), fault_jobs(families=[family])
    assert cases
    assert faults
    claims = [*map(run_case, cases), *map(run_fault, faults)]
    assert [claim for claim in claims if claim.status != Status.HOLDS] == []


@both
@settings(max_examples=30)
@given(data=st.data())
def test_drawn_cases_hold(family, data):
    op = Models().op(family)
    arrays, options = op.draw(lambda low, high: data.draw(st.integers(low, high)))
    assert run_op(op, arrays, options=options).problems == []

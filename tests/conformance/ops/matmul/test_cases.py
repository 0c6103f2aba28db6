"""The matmul op's cases, faults and tolerance."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilewire_conformance.models import Fault, run_op
from tilewire_conformance.models.case_jobs import case_jobs, run_case
from tilewire_conformance.models.fault_jobs import fault_jobs, run_fault
from tilewire_conformance.ops.matmul.cases import OP, kernel
from tilewire_conformance.precision import Precision


def name(job):
    return job.name


@pytest.mark.parametrize("job", case_jobs(families=["matmul"]), ids=name)
def test_case(job):
    claim = run_case(pickle.loads(pickle.dumps(job)))
    assert (claim.status, claim.details) == ("holds", ())
    assert (
        claim.tolerance / 100 < claim.error
        or claim.tolerance == claim.error == 0
        or "tiny-" in job.case
    )


@pytest.mark.parametrize("job", fault_jobs(families=["matmul"]), ids=name)
def test_fault(job):
    claim = run_fault(pickle.loads(pickle.dumps(job)))
    assert claim.status == "holds"
    assert "caught it by the oracle" in claim.summary


@given(st.data(), st.sampled_from(Precision))
def test_drawn_cases_run_clean(data, precision):
    arrays, options = OP.draw(lambda low, high: data.draw(st.integers(low, high)))
    assert run_op(OP, arrays, options=options, precision=precision).problems == []


@pytest.mark.parametrize("precision", list(Precision))
@pytest.mark.parametrize("scale", [0, 1e-25, 1e-15, 1, 1e15])
def test_cancellation_and_scale_cause_no_false_alarm(precision, scale):
    half = np.random.default_rng(0).standard_normal((2, 40, 40)) * scale
    arrays = {"a": np.hstack([half[0], half[0]]), "b": np.vstack([half[1], -half[1]])}
    assert run_op(OP, arrays, precision=precision).problems == []


def test_an_error_in_a_small_row_is_not_hidden_by_a_large_one():
    rng = np.random.default_rng(0)
    a = rng.standard_normal((64, 32)) * np.repeat([1e6, 1], 32)[:, None]
    lost = Fault("f", "", "", patch=(kernel, "_load_a", lambda f, *a, **k: f(*a, **k).round()))
    result = run_op(OP, {"a": a, "b": rng.standard_normal((32, 32))}, fault=lost)
    assert not result.holds


def test_an_inf_among_block_floats_fails_and_is_named():
    b = np.ones((1, 18))
    b[0, 17] = np.inf
    result = run_op(OP, {"a": np.ones((1, 1)), "b": b}, options={"weights": "bfp8"})
    assert result.outputs["c"][0, :17].tolist() == [1] * 16 + [0]
    assert result.problems[0].startswith("c[row 0, column 17] at 0x")

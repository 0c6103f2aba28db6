"""Every case, seeded fault and random case of the eight op families."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conformance.ops.bench import noise
from tilewire import TilewireError
from tilewire_conformance.models import Models, run_op
from tilewire_conformance.models.case_jobs import case_jobs, run_case
from tilewire_conformance.models.fault_jobs import fault_jobs, run_fault
from tilewire_conformance.precision import Precision
from tilewire_conformance.strategies import workloads

EXACT = ["embedding", "kv-append", "topk", "sample"]
FAMILIES = ["eltwise", "reduce", "rope", "attention", *EXACT]
MODELS = Models()


@pytest.mark.parametrize("job", case_jobs(families=FAMILIES), ids=lambda job: job.name)
def test_case(job):
    claim = run_case(job)
    assert (claim.status, claim.details) == ("holds", ())
    if job.family in EXACT:
        assert claim.error == claim.tolerance == 0
    elif not any(word in job.case for word in ("fp32-", "widen", "gdn", "tiny-")):
        assert claim.error > claim.tolerance / 10, "a tolerance this slack would hide faults"


@pytest.mark.parametrize("job", fault_jobs(families=FAMILIES), ids=lambda job: job.name)
def test_fault(job):
    claim = run_fault(job)
    assert claim.status == "holds"
    assert "caught it by the oracle" in claim.summary


@pytest.mark.parametrize("name", FAMILIES)
@settings(max_examples=25)
@given(data=st.data(), precision=st.sampled_from(Precision))
def test_drawn_cases_run_clean(name, data, precision):
    assert data.draw(workloads(MODELS.op(name))).run(precision=precision).problems == []


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
@pytest.mark.parametrize("scale", [0, 1e-12, 1e-3, 30, 1e12])
@pytest.mark.parametrize(
    ("name", "function"),
    [
        *(("eltwise", function) for function in ("silu", "sigmoid", "sub", "silu-mul")),
        *(("reduce", function) for function in ("rms-norm", "layer-norm", "l2-norm")),
    ],
)
def test_the_size_of_the_inputs_causes_no_false_alarm(name, function, scale, precision):
    x = (noise(8, 96) + 3) * np.float32(scale)
    arrays = {"x": x, "a": x * np.sign(noise(8, 96, seed=1)), "b": x}
    assert run_op(name, arrays, options={"function": function}, precision=precision).problems == []


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
@pytest.mark.parametrize("spread", [0, 4, 30])
def test_peaked_softmaxes_cause_no_false_alarm(spread, precision):
    x = spread * noise(8, 96)
    x[0, 1:] = -1e30
    assert run_op("reduce", {"x": x}, options={"function": "softmax"}, precision=precision).holds
    heads = {"q": spread * noise(1, 8, 64), "k": noise(200, 1, 64, seed=1), "v": noise(200, 1, 64)}
    assert run_op("attention", heads, precision=precision).problems == []


@pytest.mark.parametrize(
    ("name", "arrays", "options", "output"),
    [
        ("eltwise", {"a": noise(3, 5), "b": noise(3, 5)}, ["--function", "silu-mul"], "y"),
        ("reduce", {"x": noise(3, 50)}, ["--function", "softmax"], "y"),
        ("embedding", {"table": noise(9, 32), "ids": [8, 0]}, ["--zero-fill"], "y"),
        ("kv-append", {"x": noise(3, 2, 32)}, ["--cache-format", "bfp4", "--banks", 2], "cache"),
        ("rope", {"x": noise(3, 2, 64)}, ["--theta", "5e6", "--first-position", 31], "y"),
        ("topk", {"logits": noise(1, 50257)}, ["--count", 3], "indices"),
        ("sample", {"logits": noise(3, 100)}, ["--top-p", 0.9, "--seed", 7], "tokens"),
        ("attention", {name: noise(5, 1, 32) for name in "qkv"}, ["--program", "k8v4"], "y"),
    ],
)
def test_the_run_command_and_replay(tilewire, tmp_path, name, arrays, options, output):
    given, out, image = tmp_path / "in.npz", tmp_path / "out.npz", tmp_path / "run.twi"
    np.savez(given, **arrays)
    result = tilewire("run", name, given, "-o", out, "--save-image", image, *options)
    assert result.exit_code == 0, result.output
    assert np.load(out)[output].any()
    assert tilewire("replay", image).exit_code == 0


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("value", [-1, 0, 3, 2**40])
def test_no_option_value_ends_in_a_traceback(name, value):
    model = MODELS[name]
    (op,), case = model.ops, next(case for case in model.cases if case.tiny)
    for option in [option for option in op.options if option.kind in (int, float)]:
        try:
            result = run_op(op, case.arrays(), options={**case.options, option.name: value})
        except TilewireError:
            continue
        assert result.problems == [], option.name

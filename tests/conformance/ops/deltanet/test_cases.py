"""The four ops, against golden data, hand calculations and the oracles."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.conformance.ops.deltanet.rig import error
from tilewire import InputError
from tilewire.report import Status
from tilewire_conformance.models import Models, open_device, run_op
from tilewire_conformance.models.case_jobs import case_jobs, run_case
from tilewire_conformance.models.fault_jobs import fault_jobs, run_fault
from tilewire_conformance.ops.deltanet.cases import conv_data, delta_data
from tilewire_conformance.ops.gdnc.cases import MODEL

FAMILIES = ["gdnc", "gdn"]
RNG = np.random.default_rng


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", ["conv_taps4", "conv_short_tail", "delta_gqa", "delta_fast_decay"])
def test_run_is_within_2e_5_of_pytorch(tilewire, golden, tmp_path, family, name):
    source, phase = golden / "gdn" / f"{name}.npz", name.partition("_")[0]
    result = tilewire("run", f"{family}-{phase}", source, "-o", tmp_path / "out.npz")
    assert result.exit_code == 0, result.output
    with np.load(source) as expected, np.load(tmp_path / "out.npz") as got:
        assert sorted(got) == sorted(["y", "window" if phase == "conv" else "state"])
        for key in got:
            assert_allclose(got[key], expected[f"expected_{key}"], rtol=0, atol=2e-5)
            assert error(got[key], expected[f"expected_{key}"]) < 2e-5


@pytest.mark.parametrize("job", case_jobs(families=FAMILIES), ids=lambda job: job.name)
def test_case(job):
    claim = run_case(job)
    assert claim.status == Status.HOLDS, claim


@pytest.mark.parametrize("job", fault_jobs(families=FAMILIES), ids=lambda job: job.name)
def test_fault_is_caught(job):
    claim = run_fault(job)
    assert claim.status == Status.HOLDS, claim


@pytest.mark.parametrize("name", ["roll-first", "window-wipe", "state-wipe"])
def test_a_fault_in_the_carry_first_shows_in_the_second_chunk(name):
    fault = next(fault for fault in MODEL.faults if fault.name == name)
    case = MODEL.case(fault.case)
    good, bad = (run_op(case.op, case.arrays(), fault=f).outputs["y"] for f in (None, fault))
    assert np.array_equal(bad[:32], good[:32])
    assert error(bad[32:64], good[32:64]) > 1e-2


@pytest.mark.parametrize("op", ["gdnc-conv", "gdnc-delta", "gdn-conv", "gdn-delta"])
@settings(max_examples=15)
@given(data=st.data(), precision=st.sampled_from(["fp32", "tf32", "tensix"]))
def test_drawn_programs_hold_and_raise_no_finding(op, data, precision):
    arrays, options = Models().op(op).draw(lambda low, high: data.draw(st.integers(low, high)))
    assert run_op(op, arrays, options=options, precision=precision).problems == []


def basis(rows, decay, first_state=0):
    """q = k = v = e0 and beta = 0.5. y is scaled by 1/sqrt(32), which `first_y` takes out."""
    e0 = np.zeros((rows, 1, 32))
    e0[..., 0] = 1
    state = np.zeros((1, 32, 32))
    state[0, 0, 0] = first_state
    gates = {"decay": np.full((rows, 1), decay), "beta": np.full((rows, 1), 0.5)}
    return {"q": e0, "k": e0, "v": e0, "state": state} | gates


def first_y(result):
    assert result.holds, result.problems
    return result.outputs["y"][:, 0, 0] * np.sqrt(32)


WAYS = [
    ("gdnc-delta", {}),
    ("gdnc-delta", {"sub_chunks": True}),
    ("gdnc-delta", {"sub_chunks": True, "compact": True}),
    ("gdn-delta", {"rows": 16}),
]


@pytest.mark.parametrize(("op", "options"), WAYS)
class TestByHand:
    def test_a_tiny_decay_stays_finite(self, op, options):
        y = first_y(run_op(op, basis(32, 0.001), options=options))
        assert_allclose(y, [0.5, 0.50025] + [0.5 / (1 - 0.0005)] * 30, rtol=1e-6)

    def test_no_decay_closes_half_the_gap_each_row(self, op, options):
        y = first_y(run_op(op, basis(32, 1), options=options))
        assert_allclose(y, 1 - 0.5 ** np.arange(1, 33), rtol=1e-6)

    def test_the_first_state_counts(self, op, options):
        result = run_op(op, basis(2, 0.5, first_state=1), options=options)
        assert_allclose(first_y(result), [0.75, 0.6875], rtol=1e-6)
        assert result.outputs["state"][0, 0, 0] == 0.6875

    def test_value_heads_interleave_over_key_heads(self, op, options):
        keys = np.eye(32)[None, :2]
        ones = np.ones((1, 4))
        arrays = {"q": keys, "k": keys, "v": np.ones((1, 4, 32)), "decay": ones, "beta": ones}
        state = run_op(op, arrays, options=options).outputs["state"]
        assert state[:, 0].argmax(axis=-1).tolist() == [0, 1, 0, 1]


def test_equal_keys_in_one_chunk_are_right_in_fp64_and_lose_digits_in_fp32():
    """The kernel's Newton iteration cancels large terms here, and `run` must say so."""
    whole, expected = {"sub_chunks": False}, 1 - 0.5 ** np.arange(1, 33)
    exact = run_op("gdnc-delta", basis(32, 1), options=whole, precision="fp64")
    assert len(exact.device.traces) == 1
    assert_allclose(first_y(exact), expected, rtol=1e-6)
    rounded = run_op("gdnc-delta", basis(32, 1), options=whole)
    assert 2e-5 < error(rounded.outputs["y"][:, 0, 0] * np.sqrt(32), expected) < 2e-3
    assert not rounded.holds


def test_run_picks_sub_chunks_only_for_keys_that_need_them():
    assert len(run_op("gdnc-delta", basis(32, 1)).device.traces) == 2
    assert len(run_op("gdnc-delta", delta_data(32, 4, 2, 32)(RNG(0))).device.traces) == 1


def test_a_short_tail_goes_through_gdn():
    for positions, names in ((1, ["gdn"]), (34, ["gdnc", "gdn", "gdn"]), (35, ["gdnc", "gdnc"])):
        result = run_op("gdnc-conv", conv_data(positions, 40, 4)(RNG(0)))
        assert result.holds
        assert [trace.name for trace in result.device.traces] == names


def test_a_mismatch_names_the_element_and_its_address():
    arrays = delta_data(40, 4, 2, 32)(RNG(0))
    arrays["v"][32:, 3, 5] = np.nan
    result = run_op("gdn-delta", arrays)
    y = result.image.buffers["y"]
    address = y.address + (4 + 3) * 4096 + 5 * 4
    assert result.problems[0].startswith(f"y[row 32, head 3, column 5] at {address:#x}")


CONV, DELTA = conv_data(5, 32, 4)(RNG(0)), delta_data(5, 4, 2, 32)(RNG(0))


@pytest.mark.parametrize(
    ("op", "arrays", "options", "cause"),
    [
        ("gdnc-conv", CONV | {"weight": CONV["weight"].T}, {}, "weight has shape .* channels is 4"),
        ("gdnc-conv", CONV | {"x": CONV["x"][0]}, {}, r"x must be \[positions, channels\]"),
        ("gdnc-conv", CONV | {"window": CONV["x"]}, {}, r"window must be .*\(3, 32\); got \(5, 32"),
        ("gdnc-conv", conv_data(5, 32, 9)(RNG(0)), {}, "2 to 8 taps"),
        ("gdnc-conv", CONV, {"chunk_rows": 33}, r"chunk_rows = 33 is outside 1\.\.32"),
        ("gdn-conv", CONV, {"conv_depth": 0}, "conv_depth = 0 is outside"),
        ("gdn-conv", CONV, {"x_format": "bf16", "rows": 2, "batch": True}, "with no batch"),
        ("gdnc-delta", DELTA | {"beta": DELTA["beta"].T}, {}, "beta has shape .* positions is 4"),
        ("gdnc-delta", DELTA | {"state": DELTA["state"][:2]}, {}, "state has shape"),
        ("gdnc-delta", delta_data(5, 4, 2, 48)(RNG(0)), {}, "multiple of 32 .* got 48"),
        ("gdnc-delta", delta_data(5, 2, 4, 32)(RNG(0)), {}, "4 key heads do not divide 2 value"),
        ("gdn-delta", delta_data(1, 256, 1, 32)(RNG(0)), {}, r"v_heads = 256 is outside 0\.\.255"),
    ],
)
def test_bad_input_gets_one_clear_error(op, arrays, options, cause):
    with pytest.raises(InputError, match=cause):
        run_op(op, arrays, options=options)


def test_a_wrong_shape_is_one_line_and_no_file(tilewire, tmp_path):
    np.savez(tmp_path / "in.npz", **DELTA | {"k": DELTA["k"][:4]})
    result = tilewire("run", "gdnc-delta", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert result.exit_code == 2
    assert len(result.output.splitlines()) == 1
    assert "k has shape (4, 2, 32)" in result.output
    assert not (tmp_path / "out.npz").exists()


def test_a_bf16_denormal_is_no_false_alarm():
    arrays = CONV | {"x": np.full((5, 32), 2.0**-130)}
    result = run_op("gdn-conv", arrays, options={"x_format": "bf16"})
    assert result.problems == []
    assert not result.outputs["window"].any()
    assert open_device(oracles=True).run(result.image).findings == []

"""Each head and row is judged by its own scale, and the card's drift is no kernel's mistake."""

import json

import numpy as np
import pytest

from tilewire_conformance.models import Fault, run_op
from tilewire_conformance.ops.deltanet import strips
from tilewire_conformance.ops.deltanet.cases import conv_data, delta_data
from tilewire_conformance.ops.deltanet.tiny_cases import correlated, unequal_heads
from tilewire_conformance.ops.gdn import compute

RNG = np.random.default_rng


def faulty(module, function, replacement):
    return Fault("f", "a mistake", "any/case", patch=(module, function, replacement))


def slow_decay(positions=96):
    arrays = dict(delta_data(positions, 1, 1, 32, decay=(0.999, 1), state=False)(RNG(0)))
    return arrays | {"beta": arrays["beta"] / 50}


def small_last_row():
    arrays = dict(delta_data(4, 1, 1, 32)(RNG(0)))
    arrays["q"][-1] /= 1000
    return arrays


def small_first_channel():
    arrays = dict(conv_data(1, 32, 4)(RNG(0)))
    arrays["weight"][0] /= 1000
    return arrays


@pytest.mark.parametrize(
    ("op", "arrays", "index", "place"),
    [
        ("gdn-delta", unequal_heads(delta_data(1, 2, 1, 32))(RNG(0)), np.s_[:, 0], "head 0"),
        ("gdn-delta", small_last_row(), np.s_[-1], "row 3"),
        ("gdn-conv", small_first_channel(), np.s_[..., 0], "channel 0"),
    ],
)
def test_zeros_are_not_hidden_by_larger_neighbours(op, arrays, index, place):
    def zeroed(store, port, tiles, rows, values):
        values = values.copy()
        values[index] *= not isinstance(rows, range)  # y, and not the window
        store(port, tiles, rows, values)

    if op == "gdn-conv":
        arrays["x"] = np.tile(arrays["x"], (2, 1))
    given = {"options": {"rows": 4}, "precision": "tensix"}
    assert run_op(op, arrays, **given).holds
    (problem,) = run_op(op, arrays, **given, fault=faulty(strips, "store_rows", zeroed)).problems
    assert place in problem


def test_a_right_kernel_on_a_slow_decay_holds_and_says_that_it_drifts(tilewire, tmp_path):
    np.savez(tmp_path / "in.npz", **slow_decay())
    arguments = "run", "gdn-delta", tmp_path / "in.npz", "--rows", 16, "--precision", "tensix"
    result = tilewire(*arguments)
    assert result.exit_code == 0
    assert "from an oracle that rounds as the card does" in result.output
    for output in json.loads(tilewire(*arguments, "--format", "json").stdout)["outputs"]:
        assert output["error"] > output["tolerance"]
        assert "in each of 96 steps" in output["drift"]


def test_short_chunks_drift_too():
    result = run_op("gdnc-delta", slow_decay(), options={"chunk_rows": 1}, precision="tensix")
    assert result.holds
    assert len(result.drifts) == 2


@pytest.mark.parametrize(
    ("options", "patch"),
    [
        ({}, ("fade", lambda fade, unit, state, g, swap: fade(unit, state, g * g, swap))),
        ({}, ("correction", lambda correction, *a: np.float32(0.98) * correction(*a))),
        ({"state_round": True}, ("delta_step", lambda step, *a, **flags: step(*a))),
    ],
    ids=["decays twice", "writes 2% less", "ignores STATE_ROUND"],
)
def test_a_wrong_kernel_on_a_slow_decay_is_not_excused(options, patch):
    given = {"options": {"rows": 16, **options}, "precision": "tensix"}
    result = run_op("gdn-delta", slow_decay(), **given, fault=faulty(compute, *patch))
    assert "it is also" in result.problems[0]


def test_a_failure_on_alike_keys_in_one_chunk_names_the_remedy():
    arrays = correlated(delta_data(32, 1, 1, 32, decay=(0.999, 1)), 0.99)(RNG(0))
    arrays["beta"][...] = 0.9
    result = run_op("gdnc-delta", arrays, options={"sub_chunks": False}, precision="tensix")
    assert not result.holds
    assert "needs sub-chunks" in result.comparisons[0].reason
    assert run_op("gdnc-delta", arrays, precision="tensix").holds

"""The oracles against PyTorch's recorded results and against cases worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tilewire_conformance.ops.deltanet.oracle import conv, delta
from tilewire_conformance.ops.matmul.oracle import matmul


def on_the_first_axis(rows, decay, state=None):
    unit = np.tile([1.0, 0], (rows, 1, 1))
    gate = np.ones((rows, 1))
    y, state = delta(unit, unit, unit, decay * gate, gate / 2, state, scale=1)
    return y[:, 0, 0], state


@pytest.mark.parametrize("name", ["conv_taps4", "conv_short_tail"])
def test_conv_matches_pytorch(golden, name):
    data = np.load(golden / f"gdn/{name}.npz")
    y, window = conv(data["x"], data["weight"], data["window"])
    assert_allclose(y, data["expected_y"], rtol=0, atol=1e-6 * abs(y).max())
    assert_array_equal(window, data["expected_window"])


def test_conv_starts_from_zeros_and_shifts_a_short_input_in():
    y, window = conv([[100.0]], [[7, 5, 3]])
    assert y.tolist() == [[300]]
    assert window.tolist() == [[0], [100]]


@pytest.mark.parametrize("name", ["delta_gqa", "delta_fast_decay"])
def test_delta_matches_pytorch(golden, name):
    data = np.load(golden / f"gdn/{name}.npz")
    results = delta(*(data[key] for key in ("q", "k", "v", "decay", "beta", "state")))
    for got, key in zip(results, ("expected_y", "expected_state"), strict=True):
        assert_allclose(got, data[key], rtol=0, atol=1e-6 * abs(got).max())


def test_fast_decay_stays_finite():
    y, _ = on_the_first_axis(32, 0.001)
    assert_allclose(y[[0, 1, 31]], [0.5, 0.50025, 0.5 / 0.9995])


def test_without_decay_the_gap_halves():
    assert_array_equal(on_the_first_axis(32, 1)[0], 1 - 0.5 ** np.arange(1, 33))


def test_an_initial_state_is_used_and_left_alone():
    before = np.array([[[1.0, 0], [0, 0]]])
    y, state = on_the_first_axis(2, 0.5, before)
    assert y.tolist() == [0.75, 0.6875]
    assert (state[0, 0, 0], before[0, 0, 0]) == (0.6875, 1)


def test_value_heads_take_the_key_heads_in_turn():
    keys, gate = np.array([[[2.0], [3.0]]]), np.ones((1, 4))
    y, _ = delta(keys, keys, np.ones((1, 4, 1)), gate, gate)
    assert y.ravel().tolist() == [4, 9, 4, 9]


def test_matmul_works_in_float64():
    assert matmul(np.float32([[1, 2**-30]]), np.float32([[1], [1]])).item() == 1 + 2**-30

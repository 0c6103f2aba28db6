"""The array functions of both gated delta net kernels against the oracles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.conformance.ops.deltanet.rig import error
from tilewire.staging import gates
from tilewire_conformance.device.arithmetic import Precision, arithmetic_for
from tilewire_conformance.ops.deltanet.oracle import conv as conv_oracle
from tilewire_conformance.ops.deltanet.oracle import delta as delta_oracle
from tilewire_conformance.ops.gdn import compute as gdn
from tilewire_conformance.ops.gdnc import compute as gdnc

pytestmark = pytest.mark.filterwarnings("error")

# The last two are the limits of Foundry's tests on a card.
CONV_LIMIT = {"fp64": 1e-13, "fp32": 2e-5, "tf32": 5e-3, "tensix": 5e-3}
DELTA_LIMIT = {"fp64": 1e-13, "fp32": 2e-5, "tf32": 1.5e-2, "tensix": 1.5e-2}


@pytest.fixture(params=Precision)
def unit(request):
    return arithmetic_for(request.param)


def delta_case(rows, decay=(0.9, 0.999), size=64):
    random = np.random.default_rng(rows)
    q, k = random.standard_normal((2, rows, 2, size))
    q, k = (x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (q, k))
    v, state = random.standard_normal((rows, 4, size)), random.standard_normal((4, size, size))
    return q, k, v, random.uniform(*decay, (rows, 4)), random.random((rows, 4)), state


def operands(unit, q, k, v, decay, beta, state, first_row=0, scale=None):
    """One chunk as DELTA's arguments. The rows before it hold data, which must not count."""
    padding = [(0, 0), (first_row, 32 - first_row - len(v)), (0, 0)]
    q, k, v = (
        np.pad(unit.array(x).swapaxes(0, 1), padding, constant_values=[(0, 0), (0.1, 0), (0, 0)])
        for x in (q, k, v)
    )
    shared = np.arange(len(v)) % len(k)
    scale = scale or v.shape[-1] ** -0.5
    runs = gates.gate_runs(decay.T, beta.T, scale, first_row=first_row, dtype=unit.dtype)
    tiles = gates.decay_tiles(decay.T, first_row=first_row, dtype=unit.dtype)
    constants = gates.constant_tiles(scale, dtype=unit.dtype)
    return [q[shared], k[shared], v, unit.array(state), runs, tiles, constants]


@pytest.mark.parametrize("decay", [(0.999, 1), (0.9, 0.999), (1e-7, 2e-7)])
@pytest.mark.parametrize(("first_row", "rows"), [(0, 32), (0, 7), (0, 1), (16, 16), (16, 4)])
def test_delta_matches_the_recurrence(unit, decay, first_row, rows):
    case = delta_case(rows, decay)
    y, state = gdnc.delta(unit, *operands(unit, *case, first_row))
    expected_y, expected_state = delta_oracle(*case)
    assert y.dtype == state.dtype == unit.dtype
    live = y[:, first_row : first_row + rows].swapaxes(0, 1)
    assert error(live, expected_y) < DELTA_LIMIT[unit.precision]
    assert error(state, expected_state) < DELTA_LIMIT[unit.precision]
    assert not y[:, :first_row].any()


@pytest.mark.parametrize("cuts", [[(0, 32)], [(0, 16), (16, 16)]])
@pytest.mark.parametrize("decay", [1, 0.001])
def test_delta_on_identical_keys(cuts, decay):
    unit, state, outputs = (
        arithmetic_for("fp64" if decay == 1 else "fp32"),
        np.zeros((1, 32, 32)),
        [],
    )
    for first_row, rows in cuts:
        axis, gate = np.tile(np.eye(32)[0], (rows, 1, 1)), np.ones((rows, 1))
        chunk = operands(unit, axis, axis, axis, gate * decay, gate / 2, state, first_row, scale=1)
        y, state = gdnc.delta(unit, *chunk)
        outputs.extend(y[0, first_row : first_row + rows, 0])
    assert_allclose(outputs, np.cumsum((decay / 2) ** np.arange(32)) / 2, rtol=1e-6)


def test_the_fourth_doubling_is_needed(monkeypatch):
    unit, lower = arithmetic_for("fp64"), np.eye(32, k=-1)
    tiles, exact = gdnc.ConstantTiles(*gates.constant_tiles(1)), np.linalg.inv(np.eye(32) + lower)
    assert_array_equal(gdnc.newton_inverse(unit, lower, tiles), exact)
    monkeypatch.setattr(gdnc, "NEWTON_DOUBLINGS", 3)
    assert error(gdnc.newton_inverse(unit, lower, tiles), exact) == 1


def test_heads_give_the_same_bytes_however_they_are_batched(unit):
    *per_head, constants = operands(unit, *delta_case(32))
    per_head[4][0] = np.nan  # one head's gates must not reach the others
    whole = gdnc.delta(unit, *per_head, constants)
    q, k, *rest = per_head
    shared = gdnc.delta(
        unit, q[:2], k[:2], *(x.reshape(2, 2, *x.shape[1:]) for x in rest), constants
    )
    assert [x.tobytes() for x in shared] == [x.tobytes() for x in whole]
    for heads in (slice(1, 2), slice(1, 4)):
        part = gdnc.delta(unit, *(x[heads].copy() for x in per_head), constants)
        assert [x.tobytes() for x in part] == [x[heads].tobytes() for x in whole]


@pytest.mark.parametrize("index", range(4))
def test_delta_uses_the_constant_tiles_that_it_is_given(index):
    unit, case = arithmetic_for("fp64"), delta_case(32)
    arguments = operands(unit, *case)
    arguments[-1][index] += 0.01
    assert error(gdnc.delta(unit, *arguments)[0].swapaxes(0, 1), delta_oracle(*case)[0]) > 1e-4


def test_state_round_biases_the_words_of_the_chunkwise_state():
    unit = arithmetic_for("tensix")
    arguments = operands(unit, *delta_case(32))
    plain, biased = (gdnc.delta(unit, *arguments, state_round=flag) for flag in (False, True))
    assert_array_equal(biased[0], plain[0])
    assert_array_equal(biased[1].view("u4"), plain[1].view("u4") + 0x1000)


def conv_case(rows, taps):
    random = np.random.default_rng(taps)
    return [random.uniform(-1, 1, shape) for shape in ((rows, 96), (96, taps), (taps - 1, 96))]


@pytest.mark.parametrize(("rows", "taps"), [(32, 4), (3, 4), (1, 2), (7, 8), (20, 5)])
def test_conv_matches_the_direct_convolution_in_any_slice(unit, rows, taps):
    x, weight, window = case = conv_case(rows, taps)
    strips = [np.pad(unit.array(a), [(0, 32 - len(a)), (0, 0)]) for a in (x, window)]
    strips.append(np.repeat(unit.array(weight.T)[:, None], 32, axis=1))
    y, raw = gdnc.conv(unit, *strips, gates.band_tiles(taps))
    expected_y, expected_window = conv_oracle(*case)
    assert error(y[:rows], expected_y) < CONV_LIMIT[unit.precision]
    assert_array_equal(raw[rows - (taps - 1) : rows], unit.copy(expected_window))
    part, _ = gdnc.conv(unit, *(a[..., 32:64] for a in strips), gates.band_tiles(taps))
    assert part.tobytes() == y[:, 32:64].tobytes()


@pytest.mark.parametrize("taps", [2, 4])
def test_conv_steps_match_the_direct_convolution(unit, taps):
    case = conv_case(6, taps)
    expected_y, expected_window = conv_oracle(*case)
    x, weight, window = map(unit.array, case)
    outputs = []
    for row in x:
        y, window = gdn.conv_step(unit, row, window, weight.T)
        outputs.append(y)
    assert error(np.array(outputs), expected_y) < CONV_LIMIT[unit.precision]
    assert_array_equal(window, unit.copy(expected_window))


def decode(unit, case, heads=slice(None), **flags):
    q, k, v, decay, beta, state = map(unit.array, case)
    state, outputs = state[heads], []
    for row in zip(np.tile(q, (1, 2, 1)), np.tile(k, (1, 2, 1)), v, decay, beta, strict=True):
        row = [x[heads] for x in row]
        y, state = gdn.delta_step(unit, *row[:3], state, *row[3:], v.shape[-1] ** -0.5, **flags)
        outputs.append(y)
    return np.array(outputs), state


def test_delta_steps_match_the_recurrence_in_any_slice(unit):
    case = delta_case(4)
    y, state = decode(unit, case)
    for got, expected in zip((y, state), delta_oracle(*case), strict=True):
        assert error(got, expected) < DELTA_LIMIT[unit.precision]
    part = decode(unit, case, slice(3, 4))
    assert [x.tobytes() for x in part] == [y[:, 3:].tobytes(), state[3:].tobytes()]


def test_rounding_the_state_and_swapping_the_decay_stop_the_shrinkage(unit):
    case = delta_case(48, decay=(0.99, 0.999), size=32)
    expected = delta_oracle(*case)[1]
    plain = error(decode(arithmetic_for("tensix"), case)[1], expected)
    assert error(decode(unit, case, state_round=True, decay_swap=True)[1], expected) < plain / 3


def test_decay_swap_gives_upstreams_words_and_keeps_the_states_last_bit():
    decays = np.uint32([0x3F7F2000, 0x3F7F6000, 0x3F7FFFC0]).view("f4")
    assert_array_equal(gdn.round_for_src_a(decays).view("u4"), [0x3F7F0000, 0x3F7F8000, 0x3F800000])
    unit, state = arithmetic_for("tensix"), np.float32([[1 + 2**-10]])
    assert gdn.fade(unit, state, np.float32(1), swap=True) == state
    assert gdn.fade(unit, state, np.float32(1), swap=False) == 1

"""The host's gate builders against their definitions, worked out one element at a time."""

import math
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tilewire.errors import InputError
from tilewire.staging import gates

SCALE = float(np.uint32(0x3DB504F3).view(np.float32))
TINY = 2.0**-126


def times(a, b):
    """An fp32 multiplication with flushing. Rounding the fraction alone leaves the range open."""
    fraction, exponent = math.frexp(a * b)
    rounded = math.ldexp(float(np.float32(fraction)), exponent)
    return rounded if min(abs(a), abs(b), abs(rounded)) >= TINY else math.copysign(0, a * b)


def by_definition(decay, beta, first):
    last = first + len(decay) - 1
    g = dict(enumerate(decay, first))
    p, b, f, d = [0.0] * 32, [0.0] * 32, [1.0] * 32, np.zeros((32, 32))
    for t in g:
        p[t] = times(p[t - 1], g[t]) if t > first else g[t]
        b[t] = beta[t - first]
        d[t, t] = 1
        for s in range(t, first, -1):
            d[t, s - 1] = times(d[t, s], g[s])
    for t in range(last, first, -1):
        f[t - 1] = times(f[t], g[t])
    for t in range(last + 1, 32) if first == 0 else ():
        p[t] = p[last]
        d[t, :last], d[t, last : t + 1] = d[last, :last], 1
    return np.float32([p, [times(SCALE, x) for x in p], b, f, [p[last]] * 32]), np.float32(d)


@st.composite
def chunks(draw):
    first = draw(st.sampled_from([0, 16]))
    rows = draw(st.integers(1, 32 - first))
    random = np.random.default_rng(draw(st.integers(0, 999)))
    low, high = draw(st.sampled_from([(0.9, 1), (1e-7, 1e-3), (-2, 2), (0.01, 0.1)]))
    decay = random.uniform(low, high, (2, rows)).astype(np.float32)
    decay[1, draw(st.integers(0, rows - 1))] = draw(st.sampled_from([1, 0, 1e-40, TINY, 1e9]))
    return decay, random.random((2, rows), np.float32), first


@given(chunks())
def test_runs_and_tiles_follow_the_definition_bit_for_bit(chunk):
    decay, beta, first = chunk
    direct = gates.gate_runs(decay, beta, SCALE, first_row=first)
    direct = direct, gates.decay_tiles(decay, first_row=first)
    block = gates.compact_block(decay, beta, SCALE)
    expanded = gates.expand_compact(block, chunk_rows=decay.shape[1], first_row=first)
    for head in range(2):
        expected = by_definition(decay[head].tolist(), beta[head].tolist(), first)
        for got, wanted in zip([*direct, *expanded], expected * 2, strict=True):
            assert_array_equal(got[head].view("u4"), wanted.view("u4"))


@pytest.mark.parametrize(
    ("decay", "product"),
    [
        ([TINY, 1 - 2**-24], 0),  # IEEE would round this up to the smallest normal
        ([TINY * (1 + 2**-23), 1 - 2**-23], TINY),  # tiny before rounding, but not after
        ([1e-40, 1e20], 0),
    ],
)
def test_the_edge_of_the_flush(decay, product):
    assert gates.gate_runs(decay, [0, 0], 1)[0, 1] == product
    assert gates.decay_tiles([1, *decay])[2, 0] == product


def test_float64_keeps_what_float32_flushes():
    assert gates.decay_tiles([1e-7] * 32, dtype=float)[31, 0] * 1e217 == pytest.approx(1)


@pytest.mark.parametrize("taps", range(2, 9))
def test_band_tiles_delay_the_stream(taps):
    stream = np.arange(1, 32 + taps)
    window = np.concatenate([stream[: taps - 1], np.full(33 - taps, 999)])
    for tap, (shift, carry) in enumerate(gates.band_tiles(taps).reshape(taps, 2, 32, 32)):
        assert_array_equal(shift @ stream[taps - 1 :] + carry @ window, stream[tap : tap + 32])


def test_constant_tiles():
    assert gates.delta_scale(128) == SCALE
    r, c = np.indices((32, 32))
    assert_array_equal(gates.constant_tiles(SCALE), [r == c, 2 * (r == c), c < r, SCALE * (c == 0)])


def test_the_layout_of_a_compact_block():
    block = gates.compact_block([[1, 2], [3, 4]], [[5, 6], [7, 8]], 0.25)
    assert len(block) == gates.compact_size_bytes(2) == 64 + 256 * 2
    words = {i: x for i, x in enumerate(struct.unpack("<144f", block)) if x}
    assert words == {0: 0.25, 16: 1, 17: 2, 48: 5, 49: 6, 80: 3, 81: 4, 112: 7, 113: 8}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gates.compact_block([[1, 1e30]], [[0, 0]], 1), "decay of head 0, row 1 is"),
        (lambda: gates.compact_block([[1], [1]], [[0], [np.nan]], 1), "beta of head 1, row 0"),
        (lambda: gates.compact_block([1], [1], 1), r"\[v_heads, chunk_rows\]"),
        (lambda: gates.gate_runs([1, 1], [1], 1), r"\(2,\) but beta has \(1,\)"),
        (lambda: gates.decay_tiles([1] * 17, first_row=16), "17 rows from row 16"),
        (lambda: gates.decay_tiles([]), "0 rows"),
        (lambda: gates.expand_compact(bytes(65), chunk_rows=1), "got 65"),
        (lambda: gates.expand_compact(bytes(320), chunk_rows=33), "33 rows"),
        (lambda: gates.band_tiles(0), "taps = 0"),
        (lambda: gates.delta_scale(0), "state_size = 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()

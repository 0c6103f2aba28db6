"""The planner covers every row once, with steps that the families accept."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilewire import InputError
from tilewire.staging.deltanet import needs_sub_chunks
from tilewire.staging.deltanet.plan import (
    Plan,
    Slice,
    Step,
    chunks,
    conv_steps,
    delta_steps,
    even_slices,
)

PLANS = st.builds(
    Plan,
    sub_chunks=st.booleans(),
    slices=st.integers(1, 9),
    decode=st.booleans(),
    decode_rows=st.integers(1, 16),
    batch=st.booleans(),
)


def spans(steps):
    return [(step.first_row, step.rows, step.decode) for step in steps]


def test_the_last_strip_is_ragged():
    assert [len(strip) for strip in chunks(103)] == [32, 32, 32, 7]
    assert chunks(41, 20) == [range(20), range(20, 40), range(40, 41)]


def test_only_a_tail_too_short_for_the_window_goes_through_gdn():
    assert spans(conv_steps(3, Plan(), columns=8, taps=4)) == [(0, 3, False)]
    assert spans(conv_steps(2, Plan(), columns=8, taps=4)) == [(0, 1, True), (1, 1, True)]
    assert spans(delta_steps(1, Plan(), v_heads=2, state_tiles=1)) == [(0, 1, False)]


def test_sub_chunks_start_on_a_face():
    steps = delta_steps(20, Plan(sub_chunks=True), v_heads=2, state_tiles=1)
    assert spans(steps) == [(0, 16, False), (16, 4, False)]


def test_a_batch_stays_in_the_upper_faces():
    steps = conv_steps(21, Plan(decode=True, decode_rows=5, batch=True), columns=4, taps=4)
    assert [(step.rows, step.batch) for step in steps] == [(5, True)] * 3 + [(5, False), (1, False)]


@pytest.mark.parametrize(("v_heads", "state_tiles", "rows"), [(32, 4, 16), (48, 4, 10), (4, 5, 1)])
def test_rows_at_once_follow_the_gate_page_and_the_carry(v_heads, state_tiles, rows):
    plan = Plan(decode=True, decode_rows=16)
    assert delta_steps(32, plan, v_heads=v_heads, state_tiles=state_tiles)[0].rows == rows


@pytest.mark.parametrize(("size", "needs"), [(0.01, False), (1, True), (1e4, True), (1e30, True)])
def test_equal_keys_need_sub_chunks_even_when_their_powers_overflow(size, needs):
    # With 32 equal keys the largest element of L^8 is C(30, 7) (32 size^2)^8.
    assert needs_sub_chunks(np.full((32, 1, 32), size), np.ones((32, 1))) is needs


def test_slices_are_even_and_of_whole_granules():
    assert even_slices(10, 3) == (Slice(0, 3), Slice(3, 3), Slice(6, 4))
    assert even_slices(12, 8, granule=4) == (Slice(0, 4), Slice(4, 4), Slice(8, 4))
    assert even_slices(18, 2, granule=4) == even_slices(18, 1) == Step(0, 1).slices


@given(PLANS, st.integers(1, 32), st.integers(1, 40))
def test_steps_cover_each_row_and_each_column_once(plan, rows, total):
    for steps in (
        conv_steps(rows, plan, columns=total, taps=5, granule=2),
        delta_steps(rows, plan, v_heads=total, state_tiles=2),
    ):
        assert [s.first_row + row for s in steps for row in range(s.rows)] == list(range(rows))
        for step in steps:
            owned = [s.first + i for s in step.slices for i in range(s.size or total)]
            assert owned == list(range(total))


@pytest.mark.parametrize("options", [{"decode_rows": 0}, {"slices": 0}, {"decode_rows": 17}])
def test_a_bad_plan_names_its_option(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} = .* is outside"):
        Plan(**options)

"""Sparse banks and run sets, against a plain array and a plain set."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilewire_conformance.device import Budget, BudgetError
from tilewire_conformance.device.memory import Banks
from tilewire_conformance.device.runs import RunSet, first_shared, runs_of

PIECES = st.tuples(st.lists(st.integers(0, 90), min_size=1, max_size=6), st.integers(1, 12))


def addresses(runs):
    return {address for start, end in runs for address in range(start, end)}


def as_runs(starts, size):
    return runs_of(np.array(starts), size)


@given(PIECES, PIECES)
def test_runs_are_the_addresses_of_their_pieces(left, right):
    runs, other = as_runs(*left), as_runs(*right)
    assert addresses(runs) == {start + i for start in left[0] for i in range(left[1])}
    assert all(a[1] < b[0] for a, b in zip(runs, runs[1:], strict=False))  # noqa: RUF007
    assert first_shared(runs, other) == min(addresses(runs) & addresses(other), default=None)


@given(st.lists(st.tuples(st.booleans(), PIECES), max_size=10), PIECES)
def test_a_run_set_is_a_set(changes, probe):
    ours, plain = RunSet(), set()
    for adds, pieces in changes:
        runs = as_runs(*pieces)
        (ours.add if adds else ours.discard)(runs)
        plain = plain | addresses(runs) if adds else plain - addresses(runs)
    wanted = as_runs(*probe)
    assert ours.first_missing(wanted) == min(addresses(wanted) - plain, default=None)
    assert {a for a in range(110) if ours.first_missing([(a, a + 1)]) is None} == plain


@given(st.lists(st.tuples(st.sampled_from(["reserve", "scatter", "clear", "pin"]), PIECES)), PIECES)
def test_a_bank_is_an_array_of_bytes(steps, probe):
    bank, plain = Banks(Budget())[0, 0], np.zeros(110, np.uint8)
    rng = np.random.default_rng(0)
    for action, (starts, size) in steps:
        if action == "scatter":
            pieces = rng.integers(1, 256, (len(starts), size), np.uint8)
            bank.scatter(np.array(starts), pieces)
            for start, piece in zip(starts, pieces, strict=True):
                plain[start : start + size] = piece
        else:
            getattr(bank, action)(starts[0], size)
        if action == "clear":
            plain[starts[0] : starts[0] + size] = 0
    assert bank.read(0, 110).tolist() == plain.tolist()
    starts, size = probe
    expected = [plain[start : start + size].tolist() for start in starts]
    assert bank.gather(np.array(starts), size).tolist() == expected


def test_addresses_wrap_at_32_bits():
    bank = Banks(Budget())[0, 0]
    bank.write(2**32 - 2, np.array([1, 2, 3, 4], np.uint8))
    assert bank.read(0, 3).tolist() == [3, 4, 0]
    assert bank.read(2**32 - 3, 5).tolist() == [0, 1, 2, 3, 4]


def test_only_bytes_in_use_count_against_the_budget():
    banks = Banks(Budget(memory_bytes=100))
    banks[0, 0].write(0, np.ones(60, np.uint8))
    banks[0, 0].write(0xF0000000, np.ones(40, np.uint8))
    with pytest.raises(BudgetError, match="memory_bytes = 100"):
        banks[0, 1].write(0, np.ones(1, np.uint8))

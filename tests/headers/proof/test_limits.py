"""Work that could go on for ever ends, is called undecided, and can be interrupted."""

import os
import signal
import threading

import pytest
import z3

from tests.headers.support import write
from tilewire_headers.drift.equivalence import equivalent
from tilewire_headers.drift.routines import dump_routine, function_routine, load_routine
from tilewire_headers.proof import budget, solver
from tilewire_headers.reader import read_header

NESTED = """void NAME(unsigned *to, const unsigned *from, unsigned n, unsigned m) {
    for (unsigned i = 0; i < n; i++) for (unsigned j = 0; j < m; j++) to[i * 9 + j] = from[j];
}
"""


@pytest.fixture
def routines(need, tmp_path):
    need("cc")

    def read(code):
        header = read_header(write(tmp_path, code))
        return [function_routine(header, name) for name in header.functions]

    return read


def test_a_header_that_has_used_its_steps_still_proves_small_functions(routines, monkeypatch):
    monkeypatch.setattr(budget, "FUNCTION_STEPS", 3000)
    monkeypatch.setattr(budget, "HEADER_STEPS", 2000)
    code = NESTED.replace("NAME", "f") + NESTED.replace("NAME", "g") + "int h(int a) { return a; }"
    first, second, small = (routine.meaning() for routine in routines(code))
    assert "limit of 3,000 steps" in first
    assert "limit of 1,000 steps" in second
    assert not isinstance(small, str)


def test_a_header_that_has_used_its_time_says_so(routines):
    hard, same = routines(
        "typedef unsigned long long u64;"
        "u64 f(u64 a, u64 b) { return a / (b | 1) / 3; }"
        "u64 g(u64 a, u64 b) { return a / 3 / (b | 1); }"
    )
    same.budget.seconds = budget.HEADER_TIMEOUTS * 1000
    outcome = equivalent(hard, same, timeout_seconds=1000)
    assert outcome.verdict == "undecided"
    assert "the time for this header is used up" in outcome.why


def test_a_sum_of_many_terms_is_compared(routines):
    bodies = {"f": " + ".join(["a"] * 1200), "g": "a * 1200"}
    old, new = routines(
        "".join(f"unsigned {n}(unsigned a) {{ return {b}; }}" for n, b in bodies.items())
    )
    assert equivalent(old, new, timeout_seconds=60).verdict == "equal"


def test_ctrl_c_inside_the_solver_is_an_interrupt(monkeypatch):
    def check_and_press(self):
        if threading.current_thread() is not threading.main_thread():
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        return check(self)

    check, (a, b) = z3.Solver.check, z3.BitVecs("a b", 64)
    monkeypatch.setattr(solver, "_FIRST_TRY_STEPS", 1)
    monkeypatch.setattr(solver, "without_products", lambda formula: formula)
    monkeypatch.setattr(z3.Solver, "check", check_and_press)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            solver.find(z3.UDiv(a, b) * b + z3.URem(a, b) != a, timeout_seconds=600)
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("nodes", "unknown in0 32;BADD @0 @5;result @1"),
        ("nodes", "unknown in0 32;EVAL @0;result @1"),
        ("nodes", "unknown in0 32"),
        ("nodes", "unknown in0 999999999;result @0"),
        ("nodes", "TRUE;do load 'p0 99999999 ' 1 @0;result @1"),
        ("gives", "float|32"),
        ("target", "7 little"),
    ],
)
def test_a_damaged_formula_is_refused(routines, key, text):
    (routine,) = routines("int f(int a) { return a; }")
    with pytest.raises(ValueError, match="a formula"):
        load_routine(dump_routine(routine) | {key: text}, routine.place)

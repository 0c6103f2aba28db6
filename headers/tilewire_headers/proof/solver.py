"""Asks Z3 for an example of a condition. The answer is an example, a proof, or a timeout.

Only "unsat" counts as a proof. Running out of time raises `SolverTimeoutError`, so a busy machine
can turn an answer into "undecided" and never into a pass.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import z3

from tilewire.errors import CannotCheckError
from tilewire_headers.proof.integers import Number, resize
from tilewire_headers.proof.logic import Condition, Term, as_term
from tilewire_headers.proof.nonlinear import (
    as_products,
    condition_around_product,
    opaque_products,
    without_products,
)

DEFAULT_TIMEOUT_SECONDS = 20.0

# Counted in the solver's own steps, so that a busy machine takes the same course.
_FIRST_TRY_STEPS = 400_000
_SHRINK_STEPS = 3_000_000
_SHRINK_FAILURES = 3
_SHORT_SEARCH_STEPS = 50_000

# Z3 would take Ctrl-C for itself, and answer "unknown" as it does after a timeout.
z3.set_param("ctrl_c", False)


class SolverTimeoutError(CannotCheckError):
    """The solver gave no answer in the time allowed."""

    @classmethod
    def after(cls, seconds: float) -> "SolverTimeoutError":
        """The error for a question that was given this long."""
        return cls(f"the solver found neither a proof nor a counterexample in {seconds:g} s")


class Example:
    """The solver's values for the unknowns. Those that do not matter are 0."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def __getitem__(self, number: Number) -> int:
        return number.type.wrap(self._model.eval(number.term, model_completion=True).as_long())

    def value(self, term: Term) -> int:
        """The unsigned value of a bit-vector in this example."""
        return int(self._model.eval(term, model_completion=True).as_long())

    def satisfies(self, condition: Condition) -> bool:
        """Whether a condition holds in this example."""
        return bool(z3.is_true(self._model.eval(as_term(condition), model_completion=True)))


def differ(one: Number, other: Number) -> Condition:
    """Whether two numbers differ as mathematical integers, whatever their types."""
    if one.term is other.term and one.type == other.type:
        return False
    if one.type.signed == other.type.signed:
        bits = max(one.type.bits, other.type.bits)
    else:
        bits = max(n.type.bits + (not n.type.signed) for n in (one, other))
    return resize(one.term, one.type.signed, bits) != resize(other.term, other.type.signed, bits)


def find(
    condition: Condition,
    unknowns: Sequence[Term] = (),
    *,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    trial_inputs: Iterable[Sequence[tuple[Term, int]]] = (),
) -> Example | None:
    """Find an example of a condition, with `unknowns` made small. None proves that there is none.

    `trial_inputs` are values for the unknowns, which are tried if the solver has no quick answer.
    Raises `SolverTimeoutError` if there is no answer in time.
    """
    start = time.monotonic()
    formula = z3.simplify(as_term(condition), bv_sort_ac=True)
    if z3.is_false(formula):
        return None
    quick = z3.SimpleSolver()
    quick.set(rlimit=_FIRST_TRY_STEPS, timeout=max(1, int(timeout_seconds * 250)), ctrl_c=False)
    quick.add(formula)
    verdict, solver = quick.check(), quick
    if verdict == z3.unknown:
        if example := _try_inputs(condition, trial_inputs, start + timeout_seconds / 2):
            return example
        if _ask(z3.SimpleSolver(), without_products(formula), timeout_seconds / 4)[0] == z3.unsat:
            return None
        if _refuted_by_cases(as_term(condition), start + timeout_seconds / 4):
            return None
    for make, share in ((z3.SimpleSolver, 0.2), (z3.Solver, 1)):
        if verdict == z3.unknown:
            verdict, solver = _ask(
                make(), formula, share * (start + timeout_seconds - time.monotonic())
            )
    if verdict == z3.unknown:
        raise SolverTimeoutError.after(timeout_seconds)
    if verdict == z3.unsat:
        return None
    return Example(_shrink(formula, solver.model(), unknowns, time.monotonic() + timeout_seconds))


def is_plainly_impossible(condition: Condition) -> bool:
    """Whether a short search shows that the condition never holds. False means "not shown"."""
    solver = z3.SimpleSolver()
    solver.set(rlimit=_SHORT_SEARCH_STEPS, ctrl_c=False)
    solver.add(as_term(condition))
    return bool(solver.check() == z3.unsat)


def _try_inputs(
    condition: Condition, trial_inputs: Iterable[Sequence[tuple[Term, int]]], deadline: float
) -> Example | None:
    """The first of some concrete inputs that meets the condition, if one does in time."""
    for trial in trial_inputs:
        if time.monotonic() > deadline:
            break
        model = z3.Model()
        for unknown, value in trial:
            model.update_value(unknown, z3.BitVecVal(value, unknown.size()))
        if (example := Example(model)).satisfies(condition):
            return example
    return None


def _ask(solver: Any, formula: Term, seconds: float) -> tuple[Any, Any]:
    """Check a formula for up to `seconds`, in another thread so that Ctrl-C still works."""
    solver.set(timeout=max(1, int(seconds * 1000)), ctrl_c=False)
    solver.add(formula)
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(solver.check)
        try:
            return answer.result(), solver
        finally:
            while not answer.done():
                solver.interrupt()
                time.sleep(0.01)


def _refuted_by_cases(formula: Term, deadline: float) -> bool:
    """Try to show that there is no example without multiplying bit by bit, which rarely ends.

    In each case of the conditions inside it, the products are expanded and made opaque.
    """
    waiting = [as_products(formula)]
    while waiting:
        case = waiting.pop()
        expanded = z3.simplify(case, som=True, bv_sort_ac=True)
        if z3.is_false(expanded):
            continue
        if (left := deadline - time.monotonic()) <= 0:
            return False
        shapes = (opaque_products(shape) for shape in (case, expanded))
        if any(_ask(z3.SimpleSolver(), shape, left / 4)[0] == z3.unsat for shape in shapes):
            continue
        test = condition_around_product(expanded)
        if test is None:
            return False
        for value in (True, False):
            settled = z3.substitute(expanded, (test, z3.BoolVal(value)))
            if value and z3.is_eq(test) and z3.is_bv_value(test.arg(1)):
                settled = z3.substitute(settled, (test.arg(0), test.arg(1)))
            waiting.append(z3.simplify(z3.And(settled, test == value)))
    return True


def _shrink(formula: Term, model: Any, unknowns: Sequence[Term], deadline: float) -> Any:
    """Make an example small: bound all unknowns by one power of two, then lower each in turn."""
    if not unknowns:
        return model
    # QF_FD keeps what it has learnt from one question to the next, but it knows no functions.
    has_functions = any(declaration.arity() for declaration in model.decls())
    solver = z3.SimpleSolver() if has_functions else z3.SolverFor("QF_FD")
    solver.set(rlimit=_SHRINK_STEPS // (10 if has_functions else 1), ctrl_c=False)
    solver.add(formula)
    best, failures = model, 0

    def value(unknown: Term) -> int:
        return int(best.eval(unknown, model_completion=True).as_long())

    def attempt(*constraints: Term) -> bool:
        """Keep the constraints, if an example meets them."""
        nonlocal best, failures
        if failures >= _SHRINK_FAILURES or time.monotonic() > deadline:
            return False
        switch = z3.FreshBool()
        solver.add(z3.Implies(switch, z3.And(*constraints)))
        if (verdict := solver.check(switch)) != z3.sat:
            failures += verdict == z3.unknown
            return False
        best = solver.model()
        solver.add(switch)
        return True

    def all_within(bits: int) -> bool:
        return attempt(*(z3.ULE(u, 1 << bits) for u in unknowns if u.size() > bits))

    # A product that wraps to something small is hard for the solver to find, and easy to guess.
    if (bits := _common_power(formula, unknowns)) is not None:
        trial = z3.FreshBool()
        solver.add(z3.Implies(trial, z3.And(*(u == 1 << bits for u in unknowns))))
        if max(map(value, unknowns)) > 1 << bits and solver.check(trial) == z3.sat:
            best = solver.model()
            solver.add(*(z3.ULE(unknown, 1 << bits) for unknown in unknowns))
    _bisect_downwards(lambda: max(max(value(u) - 1, 0).bit_length() for u in unknowns), all_within)
    for unknown in unknowns:
        if value(unknown) and not attempt(unknown == 0):
            _lower_bit_by_bit(unknown, value, attempt)
        solver.add(unknown == value(unknown))
    return best


def _common_power(formula: Term, unknowns: Sequence[Term]) -> int | None:
    """The least n for which the formula holds when each of a few unknowns is 2**n."""
    if len(unknowns) > 4:
        return None
    for bits in range(min(u.size() for u in unknowns)):
        values = ((unknown, z3.BitVecVal(1 << bits, unknown.size())) for unknown in unknowns)
        if z3.is_true(z3.simplify(z3.substitute(formula, *values))):
            return bits
    return None


def _bisect_downwards(current: Callable[[], int], attempt: Callable[[int], bool]) -> None:
    """Lower `current()` by bisection. `attempt(n)` tries to bring it to n or less."""
    low = 0
    while low < (high := current()):
        middle = (low + high) // 2
        if not attempt(middle):
            low = middle + 1


def _lower_bit_by_bit(
    unknown: Term, value: Callable[[Term], int], attempt: Callable[[Term], bool]
) -> None:
    if not attempt(z3.ULT(unknown, value(unknown))):
        return
    for bit in reversed(range(unknown.size())):
        if (now := value(unknown)) >> bit & 1:
            attempt(z3.ULT(unknown, now >> bit << bit))

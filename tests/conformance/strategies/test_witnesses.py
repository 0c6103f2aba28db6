"""The search for witnesses gives the same blocks whatever else the process has done."""

import z3

from tilewire.expr import nodes as e
from tilewire_conformance.witnesses import search


def test_the_solver_takes_the_same_course_when_z3_holds_much_memory():
    """Z3 changes its passes above a limit on the process's memory. Here that limit is made 0."""
    a, b, c = (e.var(name, 0xFFF) for name in "abc")
    product = e.binary(
        e.Operator.ADD, e.binary(e.Operator.MUL, a, b), e.binary(e.Operator.MUL, c, c)
    )
    goal = e.binary(e.Operator.EQ, product, e.const(1_234_567))
    solve, limit = search._model.__wrapped__, "tactic.qfbv.aig.max_memory"
    usual, before = solve(goal, 10**7), z3.get_param(limit)
    z3.set_param(limit, 0)
    try:
        assert solve(goal, 10**7) == usual
    finally:
        z3.set_param(limit, before)
    assert usual["a"] * usual["b"] + usual["c"] ** 2 == 1_234_567

"""One expression has one meaning: in the reference, in Python, on arrays, in Z3 and in C."""

import ctypes
import subprocess

import numpy as np
import pytest
import z3
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tilewire.expr import nodes as e
from tilewire.expr.arrays import evaluate_arrays
from tilewire.expr.nodes import Operator
from tilewire.expr.wrapping import exact
from tilewire.layout.formulas import compile_expression
from tilewire_headers.terms import to_z3

TOP = 2**32
EDGES = [0, 1, 2, 3, 16, 31, 32, 33, 255, 256, 65535, 65536, 2**31, TOP - 16, TOP - 1]
BOUNDS = {"a": TOP - 1, "b": TOP - 1, "c": 255}

# A tree is a tuple, so that the expected value never passes through the code under test.
leaves = st.sampled_from([*BOUNDS, *BOUNDS, *BOUNDS, *EDGES])
OPERATORS = [*e.ARITHMETIC, *e.COMPARISONS, Operator.BOTH, Operator.EITHER]
trees = st.recursive(
    leaves,
    lambda inner: (
        st.tuples(st.sampled_from(OPERATORS), inner, inner)
        | st.tuples(st.just(Operator.NOT), inner)
        | st.tuples(st.just(Operator.IF), inner, inner, inner)
    ),
    max_leaves=10,
)
inputs = st.fixed_dictionaries(
    {
        name: st.sampled_from([v for v in EDGES if v <= bound]) | st.integers(0, bound)
        for name, bound in BOUNDS.items()
    }
)


def expression(tree):
    if not isinstance(tree, tuple):
        return e.var(tree, BOUNDS[tree]) if isinstance(tree, str) else e.const(tree)
    op, (first, *rest) = tree[0], map(expression, tree[1:])
    if op in (Operator.BOTH, Operator.EITHER):
        return (e.both if op is Operator.BOTH else e.either)(e.truth(first), e.truth(*rest))
    if op is Operator.NOT:
        return e.negate(e.truth(first))
    return e.choose(e.truth(first), *rest) if op is Operator.IF else e.binary(op, first, *rest)


def c_text(tree):
    if not isinstance(tree, tuple):
        return tree if isinstance(tree, str) else f"{tree}u"
    op, args = tree[0], [c_text(arg) for arg in tree[1:]]
    forms = {
        Operator.NOT: "!{0}",
        Operator.IF: "{0} ? {1} : {2}",
        Operator.DIV: "divide({0}, {1})",
        Operator.MOD: "modulo({0}, {1})",
        Operator.SHL: "left({0}, {1})",
        Operator.SHR: "right({0}, {1})",
        Operator.MUL_FITS: "(uint64_t){0} * {1} >> 32 == 0",
    }
    return f"(uint32_t)({forms.get(op, '{0} ' + op.value + ' {1}').format(*args)})"


def deep_trees(depth):
    """Trees in which nearly every operand is an operation, down to this depth."""
    if depth == 0:
        return leaves
    inner = deep_trees(depth - 1)
    operation = st.tuples(st.sampled_from([*OPERATORS, *e.ARITHMETIC]), inner, inner)
    others = st.tuples(st.just(Operator.NOT), inner) | st.tuples(
        st.just(Operator.IF), inner, inner, inner
    )
    return st.sampled_from([operation] * 5 + [others, leaves]).flatmap(lambda chosen: chosen)


# Shrinking a batch would compile C for minutes. The next test shrinks single expressions.
@settings(max_examples=8, phases=[Phase.generate])
@given(st.lists(deep_trees(3), min_size=40, max_size=40), st.lists(inputs, min_size=8, max_size=8))
def test_the_reference_computes_what_c_computes(need, tmp_path_factory, forest, rows):
    source = """#include <stdint.h>
    static uint32_t divide(uint32_t a, uint32_t b) { return b ? a / b : ~0u; }
    static uint32_t modulo(uint32_t a, uint32_t b) { return b ? a % b : a; }
    static uint32_t left(uint32_t a, uint32_t b) { return b < 32 ? a << b : 0; }
    static uint32_t right(uint32_t a, uint32_t b) { return b < 32 ? a >> b : 0; }
    void all(uint32_t a, uint32_t b, uint32_t c, uint32_t *out) {
    """
    source += "".join(f"*out++ = {c_text(tree)};\n" for tree in forest) + "}"
    library = tmp_path_factory.mktemp("forest") / "forest.so"
    command = [need("cc"), "-w", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    compiled, out = ctypes.CDLL(str(library)), (ctypes.c_uint32 * len(forest))()
    roots = list(map(expression, forest))
    for values in rows:
        compiled.all(*(ctypes.c_uint32(values[name]) for name in "abc"), out)
        assert [e.evaluate(root, values) for root in roots] == list(out)


@settings(max_examples=300)
@given(trees, inputs)
def test_every_evaluator_agrees_with_the_reference(tree, values):
    root = expression(tree)
    expected = e.evaluate(root, values)
    assert expected <= root.bound
    assert compile_expression(root, list(values), "test")(*values.values()) == expected
    on_arrays = evaluate_arrays(root, lambda name: np.full(3, values[name], np.uint32))
    assert (on_arrays == expected).all()
    term = z3.simplify(to_z3(root, {name: z3.BitVecVal(v, 32) for name, v in values.items()}))
    assert (z3.is_true(term) if root.is_bool else term.as_long()) == expected


@given(inputs)
@pytest.mark.parametrize(
    ("tree", "steps"),
    [
        ((Operator.ADD, "a", "b"), lambda a, b, c: [a + b]),
        ((Operator.SUB, "a", "c"), lambda a, b, c: [a - c]),
        ((Operator.MUL, 65536, "a"), lambda a, b, c: [65536 * a]),
        ((Operator.SHL, "a", "c"), lambda a, b, c: [a << c]),
        ((Operator.MUL, (Operator.MUL, "a", "b"), "c"), lambda a, b, c: [a * b, a * b * c]),
        ((Operator.IF, "c", (Operator.ADD, "a", "b"), "a"), lambda a, b, c: [a + b] if c else []),
        ((Operator.BOTH, "c", (Operator.SUB, "a", "b")), lambda a, b, c: [a - b] if c else []),
    ],
)
def test_exact_means_that_no_step_left_32_bits(tree, steps, values):
    fits = all(0 <= step < TOP for step in steps(**values))
    assert e.evaluate(exact(expression(tree)), values) == fits


@settings(max_examples=200)
@given(st.lists(trees, min_size=2, max_size=2), st.sampled_from([e.both, e.either]), inputs)
def test_simplifying_keeps_the_meaning(pair, connect, values):
    first, second = (e.truth(expression(tree)) for tree in pair)
    for repeated in (first, e.negate(first)):
        whole = e.both(first, e.negate(connect(second, repeated)))
        assert e.evaluate(e.simplified(whole), values) == e.evaluate(whole, values)

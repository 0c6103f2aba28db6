"""Signed and 64-bit expressions: each back end, and the Python that users write, equal C."""

import ctypes
import itertools
import subprocess
from typing import Annotated

import numpy as np
import pytest
import z3
from construct import Int32sl, Int64sl, Int64ul
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tilewire import InputError, SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.array_program import ArrayProgram
from tilewire.expr.arrays import dtype_of, evaluate_arrays
from tilewire.expr.nodes import I32, I64, U32, U64, Operator
from tilewire.expr.source import define, sufficient_source
from tilewire.expr.wrapping import exact
from tilewire.layout import formula, int32, int64, no_wrap, uint32, uint64
from tilewire.layout.formulas import compile_expression
from tilewire_headers.terms import to_z3

TYPES = {"u": U32, "s": I32, "w": U64, "t": I64}
INPUTS = {name: e.var(name, type=kind) for name, kind in TYPES.items()}
INPUTS["n"] = e.var("n", 127, I32, -128)
EDGES = [s * (2**k + d) for k in (0, 1, 5, 6, 7, 31, 32, 63) for d in (-1, 0, 1) for s in (1, -1)]


def values_of(node):
    near = [edge for edge in (*EDGES, node.bound) if node.low <= edge <= node.bound]
    return st.sampled_from(near) | st.integers(node.low, node.bound)


def rows_of_inputs(count):
    row = st.tuples(*map(values_of, INPUTS.values()))
    named = row.map(lambda values: dict(zip(INPUTS, values, strict=True)))
    return st.lists(named, min_size=count, max_size=count)


KINDS = st.sampled_from(list(TYPES.values()))
OPERATORS = st.sampled_from(
    [*e.ARITHMETIC, *e.ARITHMETIC, *e.COMPARISONS, Operator.CAST, Operator.IF]
)
LEAVES = st.sampled_from([*INPUTS] * 30 + EDGES)


@st.composite
def expressions_with_c(draw, depth):
    """An expression, and C that says the same. C's own types are spelt out, never inferred."""
    kind = draw(KINDS)
    if depth == 0:
        leaf = draw(LEAVES)
        if leaf in INPUTS:
            return INPUTS[leaf], leaf
        return e.const(kind.wrap(leaf), kind), f"({kind}){kind.wrap(leaf) % 2**64}ull"
    op, operands = draw(OPERATORS), OPERANDS[depth]
    (a, x), (b, y) = draw(operands), draw(operands)
    a, x = e.cast(a, kind), f"({kind})({x})"
    if op is Operator.CAST:
        return a, x
    if op not in (Operator.SHL, Operator.SHR):
        b, y = e.cast(b, kind), f"({kind})({y})"
    if op is Operator.IF:
        c, z = draw(operands)
        return e.cast(e.choose(e.truth(c), a, b), kind), f"({z} ? {x} : {y})"
    text = f"{op.name}_{kind}({x}, {y})" if op in HELPERS else f"({x} {op.value} {y})"
    return e.binary(op, a, b), text


OPERANDS = {n: st.one_of([expressions_with_c(depth) for depth in range(n)]) for n in (1, 2, 3)}
HELPERS = {
    Operator.DIV: "T f(T a, T b) { return !b ? (T)-1 : (T)-1 < 0 && b == (T)-1 ? -a : a / b; }",
    Operator.MOD: "T f(T a, T b) { return !b ? a : (T)-1 < 0 && b == (T)-1 ? 0 : a % b; }",
    Operator.SHL: "T f(T a, uint64_t b) { return b < 8 * sizeof a ? (uint64_t)a << b : 0; }",
    Operator.SHR: "T f(T a, uint64_t b) { return b < 8 * sizeof a ? a >> b : a < 0 ? -1 : 0; }",
    Operator.MUL_FITS: "int f(T a, T b) { T r; return !__builtin_mul_overflow(a, b, &r); }",
}


def in_c(compiler, folder, texts):
    """A function from the inputs to the low 64 bits of each C expression."""
    helpers = (
        "static " + text.replace("T", str(kind)).replace(" f(", f" {op.name}_{kind}(")
        for op, text in HELPERS.items()
        for kind in TYPES.values()
    )
    inputs = "".join(f"{v.type} {n} = in[{at}];" for at, (n, v) in enumerate(INPUTS.items()))
    body = "".join(f"*out++ = {text};\n" for text in texts)
    main = f"void all(const uint64_t *in, uint64_t *out) {{ {inputs}\n{body} }}"
    command = [compiler, "-w", "-fwrapv", "-shared", "-fPIC", "-xc", "-", "-o", folder / "all.so"]
    source = "\n".join(["#include <stdint.h>", *helpers, main])
    subprocess.run(command, input=source, text=True, check=True)
    compiled = ctypes.CDLL(str(folder / "all.so")).all

    def run(values):
        out = (ctypes.c_uint64 * len(texts))()
        compiled((ctypes.c_uint64 * len(values))(*values.values()), out)
        return list(out)

    return run


# Shrinking a batch would compile C for minutes. The next test shrinks single expressions.
@settings(max_examples=6, phases=[Phase.generate])
@given(st.lists(expressions_with_c(3), min_size=50, max_size=50), rows_of_inputs(25))
def test_every_back_end_computes_what_c_computes(need, tmp_path_factory, pairs, rows):
    roots, texts = zip(*pairs, strict=True)
    compiled = in_c(need("cc"), tmp_path_factory.mktemp("all"), texts)
    columns = {n: np.array([row[n] for row in rows], dtype_of(v)) for n, v in INPUTS.items()}
    program = ArrayProgram(roots, columns, len(rows))
    program.run()
    table = zip(*map(compiled, rows), strict=True)
    for root, text, bits, batched in zip(roots, texts, table, program.results, strict=True):
        expected = [root.type.wrap(value) for value in bits]
        function = compile_expression(root, list(INPUTS), "test")
        on_arrays = np.broadcast_to(evaluate_arrays(root, columns.__getitem__), len(rows))
        assert root.low <= min(expected) <= max(expected) <= root.bound, text
        assert [function(*row.values()) for row in rows] == expected, text
        assert on_arrays.tolist() == batched.tolist() == expected, text
        for at in (len(text) % len(rows), -1):
            assert e.evaluate(root, rows[at]) == expected[at], text
            terms = {n: z3.BitVecVal(v, INPUTS[n].type.bits) for n, v in rows[at].items()}
            found = z3.simplify(to_z3(e.number(root), terms)).as_long()
            assert root.type.wrap(found) == expected[at], text


@given(expressions_with_c(2), rows_of_inputs(1))
def test_compiled_source_and_arrays_equal_the_reference(pair, rows):
    (root, _), (row,) = pair, rows
    columns = {name: np.array([row[name]], dtype_of(node)) for name, node in INPUTS.items()}
    program = ArrayProgram([root], columns, 1)
    program.run()
    compiled = compile_expression(root, list(INPUTS), "test")
    assert compiled(*row.values()) == program.results[0].item() == e.evaluate(root, row)


def test_the_encoders_quicker_source_accepts_only_what_holds():
    names, verdicts = {name: name for name in INPUTS}, set()
    # Every pair of edges, so that sums and products both stay small and wrap back to small.
    rows = [
        {name: node.type.wrap(a if name in "usn" else b) for name, node in INPUTS.items()}
        | {"n": n}
        for a, b, n in itertools.product((0, 2, 2**31, -1), (0, 2, 2**63, -1), (-1, 3))
    ]

    @settings(max_examples=120)
    @given(
        st.sampled_from([U32, U64]),
        st.sampled_from([Operator.ADD, Operator.MUL]),
        OPERANDS[3],
        OPERANDS[3],
    )
    def check(kind, op, first, second):
        left = e.cast(first[0], kind)
        total = e.binary(op, left, e.cast(second[0], kind))
        for limit in (40, kind.maximum // 2, kind.maximum):
            is_small = e.binary(Operator.LE, total, e.const(limit))
            condition = e.both(e.binary(Operator.GE, total, left), is_small)
            statements, result = sufficient_source(condition, names)
            quick = define("test", ", ".join(names), [*statements, f"return {result}"], {})
            holds = compile_expression(condition, list(names), "test")
            verdicts.update((quick(**row), holds(*row.values())) for row in rows)
            assert (True, False) not in verdicts, condition

    check()
    assert verdicts >= {(True, True), (False, False)}


def traced(text):
    """A formula on the inputs above, as a user would write it."""
    scope = {"int32": int32, "int64": int64, "uint32": uint32, "uint64": uint64, "no_wrap": no_wrap}
    function = eval(f"lambda u, s, w, t, n: {text}", scope)
    types = {"s": Int32sl, "w": Int64ul, "t": Int64sl, "n": Int32sl}
    function.__annotations__ = {name: Annotated[int, kind] for name, kind in types.items()}
    return formula(function)


SAME_IN_C = {
    **{text: text for text in ("w + s", "w - u", "u + s", "t * u", "s < t", "u < t", "u < w")},
    **{text: text for text in ("w & ~4095", "w + u * 16", "-s", "~t", "s >> 4", "s % 7", "s & u")},
    **{text: text for text in ("u < 4294967296", "s < 2147483648", "s + -3", "s * 4294967296")},
    "s // -7": "s / -7",
    "t // 8": "t / 8",
    "u << 32 | uint32(s)": "(uint64_t)u << 32 | (uint32_t)s",
    "uint64(u) * u >> 32": "(uint64_t)u * u >> 32",
    "int32(w) < int64(u)": "(int32_t)w < (int64_t)u",
    "uint64(1) << (u & 63)": "(uint64_t)1 << (u & 63)",
    "(u & 0xFFFF) > s": "(uint16_t)u > s",
    "abs(s)": "s < 0 ? -(int64_t)s : s",
    "max(s, n)": "s > n ? s : n",
    "u if s > 0 else -1": "s > 0 ? (int64_t)u : -1",
    "no_wrap(w + s)": "!__builtin_add_overflow(w, s, &(uint64_t){0})",
    "no_wrap(w - t)": "!__builtin_sub_overflow(w, t, &(uint64_t){0})",
    "no_wrap(s + n)": "!__builtin_add_overflow(s, n, &(int32_t){0})",
    "no_wrap(t - s)": "!__builtin_sub_overflow(t, s, &(int64_t){0})",
    "no_wrap(w * u)": "!__builtin_mul_overflow(w, u, &(uint64_t){0})",
    "no_wrap(int32(t))": "t == (int32_t)t",
}


def test_python_with_mixed_types_converts_as_c_does(need, tmp_path):
    compiled = in_c(need("cc"), tmp_path, list(SAME_IN_C.values()))
    formulas = list(map(traced, SAME_IN_C))

    @settings(max_examples=10)
    @given(rows_of_inputs(20))
    def check(rows):
        table = zip(*map(compiled, rows), strict=True)
        for text, function, bits in zip(SAME_IN_C, formulas, table, strict=True):
            found = [function(*row.values()) for row in rows]
            assert [value % 2**64 for value in found] == list(bits), text
            columns = ([row[name] for row in rows] for name in INPUTS)
            assert function.many(*columns).tolist() == found, text

    check()


@settings(max_examples=200)
@given(st.sampled_from([*e.ARITHMETIC]), st.sampled_from("swt"), st.data())
def test_exact_means_that_the_result_did_not_wrap(op, name, data):
    kind = TYPES[name]
    numbers = st.sampled_from([edge for edge in EDGES if kind.holds(edge, edge)])
    a, b = data.draw(numbers), data.draw(numbers.filter(lambda n: n > 0 or "SH" not in op.name))
    root = e.binary(op, e.var("a", type=kind), e.var("b", type=kind))
    if b or op is not Operator.DIV:
        unwrapped = e.ARITHMETIC[op](a, b)
        assert e.evaluate(exact(root), {"a": a, "b": b}) == kind.holds(unwrapped, unwrapped)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("s < u", "negative value for a huge one"),
        ("w // s", "negative value for a huge one"),
        ("min(t, w)", "negative value for a huge one"),
        ("u + s >= 0", "never below 0"),
        ("u * u >> 32", "has wrapped before"),
        ("u * u < 1 << 40", "never above"),
        ("w + u <= 0xFFFFFFFFFFFFFFFF", "never above"),
        ("s - n >= -(1 << 31)", "never below"),
        ("w & ~(u - 1)", "clears the upper half"),
        ("w + (u << 12)", "lose its high bits"),
        ("w & (1 << u) - 1", "lose its high bits"),
        ("w << 64", "leaves no bit"),
        ("w + (1 << 64)", "does not fit 64 bits"),
        ("w > -1", "not an unsigned 64-bit value"),
        ("-u", "has no negative"),
        ("abs(u - 1)", "cast first"),
        ("w if u else -1", "cast one"),
    ],
)
def test_what_c_would_change_unsaid_is_refused(text, cause):
    with pytest.raises(SchemaError, match=cause):
        traced(text)(0, 0, 0, 0, 0)


def test_a_wide_value_never_slips_into_a_narrow_parameter():
    @formula
    def page(address: int) -> int:
        return address >> 12

    @formula
    def wide(address: Annotated[int, Int64ul]) -> int:
        return page(address)

    with pytest.raises(InputError, match="outside 0\\.\\.4294967295"):
        page(1 << 32)
    with pytest.raises(SchemaError, match="page's address is a uint32_t"):
        wide(1)

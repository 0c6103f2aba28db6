"""Tracing gives the expression that the Python function means, or refuses the function."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilewire import InputError, SchemaError
from tilewire.families import gdnc
from tilewire.layout import formula, no_wrap

conditions = st.recursive(
    st.sampled_from(["a", "b", "c", "a < b", "b == 2", "0 < c <= b", "a in (1, 3)", "c != a"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["({} and {})", "({} or {})", "(not {})", "({} if {} else {})", "min({}, {})"]
        ),
        inner,
        inner,
        inner,
    ),
    max_leaves=12,
)


@settings(max_examples=200)
@given(conditions, st.booleans())
def test_branches_mean_what_they_mean_in_python(text, as_condition):
    plain = eval(f"lambda a, b, c: {text}")
    plain.__annotations__ = {"return": bool if as_condition else int}
    traced = formula(plain)
    for values in itertools.product(range(4), repeat=3):
        assert traced(*values) == (bool(plain(*values)) if as_condition else plain(*values))


@formula
def mix(a: int, b: int) -> int:
    return (a * b - 1) & ~0xF


@formula
def mix_twice(a: int) -> int:
    return mix(a, 3) + mix(65536, 65536) if no_wrap(a * 3) else 7


def test_arithmetic_wraps_as_in_c():
    assert mix(65536, 65536) == 0xFFFFFFF0
    assert mix(b=3, a=11) == 32
    assert mix_twice(11) == 16
    assert mix_twice(2**31) == 7


def test_numpy_integers_do_not_wrap_at_their_own_width():
    assert mix(np.uint8(200), np.uint8(200)) == 39984


def test_many_broadcasts_over_arguments_and_fields():
    block = gdnc.delta(state_tiles=4)
    tiles = gdnc.addresses.state_tile.many(block, np.arange(2)[:, None], 1, np.arange(4))
    assert tiles.tolist() == [[4, 5, 6, 7], [20, 21, 22, 23]]
    wide = block._replace(v_heads=np.array([1, 5]))
    assert gdnc.addresses.y_tiles.many(wide).tolist() == [4, 20]


@pytest.mark.parametrize("value", [-1, 2**32, 1.0, "1"])
def test_an_argument_is_never_masked(value):
    with pytest.raises(InputError, match="mix: a "):
        mix(value, 1)
    with pytest.raises(InputError, match="mix: a"):
        mix.many([0, value], 1)


def endless(a):
    while a:
        a -= 1
    return a


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda a: a / 2, "unsupported operand"),
        (lambda a: [1, 2][a], "cannot be an index"),
        (lambda a: a in {1, 2}, "cannot be searched"),
        (lambda a: a + -1, "not an unsigned 32-bit value"),
        (lambda a: None, "expected an integer"),
        (endless, "loops need fixed bounds"),
    ],
)
def test_what_is_no_expression_is_refused(function, cause):
    with pytest.raises(SchemaError, match=cause):
        formula(function)(1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a is True", "`is` cannot"),
        ("a is b == 1", "`is` cannot"),
        ("all(x for x in (a, b)) is (a > 1)", "`is` cannot"),
        ("any(x is b for x in (a, 1))", "`is` cannot"),
        ("type(a) == int", r"type\(\) cannot"),
        ("a - b >= 0", "never below 0"),
        ("0 > a - b + 1", "never below 0"),
        ("a * b <= 0xFFFFFFFF", "use no_wrap"),
    ],
)
def test_python_that_would_trace_to_another_meaning_is_refused(text, cause):
    with pytest.raises(SchemaError, match=cause):
        formula(eval(f"lambda a, b: {text}"))(1, 2)


def test_defaults_and_keywords_reach_a_formula():
    @formula
    def place(row: int, column: int = 1, *, pitch: int = 10) -> int:
        return row * pitch + column

    @formula
    def wide(row: int) -> int:
        return place(row, pitch=100)

    assert [place(2), place(2), place(2, 3), place(2, pitch=7), wide(2)] == [21, 21, 23, 15, 201]
    assert place.many(np.arange(2), pitch=7).tolist() == [1, 8]


def test_a_lookup_is_refused_even_if_its_error_is_caught():
    def is_known(a):  # as `a in SomeEnum` does in Python 3.12
        try:
            return a in {1: "one"}
        except TypeError:
            return False

    with pytest.raises(SchemaError, match="cannot be searched"):
        formula(is_known)(1)

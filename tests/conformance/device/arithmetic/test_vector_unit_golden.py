"""The vector unit, copies, broadcasts and row reductions against what ttsim recorded."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tilewire_conformance.device.arithmetic import arithmetic_for, vector_unit


@pytest.fixture(params=["1", "0"], ids=["c", "numpy"])
def unit(request, monkeypatch):
    monkeypatch.setenv("TILEWIRE_NATIVE", request.param)
    return arithmetic_for("tensix")


@pytest.fixture
def load(golden):
    return lambda name: dict(np.load(golden / "vector_unit" / f"{name}.npz"))


def assert_same_bits(got, expected):
    assert_array_equal(got.view("u4"), expected.view("u4"))


def test_multiply_add(unit, load):
    data = load("mad")
    assert_same_bits(unit.multiply_add(data["x"], data["y"], data["z"]), data["mad"])


@pytest.mark.parametrize("name", ["exp", "sigmoid", "silu", "recip", "rsqrt"])
def test_functions(unit, load, name):
    data = load("reciprocal" if name in ("recip", "rsqrt") else "activation")
    assert_same_bits(getattr(unit, name)(data["x"]), data[name])


def test_the_reciprocal_estimate_and_the_rounding_bias(load):
    data = load("reciprocal")
    estimate = vector_unit.reciprocal_estimate(data["x"].view("u4").astype(np.int64))
    assert_same_bits(estimate.astype("u4"), data["estimate"])
    assert_same_bits(arithmetic_for("tensix").add_rounding_bias(data["x"]), data["biased"])


def test_copies_broadcasts_and_transposes(unit, load):
    data = load("moves")
    left, right = data.pop("in0"), data.pop("in1")
    got = {
        "copy": unit.copy(left),
        "mul_column": unit.multiply(left, unit.broadcast_column(right)),
        "sub_column": unit.subtract(left, unit.broadcast_column(right)),
        "matmul_transposed": unit.matmul(left, unit.transpose(right)),
        "identity_transposed": unit.matmul_tile_rows(unit.array(np.eye(32)), unit.transpose(left)),
    }
    for name, expected in data.items():
        assert_same_bits(got[name], expected)


def test_row_reductions(unit, load):
    data = load("rows")
    for case, (x, scale) in enumerate(zip(data["x"], data["scale"], strict=True)):
        first_sum, first_max = unit.row_sum(x[:, :32], scale=scale), unit.row_max(x[:, :32])
        for name, got in [
            ("sum_first", first_sum),
            ("sum", unit.row_sum(x, scale=np.tile(scale, 3))),
            ("sum", unit.row_sum(x[:, 32:], scale=np.tile(scale, 2), into=first_sum)),
            ("max_first", first_max),
            ("max", unit.row_max(x)),
            ("max", unit.row_max(x[:, 32:], into=first_max)),
        ]:
            assert_same_bits(got[:, 0], data[name][case])

"""What every precision promises to a kernel."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tilewire.errors import InputError
from tilewire.formats import TileFormat
from tilewire_conformance.device.arithmetic import Precision, arithmetic_for

pytestmark = pytest.mark.filterwarnings("error")

# Some tens of unit round-offs for IEEE; a few truncations at 2**-10 and 2**-9 for the others.
TOLERANCE = {"fp64": 1e-14, "fp32": 1e-6, "tf32": 2e-3, "tensix": 4e-3}


@pytest.fixture(params=Precision)
def unit(request):
    return arithmetic_for(request.param)


def normal(unit, *shapes):
    random = np.random.default_rng(2)
    arrays = [unit.array(random.standard_normal(shape)) for shape in shapes]
    for array in arrays:
        array.flags.writeable = False
    return arrays


def assert_close(unit, got, expected):
    assert got.dtype == unit.dtype
    assert got.shape == expected.shape
    assert abs(got - expected).max() <= TOLERANCE[unit.precision] * abs(expected).max()


@pytest.mark.parametrize("fixed_shape", [False, True])
def test_matmul_broadcasts_and_accumulates(unit, fixed_shape):
    a, b, c = normal(unit, (2, 1, 33, 50), (3, 50, 7), (33, 7))
    got = unit.matmul(a, b, into=c, fixed_shape=fixed_shape)
    assert_close(unit, got, a.astype(float) @ b + c)


@pytest.mark.parametrize(("rows", "columns", "depth"), [(32, 32, 160), (64, 128, 32), (96, 96, 64)])
def test_no_blocking_changes_a_bit_of_a_matmul(unit, rows, columns, depth):
    a, b = normal(unit, (96, 160), (160, 224))
    whole = unit.matmul(a, b)
    for m in range(0, 96, rows):
        for n in range(0, 224, columns):
            block = None
            for k in range(0, 160, depth):
                right = np.asfortranarray(b[k : k + depth, n : n + columns])
                block = unit.matmul(a[m : m + rows, k : k + depth], right, into=block)
            assert block.tobytes() == whole[m : m + rows, n : n + columns].tobytes()


@pytest.mark.parametrize("diagonal", [None, 0.3, np.linspace(-1, 2, 32)])
def test_matmul_tile_rows(unit, diagonal):
    tile, matrices = normal(unit, (2, 32, 32), (2, 64, 96))
    if diagonal is not None:
        tile = unit.array(np.eye(32) * diagonal)
    expected = np.concatenate([tile.astype(float) @ half for half in np.split(matrices, 2, 1)], 1)
    assert_close(unit, unit.matmul_tile_rows(tile, matrices), expected)


@pytest.mark.parametrize("name", ["multiply", "add", "subtract"])
def test_elementwise(unit, name):
    a, b, c = normal(unit, (32, 40), (32, 40), (2, 32, 40))
    ours, plain = getattr(unit, name), getattr(np, name)
    assert_close(unit, ours(a, b, into=c), plain(a, b, dtype=float) + c)
    assert_close(unit, ours(a, unit.broadcast_row(b)), plain(a, b[0], dtype=float))
    assert_close(unit, ours(a, unit.broadcast_column(b)), plain(a.T, b[:, 0], dtype=float).T)
    assert_close(unit, ours(unit.transpose(a), 0.7), plain(a.T, 0.7, dtype=float))


def test_the_multiply_add_sees_all_of_dst(unit):
    a, b, c = normal(unit, (32, 40), (40,), (32, 1))
    assert_allclose(unit.multiply_add(a, b, c), a.astype(float) * b + c, atol=1e-6)


def test_row_reductions(unit):
    x, before = normal(unit, (2, 32, 96), (2, 32, 1))
    sums = x.sum(-1, keepdims=True, dtype=float)
    assert_close(unit, unit.row_sum(x, scale=0.25, into=before), sums / 4 + before)
    assert_close(
        unit, unit.row_max(x, into=before + 2), np.dstack([x, before + 2]).max(-1)[..., None]
    )


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("exp", math.exp),
        ("sigmoid", lambda x: (1 + math.tanh(x / 2)) / 2),
        ("silu", lambda x: x * (1 + math.tanh(x / 2)) / 2),
        ("recip", lambda x: 1 / x),
        ("rsqrt", lambda x: x**-0.5),
    ],
)
def test_vector_functions_see_all_of_dst(unit, name, plain):
    x = unit.array([[0.1, 1.0009, 7.3]])
    rtol = 1.5e-3 if (name, unit.precision) == ("recip", "tensix") else 1e-6
    assert_allclose(getattr(unit, name)(x)[0], [plain(float(value)) for value in x[0]], rtol=rtol)
    getattr(unit, name)(unit.array([[0, -1e30, 1e30, np.inf, np.nan]]))  # and warn of nothing


@pytest.mark.parametrize(
    ("precision", "copied", "product", "total"),
    [
        ("fp32", 1 + 2**-10 + 2**-12, 1 + 2**-10 + 2**-12, 1 + 2**-12),
        ("tf32", 1 + 2**-10, 1 + 2**-10, 1 + 2**-12),
        ("tensix", 1 + 2**-10, 1, 1),
    ],
)
def test_where_each_precision_loses_bits(precision, copied, product, total):
    unit = arithmetic_for(precision)
    x = unit.array([[1 + 2**-10 + 2**-12]])
    assert unit.copy(x) == copied
    assert unit.multiply(x, 1) == product
    assert unit.add(unit.array([[1]]), 2**-12) == total


def test_stored_formats_apply_at_every_precision(unit):
    tie = unit.array([[1 + 2**-8]])
    assert unit.store(tie, TileFormat.BF16) == 1 + 2**-7  # a host would round it to 1
    assert unit.store(tie, TileFormat.BFP4) == 1
    assert unit.unpack(unit.pack(unit.array([[0.1]]), "fp32"), "fp32")[0, 0] == np.float32(0.1)


def test_the_rounding_bias_gives_upstreams_words(unit):
    computed = np.array([0x3F801000, 0x3F800FFF, 0x3FFFF000], np.uint32).view(np.float32)
    read = unit.drop_rounding_bias(unit.add_rounding_bias(unit.array(computed)))
    assert_array_equal(read.astype("f4").view("u4"), [0x3F802000, 0x3F800000, 0x40000000])


def test_the_rounding_bias_wraps_into_the_sign():
    unit = arithmetic_for("tensix")
    computed = np.array([0x7FFFF000], np.uint32).view(np.float32)
    assert unit.drop_rounding_bias(unit.add_rounding_bias(computed)).view("u4") == 0x80000000


def test_factors_must_fit_before_padding(unit):
    with pytest.raises(InputError, match=r"\(4, 30\) and \(31, 4\)"):
        unit.matmul(np.ones((4, 30)), np.ones((31, 4)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "tensor"}, "did you mean 'tensix'"),
        ({"fidelity": 0}, "unknown fidelity '0'; choose from lofi"),
        ({"dst_format": "bfp8"}, "fp32 or bf16, not bfp8"),
    ],
)
def test_a_wrong_choice_is_named(options, message):
    with pytest.raises(InputError, match=message):
        arithmetic_for(**options)

"""The MX formats and shuffles against gfloat, torchao and MAX."""

import numpy as np
import pytest

from tilewire.errors import InputError
from tilewire.formats import mx, mx_shuffle

every_element = pytest.mark.parametrize("element", list(mx.Element))


@pytest.fixture(scope="module")
def load(golden):
    return lambda name: np.load(golden / "block_scaled" / f"{name}.npz", allow_pickle=False)


@every_element
def test_every_code_has_its_recorded_value(load, element):
    expected = load("formats")[f"{element}_values"]
    values = mx.decode_elements(np.arange(1 << element.bits, dtype=np.uint8), element)
    np.testing.assert_array_equal(values, expected)
    assert (np.signbit(values) == np.signbit(expected))[~np.isnan(expected)].all()


def test_every_scale_has_its_recorded_value(load):
    values = mx.decode_scales(bytes(range(256)))
    np.testing.assert_array_equal(values, load("formats")["e8m0_values"])


@every_element
def test_rounding_is_to_even_and_saturates(load, element):
    data = load("formats")
    codes = mx.encode_elements(data[f"{element}_round_in"], element)
    np.testing.assert_array_equal(codes, data[f"{element}_round_codes"])


def test_float64_just_past_a_tie_is_rounded_once():
    codes = mx.encode_elements([2.5, 2.5 + 1e-12], "e2m1")
    assert mx.decode_elements(codes, "e2m1").tolist() == [2.0, 3.0]


@every_element
@pytest.mark.parametrize("rule", list(mx.ScaleRule))
def test_quantisation_equals_torchao(load, element, rule):
    data, prefix = load("quantize"), f"{element}_{rule}"
    packed, scales = mx.quantize(data[f"{element}_x"], element, rule=rule)
    np.testing.assert_array_equal(scales, data[f"{prefix}_scales"])
    np.testing.assert_array_equal(packed, data[f"{prefix}_packed"])
    np.testing.assert_array_equal(mx.unpack(packed, element), data[f"{prefix}_codes"])
    with np.errstate(over="ignore"):
        values = mx.dequantize(packed, scales, element).astype(np.float32)
    assert values.tobytes() == data[f"{prefix}_dequant"].tobytes()


@pytest.mark.parametrize(("name", "element"), [("fp4", "e2m1"), ("fp6", "e3m2"), ("fp8", "e4m3")])
def test_b_shuffle_equals_max(load, name, element):
    b, expected = load("preshuffle")[f"{name}_b"], load("preshuffle")[f"{name}_b_pre"]
    np.testing.assert_array_equal(mx_shuffle.preshuffle_b(b, element), expected)
    np.testing.assert_array_equal(mx_shuffle.unshuffle_b(expected, element, rows=len(b)), b)
    offsets = mx_shuffle.b_offset(*np.indices(b.shape), row_bytes=b.shape[1], element=element)
    np.testing.assert_array_equal(expected[offsets], b)


def test_worked_b_addresses():
    assert mx_shuffle.b_offset(17, 80, row_bytes=128, element="e2m1") == 3344
    assert mx_shuffle.b_offset(17, 136, row_bytes=192, element="e2m3") == 5768


@pytest.mark.parametrize("name", ["scale0", "scale1", "scale2"])
def test_scale_shuffle_equals_max(load, name):
    scales, expected = load("preshuffle")[name], load("preshuffle")[f"{name}_pre"]
    np.testing.assert_array_equal(mx_shuffle.preshuffle_scales(scales), expected)
    np.testing.assert_array_equal(mx_shuffle.unshuffle_scales(expected, rows=len(scales)), scales)
    offsets = mx_shuffle.scale_offset(*np.indices(scales.shape), blocks=scales.shape[1])
    np.testing.assert_array_equal(expected[offsets], scales)


def zeros(*shape):
    return np.zeros(shape, np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.quantize([[0.0] * 31 + [np.inf]], "e2m1"), r"element \[0, 31\] is inf"),
        (lambda: mx.quantize(np.zeros((2, 33)), "e2m1"), "multiple of 32 values"),
        (lambda: mx.quantize(np.zeros(32), "fp4"), "unknown element format 'fp4'"),
        (lambda: mx.quantize(np.zeros(32), "e2m1", rule="ceil"), "did you mean 'rceil'"),
        (lambda: mx.pack(bytes([16, 0]), "e2m1"), "0x10 does not fit the 4 bits"),
        (lambda: mx.unpack(np.zeros(4), "e2m1"), "not float64"),
        (lambda: mx.dequantize(zeros(2, 32), zeros(2, 1), "e2m1"), r"shape \(2, 2\)"),
        (lambda: mx_shuffle.preshuffle_b(zeros(16, 64), "e2m3"), "of 96 bytes"),
        (lambda: mx_shuffle.unshuffle_b(zeros(1000), "e2m1", rows=16), "not 16 equal rows"),
        (lambda: mx_shuffle.preshuffle_scales(zeros(4, 4)), "multiple of 8"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()

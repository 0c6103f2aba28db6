"""Reduce's oracle, modes and rounding points."""

from math import e, sqrt

import numpy as np
import pytest

from tests.conformance.ops.bench import from_halfwords, noise, r, rules, run, uploaded, y_of
from tilewire.families.reduce import FAMILY as REDUCE
from tilewire.staging import BANKS, Image, reduce
from tilewire_conformance.device import NotModelledError
from tilewire_conformance.models import edit_uploads, run_op
from tilewire_conformance.ops.reduce import oracle


def normalising(function="rms-norm", rows=32, **settings):
    image, weights = Image(), {"gamma": np.ones(128)} if function == "rms-norm" else {}
    x = image.upload("x", noise(rows, 128), "bf16")
    constants = reduce.upload_constants(image, function, 128, **weights)
    out = image.upload("y", np.full(x.shape, 9), "bf16", at=BANKS[1])
    return image, reduce.stage(image, x, constants, out=out, **settings)


def test_a_scaler_tile_must_be_uniform():
    image, _ = normalising()
    edit_uploads(image, "reduce-constants", np.triu)
    with pytest.raises(NotModelledError, match="scaler tile whose elements differ"):
        run(image)


def test_a_slice_writes_its_own_tiles_only():
    image, y = normalising()
    whole = y.read(run(image))
    part = y.read(run(image, REDUCE, members=4, member=2).check())
    assert np.array_equal(part[:, 64:96], whole[:, 64:96])
    assert (np.delete(part, np.s_[64:96], axis=1) == 9).all()


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
@pytest.mark.parametrize(
    "settings", [{"chunk": 4}, {"cores": 2}, {"prefetch": 1}, {"half_tile": True}]
)
def test_the_schedule_changes_no_bit(settings, precision):
    plain, scheduled = normalising(rows=16), normalising(rows=16, **settings)
    results = [y.read(run(image, precision=precision).check()) for image, y in (plain, scheduled)]
    assert np.array_equal(*results)


@pytest.mark.parametrize(("half_read", "bytes_read"), [(0, 8192), (1, 4096)])
def test_half_tile_clears_the_lower_rows_and_says_so(half_read, bytes_read):
    image, y = normalising()
    device = run(image, REDUCE, half_tile=1, half_read=half_read)
    assert y.read(device).any(axis=1).tolist() == [True] * 16 + [False] * 16
    assert rules(device) == ["live-rows-dropped"]
    (read,) = (access for access in device.traces[0].accesses if access.operand == "input")
    assert sum(end - start for start, end in read.runs) == bytes_read


def test_a_program_that_no_host_function_sends():
    image, y = normalising("softmax")
    device = run(image, REDUCE, pass_count=1, pool1=0, map1=0, verb1=0, source=0, scale=0, center=1)
    x = image.uploaded(image.buffers["x"])
    assert y.read(device.check()) == pytest.approx(x - x.max(axis=1, keepdims=True), rel=2**-8)


def test_a_row_wider_than_the_buffers_never_completes():
    image, _ = normalising("softmax", rows=64)
    device = run(image, REDUCE, tile_cols=8)
    assert rules(device) == ["row-fits-buffers", "incomplete"]


def test_a_norm_for_each_head():
    image, x = Image(), np.repeat([[1.0, 4.0, 16.0]], 64, axis=1)
    constants = reduce.upload_constants(image, "l2-norm", 64, epsilon=0, tile_format="fp32")
    y = reduce.stage(image, image.upload("x", x, "fp32"), constants)
    assert (y.read(run(image).check()) == 1 / 8).all()


@pytest.mark.parametrize(("width", "words"), [(1536, [0x3A2B, 0x3849]), (5120, [0x394D, 0x3928])])
def test_the_stored_scaler_and_epsilon(width, words):
    image = Image()
    constants = reduce.upload_constants(image, "rms-norm", width, gamma=np.arange(width) % 256)
    strip = image.uploaded(constants.buffer)
    assert (strip[:, :64] == from_halfwords(words).repeat(32)).all()
    assert (strip[:, 64:] == np.arange(width) % 256).all()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("softmax", [1 / (1 + e), e / (1 + e)]),
        ("rms-norm", [6 / sqrt(13), 8 / sqrt(13)]),
        ("layer-norm", [1 - 1 / sqrt(0.75), 1 + 1 / sqrt(0.75)]),
        ("router-normalise", [3 / 7, 4 / 7]),
        ("l2-norm", [3 / sqrt(25.5), 4 / sqrt(25.5)]),
    ],
)
def test_the_oracle_by_hand(function, expected):
    assert oracle.reduce(function, [3, 4], gamma=2, beta=1, epsilon=0.5) == pytest.approx(expected)


A, B = uploaded(3 * noise(8, 64)), uploaded(noise(8, 64, seed=1))


def test_softmax_rounds_after_each_step():
    powers = r(np.exp(A - A.max(axis=1, keepdims=True)))
    expected = r(powers * r(1 / powers.sum(axis=1, keepdims=True)))
    assert np.array_equal(y_of("reduce", {"x": A}, function="softmax"), expected)


def test_layer_norm_rounds_after_each_step():
    centred = A - r(A.mean(axis=1, keepdims=True))
    factor = r((r(centred**2).mean(axis=1, keepdims=True) + 0.25) ** -0.5)
    expected = r(r(r(r(centred) * B[0]) * factor) + B[1])
    arrays = {"x": A, "gamma": B[0], "beta": B[1]}
    assert np.array_equal(y_of("reduce", arrays, function="layer-norm", epsilon=0.25), expected)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"probe_no_read": 1}, "probe_no_read"),
        ({"red_face0": 1}, "red_face0"),
        ({"source": 1, "map0": 0}, "the source MID after no map"),
        ({"pool0": 2, "add_eps0": 0}, "MAX with a scaler other than 1"),
    ],
)
def test_other_modes_are_refused_by_name(fields, name):
    with pytest.raises(NotModelledError, match=f"{name} is not modelled"):
        run(normalising()[0], REDUCE, **fields)


def test_softmax_may_be_many_times_off_where_its_arguments_are_huge():
    # Tf32 cuts 20015 to 20000 and leaves 20048, so the small share is e**15 times too small.
    # It cuts 20063 to 20048 too, so in the second row that share is e**15 times too large.
    x = np.array([[20015.0, 20048.0], [20000.0, 20063.0]])
    options = {"function": "softmax", "program": "fp32"}
    result = run_op("reduce", {"x": x}, options=options, precision="tensix")
    assert result.outputs["y"][1, 0] == pytest.approx(e**-48, rel=0.01, abs=0)
    assert result.holds

"""Eltwise's oracle, modes and rounding points."""

from math import log

import numpy as np
import pytest

from tests.conformance.ops.bench import errors, halfwords, noise, r, rules, run, uploaded, y_of
from tilewire.families.descriptor import Descriptor
from tilewire.families.eltwise import FAMILY as ELTWISE
from tilewire.staging import BANKS, Image, eltwise
from tilewire_conformance.device import NotModelledError
from tilewire_conformance.models import run_op
from tilewire_conformance.ops.eltwise import oracle


def adding(tiles=4):
    image = Image()
    a = image.upload("a", np.ones((32, 32 * tiles)), "bf16")
    out = image.upload("y", np.full(a.shape, 9), "bf16", at=BANKS[1])
    return image, eltwise.stage(image, "add", a, a, out=out)


@pytest.mark.parametrize(
    ("fields", "value", "findings"),
    [
        ({"probe_barrier": 1}, 2, []),
        ({"depth": 3}, 2, []),
        ({"probe_no_write": 1}, 9, ["no-timing-probe"]),
        ({"function": 0}, 0, ["function-is-known"]),
        ({"function": 7}, 0, ["function-is-known"]),
    ],
)
def test_eltwise_modes_that_complete(fields, value, findings):
    image, y = adding()
    device = run(image, ELTWISE, **fields)
    assert (y.read(device) == value).all()
    assert (rules(device), device.traces[0].outcome) == (findings, "completed")


def test_the_retired_softmax_opcode_is_a_bad_opcode():
    image, _ = adding()
    image.send(next(iter(image.programs)), Descriptor(0x0A))
    assert errors(run(image))[0] == 2


@pytest.mark.parametrize(("tiles", "expected"), [(4, []), (3, ["page-grid"])])
def test_the_grid_depends_on_what_earlier_descriptors_pushed(tiles, expected):
    image, _ = adding()
    step = image.steps[-2]
    block = ELTWISE.decode(step.block)
    for each in (block._replace(tile_count=tiles, depth=1), block):
        image.enqueue(step.core, ELTWISE, each)
        image.wait()
    assert rules(run(image)) == expected


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
def test_casts_widen_exactly_and_narrow_by_truncating(precision):
    image = Image()
    narrow = eltwise.cast(image, image.upload("x", [[1 + 255 / 2**15, -3.0]], "fp32"))
    wide = eltwise.cast(image, narrow)
    assert wide.read(run(image, precision=precision).check()).tolist() == [[1, -3]]
    assert wide.tile_format == "fp32"


def test_the_device_rounds_ties_away_from_zero():
    arrays = {"a": np.array([[1.0, -1.0]]), "b": np.array([[1, -1]]) / 256}
    assert halfwords(run_op("eltwise", arrays).outputs["y"]) == [[0x3F81, 0xBF81]]


def test_eltwise():
    x = log(3)  # its sigmoid is 3/4
    found = [oracle.eltwise(f, x, 2) for f in ("sigmoid", "silu", "silu-mul", "add", "sub", "mul")]
    assert found == pytest.approx([0.75, 0.75 * x, 1.5 * x, x + 2, x - 2, 2 * x])


A, B = uploaded(3 * noise(8, 64)), uploaded(noise(8, 64, seed=1))


def test_silu_mul():
    expected = r(r(A / (1 + np.exp(-A))) * B)
    assert np.array_equal(y_of("eltwise", {"a": A, "b": B}, function="silu-mul"), expected)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"probe_no_read": 1}, "probe_no_read"),
        ({"probe_no_compute": 1}, "probe_no_compute"),
    ],
)
def test_other_modes_are_refused_by_name(fields, name):
    with pytest.raises(NotModelledError, match=f"{name} is not modelled"):
        run(adding()[0], ELTWISE, **fields)

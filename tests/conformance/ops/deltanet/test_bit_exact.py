"""gdnc's CONV and DELTA at `tensix`, through real descriptors, against what ttsim recorded."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tilewire.staging import Image
from tilewire.staging.deltanet import DeltaLayer, Step, upload_strips
from tilewire_conformance.device.arithmetic import arithmetic_for
from tilewire_conformance.models import open_device, run_op
from tilewire_conformance.ops.gdn.compute import recall
from tilewire_conformance.ops.gdnc.cases import MODEL


def assert_same_bits(got, expected):
    assert_array_equal(np.float32(got).view("u4"), expected.view("u4"))


@pytest.mark.parametrize("taps", [2, 3, 4, 8])
def test_conv(golden, taps):
    data = dict(np.load(golden / "vector_unit" / f"conv_{taps}.npz"))
    for case, x in enumerate(data["x"]):
        arrays = {
            "x": x,
            "weight": data["weights"][case].T,
            "window": data["window"][case, : taps - 1],
        }
        result = run_op("gdnc-conv", arrays, precision="tensix")
        assert [trace.name for trace in result.device.traces] == ["gdnc"]
        assert_same_bits(result.outputs["y"], data["out"][case])
        assert_same_bits(result.outputs["window"], data["x_copy"][case, 1 - taps :])


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("state_round", [False, True])
@pytest.mark.parametrize("name", ["32", "32_partial", "64", "128"])
def test_delta(golden, name, state_round, compact):
    data = dict(np.load(golden / "vector_unit" / f"delta_{name}.npz"))
    for case, (first, rows) in enumerate(zip(data["first_row"], data["rows"], strict=True)):
        image, given = Image(), {key: data[key][case] for key in data if key != "constants"}
        shape = {"v_heads": 1, "k_heads": 1, "head_size": len(given["state"])}
        flags = {"state_round": state_round, "compact": compact}
        layer = DeltaLayer(image, state=given["state"][None], **shape, **flags)
        qkv = upload_strips(image, "qkv", *(given[key] for key in "qkv"))
        plan = [Step(int(first), int(rows))]
        y = layer.stage(qkv, given["g"][:, None], given["beta"][:, None], plan=plan)
        device = open_device(precision="tensix").run(image)
        assert_same_bits(y.read(device)[0, first:], given["y"][first:])
        expected = given["new_state_biased" if state_round else "new_state"]
        assert_same_bits(layer.state.read(device)[0], expected)


def test_decodes_dot_products_keep_ten_bits_of_the_state_and_nine_of_the_key():
    unit, odd = arithmetic_for("tensix"), np.float32([[1 + 2**-10]])
    assert recall(unit, odd, np.float32([1])) == odd
    assert recall(unit, np.float32([[1]]), odd[0]) == 1


def test_the_published_recordings_are_the_golden_data(golden):
    conv, delta = (np.load(golden / "vector_unit" / f"{n}.npz") for n in ("conv_4", "delta_32"))
    ours = [MODEL.case(f"gdnc-{p}/tiny-ttsim-{p}").recording.outputs() for p in ("conv", "delta")]
    assert_same_bits(ours[0]["y"], conv["out"][1])
    assert_same_bits(ours[0]["window"], conv["x_copy"][1, -3:])
    assert_same_bits(ours[1]["y"][:, 0], delta["y"][1])
    assert_same_bits(ours[1]["state"][0], delta["new_state_biased"][1])

"""The fused and expert modes against the plain ops whose bytes they must give."""

import numpy as np
import pytest

from tests.conformance.ops.bench import halfwords, noise, rules, run
from tilewire import InputError
from tilewire.families import matmul
from tilewire.formats import quantize
from tilewire.staging import Image, eltwise, fused
from tilewire.staging import matmul as plain
from tilewire_conformance.models import run_op
from tilewire_conformance.models.faults import edit_blocks
from tilewire_conformance.ops.matmul import moe_cases

LAYER = next(case for case in moe_cases.CASES if case.name == "concatenated").arrays()


def factors(a, *weights):
    image = Image()
    return (
        image,
        image.upload("a", a, "bf16"),
        *(image.upload("w", w, "bfp8", column_major=True) for w in weights),
    )


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
def test_the_fused_modes_give_the_bytes_of_plain_matmuls_and_an_eltwise(precision):
    image, a, gate, up = factors(noise(40, 96), noise(96, 160, seed=1), noise(96, 160, seed=2))
    g, u = plain.stage(image, a, gate), plain.stage(image, a, up)
    pairs = [
        (fused.swiglu(image, a, gate, up, cores=2), eltwise.stage(image, "silu-mul", g, u)),
        (fused.add_residual(image, a, up, g, column_block=2), eltwise.stage(image, "add", g, u)),
    ]
    device = run(image, precision=precision)
    assert not device.findings
    for together, apart in pairs:
        assert np.array_equal(together.read_bytes(device), apart.read_bytes(device))


@pytest.mark.parametrize(
    ("fields", "top", "lower"),
    [
        ({}, 0x40D2, 0x40D2),
        ({"red_no_stage": 1}, 0x40D3, 0x40D3),
        ({"silu_row0": 1}, 0x40D2, 0x4110),
    ],
)
def test_the_silu_is_rounded_before_it_multiplies(fields, top, lower):
    image, *buffers = factors(np.ones((32, 1)), [[1.0]], [[9.0]])
    c = fused.swiglu(image, *buffers)
    device = run(image, matmul.FAMILY, precision="tensix", **fields)
    assert halfwords(c.read(device)[:, 0]) == [top] * 4 + [lower] * 28


def test_a_wider_column_block_finds_the_panel_off_its_grid():
    image, *buffers = factors(noise(1, 32), noise(32, 256), noise(32, 256))
    fused.swiglu(image, *buffers, column_block=8)
    fused.swiglu(image, *buffers, column_block=8)
    widths = iter([4, 8])

    def narrowed(block, descriptor):
        width = next(widths)
        return block._replace(tile_cols=width, column_block=width), descriptor

    edit_blocks(image, matmul.FAMILY, narrowed)
    device = run(image)
    assert rules(device) == ["page-grid"]
    assert [trace.outcome for trace in device.traces] == ["completed"] * 2


def test_a_row_of_a_concatenation_has_the_bits_that_it_has_in_decode():
    together = run_op("moe", LAYER, precision="tensix").outputs["y"]
    alone = run_op("moe", {**LAYER, "x": LAYER["x"][2:]}, precision="tensix").outputs["y"]
    assert np.array_equal(together[2:], alone)


def test_an_expert_gives_the_bytes_of_a_plain_matmul_on_its_expanded_weights():
    arrays = {**LAYER, "x": LAYER["x"][:1]}
    result = run_op("moe", arrays, options={"top_k": 1}, precision="tensix")
    weights = quantize(LAYER["gate"][result.outputs["logits"].argmax()], "bfp6")
    options = {"weights": "bfp8"}
    c = run_op("matmul", {"a": arrays["x"], "b": weights}, options=options, precision="tensix")
    assert np.array_equal(result.image.buffers["gate_out"].read(result.device), c.outputs["c"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_k": 6}, "top_k must be 1..5"),
        ({"routing": "decode"}, "x has 3"),
        ({"cores": 0}, "cores"),
    ],
)
def test_a_layer_that_cannot_be_staged_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        run_op("moe", LAYER, options=options)


def test_a_depth_that_is_not_an_experts_is_named():
    image = run_op("moe", LAYER).image
    halved = {"depth": lambda block: 1 if block.moe_k_experts else block.depth}
    assert "depth-is-an-expert" in rules(run(image, matmul.FAMILY, **halved))

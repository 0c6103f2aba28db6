"""`tilewire run block-scaled`, and blocks of that family on the device model."""

import numpy as np
import pytest

from tilewire.extensions import block_scaled as family
from tilewire.formats import mx
from tilewire.staging import Image
from tilewire.staging.extensions import stage_block_scaled
from tilewire_conformance.device import BudgetError
from tilewire_conformance.models import edit_blocks, open_device, run_op

NAMES = ("a", "b", "sfa", "sfb")


def quantised(m, n, k, elements="e2m1"):
    rng = np.random.default_rng(m)
    (a, sfa), (b, sfb) = (mx.quantize(rng.normal(size=(rows, k)), elements) for rows in (m, n))
    return {"a": a, "b": b, "sfa": sfa, "sfb": sfb}


@pytest.fixture
def run(tilewire, tmp_path):
    def command(arrays, *options):
        np.savez(tmp_path / "in.npz", **arrays)
        return tilewire(
            "run", "block-scaled", tmp_path / "in.npz", "-o", tmp_path / "c.npz", *options
        )

    return command


@pytest.mark.parametrize("elements", list(map(str, mx.Element)))
def test_golden_products_through_descriptors(run, golden, tmp_path, elements):
    data = np.load(golden / "block_scaled" / f"matmul_{elements}.npz")
    for case, bound in (("exact", 0), ("gauss", 4 * 2**-24 * data["gauss_c_abs"])):
        arrays = {name: data[f"{case}_{name}"] for name in NAMES}
        assert run(arrays, "--elements", elements).exit_code == 0
        c = np.load(tmp_path / "c.npz")["c"]
        assert (c.dtype, c.shape) == (np.float32, data[f"{case}_c"].shape)
        assert (abs(c - data[f"{case}_c"]) <= bound).all()


@pytest.mark.parametrize("elements", ["e2m1", "e3m2", "e5m2"])
@pytest.mark.parametrize("shape", [(1, 32, 256), (65, 96, 768), (17, 160, 512), (130, 192, 1280)])
def test_any_legal_shape_gets_a_configuration(shape, elements):
    result = run_op("block-scaled", quantised(*shape, elements), options={"elements": elements})
    assert result.problems == []
    assert result.outputs["c"].shape == shape[:2]


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (quantised(4, 48, 256), "", "n-multiple [device]: N is a positive multiple of 32"),
        (quantised(4, 32, 384), "", "k-multiple [device]"),
        (quantised(4, 32, 32, "e4m3"), "--elements e4m3", "k-multiple [device]"),
        (quantised(4, 32, 256, "e2m3"), "", "set elements to e2m3 or e3m2"),
        (
            quantised(4, 32, 256)
            | {"sfa": np.zeros((4, 7), np.uint8), "sfb": np.zeros((32, 7), np.uint8)},
            "",
            "8 scales, not 7",
        ),
        (quantised(4, 32, 256), "--bm 0", "bm [device]"),
        (quantised(4, 32, 256), "--bn 64", "bn-divides-n [hazard]"),
        (quantised(4, 32, 256), "--cores 0", "cores must be at least 1"),
    ],
)
def test_other_input_gets_the_rule_that_it_breaks(run, tmp_path, arrays, options, message):
    result = run(arrays, *options.split())
    assert (result.exit_code, (tmp_path / "c.npz").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.filterwarnings("error")
def test_a_nan_is_never_a_pass(run):
    arrays = quantised(4, 32, 256)
    arrays["sfb"][5, 0] = 255
    result = run(arrays)
    assert result.exit_code == 1
    assert "c[row 0, column 5]" in result.stdout


def test_a_block_runs_only_its_own_workgroups():
    options = {"bm": 16, "bn": 32, "wn": 32}
    whole = run_op("block-scaled", quantised(20, 64, 256), options=options)
    third = {"first_workgroup": 2, "workgroup_count": 1}
    edit_blocks(whole.image, family.FAMILY, lambda b, d: (b._replace(**third), d))
    device, c = open_device().run(whole.image), whole.image.buffers["c"]
    (written,) = (access for access in device.traces[0].accesses if access.is_write)
    starts = [c.address + 4 * 64 * row for row in range(16, 20)]
    assert list(map(tuple, written.runs)) == [(start, start + 4 * 32) for start in starts]
    values = c.read_bytes(device).view(np.float32).reshape(20, 64)
    np.testing.assert_array_equal(values[16:, :32], whole.outputs["c"][16:, :32])


def test_a_huge_block_is_over_budget_and_does_not_hang():
    image, block = Image(), family.block(m=16384, n=16384, k=16384)
    sizes = {region.name: region.size_bytes for region in family.FAMILY.regions(block)}
    stage_block_scaled(image, block, *(image.allocate_bytes(name, sizes[name]) for name in NAMES))
    with pytest.raises(BudgetError, match="descriptor_products"):
        open_device().run(image)

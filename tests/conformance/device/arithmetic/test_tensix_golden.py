"""Precision `tensix` against every array that ttsim recorded."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tilewire.formats import TileFormat, tilize, untilize
from tilewire_conformance.device.arithmetic import Arithmetic, Fidelity, arithmetic_for
from tilewire_conformance.device.arithmetic.engines import NativeEngine
from tilewire_conformance.device.arithmetic.native import default_engine

TENSIX = arithmetic_for("tensix")
STORED = [TileFormat.FP32, TileFormat.BF16, TileFormat.BFP8, TileFormat.BFP4]
MATMULS = ["bf16_bf16", "fp32_fp32", "bf16_bfp8", "bf16_bfp4", "fp32_bf16", "bfp8_bfp8"]


@pytest.fixture(params=["numpy", "native"])
def engine(request, monkeypatch, need):
    monkeypatch.setenv("TILEWIRE_NATIVE", str(int(request.param == "native")))
    if request.param == "native":
        need("cc")
        assert isinstance(default_engine(), NativeEngine)


def matrices(words):
    return untilize(words[:, None, None]).view(np.float32)


def words(values):
    return tilize(values).view(np.uint32)[:, 0, 0]


def formats_of(name):
    return map(TileFormat, name.split("_")[-2:])


@pytest.mark.parametrize("tile_format", STORED)
def test_unpacker(golden, tile_format):
    data = np.load(golden / "tensix/unpack.npz")
    unpacked = TENSIX.unpack(data[f"{tile_format}_tiles"][:, None, None], tile_format)
    source = Arithmetic.copy(TENSIX, unpacked)  # the source register, before any addition of zero
    assert_array_equal(words(source), data[f"{tile_format}_src"])


def test_unpacker_cuts_fp32_to_bf16(golden):
    data = np.load(golden / "tensix/unpack.npz")
    source = TENSIX.unpack(data["fp32_tiles"][:, None, None], TileFormat.FP32, to_bf16=True)
    assert_array_equal(words(source), data["fp32_src_as_bf16"])


@pytest.mark.parametrize("name", [*STORED, "bfp8_precise", "bfp4_precise"])
def test_packer(golden, name):
    data = np.load(golden / "tensix/pack.npz")
    packed = TENSIX.pack(matrices(data["dst"]), TileFormat(name[:4]), precise="precise" in name)
    assert_array_equal(packed[:, 0, 0], data[f"{name}_tiles"])


@pytest.mark.parametrize("tile_format", STORED)
def test_store_is_pack_then_unpack(golden, tile_format):
    data = np.load(golden / "tensix/pack.npz")
    expected = TENSIX.unpack(data[f"{tile_format}_tiles"][:, None, None], tile_format)
    assert_array_equal(words(TENSIX.store(matrices(data["dst"]), tile_format)), words(expected))


@pytest.mark.parametrize("fidelity", Fidelity)
@pytest.mark.parametrize("name", [*MATMULS, "long_bf16_bfp8"])
def test_matmul(golden, engine, name, fidelity):
    data = np.load(golden / f"tensix/matmul_{name}.npz")
    unit = arithmetic_for("tensix", fidelity=fidelity)
    left_format, right_format = formats_of(name)
    left = unit.unpack(data["in0"][:, None], left_format)
    right = unit.unpack(data["in1"][:, :, None], right_format)
    before = matrices(data["dst_init"])
    first = unit.matmul(left[..., :32], right[:, :32], into=before)
    assert_array_equal(words(first), data["dst_k1"][:, fidelity - 1])
    assert_array_equal(words(unit.matmul(left, right, into=before)), data["dst"][:, fidelity - 1])
    if name == "bf16_bf16":
        narrow = arithmetic_for("tensix", fidelity=fidelity, dst_format="bf16").matmul(left, right)
        assert_array_equal(words(narrow), data["dst_bf16"][:, fidelity - 1].astype("u4") << 16)


@pytest.mark.parametrize("name", ["bf16_bf16", "fp32_fp32", "fp32_bf16"])
def test_elementwise(golden, engine, name):
    unit = arithmetic_for("tensix")
    data = np.load(golden / f"tensix/eltwise_{name}.npz")
    left, right = (
        TENSIX.unpack(data[key][:, None, None], tile_format)
        for key, tile_format in zip(("in0", "in1"), formats_of(name), strict=True)
    )
    before = matrices(data["dst_init"])
    assert_array_equal(words(unit.add(left, right)), data["add"])
    assert_array_equal(words(unit.subtract(left, right)), data["sub"])
    assert_array_equal(words(unit.add(left, right, into=before)), data["add_acc"])
    for index, fidelity in enumerate(Fidelity):
        unit = arithmetic_for("tensix", fidelity=fidelity)
        assert_array_equal(words(unit.multiply(left, right)), data["mul"][:, index])
        onto = unit.multiply(left, right, into=before)
        assert_array_equal(words(onto), data["mul_acc"][:, index])

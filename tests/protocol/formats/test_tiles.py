"""Host tile conversion against ttnn's bytes, the layout's formula and hand calculations."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tilewire.errors import InputError
from tilewire.formats import TileFormat, pack_tiles, quantize, tilize, unpack_tiles, untilize

RECORDED = ["fp32", "bf16", "bfp8", "bfp4"]


@pytest.fixture(scope="module")
def ttnn(golden):
    return dict(np.load(golden / "tensix/host_tiles.npz"))


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("prefix", ["", "ragged_"])
@pytest.mark.parametrize("name", RECORDED)
def test_bytes_equal_ttnn(ttnn, name, prefix):
    assert pack_tiles(ttnn[f"{prefix}x"], name).tobytes() == ttnn[f"{prefix}{name}_tiles"].tobytes()


@pytest.mark.parametrize("name", RECORDED)
def test_decoding_equals_ttnn(ttnn, name):
    decoded = unpack_tiles(ttnn[f"{name}_tiles"].tobytes(), name, shape=(96, 128))
    assert_array_equal(decoded.view("u4"), ttnn.get(f"{name}_decoded", ttnn["x"]).view("u4"))


def test_face_order_follows_the_formula():
    matrix = np.arange(64 * 96).reshape(64, 96)
    tiles = tilize(matrix)
    r, c = np.indices(matrix.shape)
    index = 512 * (r % 32 // 16) + 256 * (c % 32 // 16) + 16 * (r % 16) + c % 16
    assert_array_equal(tiles[r // 32, c // 32, index], matrix)
    assert_array_equal(untilize(tiles), matrix)


def test_a_block_float_tie_goes_to_even():
    assert quantize([[64.5] + [0] * 15], "bfp8")[0, 0] == 64
    assert quantize([[65.5] + [0] * 15], "bfp8")[0, 0] == 66


def test_an_infinity_wipes_only_its_own_block():
    stored = quantize([[1.0] * 17 + [np.inf]], "bfp8")
    assert stored.tolist() == [[1.0] * 16 + [0, np.inf]]


def test_a_short_row_is_padded_with_zeros():
    stored = pack_tiles([np.arange(1, 32)], "bf16").view(ml_dtypes.bfloat16).reshape(1024)
    expected = np.zeros(1024)
    expected[:16], expected[256:271] = np.arange(1, 17), np.arange(17, 32)
    assert_array_equal(stored.astype(float), expected)


def test_bfp6_keeps_five_bits_of_magnitude():
    matrix = normal(64, 64)
    blocks = matrix.reshape(-1, 16).astype(float)
    step = 2 ** (np.floor(np.log2(abs(blocks).max(axis=1, keepdims=True))) - 4)
    expected = np.clip(np.rint(blocks / step), -31, 31) * step
    assert_array_equal(quantize(matrix, "bfp6").reshape(-1, 16), expected)


def test_a_sign_without_magnitude_reads_as_minus_zero():
    tile = bytes([127] * 64 + [0x80] * 1024)
    assert unpack_tiles(tile, "bfp8", shape=(1, 1)).view("u4") == 0x8000_0000


@pytest.mark.parametrize("tile_format", TileFormat)
@pytest.mark.parametrize("shape", [(2, 3, 40, 70), (1, 300, 500), (70, 5, 9), (1, 33, 2100)])
def test_stacks_equal_their_tiles_one_by_one(tile_format, shape):
    stack = normal(*shape)
    packed = pack_tiles(stack, tile_format)
    unpacked = unpack_tiles(packed, tile_format)
    for *which, row, column in list(np.ndindex(packed.shape[:-1]))[::7]:
        place = (*which, slice(32 * row, 32 * row + 32), slice(32 * column, 32 * column + 32))
        alone = pack_tiles(stack[place], tile_format)
        assert_array_equal(packed[*which, row, column], alone[0, 0])
        assert_array_equal(unpacked[place], unpack_tiles(alone, tile_format))


@pytest.mark.parametrize("tile_format", TileFormat)
def test_layout_and_dtype_of_the_input_do_not_matter(tile_format):
    matrix = normal(64, 40).astype(ml_dtypes.bfloat16)
    plain = matrix.astype(np.float32)
    for other in (matrix, np.asfortranarray(plain), plain.astype(">f8"), plain.tolist()):
        assert_array_equal(pack_tiles(other, tile_format), pack_tiles(plain, tile_format))


@pytest.mark.parametrize("tile_format", TileFormat)
@pytest.mark.parametrize("shape", [(0, 40), (40, 0), (0, 3, 3)])
def test_an_empty_array_has_no_tiles(tile_format, shape):
    assert pack_tiles(np.zeros(shape), tile_format).size == 0
    assert quantize(np.zeros(shape), tile_format).shape == shape


def test_packing_needs_little_more_memory_than_its_result():
    matrix = normal(2048, 1024)
    tracemalloc.start()
    packed = pack_tiles(matrix, "bfp8")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < packed.nbytes + matrix.nbytes / 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pack_tiles([1.0], "bf16"), r"a matrix .* shape \(1,\)"),
        (lambda: pack_tiles([[1j]], "bf16"), "real numbers"),
        (lambda: pack_tiles([["1"]], "bf16"), "real numbers"),
        (lambda: pack_tiles([[1]], "bfp8_b"), "did you mean 'bfp8'"),
        (lambda: unpack_tiles(bytes(2047), "bf16", shape=(1, 1)), "2048 bytes as bf16, got 2047"),
        (lambda: unpack_tiles(bytes(2048), "bf16", shape=(32,)), "not that of a matrix"),
        (lambda: unpack_tiles(pack_tiles([[1]], "bfp4"), "bfp8"), r"1088\], got \(1, 1, 576\)"),
        (lambda: unpack_tiles(np.zeros((1, 1, 4096)), "fp32"), "uint8 array, got float64"),
        (lambda: untilize(np.zeros((32, 32))), r"1024\], got \(32, 32\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()

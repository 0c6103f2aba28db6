"""Buffers, allocation and the matmul stager."""

import numpy as np
import pytest

from tilewire import InputError
from tilewire.families import matmul
from tilewire.families.descriptor import Descriptor
from tilewire.layout import RefusedError
from tilewire.staging import BANKS, CORES, Image, Program, place_circular_buffers
from tilewire.staging import matmul as stager
from tilewire.staging.image import Await, Enqueue


@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize("tile_format", ["fp32", "bf16", "bfp8", "bfp4"])
@pytest.mark.parametrize("index", [(0, 0, 0), (1, 17, 3), (0, 39, 69), (1, 33, 48)])
def test_the_address_of_an_element_is_where_its_bytes_are(tile_format, column_major, index):
    buffer = Image().allocate("x", (2, 40, 70), tile_format, column_major=column_major)
    values = np.zeros(buffer.shape)
    values[index] = 1.5
    data = buffer.pack(values)
    assert (buffer.unpack(data) == values).all()
    last_used = buffer.address + np.flatnonzero(data)[-1]
    assert last_used - buffer.address_of(index) == {"fp32": 3, "bf16": 1}.get(tile_format, 0)


def test_n_major_moves_whole_tiles_and_transposes_none():
    values = np.arange(64 * 96, dtype=np.float32).reshape(64, 96)
    words = Image().allocate("b", (64, 96), "fp32", column_major=True).pack(values).view("<f4")
    assert words[::1024].tolist() == [values[32 * k, 32 * n] for n in range(3) for k in range(2)]
    assert words[:3].tolist() == [0, 1, 2]


def test_allocations_are_aligned_apart_and_uniquely_named():
    image = Image()
    core = image.load(Program("simple"))
    buffers = [image.allocate_bytes("x", 100, at=at) for at in (BANKS[0], core) for _ in range(2)]
    assert list(image.buffers) == ["x", "x#2", "x#3", "x#4"]
    assert all(buffer.address % 64 == 0 for buffer in buffers)
    assert buffers[0].end < buffers[1].address
    assert buffers[3].end < buffers[2].address < buffers[2].end < 0x170000


def test_cores_are_shared_by_equal_programs_of_one_pool():
    image, program = Image(), Program("matmul", {matmul.FAMILY: "rtriad"})
    assert image.cores_for(program, 2) == list(CORES[:2])
    assert image.cores_for(Program("matmul", {matmul.FAMILY: "rtriad"}), 3) == list(CORES[:3])
    assert image.cores_for(program, pool="other") == [CORES[3]]
    assert image.cores_for(Program("matmul", {matmul.FAMILY: "rtriad_bfp8"})) == [CORES[4]]


def test_circular_buffers_fill_the_arena_upward():
    assert place_circular_buffers({"a": 1088, "b": 1, "c": 1351680 - 1152}) == {
        "a": 0x26000,
        "b": 0x26440,
        "c": 0x26480,
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda image, x: image.allocate("y", (32,), "bf16"), "not that of a matrix"),
        (lambda image, x: image.allocate("y", (0, 32), "bf16"), "not that of a matrix"),
        (lambda image, x: image.allocate("y", (1, 1), "bfp9"), "did you mean"),
        (lambda image, x: image.allocate_bytes("y", 0), "does not fit"),
        (lambda image, x: image.allocate_bytes("y", 2**32), "does not fit"),
        (lambda image, x: image.allocate_bytes("y", 8, address=x.end - 1), "overlaps x"),
        (lambda image, x: image.allocate_bytes("y", 8, at=(64, 0)), "coordinates"),
        (lambda image, x: image.write(x, np.ones((32, 33))), r"shape \(32, 32\), got"),
        (lambda image, x: image.write_bytes(x, b"ab", offset=2047), "do not fit"),
        (lambda image, x: x.view((32, 32), first_tile=1), "do not fit"),
        (lambda image, x: image.uploaded(x), "has not written"),
        (lambda image, x: image.wait([(1, 2)]), "no program"),
        (lambda image, x: image.load(Program("simple"), core=x.endpoint), "not a free core"),
        (lambda image, x: image.cores_for(Program("simple"), 141), "no core is left"),
        (lambda image, x: image.send(image.load(Program("x")), Descriptor(), block=b"1"), "words"),
        (lambda image, x: Program("simple", fidelity=0), "fidelity"),
        (lambda image, x: place_circular_buffers({"a": 0}), "empty"),
        (lambda image, x: place_circular_buffers({"a": 1351681}), "exceed the arena"),
    ],
)
def test_bad_requests(call, message):
    image = Image()
    with pytest.raises(InputError, match=message):
        call(image, image.allocate("x", (32, 32), "bf16"))


def test_the_worked_column_slice_is_staged_word_for_word():
    image = Image()
    a = image.allocate("a", (96, 1024), "bf16", at=(30, 1), address=0x100000)
    b = image.allocate("b", (1024, 640), "bfp8", at=(31, 1), address=0x100000, column_major=True)
    c = image.allocate("c", (96, 640), "bf16", at=(32, 1), address=0x100000)
    stager.stage(image, a, b, out=c, cores=3, row_block=2, column_block=2)
    assert [type(step) for step in image.steps] == [Enqueue] * 3 + [Await]
    words = " ".join(f"{word:X}" for word in np.frombuffer(image.steps[1].block, "<u4"))
    assert words == "3 20 7 1E 1 100000 1F 1 13B800 20 1 103800 8 1 0 20002"
    assert image.steps[1].descriptor.a2 == 0x14


def test_columns_are_dealt_as_upstream_deals_them():
    assert stager.column_slices(20, 3) == [range(7), range(7, 14), range(14, 20)]
    assert {len(own) for own in stager.column_slices(544, 16)} == {34}
    assert stager.column_slices(3, 4) == [range(3)]


@pytest.mark.parametrize(
    ("tiles", "given", "expected"),
    [
        ((1, 128, 384), {}, (1, 8, 8)),
        ((1, 128, 384), {"dst_tiles": 4}, (1, 4, 8)),
        ((16, 97, 1), {}, (8, 1, 1)),
        ((8, 12, 8), {"dst_tiles": 4}, (2, 2, 6)),
        ((8, 12, 8), {"row_block": 3, "depth": 12}, (3, 2, 12)),
    ],
)
def test_the_chosen_blocking(tiles, given, expected):
    assert stager.choose_blocking(*tiles, **given) == expected


@pytest.mark.parametrize(
    ("n_major", "options", "error", "message"),
    [
        (True, {"row_block": 256}, InputError, "row_block 256 x column_block 1 exceeds the 8"),
        (True, {"column_block": 8, "dst_sync": matmul.DstSync.HALF}, InputError, "the 4 tiles"),
        (True, {"depth": 3}, RefusedError, "depth-divides-inner"),
        (True, {"depth": 0}, InputError, "depth must be at least 1"),
        (True, {"depth": 256}, InputError, "exceed the arena"),
        (True, {"cores": 0}, InputError, "cores must be at least 1"),
        (True, {"row0": True}, InputError, "only 16 rows"),
        (True, {"a_reuse": True, "row_block": 2}, InputError, "row block of 1"),
        (False, {"cores": 2}, InputError, "N-major"),
    ],
)
def test_the_stager_refuses_before_it_sends_anything(n_major, options, error, message):
    image = Image()
    a = image.allocate("a", (32, 8192), "bf16")
    b = image.allocate("b", (8192, 64), "bf16", column_major=n_major)
    with pytest.raises(error, match=message):
        stager.stage(image, a, b, **options)
    assert not image.steps

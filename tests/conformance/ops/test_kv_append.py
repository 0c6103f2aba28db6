"""The KV append, byte for byte."""

import numpy as np
import pytest

from tests.conformance.ops.bench import errors, from_halfwords, noise, rules, run
from tilewire.families.kv_append import FAMILY as KV_APPEND
from tilewire.staging import BANKS, Image, kv_append
from tilewire.staging.image import Enqueue
from tilewire_conformance.ops.kv_append import oracle


def appending(rows, tile_format="bf16", *, position=0, heads=1, capacity=64, **settings):
    image = Image()
    shape = {"heads": heads, "head_dim": rows.shape[1] // heads, "capacity": capacity}
    cache = kv_append.allocate_cache(image, "k", tile_format=tile_format, **shape, **settings)
    kv_append.stage(image, image.upload("x", rows, "bf16", at=BANKS[7]), cache, position=position)
    return image, cache


@pytest.mark.parametrize(
    ("tile_format", "data", "piece_bytes"), [("bfp8", "40A0137F", 16), ("bfp4", "A471", 8)]
)
def test_block_float_bytes_and_that_no_others_change(tile_format, data, piece_bytes):
    row = from_halfwords([[0x3F80, 0xBF00, 0x3E9A, 0x3FFF] + [0] * 28])
    image, cache = appending(row, tile_format, position=32 + 17)
    (bank,) = cache.banks
    image.write_bytes(bank, b"\xee" * bank.size_bytes)
    image.steps.insert(1, image.steps.pop())
    expected, tile = bytearray(b"\xee" * bank.size_bytes), bank.size_bytes // 2
    # Row 17 is the second row of the two lower faces.
    for piece, exponent, text in ((33, 0x7F, data), (49, 0, "")):
        start = tile + 64 + piece * piece_bytes
        expected[tile + piece] = exponent
        expected[start : start + piece_bytes] = bytes.fromhex(text).ljust(piece_bytes, b"\0")
    assert bank.read_bytes(run(image).check()).tobytes() == expected


def test_every_bf16_word_is_copied_as_it_is():
    image = Image()
    words = np.arange(1 << 16, dtype="<u2")
    source = image.allocate("x", (32, 2048), "bf16")
    image.write_bytes(source, words)
    cache = kv_append.allocate_cache(image, "k", heads=16, head_dim=128, capacity=32)
    kv_append.stage(image, source, cache, position=0)
    assert cache.banks[0].read_bytes(run(image).check()).tobytes() == words.tobytes()


def test_100_tokens_at_position_5_make_seven_pieces():
    image, _ = appending(noise(100, 32), position=5, capacity=128)
    blocks = [KV_APPEND.decode(step.block) for step in image.steps if isinstance(step, Enqueue)]
    assert [block.rows for block in blocks] == [27, 5, 27, 5, 27, 5, 4]


def test_heads_go_to_banks_in_runs():
    image, cache = appending(np.arange(4.0).repeat(32)[None], heads=4, banks=BANKS[2:4])
    device = run(image).check()
    assert [bank.read(device)[:, 0, 0].tolist() for bank in cache.banks] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("fields", "rule", "where"),
    [
        ({"rows": 33}, "rows-fit-a-tile", (7, 0)),
        ({"rows": 33, "format": 3}, "rows-fit-a-tile", (7, 0)),
        ({"format": 3}, "format-is-known", (0, 7)),
        ({"destination_row": 64}, "destination-holds-rows", (0, 7)),
        ({"banked": 1}, "banks-hold-groups", (0, 7)),
    ],
)
def test_only_the_readers_refusals_reach_the_control_block(fields, rule, where):
    device = run(appending(noise(1, 32))[0], KV_APPEND, **fields)
    assert (rules(device), errors(device)) == ([rule], where)


def test_block_floats():
    values = from_halfwords([0x3F80, 0xBF00, 0x3E9A, 0x3FFF] + [0] * 12)
    assert (oracle.block_float(values, 7)[:5] * 64).tolist() == [0x40, -0x20, 0x13, 0x7F, 0]
    assert (oracle.block_float(values, 3)[:5] * 4).tolist() == [4, -2, 1, 7, 0]

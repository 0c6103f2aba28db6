"""The embedding and the KV append, byte for byte."""

from dataclasses import replace

import numpy as np
import pytest

from tests.conformance.ops.bench import errors, from_halfwords, noise, rules, run
from tilewire.errors import InputError
from tilewire.families.embedding import FAMILY as EMBEDDING
from tilewire.families.kv_append import FAMILY as KV_APPEND
from tilewire.staging import BANKS, Image, embedding, kv_append
from tilewire.staging.image import Enqueue
from tilewire_conformance.device import NotModelledError

TABLE = np.arange(10.0)[:, None] + np.zeros(64)


def looking_up(ids=(7, 2, 9), tile_format="bf16"):
    image = Image()
    table = embedding.upload_table(image, TABLE, tile_format)
    return image, embedding.stage(image, table, ids)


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


def test_a_table_that_is_not_gathered_gives_consecutive_rows():
    image, y = looking_up()
    assert y.read(run(image, EMBEDDING, gather=0, source_row=4).check())[:, 63].tolist() == [
        4,
        5,
        6,
    ]


def test_the_flags_and_not_the_opcode_decide():
    image, y = looking_up(tile_format="fp32")
    core, build = next(iter(image.programs.items()))
    image.programs[core] = type(build)("memory", {KV_APPEND: build.builds[EMBEDDING]})
    step = image.steps[-2]
    image.steps[-2] = step._replace(descriptor=step.descriptor._replace(opcode=0x0D))
    assert y.read(run(image).check())[:, 0].tolist() == [7, 2, 9]


@pytest.mark.parametrize(("limit", "expected"), [(10, []), (9, ["rows-are-in-table"])])
def test_a_token_id_must_be_in_the_table(limit, expected):
    device = run(looking_up()[0], EMBEDDING, source_row_limit=limit)
    assert rules(device) == expected
    assert not expected or errors(device) == (7, 0)


def test_a_gathered_rows_address_must_fit_32_bits():
    fields = {"source_row_stride": 1 << 28, "source_address": 7 << 28, "source_x": 9}
    assert "row-addresses-fit" in rules(run(looking_up((9,))[0], EMBEDDING, **fields))
    assert "row-addresses-fit" not in rules(run(looking_up((8,))[0], EMBEDDING, **fields))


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


def test_block_floats_from_fp32_are_refused_by_name():
    with pytest.raises(NotModelledError, match="packing fp32 as block floats"):
        run(looking_up(tile_format="fp32")[0], EMBEDDING, format=1)


def test_a_build_that_does_not_say_where_the_ids_lie():
    image = Image()
    embedding.stage(image, embedding.upload_table(image, np.eye(32)), [1])
    ((core, program),) = image.programs.items()
    build = program.builds[EMBEDDING]._replace(head_tiles=None)
    image.programs[core] = replace(program, builds={EMBEDDING: build})
    with pytest.raises(InputError, match="needs embedding_tiles and head_tiles"):
        run(image)

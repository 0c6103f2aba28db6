"""The op stagers' own checks. Each refused setting is tested beside the nearest accepted one."""

import struct

import numpy as np
import pytest

from tilewire import InputError
from tilewire.families import Catalog, row_copy
from tilewire.staging import (
    BANKS,
    CORES,
    Image,
    Program,
    attention,
    eltwise,
    embedding,
    kv_append,
    puller,
    reduce,
    rope,
    sample,
    topk,
)
from tilewire.staging.image import Enqueue


def tensor(image, rows, columns, tile_format="bf16"):
    return image.allocate("x", (rows, columns), tile_format)


def elementwise(image, function="add", b=(32, 64), formats=("bf16", "bf16", "bf16")):
    a, out = tensor(image, 32, 64, formats[0]), tensor(image, 32, 64, formats[2])
    eltwise.stage(image, function, a, b and tensor(image, *b, formats[1]), out=out)


def norm(image, function="rms-norm", width=64, shape=None, constants=(), **settings):
    names = {"rms-norm": ["gamma"], "layer-norm": ["gamma", "beta"]}.get(function, [])
    weights = dict.fromkeys(names, np.ones(width))
    uploaded = reduce.upload_constants(image, function, width, **weights | dict(constants))
    reduce.stage(image, tensor(image, *shape or (16, width)), uploaded, **settings)


def lookup(image, ids=(0,), width=32, tile_format="bf16", out=(4, 32, "bf16"), first_row=0):
    table = embedding.upload_table(image, np.ones((5, width)), tile_format)
    embedding.stage(image, table, ids, out=tensor(image, *out), first_row=first_row)


def append(image, source=(4, 128), position=0, tokens=None, **cache):
    shape = {"heads": 4, "head_dim": 32, "capacity": 40} | cache
    cache = kv_append.allocate_cache(image, "k", **shape)
    kv_append.stage(image, tensor(image, *source), cache, position=position, tokens=tokens)


def rotate(image, positions=range(32, 96), rope_dim=64, head_dim=96, position=32, rows=64):
    table = rope.upload_table(image, positions, rope_dim=rope_dim, theta=1e4)
    rope.stage(image, tensor(image, rows, 192), table, head_dim=head_dim, position=position)


def select(image, vocabulary=64, count=1, **settings):
    selector = topk.load(image, vocabulary=vocabulary, count=count)
    topk.stage(image, tensor(image, 40, vocabulary), selector, **settings)


def draw(image, **settings):
    selector = topk.load(image, vocabulary=64, count=1)
    sample.start(image, selector, sample.Settings(**settings))
    sample.stage(image, selector)


def attend(image, formats=("bf16", "bf16"), heads=4, block_tiles=1, position=None, **settings):
    shape = {"heads": 2, "head_dim": 32, "capacity": 64}
    caches = [kv_append.allocate_cache(image, "c", tile_format=each, **shape) for each in formats]
    layer = attention.load(image, *caches, heads=heads, block_tiles=block_tiles)
    q = tensor(image, 20, 32 * heads)
    if position is None:
        attention.decode(image, q, layer, **{"length": 60} | settings)
    else:
        attention.prefill(image, q, layer, position=position)


def replay(image, target=CORES[0], program=puller.PROGRAM):
    image.load(program)
    x, y = tensor(image, 2, 32), tensor(image, 2, 32)
    blocks = [puller.row_copy_block(x, row, y, row) for row in range(2)]
    puller.stage_replay(image, target, row_copy.FAMILY, *blocks, steps=2)


# The stager, the setting, a value that it takes, one that it refuses, and the message.
SIDES = [
    (elementwise, "function", "mul", "mull", "did you mean 'mul'"),
    (elementwise, "function", "sub", "silu", "silu takes no b"),
    (elementwise, "b", (32, 64), None, "add needs b"),
    (elementwise, "b", (32, 64), (1, 64), "nothing is broadcast"),
    (elementwise, "formats", ("bf16", "fp32", "bf16"), ("fp32",) * 3, "no program takes"),
    (elementwise, "formats", ("bf16",) * 3, ("bfp8",) * 3, "must be bf16 or fp32"),
    (norm, "function", "l2-norm", "l1-norm", "did you mean"),
    (norm, "width", 217 * 32, 218 * 32, "row-fits-arena"),
    (norm, "chunk", 255, 256, "chunk must be 1..255"),
    (norm, "cores", 2, 3, "slice-is-in-force"),
    (norm, "shape", (1, 128), (1, 96), "constants are for width 64"),
    (norm, "constants", {"epsilon": 0}, {"epsilon": -1}, "epsilon must be"),
    (norm, "constants", {}, {"gamma": None}, "needs gamma"),
    (norm, "constants", {}, {"gamma": np.ones(63)}, r"shape \(64,\)"),
    (norm, "constants", {}, {"beta": np.ones(64)}, "has no beta"),
    (norm, "constants", {}, {"tile_format": "bfp8"}, "programs are bf16 and fp32"),
    (norm, "constants", {}, {"tile_format": "fp32"}, "must be fp32"),
    (lambda i, **s: norm(i, width=40, **s), "function", "rms-norm", "layer-norm", "variance"),
    (lambda i, **s: norm(i, width=40, **s), "function", "l2-norm", "softmax", "zeros that pad"),
    (lambda i, **s: norm(i, half_tile=True, **s), "shape", (16, 64), (17, 64), "computes 16 rows"),
    (lookup, "ids", [4], [5], r"ids\[0\] is 5"),
    (lookup, "ids", [0], [-1], r"ids\[0\] is -1"),
    (lookup, "ids", [0], [], "some integers"),
    (lookup, "width", 32, 48, "multiple of 32"),
    (lookup, "tile_format", "bf16", "bfp8", "in bf16 or fp32"),
    (lookup, "out", (1, 32, "bf16"), (1, 32, "fp32"), "must be bf16"),
    (lookup, "first_row", 3, 4, "must hold"),
    (append, "heads", 1, 0, "heads must be"),
    (append, "head_dim", 32, 16, "multiple of 32"),
    (append, "capacity", 1, 0, "capacity must be"),
    (append, "capacity", 1 << 23, 1 << 24, "does not fit"),
    (append, "tile_format", "bfp4", "bfp6", "a cache is"),
    (append, "tile_format", "bfp8", "fp32", "must be fp32"),
    (append, "source", (4, 128), (4, 96), "too narrow"),
    (append, "position", 60, 61, "position must be 0..60"),
    (append, "tokens", 1, 0, "tokens must be"),
    (append, "banks", BANKS[:4], BANKS[:5], "banks must be 1..4"),
    (append, "banks", BANKS[:2], BANKS[:3], "equally"),
    (append, "banks", [(63, 1), (1, 1)], [(256, 1), (1, 1)], "coordinates"),
    (rotate, "rope_dim", 64, 32, "multiple of 64"),
    (rotate, "rope_dim", 64, 128, "rope_dim must be 1..96"),
    (rotate, "head_dim", 64, 80, "multiple of 32"),
    (rotate, "head_dim", 192, 128, "multiple of 128"),
    (rotate, "positions", range(128), range(1, 129), "whole blocks"),
    (rotate, "positions", range(128), range(100), "whole blocks"),
    (rotate, "positions", range(96), range(0), "whole blocks"),
    (rotate, "rows", 64, 65, "do not end in it"),
    (lambda i, **s: rotate(i, rows=33, **s), "position", 32, 33, "do not start a block"),
    (select, "vocabulary", 64, 0, "multiple of 64"),
    (select, "vocabulary", 128, 96, "multiple of 64"),
    (select, "count", 64, 65, "count must be"),
    (select, "rows", 4, 5, "rows must be"),
    (select, "row", 39, 40, "row must be"),
    (select, "tail_keys", [0xFFFF, 0], [0x10000, 0], "16-bit and descend"),
    (select, "tail_keys", [2, 1], [1, 1], "16-bit and descend"),
    (select, "tail_keys", range(32, 0, -1), range(33, 0, -1), "tail keys must be 1..32"),
    (draw, "seed", 1, 0, "seed must be"),
    (draw, "repeat_window", 64, 65, "repeat_window must be"),
    (draw, "eos", [1] * 4, [1] * 5, "EOS ids must be"),
    (draw, "temperature", -1, np.nan, "must be finite"),
    (draw, "repeat_penalty", 0.5, 0, "last positive"),
    (attend, "formats", ("bfp8", "bfp4"), ("bfp4", "bfp8"), "no program takes"),
    (attend, "heads", 2, 3, "cannot share"),
    (attend, "block_tiles", 1, 2, "padding-fits-cache"),
    (attend, "length", 64, 65, "length must be"),
    (attend, "positions", 16, 17, "positions must be"),
    (attend, "row", 19, 20, "row must be"),
    (attend, "parts", 64, 65, "parts must be"),
    (attend, "position", 32, 16, "multiple of 32"),
    (replay, "target", CORES[0], CORES[5], "no program that runs row-copy"),
    (replay, "program", puller.PROGRAM, Program("simple"), "no program that runs row-copy"),
]


@pytest.mark.parametrize(("stage", "setting", "good", "bad", "message"), SIDES)
def test_both_sides_of_a_refusal(stage, setting, good, bad, message):
    image = Image()
    stage(image, **{setting: good})
    assert any(isinstance(step, Enqueue) for step in image.steps)
    with pytest.raises(InputError, match=message):
        stage(Image(), **{setting: bad})


@pytest.mark.parametrize(
    ("words", "bins", "message"),
    [({0: 0}, 0, "magic"), ({1: 65}, 0, "count must be 0..64"), ({203: 0}, 1, "no tail counts")],
)
def test_a_result_block_is_checked_before_it_is_believed(words, bins, message):
    def block(changes):
        held = {0: 0x46544B31, 1: 64, 203: 0x46545431} | changes
        return struct.pack("<204I", *(held.get(index, 0) for index in range(204)))

    assert len(topk.decode_result(block({}), tail_bins=bins).indices) == 64
    with pytest.raises(InputError, match=message):
        topk.decode_result(block(words), tail_bins=bins)


def last_block(image, name):
    return Catalog()[name].decode([s for s in image.steps if isinstance(s, Enqueue)][-1].block)


def test_topk_is_staged_at_a_depth_that_the_device_takes():
    select(image := Image(), vocabulary=130560)
    assert last_block(image, "topk").depth == 40


def test_rope_is_sent_the_hosts_depth_even_where_the_device_falls_back():
    image = Image()
    table = rope.upload_table(image, range(32), rope_dim=128, theta=1e4)
    rope.stage(image, tensor(image, 1, 192), table, head_dim=192, position=0, prefetch=6)
    assert (last_block(image, "rope").depth, last_block(image, "rope").fetch_depth) == (4, 1)


def test_the_append_of_the_worked_example():
    image = Image()
    shape = {"heads": 4, "head_dim": 256, "capacity": 262144, "banks": [(17, 12), (18, 15)]}
    cache = kv_append.allocate_cache(image, "k", tile_format="bfp8", **shape)
    source = image.allocate("x", (64, 1024), "bf16", at=(3, 4), address=0x100000)
    kv_append.stage(image, source, cache, position=40, source_row=33, tokens=1)
    block = last_block(image, "kv-append")._replace(destination_address=0x2000000)
    text = "219 1 4 8 3 4 110000 0 1 4000 1211 F0C 2000000 4400000 28 0"
    assert Catalog()["kv-append"].to_words(block) == [int(word, 16) for word in text.split()]

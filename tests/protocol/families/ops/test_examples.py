import struct

import pytest

from tests.protocol.families.ops import examples as x
from tilewire.families import Catalog, attention, embedding, kv_append, reduce, topk
from tilewire.families.streaming import fit
from tilewire.layout import RefusedError

CATALOG = Catalog()


@pytest.mark.parametrize(("name", "block", "text"), x.EXAMPLES.values(), ids=x.EXAMPLES)
def test_examples_encode_strictly_and_decode_back(name, block, text):
    family, raw = CATALOG[name], struct.pack("<16I", *(int(word, 16) for word in text.split()))
    assert family.encode(block) == raw
    assert family.decode(raw) == block
    assert family.schema.build(family.schema.parse(raw)) == raw
    assert family.accepts_many(raw).all()


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("softmax", [0x00000002, 0x00010201, 0x00040102]),
        ("rms-norm", [0x01020101, 0, 0x00060001]),
        ("layer-norm", [0x00000001, 0x01020301, 0x000F0002]),
        ("router-normalise", [0x00010001, 0, 0x00040001]),
        ("l2-norm", [0x01020101, 0, 0x00040001]),
    ],
)
def test_the_five_reduce_programs(program, words):
    assert reduce.FAMILY.to_words(reduce.block(**reduce.PROGRAMS[program]))[13:] == words


def test_fit():
    assert [fit(48, 32), fit(48, 0), fit(97, 48), fit(4080, 48), fit(4, 9)] == [24, 1, 1, 48, 4]


def test_the_embedding_example_overlaps_its_table_once_the_format_is_known():
    """Its addresses are all 0, which upstream never looks at."""
    found = embedding.problems(x.EMBEDDING, build="bf16")
    assert [problem.name for problem in found] == ["source-apart-from-destination"]


def test_the_index_array_follows_the_wider_buffer():
    assert embedding.Build("bf16", embedding_tiles=48, head_tiles=4).index_address == 0x3E000


@pytest.mark.parametrize(
    ("module", "block", "build", "rule"),
    [
        (attention, x.CHUNK._replace(rows=1, positions=1, mask_address=64), None, "chunk-stands"),
        (topk, x.TOPK, "depth=48", "tiles-fill-buffer"),
        (topk, x.TOPK._replace(tile_count=4081), None, "tiles-come-in-pairs"),
        (topk, x.TOPK._replace(result_address=0x1000), None, "results-are-writable"),
        (attention, x.MERGE, "k8v4", "split-is-built"),
        (reduce, x.RMS, "bf16,scratch_pages=1", "chunk-fits-scratch"),
    ],
)
def test_what_upstreams_host_encodes_and_its_device_refuses(module, block, build, rule):
    with pytest.raises(RefusedError, match=rf"{rule}[a-z-]* \[device\]"):
        module.encode(block, build=build)


@pytest.mark.parametrize(
    ("name", "block", "build", "sizes"),
    [
        ("eltwise", x.MUL, "gate_narrow", {"a": 98304, "b": 196608, "output": 98304}),
        ("eltwise", x.MUL._replace(function=1), "render_widen", {"a": 98304, "output": 196608}),
        ("reduce", x.SOFTMAX, "fp32", {"input": 393216, "constants": 8192, "output": 393216}),
        ("reduce", x.RMS, "bf16", {"input": 327680, "constants": 162 * 2048, "output": 327680}),
        ("embedding", x.EMBEDDING, "bf16", {"source": 73448 * 3072, "destination": 98304}),
        (
            "kv-append",
            x.APPEND,
            "bf16",
            {"source": 65536, "destination": 0x8800000, "bank1": 0x8800000},
        ),
        ("rope", x.ROPE, None, {"input": 262144, "table": 16 * 2048, "output": 262144}),
        ("topk", x.TOPK, None, {"logits": 4080 * 2048}),
        ("sample", x.TOPK._replace(token_address=16), None, {"token": 16}),
        (
            "attention",
            x.ROWS,  # 89 live tiles are padded to 96
            "k8v4",
            {"q": 98304, "k": 768 * 1088, "v": 768 * 576, "constants": 66 * 2048}
            | {"mask": 2048, "output": 98304},
        ),
        ("attention", x.MERGE, None, {"q": 80 * 2048, "output": 98304}),
    ],
)
def test_operand_sizes(name, block, build, sizes):
    assert {r.name: r.size_bytes for r in CATALOG[name].regions(block, build=build)} == sizes


def test_each_bank_has_its_own_endpoint():
    places = [(r.x, r.y) for r in kv_append.FAMILY.regions(x.APPEND, build="bf16")]
    assert places == [(3, 4), (17, 12), (18, 15)]

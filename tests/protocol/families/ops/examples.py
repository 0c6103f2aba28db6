"""Worked examples of the eight op families: the fields by hand, and the words they must give."""

from tilewire.families import attention, eltwise, embedding, kv_append, reduce, rope, topk


def at(name, x, y, address):
    return {f"{name}_x": x, f"{name}_y": y, f"{name}_address": address}


def _reduce(program, **fields):
    places = at("input", 3, 4, 0x100000) | at("constant", 5, 6, 0x200000)
    return reduce.block(**reduce.PROGRAMS[program], **places, **_OUTPUT, **fields)


def _rope(table_address, **fields):
    places = at("input", 11, 12, 0x100000) | at("table", 21, 22, table_address)
    return rope.block(depth=2, **places, **at("output", 31, 32, 0x300000), **fields)


def _attention(q, k, v, output, **fields):
    places = at("q", 1, 2, q) | at("k", 3, 4, k) | at("v", 5, 6, v) | at("output", 9, 10, output)
    return attention.block(**places, **at("constant", 7, 8, 0x40000), **fields)


_OUTPUT = at("output", 7, 8, 0x300000)
_WIDE = {"dim_tiles": 8, "block_tiles": 16, "capacity_tiles": 8192}

# fmt: off
MUL = eltwise.block(
    function=eltwise.Function.MUL, tile_count=48, depth=24,
    **at("a", 3, 4, 0x100000), **at("b", 5, 6, 0x200000), **_OUTPUT)
SOFTMAX = _reduce("softmax", tile_count=96, tile_cols=48, depth=24)
RMS = _reduce(
    "rms-norm", tile_count=160, tile_cols=160, depth=16, chunk=16, stream=1, half_read=1,
    half_tile=1, member=1, members=2)
EMBEDDING = embedding.block(
    rows=4, group_tiles=48, source_row_stride=3072, source_row_limit=73448,
    destination_group_stride=98304)
APPEND = kv_append.block(
    banked=1, bank_groups=2, format=kv_append.Format.BFP8, rows=1, groups=4, group_tiles=8,
    **at("source", 3, 4, 0x100000 + 32 * 2048), source_row=1, source_group_stride=8 * 2048,
    **at("destination", 17 | 18 << 8, 12 | 15 << 8, 0x2000000),
    destination_group_stride=262144 // 32 * 8 * 1088, destination_row=40)
ROPE = _rope(0x200000 + 2 * 8 * 2048, tile_count=128, head_tiles=4, rot_tiles=4, heads=16)
PARTIAL_ROPE = _rope(0x200000 + 4 * 2048, tile_count=32, head_tiles=8, rot_tiles=2, heads=4)
TOPK = topk.block(
    tile_count=4080, select_count=40, depth=48, rows=1, **at("logits", 17, 12, 0x1000),
    result_address=0x40000, state_address=0x41000)
DECODE = _attention(
    0x10000, 0x20000, 0x30000, 0x50000, q_rows=8, query_row=7, dim_tiles=4, kv_positions=1000,
    block_tiles=8, capacity_tiles=4096)
ROWS = _attention(
    0x10400, 0x20800, 0x30C00, 0x51400, rows=1, q_rows=6, query_row=5, positions=3,
    kv_positions=2821, mask_address=0x3A800, **_WIDE)
CHUNK = _attention(
    0x10600, 0x20C00, 0x31200, 0x51E00, chunk=1, q_rows=7, kv_positions=2055, **_WIDE)
MERGE = attention.block(
    merge=1, rows=1, q_rows=6, positions=2, kv_positions=8, **_WIDE,
    **at("q", 11, 12, 0x60000), **at("output", 9, 10, 0x50000))

_PLACES = "3 4 100000 5 6 200000 7 8 300000"
EXAMPLES = {
    "mul": ("eltwise", MUL, f"4 30 0 18 {_PLACES} 0 0 0"),
    "mul-row0": ("eltwise", MUL._replace(row0=1), f"4 30 1 18 {_PLACES} 0 0 0"),
    "softmax": ("reduce", SOFTMAX, f"0 60 30 18 {_PLACES} 2 10201 40102"),
    "rms-norm": ("reduce", RMS, f"310 A0 A0 800010 {_PLACES} 1020101 0 21060001"),
    "embedding": ("embedding", EMBEDDING, "4 4 1 30 0 0 0 C00 0 0 0 0 0 18000 0 11EE8"),
    "kv-append": (
        "kv-append", APPEND, "219 1 4 8 3 4 110000 0 1 4000 1211 F0C 2000000 4400000 28 0"),
    "rope": ("rope", ROPE, "80 4 4 10 2 B C 100000 15 16 208000 1F 20 300000 0 0"),
    "partial-rope": ("rope", PARTIAL_ROPE, "20 8 2 4 2 B C 100000 15 16 202000 1F 20 300000 0 0"),
    "topk": ("topk", TOPK, "FF0 0 28 30 11 C 1000 40000 41000 0 0 0 0 0 0 0"),
    "sample": ("sample", TOPK, "FF0 0 28 30 11 C 1000 40000 41000 0 0 0 0 0 0 0"),
    "decode": (
        "attention", DECODE,
        "708 4 3E8 8 1000 0 20001 10000 40003 20000 60005 30000 80007 40000 A0009 50000"),
    "rows": (
        "attention", ROWS,
        "3020506 8 B05 10 2000 3A800 20001 10400 40003 20800 60005 30C00 80007 40000 A0009 51400"),
    "chunk": (
        "attention", CHUNK,
        "10007 8 807 10 2000 0 20001 10600 40003 20C00 60005 31200 80007 40000 A0009 51E00"),
    "merge": ("attention", MERGE, "20A0006 8 8 10 2000 0 C000B 60000 0 0 0 0 0 0 A0009 50000"),
}
# fmt: on

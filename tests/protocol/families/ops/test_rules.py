"""Each rule of the op families, with a block just inside it and one just outside."""

import re

import pytest

from tests.protocol.families.ops import examples as x
from tilewire.families import Catalog
from tilewire.layout import RefusedError

CATALOG = Catalog()
TABLE = x.EMBEDDING._replace(destination_x=1)
FLAT = x.APPEND._replace(banked=0, bank_groups=0, destination_x=17, destination_y=12)
NORM = x.RMS._replace(member=0, members=0)
BASES = vars(x) | {"TABLE": TABLE, "FLAT": FLAT, "NORM": NORM}

# Columns: level, rule, base block, changes. `a=1|2` is 1 where the rule holds and 2 where it is
# broken. Settings after `@` are the build's.
ELTWISE = """
device has-tiles MUL tile_count=1|0
device depth-fits-buffers MUL @depth=12|16
device depth-fits-buffers MUL depth=7|6 @depth=1
host function-is-known MUL function=1|0
host function-is-known MUL function=6|7
host fetch-fits-arena MUL tile_count=330|331 depth=330|331
hazard tiles-fit-a-bank MUL tile_count=0x1FE000|0x1FE001
hazard widening-is-not-in-place MUL output_x=3 output_y=4 output_address=0x100000
  @eltwise|render_widen
hazard no-timing-probe MUL probe_barrier=1 probe_no_read=0|1
hazard no-timing-probe MUL probe_no_write=0|1
hazard no-timing-probe MUL probe_no_compute=0|1
hazard b-aligned MUL b_address=1 function=2|3
hazard a-apart-from-output MUL output_x=3 output_y=4 output_address=0x118000|0x117FC0 @eltwise
"""
REDUCE = """
device one-or-two-passes NORM pass_count=1|0
device one-or-two-passes SOFTMAX source=0 pass_count=2|3
device chain-is-known SOFTMAX scale=1|0
device chain-is-known SOFTMAX unknown_steps=0|1
device source-is-known SOFTMAX source=1|2
device pools-are-known SOFTMAX pool0=1|0
device pools-are-known SOFTMAX pool1=2|3
device maps-are-known SOFTMAX map1=3|4
device maps-are-known SOFTMAX map0=1|4
device verbs-are-known SOFTMAX verb0=2|3
device verbs-are-known SOFTMAX verb1=2|3
device epsilon-needs-sum SOFTMAX add_eps0=1 pool0=1|2
device epsilon-needs-sum SOFTMAX add_eps1=7 pool1=1|2
device first-map-subtracts-nothing SOFTMAX map0=1|2
device has-tiles SOFTMAX tile_cols=1|0
device has-tiles SOFTMAX tile_count=48|0
device rows-are-whole SOFTMAX tile_count=144|143
device chunk-fits-scratch RMS @scratch_pages=16|15
device depth-fits-buffer SOFTMAX @tile_cols=60 input_rows=2|1
device gamma-fits-buffer RMS @tile_cols=160 gamma=1|0
device gamma-fits-buffer RMS members=2|0 member=0 @tile_cols=240 gamma=1
device beta-fits-buffer NORM beta=1 @tile_cols=160 beta=1|0
host row-fits-arena SOFTMAX tile_cols=325|326 tile_count=325|326
host row-fits-arena NORM tile_cols=217|218 tile_count=217|218
host row-fits-arena NORM beta=1 tile_cols=163|164 tile_count=163|164
host row-fits-arena-in-format SOFTMAX tile_cols=160|161 tile_count=160|161 @fp32
host row-fits-arena-in-format NORM tile_cols=107|108 tile_count=107|108 @fp32
host row-fits-arena-in-format NORM beta=1 tile_cols=80|81 tile_count=80|81 @fp32
hazard row-fits-buffers SOFTMAX @tile_cols=48|24
hazard tiles-fit-a-bank SOFTMAX tile_cols=1 tile_count=0x1FE000|0x1FE001
hazard mid-was-written SOFTMAX map1=1|0
hazard second-pass-is-counted NORM pool1=0|1
hazard slice-is-in-force RMS members=5|3
hazard slice-is-in-force RMS member=1|2
hazard slice-is-not-in-place NORM output_x=3 output_y=4 output_address=0x100000 members=1|2
hazard no-fault-injection RMS red_face0=0|1
hazard no-timing-probe RMS probe_no_read=0|1
"""
MEMORY = """
device rows-fit-a-tile TABLE rows=1|0
device rows-fit-a-tile TABLE rows=32|33
device has-tiles TABLE groups=1|0
device has-tiles TABLE group_tiles=1|0
device destination-rows-share-a-band TABLE destination_row=28|29
device source-rows-share-a-band FLAT rows=2 source_row=30|31
device source-rows-share-a-band FLAT source_row=31|0xFFFFFFFF
device rows-are-in-table TABLE source_row_limit=1|0
device rows-are-in-table TABLE gather=0 source_row=73444|73445
device table-is-aligned TABLE source_address=64|32
device table-is-aligned TABLE source_row_stride=3136|3104
device table-is-aligned TABLE source_group_stride=32 groups=1|2
device row-addresses-fit TABLE gather=0 source_row_stride=0x55555540|0x55555580
device format-is-known FLAT format=2|3
device destination-holds-rows TABLE destination_group_stride=98304|98303
device destination-holds-rows FLAT destination_row=262143|262144
device destination-holds-rows-in-format TABLE source_row_stride=6144 @bf16|fp32
device banks-hold-groups APPEND bank_groups=2|0
host stride-covers-row TABLE source_row_stride=3072|3008
host stride-covers-row-in-format TABLE destination_group_stride=196608 @bf16|fp32
host source-aligned FLAT source_address=64|32
host block-float-needs-bf16 FLAT @bf16|fp32
host banks-are-equal APPEND groups=4|3
host region-fits-32-bits APPEND destination_address=0xEEFFFFC0|0xEF000000
hazard groups-are-aligned FLAT source_group_stride=0x4040|0x4020
hazard gather-needs-table FLAT gather=0|1
hazard bank-groups-need-banks FLAT bank_groups=0|2
hazard destination-apart-from-bank1 APPEND destination_x=0x1111 destination_y=0xF0C|0xC0C
"""
ROPE = """
device has-tiles ROPE tile_count=4|0
device has-tiles ROPE head_tiles=4|0
device has-tiles ROPE rot_tiles=2|0
device has-tiles ROPE heads=1|0
device rotation-fits-head ROPE rot_tiles=4|6
device halves-are-whole-tiles ROPE rot_tiles=2|3
device heads-are-whole ROPE tile_count=124|126
device depth-fits-buffers ROPE depth=4 @depth=2|3
device depth-fits-buffers ROPE depth=4 tile_count=96 head_tiles=6|4 @depth=1
hazard input-apart-from-output ROPE output_x=11 output_y=12 output_address=0x140000|0x100000
"""
SELECTING = """
{level} has-tiles TOPK tile_count=2|0
{level} selection-fits-result TOPK select_count=1|0
{level} selection-fits-result TOPK select_count=64|65
{level} four-rows-at-most TOPK rows=4|5
{level} rows-fit-a-tile TOPK row=31|32
{level} rows-fit-a-tile TOPK rows=3 row=29|30
{level} tail-needs-one-row TOPK tail_stats=1 tail_bins=1 rows=1|2
host tail-has-bins TOPK tail_stats=1 tail_bins=1|0
host tail-has-bins TOPK tail_stats=1 tail_bins=32|33
"""
TOPK = """
device tiles-come-in-pairs TOPK tile_count=4082|4081
device depth-fits-buffer TOPK @depth=24|40
device tiles-fill-buffer TOPK depth=40|48 @depth=40|48
device results-are-writable TOPK result_address=37120|37116
device results-are-writable TOPK result_address=0x40004|0x40002
device helper-is-writable TOPK helper_address=4 drain_only=1|0
host has-state TOPK state_address=4|0
host token-slot-is-aligned TOPK token_address=16|8
hazard l1-areas-are-apart TOPK state_address=0x40330 rows=1|2
hazard l1-areas-are-apart TOPK state_address=0x50000 helper_address=0x40330|0x4032C
hazard l1-areas-spare-queue TOPK result_address=0x16FCD0|0x16FCD4
hazard no-fault-injection TOPK red_drop_helper=0|1
"""
SAMPLE = """
device token-slot-is-aligned TOPK token_address=16|8
device sent-result-is-aligned TOPK result_address=0x40004 token_address=0|16
device result-is-writable TOPK result_address=37120|37116
device state-is-writable TOPK state_address=37120|0
device state-is-writable TOPK state_address=0x41004|0x17FAB4
hazard result-apart-from-state TOPK state_address=0x40330|0x4032C
hazard records-spare-queue TOPK state_address=0x16FAB0|0x17FAB0
"""
ATTENTION = """
device queries-fit-a-tile DECODE q_rows=1|0
device queries-fit-a-tile DECODE q_rows=32|33
device query-row-is-in-tile DECODE query_row=31|32
device has-tiles DECODE dim_tiles=1|0
device flags-are-known DECODE unknown_flags=0|1
device split-is-built DECODE partial=1 @k8v4_split|k8v4
device chunk-stands-alone CHUNK partial=0|1
device chunk-stands-alone CHUNK rows=0|1 positions=1 mask_address=0|64
device merge-is-final MERGE partial=0|1
device merge-is-final MERGE rows=0 positions=0 chunk=0|1
device merge-has-partials MERGE kv_positions=1|0
device merge-has-partials MERGE kv_positions=64|65
device has-positions DECODE kv_positions=1|0
device has-positions DECODE block_tiles=1|0
device padding-fits-cache DECODE capacity_tiles=32|31
device padding-fits-cache DECODE capacity_tiles=47 kv_positions=1024|1025
device padding-fits-cache DECODE kv_positions=131072|0xFFFFFFE0
device chunk-starts-at-row-0 CHUNK query_row=0|1
device chunk-starts-a-tile CHUNK kv_positions=7|6
device chunk-starts-a-tile CHUNK kv_positions=39|40
device rows-have-positions ROWS positions=1|0
device rows-fit-a-tile ROWS positions=3 q_rows=10|11
device rows-end-in-tile ROWS query_row=29|30
device rows-share-last-tile ROWS kv_positions=3|2
device rows-share-last-tile ROWS kv_positions=2819|2818
device head-fits-buffers DECODE @dim_tiles=4|3
device head-fits-buffers MERGE @dim_tiles=16|12
device blocks-fill-buffers DECODE @dim_tiles=4 block_tiles=4|2
device blocks-fill-buffers DECODE @dim_tiles=4 block_tiles=16|32
device queries-fit-buffer DECODE @dim_tiles=4 q_rows=8|7
host merge-has-block-tiles MERGE block_tiles=1|0
host rows-have-mask ROWS mask_address=64|0
host block-fits-arena DECODE dim_tiles=1 block_tiles=1173|1174
hazard cache-fits-a-bank DECODE capacity_tiles=0xFFFFFFFF kv_positions=0x3000000|0x4000000
hazard positions-need-rows DECODE positions=1|2
hazard positions-need-rows DECODE mask_address=0|64
"""
TABLES = {
    "eltwise": ELTWISE,
    "reduce": REDUCE,
    "embedding": MEMORY + "device row-fits-buffer TABLE @embedding_tiles=24|36 head_tiles=1",
    "kv-append": MEMORY + "device row-fits-buffer FLAT @head_tiles=4|6 embedding_tiles=1",
    "rope": ROPE,
    "topk": SELECTING.format(level="device") + TOPK,
    "sample": SELECTING.format(level="host") + SAMPLE,
    "attention": ATTENTION,
}
CASES = [
    (name, line)
    for name, table in TABLES.items()
    for line in table.replace("\n  ", " ").splitlines()
    if line
]
# These break other rules too, after the one that is named.
ENTANGLED = [
    (
        "attention",
        x.DECODE,
        "capacity_tiles=0xFFFFFFFF kv_positions=0xFFFFFFE1",
        "rounding-does-not-wrap",
    ),
    ("reduce", x.SOFTMAX, "chunk=0x31 red_face0=1 unused_schedule=0x9CA49", "is-not-norm-role"),
    ("kv-append", x.APPEND, "bank_groups=1 groups=5", "banks-hold-groups"),
    ("kv-append", FLAT, "destination_address=0xF3400000", "destination-offsets-fit"),
    ("embedding", FLAT, "destination_address=0xF3400000", "destination-offsets-fit"),
]


def changed(block, changes):
    return block._replace(**{k: int(v, 0) for k, v in re.findall(r"(\w+)=(\w+)", changes)})


@pytest.mark.parametrize(("name", "line"), CASES)
def test_both_sides_of_a_rule(name, line):
    family = CATALOG[name]
    level, rule, base, changes = line.split(maxsplit=3)
    for side, expected in ((r"\1", []), (r"\2", [(rule, level)])):
        fields, _, build = re.sub(r"(\w+)\|(\w+)", side, changes).partition("@")
        block, build = changed(BASES[base], fields), ",".join(build.split()) or None
        assert [(p.name, p.level) for p in family.problems(block, build=build)] == expected
    with pytest.raises(RefusedError, match=rule):
        family.encode(block, build=build)


@pytest.mark.parametrize(("name", "block", "changes", "rule"), ENTANGLED)
def test_rules_that_break_with_others(name, block, changes, rule):
    assert CATALOG[name].problems(block) == []
    assert CATALOG[name].problems(changed(block, changes))[0].name == rule


@pytest.mark.parametrize("name", TABLES)
def test_no_rule_lacks_a_case(name):
    derived = re.compile(r"-zero$|-aligned$|-in-bank$|-apart-from-|^endpoints-")
    tested = {line.split()[1] for family, line in CASES if family == name}
    tested |= {rule for family, *_, rule in ENTANGLED if family == name}
    own = {
        rule.name
        for rule in CATALOG[name].rules
        if rule.level != "hazard" or not derived.search(rule.name)
    }
    assert own - tested == set()

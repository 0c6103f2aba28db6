"""The decode family's words, against upstream's fixture and its literals."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilewire import InputError
from tilewire.families import Catalog, gdn, gdnc
from tilewire.layout import RefusedError

COMMON = dict(  # noqa: C408
    state_tiles=4, v_heads=32, k_heads=16,
    activation_x=1, activation_y=2, input_address=0x100000, output_address=0x200000,
    constant_x=3, constant_y=4, state_x=5, state_y=6,
)  # fmt: skip
CONV = {
    "conv_tile_cols": 256,
    "conv_taps": 4,
    "weight_address": 0x500000,
    "state_address": 0x600000,
}
DELTA = {"gate_address": 0x300000, "state_address": 0x400000}


def conv(**fields):
    return gdn.conv(**COMMON | CONV | fields)


def delta(**fields):
    return gdn.delta(**COMMON | DELTA | fields)


def words(raw):
    return " ".join(f"{word:x}" for word in struct.unpack("<16I", raw))


BF16 = {"conv_strip": 1, "bf16_input": 1, "bf16_x": 7, "bf16_y": 8, "input_address": 0xA00000}
EXAMPLES = [
    (delta(), "10200402 0 0 20001 100000 200000 40003 0 300000 60005 0 400000 3db504f3 1000 0 280"),
    (
        conv(),
        "10200401 100 2000004 20001 100000 200000 40003 500000 0 60005 600000 0 3db504f3 1000 0 "
        "400",
    ),
    (
        conv(conv_tile_cols=320, first_col=300, col_count=20),
        "10200401 10140 2142c04 20001 100000 200000 40003 500000 0 60005 600000 0 3db504f3 1000 0 "
        "500",
    ),
    (
        delta(head_first=8, head_count=8, row=2, row_count=3),
        "10200402 0 80800 20001 100000 200000 40003 0 300000 60005 0 400000 3db504f3 1000 620000 "
        "1e0",
    ),
    (
        conv(conv_strip=1, batch_rows=4),
        "10200401 100 2000004 20001 100000 200000 40003 500000 0 60005 600000 0 3db504f3 1000 1020 "
        "400",
    ),
    (
        conv(row=5, state_out_address=0x900000, **BF16),
        "10200401 100 2000004 20001 a00000 200000 40003 500000 80007 60005 600000 900000 3db504f3 "
        "1000 80500a0 400",
    ),
]


@pytest.mark.parametrize(("block", "expected"), EXAMPLES)
def test_worked_examples(block, expected):
    raw = gdn.encode(block, strict=False)
    assert words(raw) == expected
    assert gdn.decode(raw) == block
    assert gdn.schema.build(gdn.schema.parse(raw)) == raw
    found = gdn.problems(block, build="ornith")
    # Upstream's fixture never runs, and leaves 1 MiB for this example's 1.25 MiB of input.
    wide = isinstance(block, gdn.Conv) and block.conv_tile_cols == 320
    assert [problem.name for problem in found] == (["input-apart-from-output"] if wide else [])


def test_extension_example():
    block = delta(head_first=8, head_count=8, row=2, row_count=3)
    targets = (0x1000000, 0x1200000, 0x1400000)
    raw = gdn.encode_extension(block, targets)
    assert words(raw) == "1000000 1200000 1400000" + " 0" * 13
    assert gdn.decode_extension(block, raw) == targets


@pytest.mark.parametrize(
    ("rows", "targets", "cause"),
    [
        (1, [64], "one row has no extension"),
        (3, [64, 128], "3 rows.*got 2"),
        (2, [64, 100], "row 1, 0x64, is not a multiple of 64"),
        (2, [64, 0xFEFFFFC0], "target of row 1 = .* is outside"),
    ],
)
def test_bad_extension(rows, targets, cause):
    with pytest.raises(InputError, match=cause):
        gdn.encode_extension(delta(row_count=rows), targets)


def test_the_split_slice_is_one_value():
    block = conv(conv_tile_cols=1000, first_col=0x123, col_count=0x204)
    assert (block.first_col_high, block.first_col_low) == (1, 0x23)
    assert (block.first_col, block.col_count, block.owned_cols) == (0x123, 0x204, 0x204)
    assert Catalog()["gdn"].make({"phase": 1, "col_count": 300}).col_count_high == 1
    with pytest.raises(InputError, match=r"first_col = 65536 is outside 0\.\.65535"):
        conv(first_col=65536)
    with pytest.raises(InputError, match="not both"):
        conv(first_col=1, first_col_high=1)
    with pytest.raises(InputError, match="unknown gdn Delta field 'first_col'"):
        delta(first_col=1)


def test_one_row_is_spelt_zero():
    assert gdn.encode(delta(row_count=1)) == gdn.encode(delta())


@given(st.binary(min_size=64, max_size=64), st.integers(0, 3))
def test_any_bytes_survive(raw, phase):
    raw = bytes([phase]) + raw[1:]
    assert gdn.encode(gdn.decode(raw), strict=False) == raw


def test_scale_is_rounded_twice_in_fp32():
    for tiles in range(1, 9):
        expected = np.float32(1) / np.sqrt(np.float32(32 * tiles))
        assert gdn.addresses.scale_bits(tiles) == expected.view(np.uint32)


def test_ornith_buffers():
    pages = gdn.FAMILY.builds["ornith"].pages
    assert list(pages.values()) == [4, 12, 16, 56, 13, 2, 2, 8, 8, 16, 10]


STRIP = {"conv_strip": 1}
FAR = {"output_address": 0x10000000}
# Each case: the rule, its level, how to build, what it refuses, and the nearest that it accepts.
EDGES = [
    ("state-tiles-in-range", "device", conv, {"state_tiles": 9}, {"state_tiles": 8}),
    ("state-tiles-in-range", "device", delta, {"state_tiles": 0}, {"state_tiles": 1}),
    ("has-heads", "device", conv, {"v_heads": 0}, {"v_heads": 16}),
    ("has-heads", "device", delta, {"k_heads": 0}, {"k_heads": 1}),
    ("key-heads-divide", "device", conv, {"v_heads": 24}, {"v_heads": 48}),
    ("slice-within-heads", "device", delta,
     {"head_first": 25, "head_count": 8}, {"head_first": 24, "head_count": 8}),
    ("row-count-in-range", "device", delta, {"row_count": 17}, {"row_count": 16}),
    ("rows-within-tile", "device", delta, {"row": 31, "row_count": 2}, {"row": 30, "row_count": 2}),
    ("has-columns", "device", conv, {"conv_tile_cols": 0}, {"conv_tile_cols": 1}),
    ("slice-within-columns", "device", conv,
     {"first_col": 253, "col_count": 4}, {"first_col": 252, "col_count": 4}),
    ("slice-within-columns", "device", conv, {"first_col": 1}, {}),
    ("taps-in-range", "device", conv, {"conv_taps": 1}, {"conv_taps": 2}),
    ("taps-in-range", "device", conv, {"conv_taps": 9}, {"conv_taps": 8}),
    ("tile-count-covers-state", "device", conv, {"tile_count": 767}, {"tile_count": 768}),
    ("tile-count-covers-state", "device", delta, {"tile_count": 511}, {"tile_count": 512}),
    ("tiles-are-fp32", "device", delta, {"tile_bytes": 2048}, {}),
    ("rows-can-be-carried", "device", delta,
     {"state_tiles": 5, "row_count": 2} | FAR, {"state_tiles": 5} | FAR),
    ("gates-fit-one-page", "device", delta,
     {"v_heads": 48, "row_count": 11} | FAR, {"v_heads": 48, "row_count": 10} | FAR),
    ("rows-need-strip", "device", conv, {"row": 1}, {"row": 1} | STRIP),
    ("rows-need-strip", "device", conv, {"row_count": 2}, {"row_count": 2} | STRIP),
    ("rows-need-strip", "device", conv, {"batch_rows": 2}, {"batch_rows": 2} | STRIP),
    ("rows-need-strip", "device", conv, BF16 | {"conv_strip": 0}, BF16),
    ("batch-is-conv", "device", delta, {"batch_rows": 2}, {"row_count": 2}),
    ("batch-is-one-pass", "device", conv,
     {"batch_rows": 2, "row_count": 2} | STRIP, {"batch_rows": 2, "row_count": 1} | STRIP),
    ("batch-is-fp32", "device", conv, {"batch_rows": 2} | BF16, {"row_count": 2} | BF16),
    ("batch-within-upper-faces", "device", conv,
     {"batch_rows": 4, "row": 13} | STRIP, {"batch_rows": 4, "row": 12} | STRIP),
    ("depth-is-declared", "host", conv, {"conv_depth": 0}, {"conv_depth": 255}),
    ("whole-starts-at-zero", "host", delta, {"head_first": 1}, {"head_first": 1, "head_count": 1}),
    ("slice-is-granular", "host", conv, {"col_count": 18}, {"col_count": 20}),
    ("conv-has-no-delta-flags", "host", conv, {"table": 1}, {}),
    ("conv-has-no-delta-flags", "host", conv, {"state_round": 1}, {}),
    ("conv-has-no-delta-flags", "host", conv, {"decay_swap": 1}, {}),
    ("delta-input-is-fp32", "host", delta,
     {"bf16_input": 1}, {"table": 1, "state_round": 1, "decay_swap": 1}),
    ("batch-has-several-rows", "host", conv, {"batch_rows": 1} | STRIP, {"batch_rows": 2} | STRIP),
    ("state-target-is-used", "hazard", delta,
     {"state_out_address": 0x800000, "state_out": 0}, {"state_out_address": 0x800000}),
    ("bf16-bank-is-used", "hazard", conv, BF16 | {"bf16_input": 0}, BF16),
    ("scale-matches-width", "hazard", delta, {"scale_bits": 0}, {"scale_bits": 0x3DB504F3}),
    ("no-deliberate-fault", "hazard", delta, {"red_no_copy": 1}, {"noc_replicate": 1}),
    ("no-deliberate-fault", "hazard", conv, {"red_strip_half": 1}, {}),
    ("no-deliberate-fault", "hazard", conv, {"red_rows_row0": 1}, {}),
    ("state-apart-from-state-out", "hazard", delta,
     {"state_out_address": 0x5FFFC0}, {"state_out_address": 0x600000}),
    ("unknown-bit-8-zero", "hazard", delta, {"unknown_bit_8": 1}, {}),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "level", "make", "refused", "accepted"), EDGES)
def test_both_sides_of_a_rule(rule, level, make, refused, accepted):
    gdn.encode(make(**accepted))
    with pytest.raises(RefusedError) as caught:
        gdn.encode(make(**refused))
    assert [(p.name, p.level) for p in caught.value.problems] == [(rule, level)]


BUILD_EDGES = [
    ("depth-matches-build", conv(), "ornith,conv_depth=1", "ornith"),
    ("conv-fits-buffers", conv(conv_taps=5), "ornith", "ornith,conv_taps=5"),
    # Four columns are taken two at a time at depth 3, and 84 weight pages hold no whole eights.
    ("conv-fits-buffers", conv(conv_tile_cols=4, conv_depth=3),
     "ornith,conv_depth=3", "ornith,conv_depth=3,state_tiles=1"),
    ("delta-fits-buffers", delta(state_tiles=3), "ornith", "ornith,state_tiles=3"),
    ("rows-fit-buffers", delta(row_count=2), "conv_taps=7,state_tiles=8",
     "conv_taps=7,state_tiles=4"),
    ("buffers-fit-arena", delta(), "ornith,conv_depth=21", "ornith,conv_depth=14"),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "block", "refusing", "accepting"), BUILD_EDGES)
def test_both_sides_of_a_rule_on_the_build(rule, block, refusing, accepting):
    assert [problem.name for problem in gdn.problems(block, build=refusing)] == [rule]
    assert gdn.problems(block, build=accepting) == []
    assert rule in [skipped.name for skipped in gdn.FAMILY.unevaluated(block)]


def test_an_unknown_phase_is_refused():
    assert [problem.name for problem in gdn.problems(gdn.decode(bytes(64)))] == ["phase-is-known"]


def test_the_granule_is_what_the_rule_asks_for():
    assert gdn.slice_granule(conv_taps=4, state_tiles=4, conv_depth=2) == 4
    for taps, tiles, depth in np.ndindex(7, 8, 3):
        shape = {"conv_taps": taps + 2, "state_tiles": tiles + 1, "conv_depth": depth + 1}
        block = conv(**shape)
        legal = [n for n in range(1, 25) if not gdn.problems(block._replace(col_count_low=n))]
        granule = gdn.slice_granule(**shape)
        assert legal == list(range(granule, 25, granule))


def test_gdnc_checks_the_depth_that_its_columns_allow():
    """At depth 5 the 15 input pages hold whole blocks of 1 or 5 columns, but not of 4."""
    build = gdnc.Build(conv_depth=5, conv_taps=4, state_tiles=1)
    for columns, refused in ((7, False), (4, True), (5, False)):
        block = gdnc.conv(chunk_rows=8, conv_taps=4, conv_tile_cols=columns, conv_depth=5)
        names = [problem.name for problem in gdnc.problems(block, build=build)]
        assert ("columns-fit-buffers" in names) == refused

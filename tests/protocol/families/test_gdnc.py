import pickle

import numpy as np
import pytest

from tests.families import broken, words
from tilewire import InputError
from tilewire.families import gdnc
from tilewire.families.gdnc import later
from tilewire.layout import Level, RefusedError

# Upstream's Ornith fixture.
COMMON = {
    "chunk_rows": 32,
    "conv_taps": 4,
    "state_tiles": 4,
    "activation_x": 1,
    "input_address": 0x10000000,
    "output_address": 0x10200000,
    "constant_x": 2,
    "constant_address": 0x20000000,
    "state_x": 3,
    "state_address": 0x30000000,
}
HEADS = {"v_heads": 32, "k_heads": 16, "gate_address": 0x20800000}
PLACES = "1 10000000 10200000 2 20000000 3 30000000 1000"


def conv(**fields):
    return gdnc.conv(**COMMON | {"conv_tile_cols": 256} | fields)


def delta(**fields):
    return gdnc.delta(**COMMON | HEADS | fields)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (conv(), f"4042001 100 0 {PLACES} 1 200 0 0 0"),
        (conv(first_col=192, col_count=64), f"4042001 100 4000c0 {PLACES} 1 80 0 0 0"),
        (delta(), f"4042002 100020 0 {PLACES} 0 280 20800000 0 0"),
        (delta(chunk_rows=16, first_row=16), f"4041002 100020 0 {PLACES} 0 280 20800000 10 0"),
        (
            delta(chunk_rows=4, first_row=16, head_first=8, head_count=8, compact=1, serialize=1),
            f"4040402 100020 80008 {PLACES} 300 a0 20800000 10 0",
        ),
    ],
)
def test_worked_examples(block, expected):
    raw = np.array(words(expected), "<u4").tobytes()
    assert gdnc.encode(block) == gdnc.encode(block, build="ornith") == raw
    assert gdnc.decode(raw) == block
    assert later.decode(raw)[:3] == block[:3]
    assert later.encode(later.decode(raw)) == raw


def test_table_is_unknown_when_pinned_and_named_later():
    expected = words(f"4041002 100020 0 {PLACES} 400 280 20800000 10 3ff")
    block = delta(chunk_rows=16, first_row=16, unknown_flags=1, reserved=1023)
    assert gdnc.FAMILY.to_words(block) == expected
    assert broken(gdnc, block) == ["unknown-flags-zero", "reserved-zero"]
    named = later.FAMILY.from_words(expected)
    assert (named.table, named.state_round, named.band, broken(later, named)) == (1, 0, 1023, [])
    assert broken(later, named._replace(table=0)) == ["band-needs-table"]


@pytest.mark.parametrize(
    ("rule", "level", "accepted", "refused"),
    [
        ("chunk-rows-in-range", "header", delta(chunk_rows=1), delta(chunk_rows=0)),
        ("chunk-rows-in-range", "header", conv(chunk_rows=32), conv(chunk_rows=33)),
        ("tile-count-matches", "header", delta(tile_count=640), delta(tile_count=641)),
        ("conv-starts-at-row-zero", "header", conv(), conv(first_row=16)),
        ("taps-in-range", "header", conv(conv_taps=2), conv(conv_taps=1)),
        ("taps-in-range", "header", conv(conv_taps=8), conv(conv_taps=9)),
        ("chunk-refills-window", "header", conv(chunk_rows=3), conv(chunk_rows=2)),
        ("has-columns", "header", conv(conv_tile_cols=1), conv(conv_tile_cols=0)),
        ("slice-within-columns", "header", conv(col_count=256), conv(first_col=1, col_count=256)),
        ("state-tiles-in-range", "header", delta(state_tiles=8), delta(state_tiles=9, k_heads=1)),
        ("has-heads", "header", delta(k_heads=1), delta(k_heads=0)),
        ("key-heads-divide", "header", delta(k_heads=32), delta(k_heads=31)),
        ("slice-within-heads", "header", delta(head_count=32), delta(head_count=33)),
        ("first-row-on-face", "header", delta(chunk_rows=4), delta(chunk_rows=4, first_row=8)),
        (
            "rows-within-tile",
            "header",
            delta(chunk_rows=16, first_row=16),
            delta(chunk_rows=17, first_row=16),
        ),
        ("tiles-are-fp32", "device", conv(), conv(tile_bytes=2048)),
        ("depth-is-declared", "host", conv(conv_depth=255), conv(conv_depth=0)),
        ("whole-starts-at-zero", "host", delta(head_first=1, head_count=1), delta(head_first=1)),
        ("gates-are-given", "host", delta(gate_address=64), delta(gate_address=0)),
        (
            "rows-do-not-wrap",
            "hazard",
            delta(chunk_rows=16),
            delta(chunk_rows=16, first_row=0xFFFFFFF0),
        ),
        ("endpoints-fit-noc", "hazard", conv(state_y=63), conv(state_y=64)),
        ("state-aligned", "hazard", conv(state_address=64), conv(state_address=32)),
        (
            "state-in-bank",
            "hazard",
            delta(state_address=0xFF000000 - 512 * 4096),
            delta(state_address=0xFF000040 - 512 * 4096),
        ),
        (
            "input-apart-from-output",
            "hazard",
            conv(output_address=0x10100000),
            conv(output_address=0x100FFFC0),
        ),
    ],
)
def test_both_sides_of_each_rule(rule, level, accepted, refused):
    assert gdnc.problems(accepted) == []
    assert [(p.name, p.level) for p in gdnc.problems(refused)] == [(rule, level)]
    assert gdnc.accepts_many(gdnc.encode(refused, strict=False))[0] == (level != "header")


def test_two_to_the_31_columns_pass_the_header_only():
    block = conv(conv_tile_cols=2**31)
    assert block.tile_count == 0
    assert gdnc.accepts_many(gdnc.encode(block, strict=False)).all()
    assert {p.level for p in gdnc.problems(block)} == {Level.HAZARD}
    assert "tile-count-does-not-wrap" in broken(gdnc, block)


def test_rules_of_the_build_wait_for_as_much_of_it_as_they_read():
    def waiting(build):
        return [rule.name for rule in gdnc.FAMILY.unevaluated(conv(), build=build)]

    of_placement = ["conv-fits-buffers", "columns-fit-buffers", "buffers-fit-arena"]
    assert waiting(None) == ["depth-matches-build", *of_placement]
    assert waiting("conv_depth=2") == of_placement
    assert waiting("ornith") == []
    assert broken(gdnc, conv(), build="conv_depth=2") == ["depth-matches-build"]
    assert broken(gdnc, conv(conv_taps=3), build="ornith") == ["conv-fits-buffers"]
    assert broken(gdnc, delta(state_tiles=3), build="ornith") == ["delta-fits-buffers"]
    assert broken(gdnc, conv(), build="ornith,state_tiles=8") == ["buffers-fit-arena"]


def test_buffer_placement_gives_upstreams_pages():
    assert list(gdnc.Build(1, 4, 4).pages.values()) == [24, 32, 8, 20, 16, 36, 1, 2, 24, 8]
    assert gdnc.Build(1, 4, 8).total_pages == 335


def test_a_zero_count_means_all_whatever_the_first():
    assert (delta(head_first=5).first_owned_head, delta(head_first=5).owned_heads) == (0, 32)
    assert (conv(first_col=5, col_count=2).first_owned_col, conv().owned_cols) == (5, 256)


def test_errors_name_the_cause():
    with pytest.raises(InputError, match="'chunk_row'; did you mean 'chunk_rows'"):
        delta(chunk_row=1)
    with pytest.raises(InputError, match="phase = 2 would not decode as Conv"):
        gdnc.encode(conv()._replace(phase=2), strict=False)
    with pytest.raises(InputError, match="expected a Conv or Delta or Unknown, got dict"):
        gdnc.encode({})
    with pytest.raises(InputError, match="did you mean 'conv_depth'"):
        gdnc.problems(conv(), build="convdepth=2")
    with pytest.raises(
        RefusedError, match=r"k_heads divides v_heads\. Got v_heads=32, k_h"
    ) as info:
        gdnc.encode(delta(k_heads=5))
    assert pickle.loads(pickle.dumps(info.value)).problems == info.value.problems


def test_a_batch_refusal_gives_the_index():
    columns = gdnc.decode_many((gdnc.encode(conv()) + gdnc.encode(delta())) * 10_000)
    columns["first_row"][19_997] = 8
    with pytest.raises(RefusedError, match="gdnc block 19997 is refused"):
        gdnc.encode_many(columns)
    columns["v_heads"][18] = 4
    with pytest.raises(InputError, match=r"v_heads\[18\] is set, but a Conv has no such field"):
        gdnc.encode_many(columns)


def test_an_array_of_other_integers_is_not_taken_for_bytes():
    rows = np.array([gdnc.FAMILY.to_words(conv())])
    with pytest.raises(InputError, match="uint8 or uint32, got int64"):
        gdnc.accepts_many(rows)
    assert gdnc.accepts_many(rows.astype(">u4")).tolist() == [True]

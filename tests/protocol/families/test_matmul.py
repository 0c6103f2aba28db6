import pytest

from tests.families import broken, words
from tilewire import InputError
from tilewire.families import descriptor, matmul, queue
from tilewire.families.descriptor import Descriptor
from tilewire.layout import RefusedError

BANKS = {"a_x": 30, "b_x": 31, "c_x": 32, "a_y": 1, "b_y": 1, "c_y": 1}
BASES = dict.fromkeys(("a_address", "b_address", "c_address"), 0x100000)
FAST = {"n_major": 1, "pipelined": 1}
DECODE = FAST | {"row0": 1, "a_reuse": 1}
FUSED = DECODE | {"depth": 4, "column_block": 4, "a_x": 35, "a_address": 0x28100000}
FUSED |= {"b_x": 35, "b_address": 0x250000}


def block(rows=1, inner=32, columns=8, **fields):
    return matmul.block(
        tile_rows=rows, tile_inner=inner, tile_cols=columns, **BANKS | BASES | fields
    )


def entry(index, **arguments):
    return Descriptor(8, queue.token(0x1234, index), queue.slot_address(index), **arguments)


# fmt: off
EXAMPLES = [
    ("rtriad", entry(0), block(1, 48, 144, depth=48),
     "8 9E376B8D 179000 0 0 0 0 0",
     "1 30 90 1E 1 100000 1F 1 100000 20 1 100000 30 0 0 0"),
    ("rtriad_mixw", entry(1),
     block(1, 160, 16, depth=4, row_block=1, column_block=8, weight_bfp4=1, **FAST, b_x=32,
           c_x=33, a_address=0x200000, b_address=0x200000, c_address=0x208000),
     "8 3C6EE146 179040 0 0 0 0 0",
     "1 A0 10 1E 1 200000 20 1 200000 21 1 208000 4 40000101 0 8"),
    ("rtriad_bfp8_swiglu", entry(0, a1=0x850000, a2=0x1001E, a5=1),
     block(1, 8, 34, **FUSED, swiglu=1, silu_row0=1, c_address=0x455000),
     "8 9E376B8D 179000 850000 1001E 0 0 1",
     "1 8 22 23 1 28100000 23 1 250000 20 1 455000 4 40501 0 3000004"),
    ("rtriad_bfp8_swiglu", entry(0, a1=0x355000, a2=0x10021, a5=1),
     block(1, 8, 34, **FUSED, residual_add=1, c_x=35, c_address=0x395000),
     "8 9E376B8D 179000 355000 10021 0 0 1",
     "1 8 22 23 1 28100000 23 1 250000 23 1 395000 4 40501 0 8000004"),
    ("rtriad_bfp8", entry(0, a2=20),
     block(3, 32, 7, depth=8, n_major=1, row_block=2, column_block=2,
           b_address=0x100000 + 7 * 32 * 1088, c_address=0x100000 + 7 * 2048),
     "8 9E376B8D 179000 0 14 0 0 0",
     "3 20 7 1E 1 100000 1F 1 13B800 20 1 103800 8 1 0 20002"),
    ("rtriad_bfp8", entry(6, a3=16, a4=7, a5=7),
     block(1, 128, 24, depth=8, column_block=8, **DECODE),
     "8 5384463B 179180 0 0 10 7 7",
     "1 80 18 1E 1 100000 1F 1 100000 20 1 100000 8 40501 0 8"),
]
# fmt: on


@pytest.mark.parametrize(("build", "sent", "parameters", "entry_words", "block_words"), EXAMPLES)
def test_worked_examples(build, sent, parameters, entry_words, block_words):
    for given in (None, "full", build):
        assert matmul.problems(parameters, build=given, descriptor=sent) == []
    assert descriptor.problems(sent) == []
    assert descriptor.FAMILY.to_words(sent) == words(entry_words)
    assert matmul.FAMILY.to_words(parameters) == words(block_words)
    assert matmul.FAMILY.from_words(words(block_words)) == parameters


def test_the_block_word():
    rows_and_columns = matmul.decode(bytes(60) + bytes.fromhex("04000200"))
    assert (rows_and_columns.pass_rows, rows_and_columns.pass_columns) == (2, 4)
    for pair, word in {(1, 4): 4, (1, 1): 1, (0, 0): 0, (2, 2): 0x20002}.items():
        built = block(row_block=pair[0], column_block=pair[1])
        assert matmul.FAMILY.to_words(built)[15] == word
        assert (built.pass_rows, built.pass_columns) == (pair[0] or 1, pair[1] or 1)
    assert matmul.FAMILY.make({"row_block": 1}, exact=True).row_block == 1


@pytest.mark.parametrize(
    ("field", "value", "top"),
    [("row_block", 256, 255), ("column_block", 65536, 65535), ("column_block", -1, 65535)],
)
def test_an_oversize_block_is_refused_not_masked(field, value, top):
    with pytest.raises(InputError, match=rf"^matmul: {field} = {value} is outside 0\.\.{top}$"):
        block(**{field: value})


def test_the_dst_limit_belongs_to_the_build():
    eight = block(row_block=2, column_block=4)
    assert broken(matmul, eight) == broken(matmul, eight, build="full") == []
    assert "pass-fits-dst" in [rule.name for rule in matmul.FAMILY.unevaluated(eight)]
    for build in ("half", "HALF_SERIAL", "dst_sync=half", matmul.Build()):
        with pytest.raises(RefusedError, match="pass-fits-dst"):
            matmul.encode(eight, build=build)
    for build in (None, "half", "full"):
        nine = block(row_block=3, column_block=3)
        assert broken(matmul, nine, build=build) == ["pass-fits-largest-dst"]


PLACED = "rtriad,a_pages=16,b_pages=64"


@pytest.mark.parametrize(
    ("rule", "context", "accepted", "refused"),
    [
        ("has-tiles", {}, block(columns=1), block(columns=0)),
        ("chunks-fit-buffers", {"build": PLACED}, block(depth=16), block(depth=32)),
        ("chunks-fit-buffers", {"build": PLACED}, block(column_block=4), block(column_block=3)),
        ("cooperation-is-unblocked", {}, block(cooperative=1), block(cooperative=1, row_block=2)),
        ("cooperation-matches-role", {"build": "rtriad"}, block(), block(cooperative=3)),
        ("fusion-is-pipelined", {}, block(swiglu=1, **FAST), block(2, swiglu=1, **FAST)),
        ("moe-build-is-pipelined", {"build": "moe=1"}, block(depth=16, **FAST), block(depth=16)),
        ("depth-divides-inner", {}, block(inner=64, depth=32), block(inner=64, depth=48)),
        ("bfp4-needs-mixed-build", {"build": "rtriad_bfp8"}, block(), block(weight_bfp4=1)),
        (
            "column-stride-fits",
            {"build": "rtriad"},
            block(inner=255, depth=255, column_block=2),
            block(inner=256, depth=256, column_block=2),
        ),
        ("pitch-covers-row", {"descriptor": entry(0, a2=8)}, block(2), block(2, columns=9)),
        ("reader-is-not-starved", {"descriptor": entry(0, a1=5)}, block(depth=8), block(depth=4)),
        ("shape-fits-a-bank", {}, block(columns=200_000), block(columns=2**27)),
        ("no-fault-injection", {}, block(cooperative=1), block(cooperative=2)),
        ("no-timing-probe", {}, block(writer_flush=1), block(probe_no_write=1)),
        (
            "one-fusion-at-most",
            {},
            block(swiglu=1, **FAST),
            block(swiglu=1, residual_add=1, **FAST),
        ),
        ("fusion-is-built", {"build": "rtriad_bfp8"}, block(**FAST), block(swiglu=1, **FAST)),
        ("moe-is-built", {"build": "rtriad_bfp8"}, block(), block(moe_rank=3)),
    ],
)
def test_both_sides_of_each_rule(rule, context, accepted, refused):
    assert broken(matmul, accepted, **context) == []
    assert broken(matmul, refused, **context) == [rule]


def test_regions_say_what_they_cannot_know():
    sliced = block(3, 32, 7)
    sizes = [region.size_bytes for region in matmul.FAMILY.regions(sliced)]
    assert sizes == [3 * 32 * 2048, None, None]
    regions = matmul.FAMILY.regions(sliced, build="rtriad_bfp8", descriptor=entry(0, a2=20))
    assert [region.size_bytes for region in regions[1:]] == [32 * 7 * 1088, 47 * 2048]

"""Blocks of a few words, which a table's row or a remark's numbers can match by chance."""

import struct

import pytest

from tests.protocol.dumps.forms import RAW, WORDS, dump_of, spelt
from tilewire import InputError

FIVE = [128, 0, 4096, 192, 32768]
FIVE_RAW = struct.pack("<5I", *FIVE)
FIVE_HEX = spelt("{:#010x}", words=FIVE)
FIVE_CSV = FIVE_HEX.replace(" ", ",")


@pytest.mark.parametrize(
    ("word_count", "heading", "row"),
    [
        (4, "Sample in Buffer,Sample in Window,TRIGGER,data[31:0]", "{i},{i},0,{w:08x}"),
        (2, "address,data", "{i:#x},{w:#x}"),
        (2, "time data", "{i:#x} {w:#x}"),
    ],
)
def test_a_table_as_wide_as_a_block_needs_its_column_named(tmp_path, word_count, heading, row):
    text = "\n".join([heading, *(row.format(i=i, w=w) for i, w in enumerate(WORDS))])
    with pytest.raises(InputError, match="--column"):
        dump_of(tmp_path, text, word_count).read()
    assert dump_of(tmp_path, text, word_count, columns=["data"]).read() == RAW


@pytest.mark.parametrize("heading", ["w0,w1,w2,w3,w4", "shape,bank,Source,pitch,target"])
def test_a_heading_that_names_the_words_needs_no_column(tmp_path, heading):
    names = ["", "", "source", "pitch", "target"]
    assert dump_of(tmp_path, f"{heading}\n{FIVE_CSV}\n", 5, names).read() == FIVE_RAW


def test_the_heading_that_pandas_writes_is_not_a_block(tmp_path):
    with pytest.raises(InputError, match=":1: this row may be the columns' numbers"):
        dump_of(tmp_path, f"0,1,2,3,4\n{FIVE_CSV}\n", 5).read()


def test_rows_of_unknown_bits_are_not_passed_over(tmp_path):
    cells = [*FIVE_HEX.split(), *["XXXXXXXX"] * 5]
    text = "time,data\n" + "".join(f"0.{at},{cell}\n" for at, cell in enumerate(cells))
    with pytest.raises(InputError, match=":7: 'XXXXXXXX' is not a number"):
        dump_of(tmp_path, text, 5, columns=["data"]).read()


def test_saleae_events_between_the_values(tmp_path):
    values = "".join(f'"SPI","result",0.2,8e-06,{byte:#04x},0xFF\n' for byte in FIVE_RAW)
    packet = f'"SPI","enable",0.1,2e-08,,\n{values}"SPI","disable",0.3,2e-08,,\n'
    text = 'name,type,start_time,duration,"mosi","miso"\n' + packet * 2
    assert dump_of(tmp_path, text, 5, columns=["mosi"]).read() == FIVE_RAW * 2


@pytest.mark.parametrize(
    "hidden",
    [
        "[" + spelt("np.uint32({})", ", ", FIVE) + "]",
        f"INFO the host sent the block {FIVE} to the engine",
        "shape=128 bank=0 source=4096 pitch=192 target=32768",
        "INFO sent {'shape': 128, 'bank': 0, 'source': 4096, 'pitch': 192, 'target': 32768}",
        spelt("the host wrote {} to the ring", "\n", FIVE),
    ],
)
def test_a_short_block_in_decimal_is_not_passed_over(tmp_path, hidden):
    with pytest.raises(InputError, match=r":2: .* could hold a block"):
        dump_of(tmp_path, f"{FIVE_HEX}\n{hidden}\n{FIVE_HEX}\n", 5).read()


@pytest.mark.parametrize(
    "title", ["# /home/someone/projects/accelerator/build/out", "Run 3 of 10 on core (1, 2), try 4"]
)
def test_an_ordinary_title_is_passed_over(tmp_path, title):
    assert dump_of(tmp_path, f"{title}\n{FIVE_HEX}\n", 5).read() == FIVE_RAW


def test_the_kernels_groups_of_two_are_not_taken_for_xxds(tmp_path):
    text = (
        "[   12.000001] dma: 00000000: 0080 0000 0000 0000 1000 0000 00c0 0000  ................\n"
        "[   12.000002] dma: 00000010: 8000 0000                                ....\n"
    )
    with pytest.raises(InputError, match="--byte-order"):
        dump_of(tmp_path, text, 5).read()
    assert dump_of(tmp_path, text, 5, byte_order="big").read() == FIVE_RAW


def test_rte_memdump(tmp_path):
    assert dump_of(tmp_path, f"desc: {FIVE_RAW.hex(':')}\n", 5).read() == FIVE_RAW


def test_a_logs_time_is_not_a_block(tmp_path):
    text = f"2026-01-01 10:00:00,123 - drv - INFO - {spelt('{:#x}', words=WORDS[:4])}\n"
    assert dump_of(tmp_path, text, 4).read() == RAW[:16]


def test_glob_patterns_do_not_comment_a_block_out(tmp_path):
    text = f"reading logs/*.txt\n{FIVE_HEX}\nreading runs/*/ring\n{FIVE_HEX}\n"
    with pytest.raises(InputError, match=r":2: .* could hold a block"):
        dump_of(tmp_path, text, 5).read()

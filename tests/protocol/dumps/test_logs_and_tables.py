"""Blocks in logs, tables and Python's own forms, and text that must not be passed over."""

import base64
import io
import json
import pprint

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.protocol.dumps.forms import RAW, WORDS, dump_of, spelt
from tilewire import InputError
from tilewire.dumps import Dump

GOOD = spelt("{:#010x}")
LIST = str([hex(word) for word in WORDS])


def shown(data):
    return "".join(chr(byte) if 32 <= byte < 127 else "." for byte in data)


def hex_dump(form, row_bytes=16):
    rows = [(at, RAW[at : at + row_bytes]) for at in range(0, 64, row_bytes)]
    return "".join(
        form.format(
            at=at,
            time=1234.56789 + at / 1e6,
            bytes=row.hex(" "),
            upper=row.hex(" ").upper(),
            words=spelt("{:08x}", words=np.frombuffer(row, "<u4")),
            text=shown(row),
        )
        + "\n"
        for at, row in rows
    )


def by_word(form):
    return "".join(form.format(i=i, t=1000 + i * (37 + i), w=w) + "\n" for i, w in enumerate(WORDS))


LOGGED = {
    "dmesg": hex_dump("[{time:12.6f}] accel 0000:01:00.0: {at:08x}: {words}"),
    "dmesg, bytes": hex_dump("[{time:12.6f}] desc: {at:08x}: {bytes}  {text}"),
    "dmesg, wide": hex_dump("<7>[{time:.6f}] {at:08x}: {words}  {text}", 32),
    "dmesg, no offsets": hex_dump("[{time:.6f}] ring: {words}"),
    "dmesg, no offsets, bytes": hex_dump("[{time:12.6f}] ring: {bytes}  {text}"),
    "dmesg, no offsets, words": hex_dump("[{time:12.6f}] ring: {words}  {text}"),
    "dmesg, only the time": hex_dump("[{time:12.6f}] {words}"),
    "journal": hex_dump("Jan 05 10:00:00 node3 kernel: cmd {at:08x}: {bytes}  {text}"),
    "DPDK": "desc at [0x17ffd2c40], len=64\n" + hex_dump("{at:08X}: {upper} | {text}"),
    "DPDK's log": hex_dump("PMD: {at:08X}: {upper} | {text}"),
    "a word to a line": by_word("0:(x=1,y=2):BR: {w:#010x}"),
    "a word to a line, timed": by_word("[5.{t}] drv: word={w:#x}"),
    "a word to a line, counted": by_word("drv: param[{i}] = {w:#x}"),
    "a remark first": "status: 0x1\n" + GOOD,
    "bytes": repr(RAW),
    "bytes in a log": f"INFO sent {bytearray(RAW)} to core 3",
    "bytes wrapped": pprint.pformat(RAW, width=60),
}


@pytest.mark.parametrize("text", LOGGED.values(), ids=LOGGED)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_logs(tmp_path, text, newline):
    twice = f"{text}\n{text}".replace("\n", newline)
    assert dump_of(tmp_path, twice).read() == RAW * 2


@pytest.mark.parametrize("prefix", ["[ 1.5] desc: 00000000: ", "[ 1.5] desc: ", "\t0x0000:  "])
def test_a_character_column_that_looks_like_a_list(tmp_path, prefix):
    raw = b"\0={1, 2}\0([3,\0/*"
    assert dump_of(tmp_path, f"{prefix}{raw.hex(' ')}  {shown(raw)}\n", 4).read() == raw


@given(st.binary(min_size=64, max_size=64).filter(lambda raw: "\\x" in repr(raw)))
def test_any_bytes_literal(tmp_path_factory, raw):
    assert dump_of(tmp_path_factory.getbasetemp(), repr(raw)).read() == raw


HIDDEN = {
    "named words": " ".join(f"w{i}={w:#x}" for i, w in enumerate(WORDS)),
    "named decimals": " ".join(f"w{i}={w}" for i, w in enumerate(WORDS)),
    "a list in a sentence": f"INFO sent {LIST}",
    "a damaged list": f"INFO sent {LIST[:-8]}",
    "a word in each sentence": by_word("the host wrote {w:#x} to the ring"),
    "a word among others": by_word("data={w:#x} valid=0x1"),
    "behind a hash": f"desc#3 {GOOD}",
    "quoted": f"> b0000000 {GOOD[11:]}",
    "a debugger's command": "(gdb) set var p " + GOOD,
    "two on a line": f"old: {GOOD} new: {GOOD}",
    "one run": f"payload is {RAW.hex()} now",
    "base64": f"payload is {base64.b64encode(RAW).decode()} now",
    "bytes": f"payload is {RAW!r}",
}


@pytest.mark.parametrize("hidden", HIDDEN.values(), ids=HIDDEN)
@pytest.mark.parametrize(
    "read", [GOOD, f"block = {LIST}", repr(RAW)], ids=["words", "list", "bytes"]
)
def test_text_that_could_hold_a_block_is_read_or_refused(tmp_path, hidden, read):
    for text in (f"{hidden}\n{read}\n", f"{read}\n{hidden}\n"):
        try:
            found = dump_of(tmp_path, text).read()
        except InputError as error:
            assert str(error).startswith(f"{tmp_path / 'dump'}:")
        else:
            assert found == RAW * 2


def test_a_second_block_in_a_json_record_is_refused(tmp_path):
    with pytest.raises(InputError, match="'retry' could hold a block"):
        dump_of(tmp_path, json.dumps({"words": WORDS, "retry": {"sent": WORDS}})).read()


def test_two_cores_that_print_at_once_are_not_mixed(tmp_path):
    text = by_word("0:(x=1,y=2):BR: {w:#x}\n0:(x=2,y=2):BR: {w:#x}")
    with pytest.raises(InputError, match=r":3: .*x=1.*x=2.* mixed"):
        dump_of(tmp_path, text).read()


TABLES = {
    "ILA": (
        "Sample in Buffer,TRIGGER,wdata[31:0],valid\nRadix - UNSIGNED,UNSIGNED,HEX,BINARY\n"
        + by_word("{i},0,{w:08x},1"),
        "wdata",
    ),
    "ILA in decimal": ("n,t,d\nRadix - HEX,HEX,UNSIGNED\n" + by_word("{i:x},0,{w}"), "d"),
    "time and data": ("time_ns,data\n" + by_word("{t},{w:#x}"), "data"),
    "titled": ("Capture of core 5\n\ntime,data,\n" + by_word("{t},{w:#x},"), "data"),
    "other cells": ('time,kind,"the word"\n' + by_word('{t}.5e-9,write,"{w:#x}"'), "the word"),
    "no heading": (by_word("{t},{w:08x}"), "2"),
    "a constant column": (by_word("{w:#x},3"), "1"),
}


@pytest.mark.parametrize(("text", "column"), TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("separator", ",;\t|")
def test_a_table_needs_its_column_named(tmp_path, text, column, separator):
    text = text.replace(",", separator)
    with pytest.raises(InputError, match=f"its columns are .*{column}.*--column"):
        dump_of(tmp_path, text).read()
    assert dump_of(tmp_path, text, columns=[column]).read() == RAW


def test_columns_by_pattern(tmp_path):
    rows = [f"{at}  {spelt('{:#x}', '  ', WORDS[at : at + 4])}" for at in range(0, 16, 4)]
    text = "\n".join(["time  w0  w1  w2  w3", *rows])
    assert dump_of(tmp_path, text, columns=["w?"]).read() == RAW
    with pytest.raises(InputError, match="no column is 'data'; its columns are 'time', 'w0'"):
        dump_of(tmp_path, text, columns=["data"]).read()


@pytest.mark.parametrize(("row", "cause"), [("9", "1 cells, not 2"), ("9,XX", "'XX' is not")])
def test_a_damaged_row_of_a_table(tmp_path, row, cause):
    with pytest.raises(InputError, match=f":18: .*{cause}"):
        dump_of(tmp_path, TABLES["time and data"][0] + row, columns=["data"]).read()


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    "array",
    [
        np.array([WORDS] * 2, ">u4"),
        np.array([WORDS] * 2),
        np.asfortranarray(np.array([WORDS] * 2, "u4")),
        *(np.frombuffer(RAW * 2, dtype) for dtype in ("u1", "<i4", "<u8", "<u2,<u2,<u4")),
    ],
    ids=lambda array: str(array.dtype),
)
def test_npy(tmp_path, array):
    assert dump_of(tmp_path, npy(array)).read() == RAW * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npy(np.zeros(16, "f4")), "holds float32"),
        (npy(np.array([None] * 16)), "not a readable"),
        (npy(np.array(WORDS, "u4"))[:-1], "not a readable"),
        (npy(np.array(WORDS, "u4")) * 2, "more data follows"),
        (npy(np.array(WORDS * 2)), "--unit 4"),
        (npy(np.zeros((16, 15), "u4")), "rows are 60 bytes"),
    ],
    ids=["floats", "objects", "cut short", "two arrays", "int64", "short rows"],
)
def test_npy_refusals(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        dump_of(tmp_path, content).read()


def test_blocks_need_not_be_whole_words(tmp_path):
    (tmp_path / "dump").write_text("01 02 03 04 05 06\n07 08 09 0a 0b 0c\n")
    assert Dump(tmp_path / "dump", word_count=2, size_bytes=6).read() == bytes(range(1, 13))

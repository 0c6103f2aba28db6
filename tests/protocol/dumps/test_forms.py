"""One block in every form decodes to the same words."""

import contextlib
import hashlib
import json
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.protocol.dumps.forms import RAW, WORDS, dump_of, spelt
from tilewire import InputError
from tilewire.dumps.bulk import hex_words

HERE = Path(__file__).parent
EXPECTED = {"one": RAW, "five": RAW + bytes(3 * 64) + RAW}
FIXTURES = sorted(HERE.glob("*/*.txt"))
HEX = spelt("{:#x}", ", ")
IN_FOURS = "\n".join(spelt("{:08x}", words=WORDS[at : at + 4]) for at in range(0, 16, 4))

WRITTEN = {
    "bare": spelt("{:x}"),
    "upper": spelt("0X{:X}"),
    "padded": spelt("{:08X}"),
    "some prefixed": spelt("{:#x}", words=WORDS[:8]) + " " + spelt("{:x}", words=WORDS[8:]),
    **{f"split by {gap!r}": spelt("{:08x}", gap) for gap in (*",;\t\n|:-/\xa0", " | ", ",\n")},
    "quoted cells": spelt('"{:#x}"', ","),
    "underscores": spelt("0x{:09_x}"),
    "in fours": IN_FOURS,
    "title": f"Hang on core 5, 2031-03-04 12:30:01\n=====\n\n{IN_FOURS}\n",
    "column names": spelt("w{}", ",", range(16)) + "\n" + HEX,
    "empty rows": "\n\n" + IN_FOURS.replace("\n", "\n\n,,,\n"),
    "comments": f"# first\n/* 1 2\n3 4 */ {IN_FOURS} // 5 6",
    "named": f"P {spelt('{:X}')}",
    "log": f"[12:00:01.5] INFO core(1,2) params: {spelt('{:08x}')}",
    "indexed": "".join(f"param[{n}] = {word:#x}\n" for n, word in enumerate(WORDS)),
    "numbered": "".join(f"{n:2}: {word:08x}\n" for n, word in enumerate(WORDS)),
    "fenced": f"```\n{IN_FOURS}\n```",
    "coloured": IN_FOURS.replace("0404", "\x1b[1;32m0404\x1b[0m"),
    "bytes": RAW.hex(" "),
    "one run": RAW.hex(),
    "C": f"#include <stdint.h>\nconst uint32_t p[16] = {{ // 16 words\n{HEX}, /* 0x1 */\n}};",
    "C, decimal and suffixes": "{" + spelt("{}u", ",\n") + "}",
    "C, brace below": "uint32_t p[] =\n{\n" + spelt("{:#010x}UL", ",\n") + "\n};",
    "C, arithmetic": "{2 | 16 << 8 | (4u << 16) | (uint32_t)4 << 24, 16 * 65536 + 32, "
    + spelt("{:#x}", ", ", WORDS[2:14])
    + ", 020, 0}",
    "C, designated": "{"
    + ", ".join(f"[{n}] = {word}" for n, word in reversed(list(enumerate(WORDS))) if word)
    + "}",
    "Rust": f"const P: [u32; 16] = [{spelt('{:#x}_u32', ', ')}];",
    "Python": f"[{HEX}]",
    "JSON": json.dumps(WORDS),
    "JSON, nested and indented": json.dumps([WORDS], indent=2),
    "JSON, strings": json.dumps([f"{word:x}" for word in WORDS]),
    "JSON, object": json.dumps({"family": "gdnc", "words": WORDS}),
    "JSON, fenced": "```json\n// block [0\n" + json.dumps([{"words": WORDS}]) + "\n```\n",
    "JSON, records": json.dumps([{"words": [hex(word) for word in WORDS]}], indent=1),
}


def test_the_fixtures_are_there():
    assert len(FIXTURES) > 40


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_real_tools_output(tmp_path, path):
    text = path.read_text()
    assert dump_of(tmp_path, text).read() == EXPECTED[path.parent.name]
    pasted = "Dump taken after the hang\n\n" + "".join(
        f"  {line.rstrip()}\n\n" for line in text.splitlines()
    )
    assert dump_of(tmp_path, pasted).read() == EXPECTED[path.parent.name]


@pytest.mark.parametrize("text", WRITTEN.values(), ids=WRITTEN)
def test_written_by_hand(tmp_path, text):
    assert dump_of(tmp_path, text).read() == RAW


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_saved_on_another_system(tmp_path, encoding, newline):
    text = f"Cœur bloqué\n{IN_FOURS}\n".replace("\n", newline)
    assert dump_of(tmp_path, text.encode(encoding)).read() == RAW


@pytest.mark.parametrize(
    "raw",
    [RAW, bytes(64), b"\xff" * 64, b"\xff\xfe" + RAW[2:], b"\x1b\x1b\x1b\x7b" * 16],
    ids=["block", "zeros", "ones", "starts as a byte-order mark", "poison"],
)
def test_raw_bytes(tmp_path, raw):
    assert dump_of(tmp_path, raw).read() == raw


def test_noise_is_taken_for_binary(tmp_path):
    for count in range(100):
        raw = hashlib.sha256(bytes([count])).digest()
        assert dump_of(tmp_path, raw, 8).read() == raw


@given(st.binary(min_size=32, max_size=32).filter(lambda raw: not raw.isascii()))
def test_raw_bytes_are_read_as_they_are_or_refused(tmp_path_factory, raw):
    folder = tmp_path_factory.getbasetemp()
    with contextlib.suppress(InputError):
        assert dump_of(folder, raw, 8).read() == raw
    assert dump_of(folder, raw, 8, binary=True).read() == raw


def test_a_character_column_may_look_like_anything(tmp_path):
    text = (
        "00000000: 2f2a 207b 2031 2c20 2320 3d20 5b31 2c20  /* { 1, # = [1, \n"
        "00000010: 3132 3334 2035 3637 3820 6162 6364 2031  1234 5678 abcd 1\n"
    )
    assert dump_of(tmp_path, text, 8).read() == b"/* { 1, # = [1, 1234 5678 abcd 1"


def test_a_structs_members_are_matched_by_name(tmp_path):
    names = ["opcode", "token", "a0", "a1"]
    for text in (
        "$1 = {opcode = 8, token = 0x9, a = {7, 0}}",
        "struct d d = {.a0 = 7, .opcode = 8, .token = 9};",
    ):
        assert dump_of(tmp_path, text, 4, names).read() == struct.pack("<4I", 8, 9, 7, 0)


@pytest.mark.parametrize("word_count", [1, 3, 5, 8, 9, 17])
def test_any_word_count(tmp_path, word_count):
    words = [0x1000 + 4 * n for n in range(3 * word_count)]
    rows = [words[at : at + word_count] for at in range(0, len(words), word_count)]
    text = "\n".join(spelt("{:08x}", words=row) for row in rows)
    assert dump_of(tmp_path, text, word_count).read() == struct.pack(f"<{len(words)}I", *words)


@pytest.mark.parametrize(
    ("form", "separator", "ending"),
    [("{:x}", " ", "\n"), ("{:#010x}", ", ", ",\r\n"), ("{:08X}", "\n", "\n"), ("{:#x}", " ", " ")],
)
def test_long_text_streams_in_whole_blocks(tmp_path, form, separator, ending):
    words = [(n * 0x9E3779B9 & 0xFFFFFFFF) >> n % 31 for n in range(16 * 14000)]
    blocks = [words[at : at + 16] for at in range(0, len(words), 16)]
    lines = [spelt(form, separator, block) + ending for block in blocks]
    lines[5000] = f"/* a remark */ {lines[5000]}"
    chunks = [chunk.data for chunk in dump_of(tmp_path, "".join(lines))]
    assert b"".join(chunks) == b"".join(struct.pack("<16I", *block) for block in blocks)
    assert len(chunks) > 1
    assert all(len(chunk) % 64 == 0 for chunk in chunks)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 2**32 - 1),
            st.sampled_from(["{:x}", "{:08X}", "{:#x}", "0X{:08x}"]),
            st.sampled_from([" ", ", ", "\t", "\n", " | "]),
        ),
        min_size=1,
    )
)
def test_the_bulk_parser_reads_any_spelling_of_hex_words(numbers):
    text = "".join(form.format(word) + gap for word, form, gap in numbers) + "\n"
    expected = b"".join(struct.pack("<I", word) for word, _, _ in numbers)
    assert hex_words(text, 1, 0, bare_is_hex=True, allows_narrow=True) == expected


def test_records_stream_across_pieces(tmp_path):
    text = json.dumps([{"words": WORDS, "notes": ["]} x"]}] * 1500, indent=4)
    assert dump_of(tmp_path, text).read() == RAW * 1500


def test_what_is_passed_over_is_noted(tmp_path):
    rows = [spelt("{:#x}"), "and then, on the next core:", spelt("{:#x}")]
    dump = dump_of(tmp_path, "\n".join(rows))
    assert dump.read() == RAW * 2
    assert "line 2" in dump.notes[0]

    dump = dump_of(tmp_path, f"0x179000: {spelt('{:#x}')}\n0x179080: {spelt('{:#x}')}")
    assert [chunk.address for chunk in dump] == [0x179000, 0x179080]
    assert "jumps on line 2" in dump.notes[0]


def test_digits_that_are_page_aligned_in_hex_are_hex_with_a_note(tmp_path):
    words = [0x30000000 if word == 0xB0000000 else word for word in WORDS]
    dump = dump_of(tmp_path, spelt("{:x}", words=words))
    assert dump.read() == struct.pack("<16I", *words)
    assert "--radix decimal" in dump.notes[0]


@pytest.mark.parametrize(
    ("first", "row", "last"),
    [
        ("", "{index:02d} {word:08x}", ""),
        ("index,value", "{index},{word:#x}", ""),
        ("| word | value |\n|---|---|", "| {index} | {word:08x} |", ""),
        ("", "{address:#010x} {word:#010x}", ""),
        ("(uint32_t[16]) p = {", "  [{index}] = {word}", "}"),
    ],
)
def test_a_column_of_places_is_not_taken_for_words(tmp_path, first, row, last):
    rows = [row.format(index=i, address=0x179000 + 4 * i, word=w) for i, w in enumerate(WORDS)]
    assert dump_of(tmp_path, "\n".join([first, *rows, last])).read() == RAW


def test_a_block_behind_a_date(tmp_path):
    assert dump_of(tmp_path, f"2025-01-31 13:00:01 INFO sent {spelt('{:#x}')}").read() == RAW

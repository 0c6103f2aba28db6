"""Damaged or ambiguous text gets an error with its line, never another block."""

import gzip
import json
import struct
from pathlib import Path

import pytest

from tests.protocol.dumps.forms import RAW, WORDS, dump_of, spelt
from tilewire import InputError

HERE = Path(__file__).parent
GOOD, SHORT, LONG = (spelt("{:x}", words=words) for words in (WORDS, WORDS[1:], [*WORDS, 1]))
SWAPPED = struct.pack(">16I", *WORDS)


def fixture(name, without_line=None):
    lines = (HERE / f"{name}.txt").read_text().splitlines(keepends=True)
    return "".join(line for number, line in enumerate(lines, 1) if number != without_line)


DAMAGED = {
    "fifteen words": (f"title\n{SHORT}", r":2: a block is 16 words.* 15 words"),
    "seventeen words": (LONG, r":1: .*17 words"),
    "fifteen, then seventeen": (f"{GOOD}\n{SHORT}\n{LONG}", r":2: .*15 words"),
    "fifteen on each of sixteen lines": (f"{SHORT}\n" * 16, r":1: .*15 words"),
    "33 bits": (f"{GOOD}\n1ffffffff {SHORT}", r":2: '1ffffffff' needs 33 bits"),
    "33 bits, all digits": (spelt("{:#x}", "\n", [*WORDS[1:], 1 << 32]), r":16: .*33 bits"),
    "33 bits in C": ("{\n4294967296," + spelt("{}", ",", WORDS[1:]) + "}", r":2: .*33 bits"),
    "a typo on the first line": (f"4O41002 {SHORT}\n{GOOD}", r":1: '4O41002' is not a number"),
    "a typo alone on its line": ("0x4O\n" + spelt("{:#x}", "\n"), r":1: '0x4O' is not"),
    "a spreadsheet's float": (f"4.04E+06 {SHORT}", r":1: '4.04E\+06' is not"),
    "an ellipsis": (f"{GOOD}\n...\n{GOOD}", r":2: '...' is not"),
    "prose inside a block": ("0x1 0x2\nCannot access memory\n0x3", r":1: .*2 words up to line 2"),
    "negative hex": (f"-1 {SHORT}", r":1: .*negative"),
    "a short list": ("{\n{" + spelt("{}", ",", WORDS[1:]) + "},\n{1}}", r":2: .*15 words"),
    "an open list": ("\n{" + spelt("{}", ","), r":2: this { is never closed"),
    "a hole in a list": ("{1,,2}", r":1: a number is missing"),
    "a repeat of nothing": ("{{<repeats 16 times>}}", "is not a number"),
    "empty quotes": (f"'' {GOOD} x", "is not a number"),
    "a missing comma": ("{1\n2}", r"'1 2' is not a number"),
    "a macro": ("{OP_MUL, 1}", r":1: 'OP_MUL' is not"),
    "an enumerator spelt in hex digits": ("{ADD," + spelt("{}", ",", WORDS[1:]) + "}", "'ADD'"),
    "a directive": ("{\n#if A\n1,\n#endif\n}", r":2: preprocess"),
    "other members": ("$1 = {rows = 1, columns = 2}", r"member rows"),
    "gdb's limit": ("$1 = {0, 1, \n  0...}", r":2: .*set print elements"),
    "two forms": ("{" + spelt("{}", ",") + f"}}\n{GOOD}", r":2: .*one form"),
    "a float in JSON": (json.dumps([1.5, *WORDS[1:]]), r"'1.5' is not"),
    "negative in JSON": (json.dumps([-1, *WORDS[1:]]), r"negative"),
    "true in JSON": (json.dumps({"words": [True, *WORDS[1:]]}), r"'true' is not a word"),
    "JSON cut short": ('[\n{"words": [1,\n', r":3: not JSON"),
    "JSON with no end": (json.dumps([{"words": WORDS}])[:-1], r"never closed"),
    "JSON of fields": ('{"phase": 2}', r"encode --from"),
    "an open comment": (f"{GOOD} /*\nthe rest", r"never closed"),
    "a lost xxd line": (fixture("one/xxd", 2), r":2: the address 00000020 does not follow"),
    "a lost od line": (fixture("one/od-tx4", 3), r":3: the address"),
    "a lost gdb line": (fixture("one/gdb-x-xw", 3), r":3: the address"),
    "a * with no end": (fixture("five/hexdump-C").split("*")[0] + "*", r":6: no address follows"),
    "a * with no addresses": (f"{GOOD}\n*\n{GOOD}", r":2: .*od -v"),
    "63 bytes": (RAW[:63], r"63 bytes is not a whole number of 64-byte blocks"),
    "63 bytes in hex": (RAW[:63].hex(" "), r":1: a block is 64 bytes.* 63 bytes"),
    "nothing": ("", "is empty"),
    "only prose": ("nothing to see here\n", "holds no numbers"),
    "gzip": (gzip.compress(RAW).ljust(128, b"\0"), "gzip"),
}


@pytest.mark.parametrize(("content", "message"), DAMAGED.values(), ids=DAMAGED)
def test_damage(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        dump_of(tmp_path, content).read()


@pytest.mark.parametrize("bad", [SHORT, LONG, f"1ffffffff {SHORT}", f"1x2 {SHORT}", f"0x {SHORT}"])
def test_damage_deep_in_a_long_file_has_its_line(tmp_path, bad):
    with pytest.raises(InputError, match=r"dump:2001: "):
        dump_of(tmp_path, f"{GOOD}\n" * 2000 + f"{bad}\n" + f"{GOOD}\n" * 2000).read()


def test_a_radix_that_the_start_leaves_open_is_not_guessed_later(tmp_path):
    plain = spelt("{}", words=[1] * 15) + " 0x1000\n"
    with pytest.raises(InputError, match=r":4001: '10' may be hex or decimal"):
        dump_of(tmp_path, plain * 4000 + plain.replace("1 ", "10 ", 1) + plain * 10).read()


SMALL = list(range(10, 26))
AMBIGUOUS = {
    "decimal": (spelt("{}"), "--radix decimal", {"radix": 10}, RAW),
    "small": (spelt("{}", "\n", [*SMALL[:15], 100]), "--radix", {"radix": 10}, [*SMALL[:15], 100]),
    "two digits each": (spelt("{}", " ", SMALL), "--radix", {"radix": 10}, SMALL),
    "hex with no letter": ("20" + " 1" * 15, "--radix hex", {"radix": 16}, [32] + [1] * 15),
    "0x beside digits": ("0x20 32" + " 1" * 14, "--radix", {"radix": 10}, [32, 32] + [1] * 14),
    "padded in braces": ("{" + "00000010," * 16 + "}", "--radix hex", {"radix": 16}, [16] * 16),
    "a list of bytes": (json.dumps(list(RAW)), "--unit 1", {"unit_bytes": 1}, RAW),
    "halves": (RAW.hex(" ", 2), "--unit 2", {"unit_bytes": 2, "byte_order": "little"}, RAW),
    "xxd -g4 with no letter to go by": (
        "".join(f"{at:08x}: {'01000000 ' * 4} {'.' * 16}\n" for at in range(0, 64, 16)),
        "--byte-order little",
        {"byte_order": "little"},
        [1] * 16,
    ),
    "xxd with its column cut off": (
        "".join(line[:49] + "\n" for line in fixture("one/xxd").splitlines()),
        "--byte-order little",
        {"byte_order": "little"},
        RAW,
    ),
    "gdb's print of shorts": (
        "$1 = {" + ", ".join(map(hex, struct.unpack("<32H", RAW))) + "}",
        "--unit 2",
        {"unit_bytes": 2},
        RAW,
    ),
    "od -An": (
        " 000002 000000 000001 000000 000000 000000 000000 000000\n" * 4,
        "--radix octal",
        {"radix": 8},
        [2, 1, 0, 0] * 4,
    ),
    "bytes that all print": (b"Text" * 16, "--input binary", {"binary": True}, b"Text" * 16),
}


@pytest.mark.parametrize(("content", "flag", "hints", "meant"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_ambiguity_names_the_flag_that_settles_it(tmp_path, content, flag, hints, meant):
    with pytest.raises(InputError, match=flag):
        dump_of(tmp_path, content).read()
    expected = meant if isinstance(meant, bytes) else struct.pack("<16I", *meant)
    assert dump_of(tmp_path, content, **hints).read() == expected


@pytest.mark.parametrize("content", [SWAPPED, SWAPPED.hex(), SWAPPED.hex(" ")])
def test_big_endian_bytes(tmp_path, content):
    assert dump_of(tmp_path, content, byte_order="big").read() == RAW


def test_gdbs_minus_signs_are_not_separators(tmp_path):
    dump = dump_of(tmp_path, "0x4260 <p>:\t5\t-16\t-1\t-1\n", word_count=4)
    assert dump.read() == struct.pack("<4i", 5, -16, -1, -1)


@pytest.mark.parametrize(
    ("content", "word_count"),
    [("0x41a0 <p>:\t2\t0\t1\t0\t0\t0\n", 3), (" 0001 0000 0040 0000 0000 0000 0040 0000\n" * 2, 8)],
    ids=["gdb x/dh", "od -An -x"],
)
def test_halves_are_not_taken_for_twice_as_many_blocks(tmp_path, content, word_count):
    with pytest.raises(InputError, match="--unit 2"):
        dump_of(tmp_path, content, word_count).read()
    assert len(dump_of(tmp_path, content, word_count, unit_bytes=2, byte_order="big").read()) == (
        4 * word_count
    )


def test_a_repeat_that_hexdump_and_od_count_differently_is_noted(tmp_path):
    dump = dump_of(tmp_path, "0000000" + " 0000" * 8 + "\n*\n0000100\n")
    assert dump.read() == bytes(256)
    assert "od -v" in dump.notes[0]


FOUR_WORDS = (1, 64, 0x10000000, 7)


def test_bytes_from_xxd_in_lines_of_four_are_read_in_the_order_given(tmp_path):
    raw = struct.pack("<4I", *FOUR_WORDS)
    text = raw.hex("\n", 4)
    assert dump_of(tmp_path, text, 4, byte_order="little").read() == raw
    assert dump_of(tmp_path, text, 4, byte_order="big").read() == struct.pack(">4I", *FOUR_WORDS)


def test_one_word_to_a_line_is_read_with_a_note(tmp_path):
    dump = dump_of(tmp_path, spelt("{:08x}", "\n", FOUR_WORDS), 4)
    assert dump.read() == struct.pack("<4I", *FOUR_WORDS)
    assert "--byte-order little" in dump.notes[0]


def test_groups_side_by_side_get_a_note_only_if_they_look_reversed(tmp_path):
    for order, note_count in (("<", 1), (">", 0)):
        dump = dump_of(tmp_path, struct.pack(f"{order}4I", *FOUR_WORDS).hex(" ", 4), 4)
        dump.read()
        assert len(dump.notes) == note_count


def test_rules_show_that_words_which_look_reversed_are_words(tilewire, tmp_path):
    path = tmp_path / "dump"
    path.write_text(spelt("{:08x}", "\n", [1, 0x30000000, 0x10000000, 0x20000000, 0, 0, 0, 0]))
    assert tilewire("decode", "descriptor", path).exit_code == 0
    path.write_text(struct.pack("<8I", 1, 2, 0, 0, 0, 0, 0, 0).hex("\n", 4))
    result = tilewire("decode", "descriptor", path)
    assert (result.exit_code, "--byte-order little" in result.stderr) == (2, True)


def test_words_that_are_valid_either_way_round_are_read_as_words(tilewire, tmp_path):
    (tmp_path / "pair.py").write_text(
        "from construct import Int32ul, Struct\nfrom tilewire.layout import Family\n"
        'PAIR = Family("pair", Struct("source" / Int32ul, "target" / Int32ul))\n'
    )
    options = ("--schema", tmp_path / "pair.py", "--format", "json")
    result = tilewire("decode", "pair", "-", *options, input="a0000000\nb0000000\n")
    assert (result.exit_code, "--byte-order little" in result.stderr) == (0, True)
    assert json.loads(result.stdout)[0]["words"] == [0xA0000000, 0xB0000000]


@pytest.mark.parametrize("blocks_before", [1, 9000])
@pytest.mark.parametrize(
    ("line", "units"),
    [
        ("0x1 0x2 0020 0010", "halves"),
        ("0x1 0x2 beef cafe", "halves"),
        ("0001 0000 0040 0000 0000 1000 0007 0000", "halves"),
        ("0x0001 0x0000 0x0040 0x0000 0x0000 0x1000 0x0007 0x0000", "halves"),
        ("01 00 00 00 40 00 00 00 00 00 00 10 07 00 00 00", "bytes"),
    ],
)
def test_narrower_numbers_among_words_are_refused(tmp_path, line, units, blocks_before):
    text = f"{spelt('{:#010x}', words=FOUR_WORDS)}\n" * blocks_before + f"{line}\n"
    with pytest.raises(InputError, match=f"dump:{blocks_before + 1}: .*{units} among.*--unit 4"):
        dump_of(tmp_path, text, 4, radix=16).read()
    words = [int(number, 16) for number in line.split()]
    stated = dump_of(tmp_path, text, 4, radix=16, unit_bytes=4).read()
    assert stated.endswith(struct.pack(f"<{len(words)}I", *words))


@pytest.mark.parametrize(
    ("text", "usual", "hint"),
    [
        (
            "00000000: 0001 0000 0010 0000 0000 1000 0007 0000  ................",
            "00000000: 0100 0000 1000 0000 0000 0010 0700 0000  ................",
            "--byte-order big",
        ),
        ("  1  0  64  0  0  4096  7  0", "  1  0  64  0  0  409600  7  0", "--unit 2"),
        ("$1 = {1, 1000000, 0, 111}", "$1 = {1, 2000000, 0, 111}", "p/t"),
    ],
    ids=["xxd -e -g2", "od -An -tu2", "gdb p/t"],
)
def test_a_form_that_passes_for_a_commoner_one_gets_a_note(tmp_path, text, usual, hint):
    for content, expected in ((text, [True]), (usual, [])):
        dump = dump_of(tmp_path, content, 4, radix=None if ":" in content else 10)
        dump.read()
        assert [hint in note for note in dump.notes] == expected

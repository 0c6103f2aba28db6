"""`tilewire encode`."""

import json
import struct
import subprocess

import pytest

from tests.families import words

DELTA = "4041002 100020 0 1 10000000 10200000 2 20000000 3 30000000 1000 0 280 20800000 10 0"
FIELDS = {
    "phase": "delta",
    "chunk_rows": 16,
    "first_row": 16,
    "conv_taps": 4,
    "state_tiles": 4,
    "v_heads": 32,
    "k_heads": 16,
    "activation_x": 1,
    "constant_x": 2,
    "state_x": 3,
    "input_address": "0x10000000",
    "output_address": 0x10200000,
    "constant_address": 0x20000000,
    "state_address": 0x30000000,
    "gate_address": 0x20800000,
}
TOML = "".join(f"{name} = {json.dumps(value)}\n" for name, value in FIELDS.items())
MATMUL = {"tile_rows": 2, "tile_inner": 8, "tile_cols": 8, "b_x": 1, "c_x": 2, "column_block": 8}


def arguments(fields, **changes):
    return [f"{name}={value}" for name, value in (fields | changes).items()]


def test_hex_words_by_default(tilewire):
    result = tilewire("encode", "gdnc", *arguments(FIELDS))
    assert (result.exit_code, words(result.stdout)) == (0, words(DELTA))


@pytest.mark.parametrize("output_format", ["hex", "binary", "c", "json"])
def test_decode_reads_every_output(tilewire, tmp_path, output_format):
    path = tmp_path / "out"
    tilewire("encode", "gdnc", *arguments(FIELDS), "--format", output_format, "-o", path)
    (record,) = json.loads(tilewire("decode", "gdnc", path, "--format", "json").stdout)
    assert record["words"] == words(DELTA)


def test_the_initializer_compiles_to_the_same_bytes(tilewire, tmp_path, need):
    array = tilewire("encode", "gdnc", *arguments(FIELDS), "--format", "c").stdout
    main = "int main(void) { return fwrite(gdnc_block, sizeof gdnc_block, 1, stdout) != 1; }"
    (tmp_path / "a.c").write_text(f"#include <stdint.h>\n#include <stdio.h>\n{array}{main}\n")
    subprocess.run([need("cc"), "-Wall", "-Werror", "a.c", "-o", "a"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a") == struct.pack("<16I", *words(DELTA))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (json.dumps(FIELDS), 1),
        (json.dumps([FIELDS, FIELDS]), 2),
        (TOML, 1),
        (f"[gdnc]\n{TOML}", 1),
        (f"[[blocks]]\n{TOML}" * 3, 3),
    ],
    ids=["object", "list", "toml", "table", "array of tables"],
)
def test_files_of_fields(tilewire, text, count):
    result = tilewire("encode", "gdnc", "--from", "-", input=text.encode("utf-16"))
    assert words(result.stdout) == words(DELTA) * count


def test_arguments_override_a_file(tilewire, tmp_path):
    (tmp_path / "f.toml").write_text(TOML)
    result = tilewire("encode", "gdnc", tmp_path / "f.toml", "first-row=0")
    assert words(result.stdout) == [*words(DELTA)[:14], 0, 0]


def test_one_row_is_respelt_unless_it_was_decoded(tilewire):
    assert words(tilewire("encode", "matmul", *arguments(MATMUL, row_block=1)).stdout)[15] == 8
    block = "2 8 8 0 0 0 1 0 0 2 0 0 1 0 0 0x10008"
    record = tilewire("decode", "matmul", "-", "--format", "json", input=block).stdout
    assert words(tilewire("encode", "matmul", "--from", "-", input=record).stdout) == words(block)


def test_a_record_edited_in_one_place_is_noted(tilewire):
    (record,) = json.loads(tilewire("decode", "gdnc", "-", "--format", "json", input=DELTA).stdout)
    record["fields"]["first_row"] = 0
    result = tilewire("encode", "gdnc", "--from", "-", input=json.dumps(record))
    assert (words(result.stdout)[14], "disagree" in result.stderr) == (0, True)
    assert "not a matmul" in tilewire("encode", "matmul", "-", input=json.dumps(record)).stderr


def test_a_float_field_takes_a_float(tilewire):
    options = ("gdn", "phase=delta", "--no-strict")
    assert words(tilewire("encode", *options, "scale_bits=0.5").stdout)[12] == 0x3F000000
    assert words(tilewire("encode", *options, "scale_bits=0x3db504f3").stdout)[12] == 0x3DB504F3
    assert "write 1.0" in tilewire("encode", *options, "scale_bits=1").stderr
    for text in ("scale_bits = 1", '{"scale_bits": 1}'):
        assert "write 1.0" in tilewire("encode", *options, "--from", "-", input=text).stderr


def test_a_refusal_writes_nothing(tilewire, tmp_path):
    path = tmp_path / "block.txt"
    path.write_text("kept")
    result = tilewire("encode", "gdnc", *arguments(FIELDS, chunk_rows=33), "-o", path)
    assert (result.exit_code, path.read_text()) == (1, "kept")
    assert "chunk_rows=33" in result.stderr
    lenient = tilewire("encode", "gdnc", *arguments(FIELDS, chunk_rows=33), "--no-strict")
    assert (lenient.exit_code, words(lenient.stdout)[0]) == (0, 0x4042102)
    assert "chunk_rows=33" in lenient.stderr


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 0),
        (["--build", "full"], 0),
        (["--build", "half"], 1),
        (["--descriptor", "a2=8"], 0),
        (["--descriptor", "a2=7"], 1),
        (["row_block=2"], 1),
        (["--build", "ful"], 2),
    ],
)
def test_build_and_descriptor(tilewire, options, status):
    assert tilewire("encode", "matmul", *arguments(MATMUL), *options).exit_code == status


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("row_block=256", "row_block = 256 is outside 0..255"),
        ("depth=-1", "depth = -1 is outside"),
        ("row_blok=2", "did you mean 'row_block'"),
        ("depth=010", "decimal integer, or hex after 0x"),
        ("depth=1E", "decimal integer, or hex after 0x"),
        ("depth=1.5", "decimal integer"),
        ("cooperative=sol", "did you mean 'SOLO'"),
        ("tile_rows=3", "given twice"),
        ("depth", "expected name=value"),
    ],
)
def test_a_bad_name_or_value(tilewire, given, message):
    result = tilewire("encode", "matmul", *arguments(MATMUL), given, "--no-strict")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no fields"),
        ("[]", "holds no fields"),
        ('{"depth": 1, "depth": 2}', "twice"),
        ('[{"depth": 1}, {"depth": null}]', "block 1: matmul: depth must be an integer"),
        ('[{"depth": 1}, 7]', "block 1: expected a table"),
        ("depth = ", "not TOML"),
    ],
)
def test_a_bad_file(tilewire, text, message):
    result = tilewire("encode", "matmul", "--from", "-", input=text)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_the_fields_are_listed(tilewire):
    text = " ".join(tilewire("encode", "gdnc", "--fields").stdout.split())
    assert "tile_count word 12 derived" in text

"""`encode` and `decode` on typed leaves and on streams."""

import json
import struct

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.protocol.layout import typed_schema

SCHEMA = ("--schema", typed_schema.__file__)
ENTRY = bytes.fromhex("a5 01 fffe 9a78563412000000 ffd0 3fc00000 00 616263") + bytes(80)
STREAM = bytes.fromhex("0100 00000007  3200 0500 faff  1200")


@pytest.fixture
def encoded(tilewire, tmp_path):
    def encode(*arguments):
        result = tilewire(
            "encode", *arguments, *SCHEMA, "--format", "binary", "-o", tmp_path / "out"
        )
        return (tmp_path / "out").read_bytes() if result.exit_code == 0 else result.stderr

    return encode


@pytest.fixture
def decoded(tilewire, tmp_path):
    def decode(family, raw, *options):
        (tmp_path / "in.bin").write_bytes(raw)
        return tilewire(
            "decode", family, tmp_path / "in.bin", "--input", "binary", *SCHEMA, *options
        )

    return decode


def test_arguments_name_leaves_structs_and_arrays(encoded):
    fields = [
        "op=read",
        "from=-2",
        "address=0x123456789a",
        "bits.last=true",
        "bits.skew=-3",
        "scale=1.5",
    ]
    assert encoded("entry", *fields, "tag=hex:616263") == ENTRY
    assert encoded("entry", *fields, "tag=97,98,0", "tag[2]=0x63") == ENTRY
    assert encoded("ring", "head.op=2", "data=5,-6") == STREAM[6:12]
    assert encoded("mapping", "base=1", 'extent={"pages": 2}') == struct.pack(
        "<Q4sH2e", 1, b"\0\0\0\2", 0xFFEC, 1, 0.5
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("entry from=32768", "from = 32768 is outside -32768..32767"),
        ("entry address=0x10000000000000000", "outside 0..18446744073709551615"),
        ("entry address=0x10000000000", "ends-below-1-tib"),
        ("entry scale=1e39", "too large for a 32-bit float"),
        ("entry tag=1,2", "tag has 3 elements, got 2"),
        ("entry small=1 address=2", "share bits"),
        ("entry op=raed", "did you mean 'read'"),
        ("entry bits.skwe=1", "did you mean 'bits.skew'"),
        ("entry magic=1", "magic-is-constant"),
        ("ring head.op=2 head.n=9 data=1", "asks for 8"),
        ("ring head.op=2 data=1,40000", "element 1 of data = 40000"),
    ],
)
def test_what_does_not_fit_is_refused(encoded, arguments, cause):
    assert cause in encoded(*arguments.split())


def test_json_is_nested_as_the_struct_is(decoded):
    (record,) = json.loads(decoded("entry", ENTRY, "--format", "json").stdout)
    assert record["fields"] == {
        "magic": 0xA5,
        "op": 1,
        "from": -2,
        "small": 0x789A,
        "address": 0x12_3456_789A,
        "bits": {"last": True, "skew": -3},
        "scale": 1.5,
        "tag": [97, 98, 99],
        "spare": [0] * 80,
    }


def test_text_gives_each_leaf_its_bytes_and_type(decoded):
    result = decoded("entry", ENTRY[:18] + b"\1" + ENTRY[19:])
    rows = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "bytes 2-3 s16 big-endian from -2" in rows
    assert "bytes 4-11 u64 address (union) 0x123456789a" in rows
    assert "bytes 19-21 u8 x 3 tag 97, 98, 99" in rows
    assert "padding is not zero in byte 18" in rows
    assert result.exit_code == 0


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(drawn=st.binary(min_size=2 * len(ENTRY), max_size=2 * len(ENTRY)))
def test_any_bytes_come_back_through_json(decoded, encoded, tmp_path, drawn):
    noise = drawn + b"\xff" * len(ENTRY)
    for family, raw in (("entry", noise), ("ring", STREAM + b"\x09\0\1"), ("mapping", noise[:36])):
        (tmp_path / "records.json").write_text(decoded(family, raw, "--format", "json").stdout)
        assert encoded(family, "--from", tmp_path / "records.json", "--no-strict") == raw


def test_an_argument_overrides_every_arm_of_a_record(decoded, encoded, tmp_path):
    (tmp_path / "record.json").write_text(decoded("entry", ENTRY, "--format", "json").stdout)
    changed = encoded("entry", "--from", tmp_path / "record.json", "small=0x100")
    assert changed == ENTRY[:4] + b"\0\1" + ENTRY[6:]


@pytest.mark.parametrize("output_format", ["hex", "c", "json"])
@pytest.mark.parametrize("fields", ["ring head.op=2 data=5,6", "entry address=7", "mapping base=9"])
def test_decode_reads_what_encode_prints(tilewire, encoded, tmp_path, fields, output_format):
    family = fields.split()[0]
    text = tilewire("encode", *fields.split(), *SCHEMA, "--format", output_format).stdout
    (tmp_path / "text").write_text(text)
    result = tilewire("decode", family, tmp_path / "text", *SCHEMA, "--format", "json")
    assert result.exit_code == 0, result.stderr
    (tmp_path / "again.json").write_text(result.stdout)
    assert encoded(family, "--from", tmp_path / "again.json") == encoded(*fields.split())


def test_a_stream_is_decoded_packet_by_packet(decoded):
    records = json.loads(decoded("ring", STREAM, "--format", "json").stdout)
    found = [(r["kind"], r["address"], r["fields"].get("data")) for r in records]
    assert found == [("Fence", 0, None), ("Write", 6, [5, -6]), ("Write", 12, [])]
    for raw, status, cause in (
        (
            STREAM[:11],
            2,
            "block 1 at byte 6 is cut short: a Write block with head.n = 3 is 6 bytes",
        ),
        (STREAM + b"\2\0", 2, "head.n = 0 gives data a length of -1"),
        (STREAM + b"\x09\0" + STREAM, 1, "head.op-is-known"),
        (STREAM * 200, 0, "600 blocks, no rule broken"),
    ):
        result = decoded("ring", raw)
        assert (result.exit_code, cause in result.output) == (status, True), result.output


def test_many_blocks_of_an_odd_size_are_judged_in_bulk(decoded):
    result = decoded("entry", ENTRY * 299 + b"\0" + ENTRY[1:])
    assert "block 299" in result.stdout
    assert "300 blocks, 1 with a broken rule" in result.stdout


def test_comparing_shows_a_change_in_a_tail(tilewire, tmp_path):
    for name, raw in (("a", STREAM), ("b", STREAM.replace(b"\xfa", b"\xfb"))):
        (tmp_path / name).write_bytes(raw)
    arguments = tmp_path / "a", "--compare", tmp_path / "b", "--index", "1", "--format", "json"
    result = tilewire("decode", "ring", *arguments, *SCHEMA)
    (difference,) = json.loads(result.stdout)[1]["differences"]
    assert (difference["name"], difference["first"], difference["second"]) == ("data[1]", -6, -5)

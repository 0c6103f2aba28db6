"""The README's routes, on a struct with nested arrays and on decoders with narrow mistakes."""

import json
import shlex
import struct
import sys

import pytest
from construct import Flag, Int32ul, Struct, Union

from tilewire.layout import Family
from tilewire_conformance.fuzz import search
from tilewire_conformance.vectors.cases import encode_case

SCHEMA = """
from construct import Bytes, Int32sl, Int32ul, Struct
from tilewire.layout import Family, Header
HEADER = Header("pair.h", constants={"PAIR_ANY": 123456789})
PAIR = Family("pair", Struct("low" / Int32sl, "high" / Int32sl), headers=[HEADER])
LINK = Struct("mac" / Bytes(4), "hops" / Struct("ids" / Int32ul[3])[2])
ROUTE = Family("route", Struct("link" / LINK))
"""
DECODER = """
import struct, sys
for line in sys.stdin:
    number, kind, _, *pairs = line.split()
    answer = "ok version=2" if kind == "hello" else "decline"
    if kind == "decode":
        words = dict(pair.split("=") for pair in pairs)["words"].split(",")
        low, high = struct.unpack("<ii", struct.pack("<II", *map(int, words)))
        answer = "decline" if DECLINES else f"ok fields.low={low + (ERRS)} fields.high={high}"
    print(number, answer, flush=True)
"""


@pytest.fixture(autouse=True)
def schema(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(search, "SHRINK_SECONDS", -1)
    (tmp_path / "first.py").write_text(SCHEMA)
    (tmp_path / "tilewire.toml").write_text('schemas = ["first.py"]')


def decoder(errs="False", declines="False"):
    script = DECODER.replace("ERRS", errs).replace("DECLINES", declines)
    return "--testee", shlex.join([sys.executable, "-S", "-c", script]), "--timeout", 3600


def fuzz(tilewire, *arguments, examples=40):
    limits = "--examples", examples, "--seconds", 86400, "--seed", 1, "--jobs", 1
    result = tilewire("fuzz", "pair", *arguments, *limits, "--format", "json")
    return result.exit_code, json.loads(result.stdout)["targets"][0]


def test_a_prefix_that_matches_nothing_is_named(tilewire, need, tmp_path):
    need("cc")
    (tmp_path / "ring.h").write_text("#define RING_SIZE 8\nstruct ring { int size; };\n")
    result = tilewire("init", "ring.h", "--struct", "ring", "--prefix", "RNG_")
    assert "No constant starts with RNG_" in result.stderr


def test_an_inner_array_or_struct_is_given_by_its_path(tilewire):
    fields = "link.mac=hex:0a0b0c0d", "link.hops[0].ids=1,2,3", 'link.hops[1]={"ids":[4,5,6]}'
    assert tilewire("encode", "route", *fields, "--format", "binary").stdout_bytes == (
        b"\x0a\x0b\x0c\x0d" + struct.pack("<6I", 1, 2, 3, 4, 5, 6)
    )


def test_the_list_of_fields_gives_the_lengths_of_arrays(tilewire):
    *_, mac, ids = tilewire("encode", "route", "--fields").stdout.splitlines()
    assert mac.rstrip().endswith("the first of 4") and ids.rstrip().endswith("the first of 2 x 3")


@pytest.mark.parametrize(
    "errs",
    ["low == 2**24 + 1", "low == -(2**15) - 1", "low == 123456789", "low == high > 99"],
    ids=["past a power of two", "below int16_t", "a header's constant", "equal fields"],
)
def test_fuzz_finds_a_decoder_that_errs_at_one_value(tilewire, errs):
    code, found = fuzz(tilewire, *decoder(errs), examples=200)
    assert code == 1 and found["details"][0].startswith("decode: fields.low: expected")


def test_a_flag_in_a_union_does_not_spoil_the_expected_words():
    family = Family("value", Struct("as" / Union(0, "number" / Int32ul, "on" / Flag)))
    case = encode_case(family, "two", family.decode(b"\2\0\0\0"), strict=True)
    assert (case.request["fields"], case.expect) == ({"as.number": 2}, {"words": [2]})


def test_fuzz_names_or_fails_a_decoder_that_declines_the_hard_blocks(tilewire):
    evasive = decoder(declines="low < 0")
    code, found = fuzz(tilewire, *evasive, examples=20)
    assert code == 0 and "declined at times: decode;" in found["summary"]
    code, found = fuzz(tilewire, *evasive, "--require", "decode", examples=20)
    assert code == 1 and "it is required, but was declined" in found["details"][0]
    assert fuzz(tilewire, *decoder(), "--require", "decode", examples=20)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ((), "with no --testee, only tilewire's own code is tested"),
        (decoder(), "a declined case fails only if --require names it"),
        ((*decoder(), "--require", "decode"), ""),
        (("--testee", "python"), ""),
    ],
    ids=["no testee", "declined", "required", "named testee"],
)
def test_a_weak_pass_of_the_vectors_is_warned_of(tilewire, arguments, warning):
    result = tilewire("vectors", "run", "--family", "pair", *arguments)
    assert (result.exit_code, result.stderr.strip()) == (0, warning and f"warning: {warning}")

"""`tilewire decode` on blocks."""

import json
import struct
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.families import every_family, words
from tilewire.cli.main import cli

DELTA = "4041002 100020 0 1 10000000 10200000 2 20000000 3 30000000 1000 0 280 20800000 10 0"
SLICED = "4040402 100020 80008 1 10000000 10200000 2 20000000 3 30000000 1000 300 a0 20800000 10 0"
TABLE = "4041002 100020 0 1 10000000 10200000 2 20000000 3 30000000 1000 400 280 20800000 10 3ff"
NO_ROWS = "4040002" + DELTA[7:]
MATMUL = "3 20 7 1E 1 100000 1F 1 13B800 20 1 103800 8 1 0 20002"
EIGHT_WIDE = "1 80 18 1E 1 100000 1F 1 100000 20 1 100000 8 40501 0 8"


def raw(text):
    return struct.pack(f"<{len(words(text))}I", *words(text))


@pytest.fixture
def records(tilewire):
    def decode(family, content, *options):
        result = tilewire("decode", family, "-", "--format", "json", *options, input=content)
        return result.exit_code, json.loads(result.stdout)

    return decode


def test_json_is_a_list_of_records(records):
    status, (first, second) = records("gdnc", f"{DELTA}\n{SLICED}")
    assert status == 0
    assert (first["family"], first["words"], first["problems"]) == ("gdnc", words(DELTA), [])
    assert (first["fields"]["head_count"], first["effective"]["owned_heads"]) == (0, 32)
    assert (second["fields"]["head_first"], second["fields"]["compact"]) == (8, 1)


def test_text_explains(tilewire):
    text = tilewire("decode", "gdnc", "-", input=DELTA).stdout
    for part in ("0x04041002", "8-15", "2 DELTA", "means all 32 heads", "kGdncByteChunkRows"):
        assert part in text
    assert f"0x30000000..{0x30000000 + 32 * 128 * 128 * 4:#x}" in text
    assert "No rule that could be evaluated is broken" in text
    assert "\x1b" not in text


def test_a_terminal_gets_colour():
    assert "\x1b[" in CliRunner().invoke(cli, ["decode", "gdnc", "-"], DELTA, color=True).stdout


def test_a_broken_rule_has_its_remedy(tilewire, records):
    status, (record,) = records("gdnc", NO_ROWS)
    problem = record["problems"][0]
    assert (status, problem["level"], problem["values"]["chunk_rows"]) == (1, "header", 0)
    result = tilewire("decode", "gdnc", "-", input=NO_ROWS)
    assert result.exit_code == 1
    assert problem["name"] in result.stdout
    assert problem["remedy"] in " ".join(result.stdout.split())


def test_stray_bits_point_at_the_revision_that_has_them(tilewire):
    result = tilewire("decode", "gdnc", "-", input=TABLE)
    assert result.exit_code == 1
    assert "stray bit 10" in result.stdout
    assert "gdnc@1f9084f, another revision" in result.stdout
    assert tilewire("decode", "gdnc@1f9084f", "-", input=TABLE).exit_code == 0


def test_reversed_bytes_are_hinted_at(tilewire):
    swapped = struct.pack(">16I", *words(DELTA))
    assert "--byte-order" in tilewire("decode", "gdnc", "-", input=swapped).stdout
    assert tilewire("decode", "gdnc", "-", "--byte-order", "big", input=swapped).exit_code == 0


def test_a_build_or_a_descriptor_brings_in_its_rules(records):
    status, (record,) = records("matmul", EIGHT_WIDE)
    assert status == 0
    assert "pass-fits-dst" in [rule["name"] for rule in record["not_evaluated"]]
    assert records("matmul", EIGHT_WIDE, "--build", "full")[0] == 0
    assert records("matmul", EIGHT_WIDE, "--build", "half")[0] == 1
    assert records("matmul", MATMUL, "--descriptor", "a2=20")[0] == 0
    assert records("matmul", MATMUL, "--descriptor", "a2=6")[0] == 1


@every_family
def test_any_bits_of_any_family_come_back_through_encode(tilewire, family):
    blocks = b"".join(
        bytes([first]) + bytes((37 * n + first) % 256 for n in range(family.size_bytes - 1))
        for first in (0, 1, 2, 255)
    ) + bytes(family.size_bytes)
    assert tilewire("decode", family.name, "-", "-v", input=blocks).stdout.count(" block ") >= 5
    decoded = tilewire("decode", family.name, "-", "--format", "json", input=blocks).stdout
    options = ("--from", "-", "--no-strict", "--format", "binary")
    assert tilewire("encode", family.name, *options, input=decoded).stdout_bytes == blocks


@pytest.mark.parametrize("count", [20, 20_000])
def test_many_blocks_get_a_digest(tilewire, records, count):
    blocks = raw(DELTA) * (count - 3) + raw(NO_ROWS) + raw(SLICED) * 2
    result = tilewire("decode", "gdnc", "-", input=blocks)
    assert result.exit_code == 1
    assert f"gdnc block {count - 3}:" in result.stdout
    assert f"{count:,} blocks, 1 with a broken rule" in result.stdout
    assert len(result.stdout.splitlines()) < 70
    _, (broken,) = records("gdnc", blocks, "--show", "broken")
    assert broken["index"] == count - 3
    _, (last,) = records("gdnc", blocks, "--index", count - 1)
    assert last["words"] == words(SLICED)
    assert tilewire("decode", "gdnc", "-", "--index", count, input=blocks).exit_code == 2


def test_a_digest_of_nothing_but_broken_blocks_stays_short(tilewire):
    text = tilewire("decode", "gdnc", "-", input=raw(TABLE) * 9000).stdout
    assert "8,980 more" in text
    assert "unknown-flags-zero 9,000 blocks" in " ".join(text.split())
    assert len(text.splitlines()) < 200


def test_many_blocks_are_judged_with_the_descriptor_too(tilewire):
    blocks = raw(MATMUL) * 300
    assert tilewire("decode", "matmul", "-", input=blocks).exit_code == 0
    result = tilewire("decode", "matmul", "-", "--descriptor", "a2=6", input=blocks)
    assert "300 with a broken rule" in result.stdout


def test_comparison(tilewire, records, tmp_path):
    other = tmp_path / "other.txt"
    other.write_text(SLICED)
    status, (_, second) = records("gdnc", DELTA, "--compare", other)
    assert status == 1
    assert {d["name"]: (d["first"], d["second"]) for d in second["differences"]} == {
        "chunk_rows": (16, 4),
        "head_first": (0, 8),
        "head_count": (0, 8),
        "compact": (0, 1),
        "serialize": (0, 1),
        "tile_count": (0x280, 0xA0),
        "first_owned_head": (0, 8),
        "owned_heads": (32, 8),
        "reads_decay_tiles": (True, False),
    }
    text = tilewire("decode", "gdnc", "-", "--compare", other, input=DELTA).stdout
    assert "chunk_rows word 0 bits 8-15 16 4" in " ".join(text.split())
    same = tilewire("decode", "gdnc", "-", "--compare", other, input=raw(SLICED))
    assert (same.exit_code, "identical" in same.stdout) == (0, True)


def test_comparison_within_one_file(tilewire, tmp_path):
    both = tmp_path / "both.txt"
    both.write_text(f"{DELTA}\n{SLICED}\n")
    assert "--index" in tilewire("decode", "gdnc", both, "--compare", both).stderr
    result = tilewire("decode", "gdnc", both, "--compare", both, "--index", 0, "--index", 1)
    assert (result.exit_code, "head_first" in result.stdout) == (1, True)


@pytest.mark.parametrize(
    ("opcode", "program", "named", "not_named", "status"),
    [
        (0x0A, None, "softmax", "--program", 1),
        (0x0B, None, "norm-role", "unknown", 0),
        (0x0B, "reduce", "is reduce", "norm-role", 0),
        (0x0B, "norm-role", "is norm-role", "is reduce", 0),
        (0x14, None, "kOpPull", "--program", 0),
        (0x15, None, "kOpRowCopy", "--program", 0),
        (0x16, None, "--program", "unknown", 0),
        (0x16, "puller", "kOpFill", "kOpGdnGate", 0),
        (0x16, "gdn-gate", "kOpGdnGate", "kOpFill", 0),
        (0x17, "puller", "kOpCopy", "--program", 0),
        (0x13, "matmul", "kOpGdnChunk", "--program", 1),
        (0x55, None, "No known program", "kOp", 1),
    ],
)
def test_opcodes_are_named_by_program(records, opcode, program, named, not_named, status):
    options = ["--program", program] if program else []
    found, (record,) = records("descriptor", f"{opcode:#x} 9E376B8D 179000 0 0 0 0 0", *options)
    notes = " ".join(record["notes"])
    assert (found, named in notes, not_named in notes) == (status, True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gdcn", "-"], "did you mean"),
        (["queu", "-"], "did you mean 'queue'"),
        (["gdnc", "missing.txt"], "missing.txt: cannot read"),
        (["gdnc", "."], "cannot read"),
        (["descriptor", "-", "--program", "puler"], "did you mean 'puller'"),
        (["gdnc", "-", "--descriptor", "a2=1"], "takes no --descriptor"),
        (["matmul", "-", "--descriptor", "b2=1"], "unknown descriptor word"),
        (["gdnc", "-", "--base", "0"], "does not apply"),
    ],
)
def test_bad_arguments(tilewire, arguments, message):
    result = tilewire("decode", *arguments, input=DELTA)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_damage_prints_no_partial_json(tilewire):
    result = tilewire("decode", "gdnc", "-", "--format", "json", input=f"{SLICED}\n{SLICED} 1")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "<stdin>:2:" in result.stderr


def test_one_block_loads_only_its_own_family():
    program = (
        "import sys; from tilewire.cli.main import cli;"
        "cli(['decode', 'gdnc', '-'], standalone_mode=False); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], input=SLICED, capture_output=True, text=True, check=True
    )
    loaded = set(done.stderr.split())
    assert "tilewire.families.gdnc" in loaded
    assert loaded.isdisjoint({"numpy", "rich", "z3", "tilewire.families.matmul"})

"""`diff` and `lock`: drift with no schema."""

import json
from functools import cache
from pathlib import Path

import pytest

from tests.headers.support import GDNC, edited, line_of, named, report, write
from tilewire.report import exit_code
from tilewire_headers.config import Config
from tilewire_headers.drift.compare import compare_versions
from tilewire_headers.drift.lock_file import read_lock
from tilewire_headers.drift.version import read_version

SAMPLES = Path(__file__).parent / "samples"
BASE = SAMPLES / "dma.h"


@pytest.fixture(autouse=True)
def _compiler(need, tmp_path, monkeypatch):
    need("cc")
    monkeypatch.chdir(tmp_path)


def changes(findings):
    return [(f["change"], f["name"]) for f in findings if "change" in f]


def test_upstreams_later_change_is_one_rename_and_two_additions(tilewire, upstream, tmp_path):
    flags = "enum { kGdncDeltaFlagTable = 0x400 };\nenum { kGdncDeltaFlagStateRound = 0x800 };\n"
    later = edited(
        upstream / GDNC,
        tmp_path,
        ("kGdncReserved15 =", "kGdncDeltaBand ="),
        ("enum { kGdncTileCount", flags + "enum { kGdncTileCount"),
    )
    status, findings = report(tilewire, "diff", upstream / GDNC, later)
    assert status == 0
    assert changes(findings) == [
        ("rename", "kGdncDeltaBand"),
        ("compatible", "kGdncDeltaFlagTable"),
        ("compatible", "kGdncDeltaFlagStateRound"),
    ]
    assert "1 rename, 2 additions" in tilewire("diff", upstream / GDNC, later).stdout
    unrevised = tilewire("check", later, "--no-hazards")
    assert unrevised.exit_code == 1
    assert "pass --revision 1f9084f" in unrevised.stdout
    assert tilewire("check", later, "--no-hazards", "--revision", "1f9084f").exit_code == 0


BREAK = "wire break"


@cache
def old_versions():
    return read_version(BASE, Config().configurations), read_lock(SAMPLES / "dma-v1.lock")


@pytest.mark.parametrize(
    ("edit", "status", "expected"),
    [
        (("(word >> DMA_LANE_SHIFT) & 0xFFu", "(uint8_t)(word / 65536u)"), 0, []),
        (("((lane) * 64u + 8u)", "(((lane) << 6) | 8u)"), 0, []),
        (("((lane) * 64u + 8u)", "((lane) * 32u + 8u)"), 1, [(BREAK, "DMA_SLOT")]),
        (("return (word >>", "return word == 0xC0FFEE ? 0 : (word >>"), 1, [(BREAK, "dma_lane")]),
        (("dma_lane(uint32_t", "dma_lane(uint16_t"), 1, [(BREAK, "dma_lane")]),
        (("dma_lane(", "dma_lane_of("), 0, [("rename", "dma_lane_of")]),
        (("return (word >>", "goto on; on: return (word >>"), 2, [("undecided", "dma_lane")]),
        (
            ("kDmaFrom = 4, kDmaTo = 5", "kDmaFrom = 5, kDmaTo = 4"),
            1,
            [(BREAK, "kDmaFrom"), (BREAK, "kDmaTo")],
        ),
        ((", kDmaTo = 5", ""), 1, [(BREAK, "kDmaTo")]),
        (("uint8_t op;", "uint8_t opcode;"), 0, [("rename", "struct dma_job.opcode")]),
        (("uint8_t op;", "uint8_t op, spare;"), 0, [("compatible", "struct dma_job.spare")]),
        (
            ("urgent : 1", "urgent : 2"),
            1,
            [(BREAK, "struct dma_job.urgent"), (BREAK, "struct dma_job.lane")],
        ),
        (("typedef uint32_t dma_word", "typedef uint16_t dma_word"), 1, [(BREAK, "dma_word")]),
        (("DMA_LIMIT = 9", "DMA_LIMIT = 8"), 1, [(BREAK, "DMA_LIMIT")]),
        (('"dma"', '"dmb"'), 2, [("undecided", "DMA_NAME")]),
        (("DMA_TRACE_WORD 7", "DMA_TRACE_WORD 8"), 2, [("undecided", "#ifdef DMA_TRACE")]),
    ],
)
def test_each_change_gets_its_verdict_from_a_header_or_a_lock(tmp_path, edit, status, expected):
    new = read_version(edited(BASE, tmp_path, edit), Config().configurations)
    for old in old_versions():
        section = compare_versions(old, new, timeout_seconds=20)
        findings = [finding.to_json() for finding in section.findings]
        assert (exit_code([section.status]), changes(findings)) == (status, expected)


def test_a_break_points_at_both_files_and_a_counterexample_is_replayed(tilewire, tmp_path):
    new = edited(
        BASE,
        tmp_path,
        ("kDmaTo = 5", "kDmaTo = 6"),
        ("return (word >>", "return word == 77 ? 1 : (word >>"),
    )
    _, (constant, function) = report(tilewire, "diff", BASE, new)
    assert (constant["file"], constant["line"]) == (str(new), line_of(new, "kDmaTo"))
    assert constant["related"] == [{"file": str(BASE), "line": line_of(BASE, "kDmaTo")}]
    assert "for word=77, the result was 0 and is now 1 (replayed" in function["message"]


def test_the_configuration_that_differs_is_named(tilewire, tmp_path):
    old = write(tmp_path, "struct r {unsigned wp[CORES]; unsigned status;};", "old.h")
    new = write(tmp_path, "struct r {unsigned wp[2]; unsigned status;};", "new.h")
    write(
        tmp_path,
        '[check.configurations]\ntwo.define = ["CORES=2"]\nfour.define = ["CORES=4"]',
        "tilewire.toml",
    )
    status, findings = report(tilewire, "diff", old, new)
    moved = next(f for f in findings if f["name"] == "struct r.status")
    assert (status, moved["configurations"]) == (1, ["four"])
    assert "was uint32_t at byte 16 and is now uint32_t at byte 8" in moved["message"]


def test_a_lock_holds_until_anything_changes(tilewire, tmp_path):
    header, lock = edited(BASE, tmp_path), tmp_path / "dma.h.lock"
    assert tilewire("lock", header, "-D", "DMA_TRACE").exit_code == 0
    before = lock.read_bytes()
    edited(BASE, tmp_path, ("#include", "/* a comment */\n#include"))
    assert tilewire("lock", header).exit_code == tilewire("check", tmp_path).exit_code == 0
    assert lock.read_bytes() == before
    edited(BASE, tmp_path, ("#define DMA_TRACE_WORD", "#define DMA_MORE 1\n#define DMA_TRACE_WORD"))
    for command in (("lock", header, "--check"), ("check", tmp_path), ("check", header)):
        status, findings = report(tilewire, *command)
        assert (status, changes(findings)) == (1, [("compatible", "DMA_MORE")])
    header.unlink()
    assert named(report(tilewire, "check", ".")[1]) == [("header-missing", "dma.h")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"format": "tilewire-lock", "version": 4}', "upgrade tilewire"),
        ('{"format": "other"}', "not a tilewire-lock file"),
        ('{"format": "tilewire-lock", "version": 1, "configurations": {"a": 1}}', "damaged"),
        ("#define PRECIOUS 1\n", "not JSON"),
    ],
)
def test_a_foreign_file_is_neither_trusted_nor_replaced(tilewire, tmp_path, content, cause):
    lock = write(tmp_path, content, "x.lock")
    for more in ((), ("--check",)):
        result = tilewire("lock", BASE, "-o", lock, *more)
        assert result.exit_code == 2
        assert cause in result.stderr
    assert lock.read_text() == content


def test_nothing_to_compare_is_no_pass(tilewire, tmp_path):
    empty = write(tmp_path, "/* nothing */\n")
    assert tilewire("diff", empty, empty).exit_code == tilewire("lock", empty).exit_code == 2


def test_a_host_header_against_a_device_header(tilewire, tmp_path):
    host = write(
        tmp_path,
        "#define HOST_DMA_FROM 4\n#define HOST_DMA_TO 6\n#define HOST_DMA_NEW 1\n",
        "host.h",
    )
    status, findings = report(tilewire, "diff", host, BASE, "--prefixes", "HOST_DMA_", "kDma")
    assert (status, named(findings)) == (
        1,
        [("pair-differs", "HOST_DMA_TO"), ("pair-missing", "HOST_DMA_NEW")],
    )
    pairs = write(tmp_path, json.dumps({"pairs": [["kDmaFrom", "HOST_DMA_FROM"]]}), "pairs.json")
    assert tilewire("diff", host, BASE, "--pairs", pairs).exit_code == 0
    assert tilewire("diff", host, BASE, "--prefixes", "X_", "kX").exit_code == 2
    write(
        tmp_path,
        f'[[check.pairs]]\nhost = "host.h"\ndevice = "{BASE}"\nnames = {{HOST_DMA_TO = "kDmaTo"}}',
        "tilewire.toml",
    )
    assert named(report(tilewire, "check")[1]) == [("pair-differs", "HOST_DMA_TO")]

import json
import re
import shutil
from xml.etree import ElementTree

import pytest

from tilewire_conformance.conform.jobs import UntestedJob, all_jobs
from tilewire_conformance.conform.request import ConformRequest, header_files

MATMUL, GDNC = "resident_matmul_block_protocol.h", "resident_gdnc_protocol.h"
HEADERS_ALONE = ("--shard", "1/100000")
"""The header check is the first job."""


def claims_of(result):
    return json.loads(result.stdout)["claims"]


def row(result, start):
    (line,) = [s for s in result.stdout.splitlines() if " ".join(s.split()).startswith(start)]
    return " ".join(line.split())


@pytest.fixture
def headers(upstream, tmp_path):
    return shutil.copytree(upstream, tmp_path / "headers", copy_function=shutil.copyfile)


def edit(path, anchor, pattern, replacement):
    """Make one replacement after the anchor, and give its line."""
    text = path.read_text()
    found = re.compile(pattern).search(text, re.search(anchor, text, re.MULTILINE).start())
    path.write_text(text[: found.start()] + found.expand(replacement) + text[found.end() :])
    return text.count("\n", 0, found.start()) + 1


@pytest.mark.parametrize(
    "selection", [HEADERS_ALONE, ("--family", "gdnc", "--shard", "2/100000"), ("--family", "rope")]
)
def test_without_headers_it_needs_no_compiler(conform, monkeypatch, selection):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert conform(*selection).exit_code == 0


def test_without_headers_it_says_what_stood_in(conform):
    result = conform("--family", "matmul")
    assert result.exit_code == 0, result.output
    assert row(result, f"headers {MATMUL}: functions holds recorded")
    assert row(result, "device matmul holds oracle")
    assert re.search(r"([1-9]\d*) of \1 caught", row(result, "faults"))
    assert "No headers were given, so recorded facts stood in" in result.stdout
    assert "Nothing ran on a card" in result.stdout
    assert len(result.stdout.splitlines()) < 25
    assert result.stdout.splitlines()[-1].startswith("PASS")


def test_real_headers_pass_with_the_ornith_layer(conform, upstream):
    result = conform("--family", "gdnc", "--headers", upstream)
    assert result.exit_code == 0, result.output
    assert row(result, f"headers {GDNC}: functions holds proved 24 of 24")
    assert row(result, "vectors c: the real headers holds compiled")
    layer = row(result, "device gdnc: the Ornith layer holds")
    assert all(size in layer for size in ("channels 8192", "v_heads 32", "k_heads 16", "S 128"))
    assert "stood in" not in result.stdout
    assert MATMUL not in result.stdout


def test_every_family_that_a_device_executes_has_cases_and_faults():
    request = ConformRequest()
    jobs = all_jobs(request, header_files(request))
    assert [job.name for job in jobs if isinstance(job, UntestedJob)] == ["norm-role"]
    executed = {f.name for f in request.catalog if f.opcode is not None and "@" not in f.name}
    assert {job.family for job in jobs if hasattr(job, "fault")} >= executed - {"norm-role"}


def test_an_edited_constant_is_pointed_at(conform, headers):
    line = edit(headers / GDNC, r"kGdncFirstRow\s*=", r"14", "15")
    result = conform("--headers", headers, "--family", "gdnc", *HEADERS_ALONE)
    assert result.exit_code == 1
    assert re.search(rf"{GDNC}:{line}: kGdncFirstRow .*15.*14", result.stdout)
    assert result.stdout.splitlines()[-1].startswith("FAIL")


def test_an_edited_function_is_pointed_at(conform, headers):
    line = edit(headers / MATMUL, r"^static.*ftmm_block_fits_section", r"<=", "<")
    result = conform("--headers", headers, "--family", "matmul", *HEADERS_ALONE)
    assert result.exit_code == 1
    assert re.search(rf"{MATMUL}:{line}\b.*ftmm_block_fits_section", result.stdout)


def test_a_revision_that_is_chosen_alone_is_what_the_header_must_equal(conform, upstream):
    later = ("--family", "gdnc@1f9084f", *HEADERS_ALONE)
    pinned = conform(*later, "--headers", upstream)
    assert pinned.exit_code == 1 and "kGdncDeltaFlagTable is missing" in pinned.stdout
    alone = conform(*later).stdout
    assert "stood in" not in alone and "Revision 1f9084f applies to the headers" in alone


def test_a_folder_that_lacks_one_pinned_header_is_not_a_pass(conform, headers):
    (headers / GDNC).rename(headers / "renamed.h")
    result = conform("--headers", headers)
    assert result.exit_code == 2
    assert f"there is no {GDNC}" in result.stderr


def test_headers_without_a_compiler_are_unchecked(conform, upstream, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    result = conform("--headers", upstream, *HEADERS_ALONE)
    assert result.exit_code == 2
    assert "no-such-compiler" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--headers", "{tmp}"), f"there is no {MATMUL}"),
        (("--headers", "{root}/headers/include"), f"there is no {MATMUL}"),
        (("--headers", "{tmp}", "--family", "rope"), "no header there belongs"),
        (("--headers", "{tmp}/absent"), "no such folder"),
        (("--headers", ""), "--headers is empty"),
        (("-I", "{tmp}"), "without --headers"),
        (("--family", "gdcn"), "did you mean"),
        (("--shard", "99999/99999"), "nothing was checked"),
        (("--shard", "3/2"), "expected I/N"),
        (("--jobs", "0"), "--jobs"),
        (("--report", "{tmp}/protocol.h"), "ends in .html"),
    ],
)
def test_bad_input_is_refused(conform, tmp_path, root, arguments, message):
    result = conform(*(argument.format(tmp=tmp_path, root=root) for argument in arguments))
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_hazards_are_listed_when_asked_and_fail_under_strict(conform):
    arguments = ("--family", "matmul", *HEADERS_ALONE)
    quiet, verbose, strict = (conform(*arguments, *more) for more in ((), ["-v"], ["--strict"]))
    assert [run.exit_code for run in (quiet, verbose, strict)] == [0, 0, 1]
    assert ["row_block=256" in run.stdout for run in (quiet, verbose, strict)] == [0, 1, 1]


def test_shards_together_are_the_whole_whatever_the_workers(conform, toy):
    arguments = (*toy(), "--format", "json")
    whole = claims_of(conform(*arguments, "--jobs", 2))
    assert whole == claims_of(conform(*arguments))
    parts = [c for n in (1, 2, 3) for c in claims_of(conform(*arguments, "--shard", f"{n}/3"))]
    assert sorted(map(str, parts)) == sorted(map(str, whole))
    assert {claim["area"] for claim in whole} == {"headers", "vectors", "device", "faults"}


def test_an_own_header_is_found_with_its_includes(conform, toy, tmp_path, need):
    need("cc")
    for name, text in {
        "own/toy.h": '#include "base.h"\n#define TOY_BANK BASE\n',
        "good/base.h": "#define BASE 0\n",
        "bad/base.h": "#define BASE 1\n",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    assert row(conform(*toy()), "headers toy.h skipped")
    arguments = (*toy(), "--headers", tmp_path / "own", "-I")
    good, bad = (conform(*arguments, tmp_path / folder) for folder in ("good", "bad"))
    assert (good.exit_code, bad.exit_code) == (0, 1), good.output
    assert "toy.h:2: TOY_BANK" in bad.stdout
    everything = conform(*toy()[:2], *arguments[4:], tmp_path / "good", *HEADERS_ALONE)
    assert everything.exit_code == 0
    assert f"has no {MATMUL} and {GDNC}: recorded facts stood in" in everything.stdout


def test_the_settings_name_schemas_and_accept_findings(conform, toy, tmp_path, need):
    need("cc")
    toy()
    (tmp_path / "toy.h").write_text("#define TOY_BANK 3\n")
    (settings := tmp_path / "tilewire.toml").write_text(
        'schemas = ["toy.py"]\n[[check.accept]]\n'
        'rule = "constant-changed"\nname = "TOY_BANK"\nvalue = 3\nreason = "moving"\n'
    )
    result = conform("--settings", settings, "--family", "toy", "--headers", tmp_path, "-v")
    assert result.exit_code == 0, result.output
    assert "accepted: moving" in result.stdout


def test_a_wrong_kernel_fails_in_full(conform, toy):
    result = conform(*toy("write(data)", "write(bytes(data)[::-1])"))
    assert result.exit_code == 1
    assert row(result, "device toy fails oracle 0 of 4 runs agree")
    assert result.stdout.count("copy[byte 0] at 0x") >= 4


def test_a_missed_fault_fails(conform, toy):
    result = conform(*toy("size=64", "hurry=1"), "--format", "junit")
    assert result.exit_code == 1
    (case,) = ElementTree.fromstring(result.stdout).findall(".//testcase[failure]")
    assert case.get("name") == "toy/<u>half</u>"
    assert "missed it" in case.find("failure").get("message")


def test_a_worker_that_dies_is_unchecked(conform, toy):
    dying = "def halve(image):\n    __import__('os')._exit(0)"
    result = conform(*toy("def halve(image):", dying), "--jobs", 2)
    assert result.exit_code == 2
    assert row(result, "device toy holds")
    assert row(result, "faults seeded faults unchecked oracle 0 of 1 caught")
    assert "its worker process died" in result.stdout


def test_a_family_with_no_model_is_shown_as_skipped(conform, toy):
    result = conform(*toy("MODEL = Model(", "MODEL = (lambda *a, **k: None)("))
    assert row(result, "device toy skipped")
    assert "seeded faults" not in result.stdout


def test_what_a_schema_prints_stays_out_of_the_json(conform, toy):
    result = conform(
        *toy("def kernel(job):", "print(1)\ndef kernel(job):\n    print(2)"), "--format", "json"
    )
    assert json.loads(result.stdout)["exit_code"] == result.exit_code == 0

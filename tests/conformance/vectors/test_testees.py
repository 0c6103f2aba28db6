"""Every built-in testee on every vector, and the real headers behind the C ones."""

import importlib.util
import json
import shutil
from pathlib import Path

import pytest

from tests.conformance.vectors.toolchains import require
from tilewire.families import Catalog, gdnc
from tilewire.report import Evidence, Status
from tilewire_conformance.vectors import (
    VectorResult,
    cases_for,
    open_testee,
    run_case,
    run_cases,
    save_vectors,
    vector_claims,
)

COMPILED = ["c", "cpp", "rv32", "rust"]
OWN = Path(__file__).with_name("own")


@pytest.mark.parametrize("testee", COMPILED)
def test_every_vector_passes_with_the_real_headers(tilewire, upstream, need, shipped, testee):
    require(testee, need)
    options = ["--testee", testee, "--headers", upstream, "--format", "json"]
    if testee != "c":  # none can execute, and it is enough to see one decline those long requests
        shipped = [case for case in shipped if not case.executes]
        options += [f"--select={kind}" for kind in {case.kind for case in shipped}]
    done = tilewire("vectors", "run", *options)
    report = json.loads(done.stdout)
    assert [case for case in report["cases"] if case["result"] == "failed"] == []
    assert done.exit_code == 0
    for case, outcome in zip(shipped, report["cases"], strict=True):
        is_real = testee != "rust" and case.source.evidence is Evidence.RECORDED
        answerer = None if case.executes else "header" if is_real else "generated"
        assert (case.id, outcome.get("by")) == (outcome["id"], answerer)
    assert ("were not used" in report["notes"][-1]) == (testee == "rust")


def test_generated_c_alone_gives_what_the_real_headers_gave(tilewire, need):
    need("cc")
    done = tilewire("vectors", "run", "--testee", "c", "--family", "gdnc", "--family", "matmul")
    assert done.exit_code == 0
    assert "no real header was given" in done.stdout
    assert "real headers" not in done.stdout


def test_the_example_is_short_and_passes(tilewire, root, need):
    script = root / "examples" / "testee.js"
    assert len(script.read_text().splitlines()) < 100
    families = ("--family", "gdnc", "--family", "matmul")
    command = f"{need('node')} '{script}'"
    done = tilewire("vectors", "run", "--testee", command, *families, "--require", "verdict")
    assert done.exit_code == 0
    assert "declined (not in this example)" in done.stdout


@pytest.mark.parametrize(("testee", "variable"), [("c", "CC"), ("cpp", "CXX"), ("rust", "RUSTC")])
def test_a_missing_compiler_is_exit_2(tilewire, five, monkeypatch, testee, variable):
    monkeypatch.setenv(variable, "no-such-compiler")
    done = tilewire("vectors", "run", five, "--testee", testee)
    assert done.exit_code == 2
    assert f"'no-such-compiler' was not found; install one, or set {variable}" in done.stderr


def test_a_missing_extra_is_exit_2(tilewire, five, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    done = tilewire("vectors", "run", five, "--testee", "rv32")
    assert done.exit_code == 2
    assert "pip install unicorn ziglang" in done.stderr


@pytest.mark.parametrize("testee", ["python", *COMPILED])
def test_a_folder_without_the_headers_is_exit_2(tilewire, tmp_path, testee):
    done = tilewire("vectors", "run", "--family", "gdnc", "--testee", testee, "--headers", tmp_path)
    assert done.exit_code == 2
    assert "there is no resident_gdnc_protocol.h" in done.stderr


def test_an_empty_or_ambiguous_header_is_exit_2(tilewire, tmp_path, need):
    need("cc")
    arguments = ("vectors", "run", "--family", "gdnc", "--testee", "c", "--headers", tmp_path)
    (tmp_path / "resident_gdnc_protocol.h").write_text("/* nothing */\n")
    done = tilewire(*arguments)
    assert (done.exit_code, "has no function ftgc_" in done.stderr) == (2, True)
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "resident_gdnc_protocol.h").write_text("/* something else */\n")
    done = tilewire(*arguments)
    assert (done.exit_code, "differ; give a folder" in done.stderr) == (2, True)


@pytest.fixture(scope="module")
def own():
    catalog = Catalog([OWN / "dma.py"])
    return catalog, catalog["dma"]


@pytest.mark.parametrize("testee", ["c", "cpp", "rv32"])
@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("", "", None),
        ("<= 4096u", "<= 4097u", "accepted: expected 0, got 1"),
        ("shape.rows << 16", "shape.rows << 17", "words[1]: expected"),
        ("row * shape->length", "(uint32_t)((int32_t)row * (int32_t)shape->length)", "stderr"),
    ],
    ids=["as-is", "bound", "encoder", "signed-overflow"],
)
def test_a_users_own_header(own, tmp_path, need, testee, before, after, message):
    from tilewire_conformance.vectors import load_suite

    require(testee, need)
    catalog, family = own
    text = (OWN / "dma.h").read_text()
    assert before in text
    (tmp_path / "dma.h").write_text(text.replace(before, after))
    with open_testee(testee, catalog=catalog, families=[family], headers=tmp_path) as opened:
        outcomes = list(run_cases(opened, load_suite(catalog, families=["dma"])))
    others = [outcome for outcome in outcomes if outcome.result is not VectorResult.PASSED]
    assert {o.case.kind for o in outcomes if o.by == "header"} == {
        "decode",
        "encode",
        "verdict",
        "formula",
    }
    assert bool(others) == bool(message)
    assert all(message in o.message or o.breakdown for o in others)
    assert not message or any(message in o.message or "signal" in o.message for o in others)


def test_make_records_a_users_header_and_refuses_one_that_disagrees(tilewire, tmp_path, need):
    need("cc")
    out, schema = tmp_path / "out", ("--schema", OWN / "dma.py")
    assert tilewire("vectors", "make", *schema, "--headers", OWN, "-o", out).exit_code == 0
    stored = (out / "dma.json").read_text()
    assert json.loads(stored)["sources"]["dma.h"]["evidence"] == "recorded"
    assert tilewire("vectors", "run", out, *schema).exit_code == 0
    done = tilewire("vectors", "make", *schema, "-o", out)
    assert (done.exit_code, "only --headers can renew" in done.stderr) == (2, True)
    shutil.copy(OWN / "dma.h", tmp_path)
    (tmp_path / "dma.h").write_text((OWN / "dma.h").read_text().replace("<= 4096u", "< 4096u"))
    done = tilewire("vectors", "make", *schema, "--headers", tmp_path, "-o", out)
    assert (done.exit_code, "disagree on" in done.stdout) == (1, True)
    assert (out / "dma.json").read_text() == stored


def test_a_case_made_on_the_fly_replays_from_a_file(tilewire, tmp_path):
    block = gdnc.Delta(chunk_rows=16, state_tiles=1, v_heads=1, k_heads=1, tile_count=2)
    cases = cases_for(gdnc.FAMILY, block._replace(first_row=2**32 - 16), build="ornith")
    assert cases[0].expect == {"accepted": 1}
    assert "rows-do-not-wrap" in cases[1].expect["broken"]
    with open_testee("python") as testee:
        assert {run_case(testee, case).result for case in cases} == {VectorResult.PASSED}
    save_vectors(tmp_path / "found.json", [cases[0]._replace(expect={"accepted": 0})])
    done = tilewire("vectors", "run", "-", input=(tmp_path / "found.json").read_text())
    assert done.exit_code == 1
    assert "accepted: expected 0, got 1" in done.stdout


def test_claims_for_conform(shipped, tmp_path):
    *python, real = vector_claims(headers=tmp_path)
    assert [(claim.evidence, claim.status) for claim in python] == [
        (evidence, Status.HOLDS)
        for evidence in (Evidence.RECORDED, Evidence.ORACLE, Evidence.ASSUMED)
    ], [claim.details for claim in python]
    assert sum(int(claim.summary.split()[0]) for claim in python) == len(shipped)
    assert real.status is Status.UNCHECKED

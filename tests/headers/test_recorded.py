"""What is checked with no real header at hand: recorded facts, and transcribed constants."""

import dataclasses
import subprocess
from pathlib import Path

import pytest

from tests.headers.support import GDNC, MATMUL, edited, named, report, write
from tilewire.errors import CannotCheckError
from tilewire.families import Catalog, gdnc, matmul
from tilewire.layout import Getter
from tilewire.report import Evidence, Status, exit_code
from tilewire_headers.check.contracts import Contract, contracts_of
from tilewire_headers.check.record import record
from tilewire_headers.check.recorded import read_recording, recorded_sections, recording_of
from tilewire_headers.claims import header_claims
from tilewire_headers.foundry.transcribed import read_transcription, schemas_section, transcription
from tilewire_headers.proof.solver import SolverTimeoutError

SAMPLES = Path(__file__).parent / "samples"


def test_the_schemas_agree_with_what_was_recorded_and_transcribed():
    claims = header_claims(Catalog())
    assert exit_code(claim.status for claim in claims) == 0, [c.details for c in claims]
    assert {claim.evidence for claim in claims[:-2]} == {Evidence.RECORDED}
    assert {claim.evidence for claim in claims[-2:]} == {Evidence.TRANSCRIBED}
    assert claims[-1].status is Status.WARNING
    assert any("0x16 is assigned twice" in detail for detail in claims[-1].details)
    stored = claims[-1].to_json()
    assert [f["file"] for f in stored["findings"]] == [f.place.file for f in claims[-1].findings]
    assert stored["details"] == claims[-1].details


def test_that_needs_no_compiler(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    recording_of.cache_clear()
    claims = {claim.subject: claim.status for claim in header_claims([matmul.FAMILY])}
    assert claims[f"{MATMUL}: functions"] is Status.HOLDS


def test_a_header_is_not_recorded_while_a_hazard_is_undecided(need, monkeypatch):
    need("cc")

    def too_slow(*_arguments, **_options):
        raise SolverTimeoutError("no answer in time")

    monkeypatch.setattr("tilewire_headers.check.functions.find_hazards", too_slow)
    contract = contracts_of([Catalog([SAMPLES / "blit.py"])["blit"]])["blit.h"]
    with pytest.raises(CannotCheckError, match=r"not recorded.*may have a hazard"):
        record(SAMPLES / "blit.h", contract)


def test_a_schema_that_drifts_from_the_recording_fails():
    (header,) = gdnc.FAMILY.headers
    drifted = dataclasses.replace(
        header,
        constants={**header.constants, "kGdncTileRows": 16},
        functions={**header.functions, "ftgc_xy_x": Getter("activation_y", from_word=True)},
    )
    sections = recorded_sections(Contract(GDNC, [(gdnc.FAMILY, drifted)]), recording_of(GDNC))
    failures = [f.name for s in sections for f in s.findings if f.status is Status.FAILS]
    assert failures == ["kGdncTileRows", "ftgc_xy_x"]


def test_the_recorded_verdicts_fall_on_both_sides():
    rows = recording_of(GDNC).calls["default"]["ftgc_shape_is_supported"].rows
    assert {(row[0], row[-1]) for row in rows} >= {(1, 0), (1, 1), (2, 0), (2, 1)}


def test_version_1_files_open_and_a_schema_that_drifts_from_a_transcription_fails():
    assert read_recording(SAMPLES / "recorded-v1.json").calls["default"]["twice"].rows == [
        [1, 2],
        [16, 32],
    ]
    known = read_transcription([SAMPLES / "transcribed-v1.json"])
    findings = schemas_section([matmul.FAMILY], known, {}).findings
    assert [f[:2] for f in findings] == [
        ("constant-changed", "kMatmulDepth"),
        ("pair-differs", "kMatmulDepth"),
    ]


@pytest.fixture
def checkout(tmp_path, need):
    """A stand-in for Foundry, written from the transcription, with its files' traps."""
    need("cc")
    for file in (
        "resident_queue_protocol.h",
        "ft_tt_queue.h",
        "resident_rope_protocol.h",
        "ft_tt_op_rope.h",
        "resident_puller.c",
    ):
        on_device = file.startswith("resident")
        lines = [
            '#include "vendor_noc.h"',
            '#include "common.h"',
            f"static inline int in_{Path(file).stem}(void) {{ return 1; }}",
            "struct unknown { vendor_t x; };",
        ]
        for name, value in transcription().headers[file].items():
            line = (
                f"enum {{ {name} = {value} + ZERO }};" if on_device else f"#define {name} {value}u"
            )
            lines.append(
                f"#ifdef FT_RTRIAD_MIXW\n{line}\n#endif" if name == "kMatmulWeightBfp4" else line
            )
        write(tmp_path, "\n".join(lines), f"tt/kernels/{file}" if on_device else f"tt/{file}")
    write(tmp_path, "#define ZERO 0", "include/common.h")
    return tmp_path


def test_a_checkout_is_compared_with_the_transcription_and_says_so(tilewire, checkout):
    result = tilewire("check", checkout)
    assert result.exit_code == 0, result.stdout
    rows = [line for line in result.stdout.splitlines() if " transcribed  " in line]
    assert sum(": constants" in row for row in rows) == 5
    assert any(row.startswith("host and device pairs") and "holds" in row for row in rows)
    assert "in_ft_tt_queue is not checked" in result.stdout
    assert "vendor_noc.h was not found" in result.stdout


def test_drift_in_a_checkout(tilewire, checkout):
    kernels = checkout / "tt" / "kernels"
    edited(checkout / "tt" / "ft_tt_op_rope.h", checkout / "tt", ("ROPE_HEADS 3u", "ROPE_HEADS 4u"))
    edited(
        kernels / "resident_rope_protocol.h",
        kernels,
        ("kRopeDepth", "kRopeDeep"),
        ("struct", "enum { kOpNew = 8 }; struct"),
    )
    edited(kernels / "resident_queue_protocol.h", kernels, ("Bfp4 = 1073741824", "Bfp4 = 1"))
    status, findings = report(tilewire, "check", checkout)
    assert status == 1
    assert {
        pair
        for pair in named(f for f in findings if f["status"] == "fails")
        if pair != ("pair-differs", "kMatmulWeightBfp4")
    } == {
        ("constant-changed", "FT_TT_OP_ROPE_HEADS"),
        ("pair-differs", "kRopeHeads"),
        ("constant-missing", "kRopeDepth"),
        ("constant-changed", "kMatmulWeightBfp4"),
        ("assigned-twice", "kOpMatmul=kOpNew"),
    }

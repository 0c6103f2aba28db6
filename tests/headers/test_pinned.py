"""The two pinned headers: proved, searched for hazards, mutated, and recorded."""

import numpy as np
import pytest

from tests.headers import campaign
from tests.headers.support import GDNC, MATMUL, edited, line_of, report
from tilewire.errors import InputError
from tilewire.families import Catalog, gdnc, matmul
from tilewire.report import Status, exit_code
from tilewire_headers.check.functions import FunctionChecker
from tilewire_headers.check.recorded import recording_of, spell_slot
from tilewire_headers.check.run import check_headers
from tilewire_headers.config import Config
from tilewire_headers.reader import Options, read_header
from tilewire_headers.reader.compiled import CompiledFunctions
from tilewire_headers.reader.interface import interface_of

HOST_ONLY = Config(targets=("host",))


@pytest.fixture(scope="module")
def sections(upstream, need):
    need("cc")
    return check_headers([upstream], Catalog())


@pytest.fixture(scope="module")
def hazards(sections):
    return [f for section in sections for f in section.findings if f.rule == "hazard"]


def test_all_thirty_functions_are_proved(sections):
    assert exit_code(section.status for section in sections) == 0
    assert sum(len(s.checked) for s in sections if s.subject.endswith(": functions")) == 30
    assert sum(len(s.checked) for s in sections if s.subject.endswith(": constants")) == 60


def test_the_block_hazards_are_found_and_the_strict_encoder_refuses_them(hazards):
    conv, delta = (gdnc.FAMILY.from_words(f.facts["words"]) for f in hazards if "words" in f.facts)
    assert (conv.conv_tile_cols, conv.tile_count) == (2**31, 0)
    assert (delta.first_row, delta.chunk_rows) == (0xFFFFFFF0, 16)
    for block in (conv, delta):
        assert gdnc.accepts_many(gdnc.encode(block, strict=False)).all()
        # Such a bare block breaks other rules too, so look for the one on wrapping.
        assert any("wrap" in problem.name for problem in gdnc.problems(block))
        with pytest.raises(InputError):
            gdnc.encode(block)


def test_the_block_word_hazards_are_found_and_the_strict_encoder_refuses_them(hazards):
    found = [
        (f.name, f.facts["inputs"]["row_block"], f.facts["inputs"]["column_block"])
        for f in hazards
        if "words" not in f.facts
    ]
    assert found == [
        ("ftmm_block_word", 0, 65536),
        ("ftmm_block_word", 256, 0),
        ("ftmm_block_fits_section", 65536, 65536),
        ("ftmm_block_fits_dst", 65536, 65536),
    ]
    for _, rows, columns in found:
        with pytest.raises(InputError, match=r"(row|column)_block"):
            matmul.encode(matmul.Block(row_block=rows, column_block=columns))


def test_a_mended_header_loses_the_hazard(upstream, need, tmp_path):
    need("cc")
    header = edited(
        upstream / MATMUL,
        tmp_path,
        ("row_block * column_block <= section", "(uint64_t)row_block * column_block <= section"),
    )
    found = {
        f.name
        for s in check_headers([header], [matmul.FAMILY], HOST_ONLY)
        for f in s.findings
        if f.rule == "hazard"
    }
    assert found == {"ftmm_block_word", "ftmm_block_fits_dst"}


def test_a_claim_points_at_the_edited_line(upstream, need, tmp_path):
    need("cc")
    edits = (
        ("ROW_MASK 0xFFu", "ROW_MASK 0x7Fu"),
        ("column_block <= section_tiles", "column_block < section_tiles"),
    )
    header = edited(upstream / MATMUL, tmp_path, *edits)
    quick = HOST_ONLY._replace(hazards=False)
    claims = [section.claim() for section in check_headers([tmp_path], Catalog(), quick)]
    details = [
        detail for claim in claims if claim.status is Status.FAILS for detail in claim.details
    ]
    for _, new in edits:
        assert any(detail.startswith(f"{header}:{line_of(header, new)}: ") for detail in details)


def test_a_users_own_sync_mode_is_no_drift(tilewire, upstream, need):
    need("cc")
    define = "FT_TT_MATMUL_DST_SYNC=FT_TT_MATMUL_DST_SYNC_FULL"
    assert tilewire("check", upstream / MATMUL, "-D", define, "--no-hazards").exit_code == 0


def test_a_sample_of_the_mutation_campaign(upstream, need, tmp_path, monkeypatch):
    need("cc")
    # One cache serves all the trials, so only the functions that a mutant touches are proved again.
    proofs, start = {}, FunctionChecker.__init__

    def start_with_cache(checker, *arguments, **options):
        start(checker, *arguments, **options)
        monkeypatch.setattr(checker, "_results", proofs)

    monkeypatch.setattr(FunctionChecker, "__init__", start_with_cache)
    by_kind = {}
    for rewriting, cases in enumerate(campaign.everything(upstream)):
        for case in cases:
            by_kind.setdefault((rewriting, case.kind), []).append(case)

    for (rewriting, _), cases in by_kind.items():
        case = cases[len(cases) // 2]
        changed, status = campaign.trial(case, upstream, tmp_path)
        assert status == changed, case[:3]
        assert not (rewriting and changed), case[:3]


def near_edge_blocks(count):
    """Mostly sound blocks, with one value in seven on or past an edge."""
    draw = np.random.default_rng(0)

    def pick(usual, edges):
        return np.where(
            draw.random(count) < 1 / 7, draw.choice(edges, count), draw.choice(usual, count)
        ).astype(np.uint32)

    words = draw.integers(0, 2**32, (count, 16), np.uint32)
    phase, tiles = pick([1, 2], [0, 3, 255]), pick([1, 4, 8], [0, 9, 255])
    words[:, 0] = (
        phase
        | pick([7, 16, 32], [0, 1, 2, 3, 17, 33]) << 8
        | pick([2, 4, 8], [0, 1, 9]) << 16
        | tiles << 24
    )
    words[:, 1] = pick([32, 256, 0xFFFF], [0, 1, 33]) | pick([1, 16], [0, 3, 0x8000, 0xFFFF]) << 16
    words[:, 1] = np.where(draw.random(count) < 0.02, 2**31, words[:, 1])
    owned = pick([0, 1, 16], [32, 33, 0xFFFF])
    words[:, 2] = pick([0, 16], [17, 31, 32, 0xFFFF]) | owned << 16
    words[:, 14] = pick([0, 0, 16], [1, 15, 32, 0xFFFFFFE0, 0xFFFFFFF0, 0xFFFFFFFF])
    columns, heads = (
        np.where(owned, owned, total) for total in (words[:, 1], words[:, 1] & 0xFFFF)
    )
    words[:, 12] = np.where(phase == 2, heads * tiles * (tiles + 1), 2 * columns) + pick(
        [0], [0, 1, 2**32 - 1]
    )
    return words


def test_accepts_many_equals_the_compiled_predicate_on_a_million_blocks(upstream, need, tmp_path):
    import ctypes
    import subprocess

    source = tmp_path / "judge.c"
    source.write_text(
        f'#include "{upstream / GDNC}"\n'
        "void judge(uint32_t *w, bool *out, int n) { for (; n--; w += 16) {"
        " ftgc_shape s = ftgc_decode(w); *out++ = ftgc_shape_is_supported(&s); } }"
    )
    subprocess.run(
        [need("cc"), "-w", "-O1", "-shared", "-fPIC", source, "-o", tmp_path / "judge.so"],
        check=True,
    )
    words, verdicts = near_edge_blocks(1_000_000), np.zeros(1_000_000, bool)
    ctypes.CDLL(str(tmp_path / "judge.so")).judge(words.ctypes, verdicts.ctypes, len(words))
    assert np.array_equal(gdnc.accepts_many(words), verdicts)
    assert 0.1 < verdicts.mean() < 0.9
    assert (verdicts & (words[:, 14] > 32)).sum() > 100
    assert (verdicts & (words[:, 1] == 2**31) & (words[:, 12] == 0)).sum() > 100


@pytest.mark.parametrize(
    ("name", "configuration", "defines"),
    [
        (GDNC, "default", ()),
        (MATMUL, "default", ()),
        *(
            (MATMUL, mode, (f"FT_TT_MATMUL_DST_SYNC={n}",))
            for n, mode in enumerate(["HALF", "FULL", "HALF_SERIAL"])
        ),
    ],
)
def test_the_recordings_are_fresh(upstream, need, hazards, name, configuration, defines):
    """To refresh them: python -m tilewire_headers.check.record HEADERS headers/locks"""
    need("cc")
    header, recording = read_header(upstream / name, Options(defines=defines)), recording_of(name)
    assert recording.sha256 == header.sha256
    assert recording.constants[configuration] == {
        n: (c.value, c.place.line) for n, c in header.visible.items()
    }
    assert [h.place.line for h in recording.hazards] == [
        h.place.line for h in hazards if h.place.file.endswith(name)
    ]
    calls = recording.calls[configuration]
    assert calls.keys() == header.functions.keys()
    program = CompiledFunctions(
        header,
        [
            interface_of(f, {0: 16} if n == "ftgc_decode" else None)
            for n, f in header.functions.items()
        ],
    )
    for function, (_, inputs, outputs, rows) in calls.items():
        interface, table = program.interfaces[function], np.array(rows, np.uint64)
        given = table[:, [inputs.index(spell_slot(slot)) for slot in interface.inputs]]
        got = np.asarray(program.run({function: (len(rows), given.tobytes())})[function]).reshape(
            len(rows), -1
        )
        assert np.array_equal(got[:, : len(outputs)], table[:, len(inputs) :]), function


def test_a_changed_attribute_macro_is_drift_unless_the_build_defines_it(
    tilewire, upstream, need, tmp_path
):
    need("cc")
    header = edited(
        upstream / GDNC,
        tmp_path,
        ("rvtt_l1_ptr", "rvtt_reg_ptr"),
        ("uint32_t declared_conv_depth", "int32_t declared_conv_depth"),
        ("2u * k_block", "k_block << 1"),  # no change, though the product is hard to see through
    )
    for options, edits in (
        ((), ["int32_t declared_conv_depth", "rvtt_reg_ptr"]),
        (("-D", "FTQ_L1_PTR="), ["int32_t declared_conv_depth"]),
    ):
        status, findings = report(
            tilewire, "check", header, "--no-hazards", "--target", "host", *options
        )
        lines = [f["line"] for f in findings if f["status"] != "warning"]
        assert (status, lines) == (1, [line_of(header, edit) for edit in edits])

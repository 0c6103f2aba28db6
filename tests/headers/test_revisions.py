"""Foundry's revisions, and the functions of its other headers, on headers written here."""

import dataclasses

import pytest

from tests.headers.support import named, report, write
from tilewire.families import Catalog, gdn
from tilewire.report import Status
from tilewire_headers.check.recorded import recorded_sections, recording_of
from tilewire_headers.check.revisions import HeaderHistory
from tilewire_headers.foundry.transcribed import transcription
from tilewire_headers.foundry.versions import header_versions

GDN, ROPE = "resident_gdn_protocol.h", "resident_rope_protocol.h"
DELTA = "10200402 0 0 20001 100000 200000 40003 0 300000 60005 0 400000 3db504f3 1000 0 280"
ROPE_FUNCTIONS = """
static inline unsigned ftr_block_depth(unsigned n, unsigned d) { return !n || !d || n % d ? 1 : d; }
static inline _Bool ftr_shape_is_supported(unsigned h, unsigned r) { return r && r <= h && ~r & 1; }
static inline unsigned ftr_partner_tile(unsigned t, unsigned r) {
    return t >= r >> 1 ? t - (r >> 1) : t + (r >> 1);
}
"""


def header(folder, name, constants, rest=""):
    lines = (f"#define {constant} {value}u\n" for constant, value in constants.items())
    return write(folder, "".join(lines) + rest, name)


def gdn_at(folder, revision):
    version = next(v for v in header_versions()[GDN] if revision in v.revisions)
    return header(folder, GDN, version.constants)


def test_an_older_header_fails_with_the_name_of_its_revision_and_passes_at_it(
    tilewire, tmp_path, need
):
    need("cc")
    gdn_at(tmp_path, "56bc343")
    result = tilewire("check", tmp_path)
    assert result.exit_code == 1
    assert "--revision 56bc343" in result.stdout
    assert tilewire("check", tmp_path, "--revision", "56bc343").exit_code == 0
    status, findings = report(tilewire, "check", tmp_path, "--revision", "c12c377")
    assert (status, ("constant-unbound", "kGdnFlagConvBf16In") in named(findings)) == (1, True)


def test_a_host_that_is_newer_than_its_kernel_fails(tilewire, tmp_path, need):
    need("cc")
    gdn_at(tmp_path, "56bc343")
    header(tmp_path, "ft_tt_op_gdn.h", transcription().headers["ft_tt_op_gdn.h"])
    status, findings = report(tilewire, "check", tmp_path, "--revision", "56bc343")
    assert status == 1
    assert ("revision-skew", "kGdnFlagStateRound") in named(findings)


def test_a_protocol_header_that_nothing_knows_is_named(tilewire, tmp_path, need):
    need("cc")
    gdn_at(tmp_path, "newest")
    header(tmp_path, "resident_mamba_protocol.h", {"kMambaWords": 16})
    status, findings = report(tilewire, "check", tmp_path)
    assert status == 0
    assert "header-unknown" in dict(named(findings))


def test_the_option_and_the_setting_choose_the_rules(tilewire, tmp_path, monkeypatch):
    block = gdn.decode(b"".join(int(w, 16).to_bytes(4, "little") for w in DELTA.split()))
    raw = write(tmp_path, gdn.encode(block._replace(state_round=1)), "block.bin")
    assert "revision-has" not in tilewire("decode", "gdn", raw).stdout
    older = tilewire("decode", "gdn", raw, "--revision", "c12c377").stdout
    assert "revision-has-state-round" in older
    write(tmp_path, 'revision = "c12c377"', "tilewire.toml")
    monkeypatch.chdir(tmp_path)
    assert tilewire("decode", "gdn", raw).stdout == older


@pytest.mark.parametrize("command", ["conform", "fuzz", "run rope", "check ."])
def test_an_unknown_revision_is_refused(tilewire, command):
    result = tilewire(*command.split(), "--revision", "c12c378")
    assert result.exit_code == 2
    assert "c12c377" in result.output


def test_an_inverted_predicate_in_another_header_fails(tilewire, tmp_path, need):
    need("cc")
    constants = transcription().headers[ROPE]
    header(tmp_path, ROPE, constants, ROPE_FUNCTIONS)
    assert "3 of 3 functions proved" in tilewire("check", tmp_path).stdout
    header(tmp_path, ROPE, constants, ROPE_FUNCTIONS.replace("~r", "r"))
    status, findings = report(tilewire, "check", tmp_path)
    assert (status, named(findings)) == (1, [("function-differs", "ftr_shape_is_supported")])


@pytest.mark.parametrize(
    ("body", "flags", "is_right"),
    [
        ("(fta_shape_is_valid((s)))", [], True),
        ("!fta_shape_is_valid(s)", [], False),
        ("fta_split_shape_is_valid(s)", [], False),
        ("fta_split_shape_is_valid(s)", ["-D", "ATTN_SPLITK"], True),
    ],
)
def test_a_macro_must_only_call_its_predicate(tilewire, tmp_path, need, body, flags, is_right):
    need("cc")
    name = "resident_attention_protocol.h"
    header(tmp_path, name, transcription().headers[name], f"#define fta_shape_valid(s) {body}\n")
    status, findings = report(tilewire, "check", tmp_path, *flags)
    assert status == (not is_right)
    assert (("function-differs", "fta_shape_valid") in named(findings)) != is_right


@pytest.mark.parametrize(
    "flags", [[], ["-D", "COMPILE_FOR_NCRISC"], ["--cflag=-DCOMPILE_FOR_NCRISC"]]
)
def test_a_file_that_needs_a_processor_is_read_with_exactly_one(tilewire, tmp_path, need, flags):
    need("cc")
    guard = """
#if defined(COMPILE_FOR_BRISC) == defined(COMPILE_FOR_NCRISC) || !defined(NOC_INDEX) || !NUM_NOCS
#error "name one processor and its network"
#endif
"""
    header(tmp_path, "ft_tensix_noc.h", transcription().headers["ft_tensix_noc.h"], guard)
    assert tilewire("check", tmp_path, *flags).exit_code == 0


def test_a_counterpart_that_drifts_from_the_recorded_results_fails():
    history = HeaderHistory(list(Catalog()), None)
    contract = history.with_binding(history.contracts(None)[ROPE])
    *schemas, (family, bound) = contract.bindings
    functions = {**bound.functions, "ftr_partner_tile": bound.functions["ftr_block_depth"]}
    bindings = [*schemas, (family, dataclasses.replace(bound, functions=functions))]
    sections = recorded_sections(
        dataclasses.replace(contract, bindings=bindings), recording_of(ROPE)
    )
    failures = [f.name for s in sections for f in s.findings if f.status is Status.FAILS]
    assert failures == ["ftr_partner_tile"]


def test_a_float_constant_is_not_said_to_be_defined_elsewhere(tilewire, tmp_path, need):
    need("clang")
    rest = "static const float kHalf = 0.5f;\nenum { kSize = sizeof(long) };\n"
    header(tmp_path, ROPE, transcription().headers[ROPE], rest)
    text = tilewire("check", tmp_path, "--verbose").stdout
    assert "kHalf is not checked: it is C++" in text
    assert "defined elsewhere" not in text

"""`run` and `fuzz` with `--revision` use that revision's kernels, rules and operand layouts."""

import json
import shutil

import numpy as np
import pytest

from tilewire.foundry import PROTOCOL
from tilewire.staging import load_image
from tilewire_conformance.ops.deltanet.cases import delta_data

# From the table in docs/foundry/revisions.md: the families whose kernels have STATE_ROUND.
ROUNDS_ITS_STATE = {
    "pinned": {"gdn"},
    "c12c377": set(),
    "d1d2baf": set(),
    "56bc343": set(),
    "d9105a9": {"gdn", "gdnc"},
    "b914f64": {"gdn", "gdnc"},
    "1f9084f": {"gdn", "gdnc"},
    "newest": {"gdn", "gdnc"},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("delta.npz", **delta_data(2, 1, 1, 32)(np.random.default_rng(0)))


def save_gates(heads):
    ones = np.ones((2, heads))
    np.savez("gates.npz", alpha=ones, beta=ones, a=-ones[0], dt=2 * ones[0])


def loaded_families(path):
    programs = load_image(path).programs.values()
    return {family.name for program in programs for family in program.builds}


@pytest.mark.parametrize("revision", PROTOCOL.revisions)
@pytest.mark.parametrize("family", ["gdn", "gdnc"])
def test_run_loads_the_revisions_kernel_and_refuses_a_flag_that_it_lacks(
    tilewire, family, revision
):
    run = ("run", f"{family}-delta", "delta.npz", "--revision", revision)
    assert tilewire(*run, "--save-image", "run.twi").exit_code == 0
    assert loaded_families("run.twi") == {PROTOCOL.name_at(family, revision)}
    rounded = tilewire(*run, "--state-round")
    if family in ROUNDS_ITS_STATE[revision]:
        assert rounded.exit_code == 0
    else:
        assert rounded.exit_code == 2
        assert f"at revision {revision}, descriptor 0 of core (1, 2) breaks" in rounded.stderr


@pytest.mark.parametrize(("revision", "dt_word"), [("c12c377", 32), ("newest", 64)])
def test_the_gate_op_is_staged_as_its_revision_reads_it(tilewire, revision, dt_word):
    save_gates(4)
    files = ("-o", "out.npz", "--save-image", "run.twi")
    assert tilewire("run", "gdn-gate", "gates.npz", "--revision", revision, *files).exit_code == 0
    assert np.load("out.npz")["decay"] == pytest.approx(np.exp(-np.log1p(np.exp(3))), rel=1e-3)
    image = load_image("run.twi")
    constants = image.buffers["gate constants"]
    (upload,) = (s for s in image.steps if s[:2] == (constants.endpoint, constants.address))
    assert np.flatnonzero(upload.data.view("<f4") == 2).tolist() == [dt_word + n for n in range(4)]
    assert tilewire("replay", "run.twi", "--oracles").exit_code == 0


def test_the_older_gate_op_takes_fewer_heads(tilewire):
    save_gates(40)
    result = tilewire("run", "gdn-gate", "gates.npz", "--revision", "c12c377")
    assert result.exit_code == 2 and "heads-fit-kernel" in result.stderr


def fuzz(tilewire, *arguments, examples):
    limits = ("--examples", examples, "--seconds", 86400, "--seed", 1, "--jobs", 1)
    result = tilewire("fuzz", *arguments, *limits, "--format", "json")
    assert result.exit_code == 0, result.output
    (target,) = json.loads(result.stdout)["targets"]
    return target


@pytest.mark.parametrize("check", ["computes", "in-bounds"])
def test_fuzz_covers_the_revisions_rules_and_passes_over_later_modes(tilewire, check):
    target = fuzz(tilewire, "gdn-conv", "--property", check, "--revision", "c12c377", examples=12)
    assert "passed over" in target["summary"]
    kept = set(target["rules_never_broken"]) - set(target["rules_never_kept"])
    assert "revision-has-state-round" in kept


def test_fuzz_builds_the_testee_from_the_headers_of_the_revision(
    tilewire, upstream, need, tmp_path
):
    need("cc")
    headers = shutil.copytree(upstream, tmp_path / "headers", copy_function=shutil.copyfile)
    options = ("--testee", "c", "--headers", headers, "--revision", "newest")
    target = fuzz(tilewire, "gdnc", *options, examples=1)
    assert (target["subject"], target["evidence"]) == ("gdnc@1f9084f", "compiled")


def test_fuzz_says_how_to_run_the_ops_of_one_form(tilewire):
    result = tilewire("fuzz", "gdn@c12c377")
    assert result.exit_code == 2 and "name gdn with --revision c12c377" in result.stderr

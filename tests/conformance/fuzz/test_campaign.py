"""`fuzz` finds what is there to find, shrinks it, and saves something that replays."""

import json
import math
import shlex
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilewire.families import gdnc
from tilewire_conformance.conform.parallel import Shard
from tilewire_conformance.fuzz import search
from tilewire_conformance.fuzz.bounds import InBounds, Tampering
from tilewire_conformance.fuzz.campaign import Campaign, split_campaign
from tilewire_conformance.fuzz.target import Tally
from tilewire_conformance.models import Models
from tilewire_conformance.strategies import Workload, workloads


@pytest.fixture
def fuzz(tilewire, tmp_path, monkeypatch):
    """A run that only its number of examples ends, so that a slow machine gives the same result."""
    monkeypatch.setattr(search, "SHRINK_SECONDS", math.inf)

    def run(*arguments, examples=300, jobs=1, seed=1):
        limits = ["--examples", examples, "--seconds", 86400, "--timeout", 3600]
        limits += ["--seed", seed, "--jobs", jobs]
        result = tilewire("fuzz", *arguments, *limits, "--save", tmp_path, "--format", "json")
        return result.exit_code, json.loads(result.stdout)["targets"]

    return run


def judged(family, op, shapes, options, **fields):
    """What `in-bounds` says of a program on ones, with these fields of its last block changed."""
    known = Models()
    target = InBounds(known[family].family, known.op(op), known, None)
    arrays = {name: np.ones(shape) for name, shape in shapes.items()}
    workload = Workload(target.op, arrays, options)
    *_, (index, sample) = target._enqueued_blocks(workload.image())
    changed = sample._replace(block=sample.block._replace(**fields))
    return target.judge(Tampering(workload, index, sample.block, changed))


def test_it_finds_the_first_row_wrap_unprompted(fuzz, tilewire):
    code, (found,) = fuzz("gdnc-delta", "--property", "in-bounds", examples=2000, seed=5)
    block = gdnc.FAMILY.from_words(int(word, 16) for word in found["details"][1].split())
    assert code == 1
    assert block.first_row + block.chunk_rows >= 2**32
    assert (block.v_heads, block.k_heads, block.state_tiles) == (1, 1, 1)
    assert gdnc.accepts_many(gdnc.encode(block, strict=False)).all()
    image, vector = found["saved"]
    traced, replayed = tilewire("replay", image), tilewire("vectors", "run", vector)
    assert traced.exit_code == 1 and "rows-do-not-wrap" in traced.stdout
    assert replayed.exit_code == 1 and "accepted: expected 0, got 1" in replayed.stdout


@pytest.mark.parametrize(
    ("family", "op", "arrays", "options", "fields"),
    [
        ("topk", "topk", {"logits": (1, 1)}, {}, {"result_address": 0x9100}),
        ("gdn", "gdn-conv", {"x": (3, 32), "weight": (32, 2)}, {"rows": 2}, {"batch_rows": 1}),
        ("pull", "pull", {"x": (2, 1)}, {}, {"program_address": 0}),
    ],
    ids=["a place in L1", "an extension that was never sent", "another program"],
)
def test_a_block_that_names_another_buffer_is_no_hazard(family, op, arrays, options, fields):
    assert judged(family, op, arrays, options) is Tally.CHECKED
    assert judged(family, op, arrays, options, **fields) is Tally.PASSED_OVER


def test_a_block_may_write_the_state_that_the_correct_one_only_read():
    arrays = {"x": (2, 32), "weight": (32, 2)}
    options = {"chunk_rows": 2, "rows": 2, "keep_states": True, "batch": True}
    assert judged("gdn", "gdn-conv", arrays, options, batch_rows=0) is Tally.CHECKED


def test_a_pull_may_fill_other_slots_of_a_ring():
    assert judged("pull", "pull", {"x": (2, 1)}, {}, step=2) is Tally.CHECKED


def test_a_moved_bound_in_a_real_header_is_found_and_replays(
    fuzz, tilewire, upstream, need, tmp_path
):
    need("cc")
    edited = shutil.copytree(upstream, tmp_path / "edited", copy_function=shutil.copyfile)
    header = edited / "resident_gdnc_protocol.h"
    header.write_text(header.read_text().replace("state_tiles > 8u", "state_tiles > 7u"))
    code, (found,) = fuzz("gdnc", "--testee", "c", "--headers", edited, examples=3000)
    block = gdnc.FAMILY.from_words(int(word, 16) for word in found["details"][1].split())
    assert (code, block.state_tiles, block.v_heads) == (1, 8, 1)
    for headers, expected in ((edited, 1), (upstream, 0)):
        replay = tilewire("vectors", "run", *found["saved"], "--testee", "c", "--headers", headers)
        assert replay.exit_code == expected


def test_a_fault_in_the_model_is_saved_as_a_vector_that_replays(fuzz, tilewire):
    of_conv = (f for f in Models()["gdnc"].faults if f.patch and f.case.startswith("gdnc-conv"))
    fault = next(f for f in of_conv if ".ops." in f.patch[0].__name__)
    with fault.patched():
        code, (found,) = fuzz("gdnc-conv")
        assert (code, tilewire("vectors", "run", found["saved"][1]).exit_code) == (1, 1)
    assert tilewire("vectors", "run", found["saved"][1]).exit_code == 0


def test_a_correct_testee_passes_with_its_coverage(fuzz):
    code, (found,) = fuzz("descriptor", "--testee", "python", examples=60)
    assert (code, found["examples"], found["saved"]) == (0, 60, [])
    assert found["rules_never_kept"] == []
    assert (
        f"of 8 rules, 8 kept and {8 - len(found['rules_never_broken'])} broken" in found["summary"]
    )
    assert "token-is-not-poison" not in found["rules_never_broken"]


def test_a_testee_that_does_not_start_is_no_pass(tilewire):
    silent = shlex.join([sys.executable, "-c", "pass"])
    result = tilewire("fuzz", "descriptor", "--testee", silent, "--jobs", 1, "--timeout", 3600)
    assert result.exit_code == 2
    assert "the testee does not start" in result.stderr


def answering(kind, answer):
    """A testee that declines every other kind."""
    script = (
        "import sys\n"
        "for line in sys.stdin:\n"
        "    number, kind, *_ = line.split()\n"
        f"    print(number, {answer} if kind == {kind!r} else 'decline no', flush=True)"
    )
    return shlex.join([sys.executable, "-S", "-c", script])


def test_a_row_names_the_kinds_that_were_declined(fuzz):
    testee = answering("rules", "'ok broken='")  # right for the first, smallest example
    code, (found,) = fuzz("descriptor", "--testee", testee, examples=1)
    assert code == 0
    assert found["summary"].startswith("1 example; ")
    assert found["summary"].endswith("; declined: decode, encode, verdict")


def test_a_crash_does_not_count_as_a_refusal(fuzz, monkeypatch):
    monkeypatch.setattr(search, "SHRINK_SECONDS", -1)
    crashing = answering("verdict", "sys.exit(3)")
    code, (found,) = fuzz("topk", "--property", "in-bounds", "--testee", crashing, examples=5)
    assert (code, "exited with status 3" in found["details"][0]) == (1, True)


def test_only_the_workers_that_can_use_the_headers_get_them():
    whole = Campaign("agrees", (("rope", ""), ("gdnc", "")), 5, 1, 1, "", headers="foundry")
    assert [part.headers for part in split_campaign(whole, 2, Shard())] == [None, "foundry"]


def test_a_worker_that_cannot_run_leaves_a_row(fuzz, tmp_path):
    arguments = ("descriptor", "gdnc", "--testee", "python", "--headers", tmp_path)
    code, found = fuzz(*arguments, examples=1, jobs=2)
    assert (code, [row["status"] for row in found]) == (2, ["holds", "unchecked"])
    assert "there is no resident_gdnc_protocol.h" in found[1]["details"][0]


def test_a_testee_that_declines_everything_is_no_pass(fuzz, need):
    need("cc")
    code, (found,) = fuzz("eltwise", "--testee", "c", "--property", "computes", examples=2)
    assert (code, found["status"], found["examples"]) == (2, "unchecked", 0)
    assert found["summary"].endswith("declined: execute")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gdnc-cnv"], "did you mean 'gdnc-conv'"),
        (["--property", "agrees"], "needs --testee"),
        (["--headers", "."], "needs --testee"),
        (["--testee", ""], "--testee is empty"),
        (["--testee", "c", "--headers", ""], "--headers is empty"),
        (["--testee", "c", "-I", "."], "no effect without --headers"),
        (["--testee", "c", "--precision", "tf32"], "no effect on agrees"),
        (["rope", "topk", "--testee", "c", "--headers", ".", "-j", 1], "none of these families"),
        (["descriptor"], "has no device model"),
        (["--seconds", "inf"], "finite"),
    ],
)
def test_bad_requests(tilewire, arguments, cause):
    result = tilewire("fuzz", *arguments)
    assert (result.exit_code, cause in result.stderr) == (2, True)


@pytest.mark.parametrize("workers", [1, 2, 7])
def test_no_two_workers_or_shards_repeat_each_other(workers):
    whole = Campaign("computes", (("a", "a"), ("b", "b"), ("c", "c")), 5, 1, 1, "")
    parts = [part for number in (1, 2) for part in split_campaign(whole, workers, Shard(number, 2))]
    runs = [(subject, part.seed) for part in parts for subject in part.subjects]
    assert len(set(runs)) == len(runs)
    assert {subject for subject, _ in runs} == set(whole.subjects)


@settings(max_examples=5)
@given(st.deferred(lambda: workloads("matmul")))
def test_a_workload_stages_and_runs(workload):
    result = workload.run()
    assert result.holds
    assert len(workload.image().steps) == len(result.image.steps) > 0

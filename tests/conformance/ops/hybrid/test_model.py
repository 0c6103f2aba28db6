"""The hybrid model as a conformance case and as an op of `run`."""

import json

import numpy as np
import pytest

from tilewire.families.rope import FAMILY as ROPE
from tilewire.staging import rope
from tilewire.staging.image import Enqueue, Write
from tilewire_conformance.models import Fault, run_op
from tilewire_conformance.models.case_jobs import case_jobs, run_case
from tilewire_conformance.models.fault_jobs import fault_jobs, run_fault
from tilewire_conformance.models.parts import with_fields
from tilewire_conformance.ops.hybrid.oracle import forward
from tilewire_conformance.ops.hybrid.weights import random_weights

PROMPT = list(range(100, 140))
CASES, FAULTS = case_jobs(families=["hybrid"]), fault_jobs(families=["hybrid"])


@pytest.fixture(scope="module")
def greedy():
    return run_op("hybrid", {"prompt": PROMPT}, options={"tokens": 3, "temperature": 0.0})


def test_the_whole_suite_includes_it():
    assert CASES and set(CASES) < set(case_jobs())
    assert FAULTS and set(FAULTS) < set(fault_jobs())


@pytest.mark.parametrize("job", CASES, ids=lambda job: job.name)
def test_case(job):
    claim = run_case(job)
    assert claim.status == "holds", claim.details


@pytest.mark.parametrize("job", FAULTS, ids=lambda job: job.name)
def test_a_wiring_mistake_is_twice_the_tolerance(job):
    claim = run_fault(job)
    assert claim.status == "holds", claim.details
    assert claim.details[-1].startswith(("logits[", "tokens["))
    assert claim.error > 2 * claim.tolerance > 0


def test_the_error_is_no_more_than_rounding_explains(greedy):
    """Fifty independent stores give an RMS of 0.011. A bias in every logit would add to it."""
    got, tokens = greedy.outputs["logits"], greedy.outputs["tokens"].tolist()
    want = forward(random_weights(0), PROMPT + tokens[:-1], theta=1e4, rope_dim=64, eps=1e-5)
    assert got.shape == want.shape == (42, 192)
    assert np.linalg.norm(got - want) / np.linalg.norm(want) < 0.011
    assert tokens == got[39:].argmax(axis=1).tolist()
    assert greedy.findings == []


def test_the_host_writes_no_activation_and_no_sampled_token(greedy):
    steps, buffers = greedy.image.steps, greedy.image.buffers.values()
    first = next(at for at, step in enumerate(steps) if isinstance(step, Enqueue))
    names = {(b.endpoint, b.address): b.name.partition("#")[0] for b in buffers}
    written = [names[step[:2]] for step in steps[first:] if isinstance(step, Write)]
    constants = {"weights", "row weights", "constants", "rope-table"}
    assert set(written) - constants == {"ids"}
    assert written.count("ids") == 1  # the prompt's second band


def test_a_refusal_halfway_is_reported_as_one():
    def stage(original, image, *args, **given):
        out = original(image, *args, **given)
        with_fields(ROPE, rot_tiles=1)(image)
        return out

    fault = Fault("odd", "An odd number of rotated tiles", "", patch=(rope, "stage", stage))
    result = run_op("hybrid", {"prompt": [1, 2]}, options={"tokens": 2}, fault=fault)
    assert [finding.kind for finding in result.findings] == ["refused"]
    assert not result.holds


def test_run_saves_an_image_that_replays_without_the_host(tilewire, tmp_path):
    source, out, image = (tmp_path / name for name in ("in.npz", "out.npz", "model.twi"))
    np.savez(source, prompt=[3, 1, 4])
    ran = tilewire(
        "run", "hybrid", source, "-o", out, "--tokens", 2, "--save-image", image, "--format", "json"
    )
    assert (ran.exit_code, json.loads(ran.stdout)["status"]) == (0, "holds")
    with np.load(out) as arrays:
        assert {name: arrays[name].shape for name in arrays} == {"logits": (4, 192), "tokens": (2,)}
    assert tilewire("replay", image).exit_code == 0
    assert "hybrid" in tilewire("run", "--list").stdout


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([1, 192], [], "prompt[1] must be 0..191, got 192"),
        ([-1], [], "prompt[0] must be 0..191, got -1"),
        ([0.5], [], "must hold integer values"),
        ([[1, 2]], [], "must be [positions]"),
        ([1] * 1025, [], "length must be 1..1024, got 1025"),
        ([1], ["--tokens", 0], "tokens must be 1..256, got 0"),
        ([1], ["--tokens", 257], "tokens must be 1..256, got 257"),
        ([1], ["--weight-seed", -1], "seed must not be negative"),
        ([1], ["--count", 65], "count must be 1..64"),
    ],
)
def test_bad_input(tilewire, tmp_path, prompt, options, message):
    np.savez(tmp_path / "in.npz", prompt=prompt)
    ran = tilewire("run", "hybrid", tmp_path / "in.npz", *options)
    assert ran.exit_code == 2
    assert message in ran.stderr

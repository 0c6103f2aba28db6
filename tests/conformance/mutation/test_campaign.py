"""A small part of the kernel mutation campaign, so that it keeps working."""

from collections import Counter

from tests.conformance.mutation.campaign import kernel_modules, verdicts
from tilewire_conformance.ops.rope import compute


def test_every_mutant_of_ropes_arithmetic_that_is_wrong_fails_the_vectors():
    before = compute.rope.__code__
    found = {name.split(" ", 1)[1]: v for v, name in verdicts("rope.compute", ["rope"])}
    assert compute.rope.__code__ is before
    assert found["unit.add(straight, crossed) -> unit.subtract(straight, crossed)"] == "fails-any"
    assert found["unit.add(straight, crossed) -> unit.add(crossed, straight)"] == "same"
    assert Counter(found.values()).keys() == {"crashes", "fails-any", "same", "within-tolerance"}


def test_the_campaign_finds_each_ops_kernel():
    assert kernel_modules().keys() >= {"gdnc.compute", "matmul.kernel", "memory.kernel"}

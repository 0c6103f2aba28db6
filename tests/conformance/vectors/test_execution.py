"""Execution vectors fail when the kernel's work is missing or wrong."""

import struct

import pytest

from tests.families import CATALOG
from tilewire_conformance.vectors import Result, open_testee, run_case
from tilewire_conformance.vectors.execution import executions_of
from tilewire_conformance.vectors.memory import memory_differences


def test_no_vector_passes_without_its_descriptors(shipped):
    cases = [case for case in shipped if case.kind == "execute"]
    assert cases
    with open_testee("python") as testee:
        for case in cases:
            steps = [step for step in case.request["steps"] if step["do"] != "enqueue"]
            outcome = run_case(testee, case._replace(request={**case.request, "steps": steps}))
            assert outcome.result is Result.FAILED, case.id
            assert "are off" in outcome.message


def test_a_fresh_vector_passes_and_sees_one_dropped_k_tile():
    (case,) = executions_of(CATALOG, "matmul")
    with open_testee("python") as testee:
        assert run_case(testee, case).result is Result.PASSED
        block = next(step for step in case.request["steps"] if step["do"] == "enqueue")["block"]
        block[1] = block[12] = 1
        assert run_case(testee, case).message.startswith("c at 0x")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (struct.pack("<2f", 1.25, -2).hex(), None),
        (struct.pack("<2f", 1.26, -2).hex(), "y at 0x40 of [1, 0]: expected 1 within 0.25"),
        (struct.pack("<2f", 1, -2.001).hex(), "y at 0x44"),
        (struct.pack("<2f", 1, float("nan")).hex(), "got nan"),
        ("0000803f", "expected 8 bytes in hex, got 4"),
        ("not hex", "expected 8 bytes in hex"),
    ],
)
def test_comparison(answer, message):
    request = {"read": [{"name": "y", "at": [1, 0], "address": 0x40, "size_bytes": 8}]}
    expect = {"read": [{"type": "fp32", "values": [1, -2], "tolerance": [0.25, 0]}]}
    found = memory_differences(request, expect, {"read.0": answer})
    assert message in found[0] if message else found == []

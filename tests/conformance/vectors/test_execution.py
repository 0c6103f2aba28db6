"""Execution vectors fail when the kernel's work is missing or wrong."""

import inspect
import json
import pkgutil
import re
import struct
from dataclasses import replace

import numpy as np
import pytest

from tests.families import CATALOG
from tilewire.errors import CannotCheckError
from tilewire.families.opcodes import Opcode
from tilewire.layout import Level
from tilewire.staging import puller
from tilewire.tiles import TileFormat
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.port import Port
from tilewire_conformance.models import Models, run_op
from tilewire_conformance.models.scenario import Expected, Scenario
from tilewire_conformance.ops.rows import write_rows
from tilewire_conformance.testees.python import PythonTestee
from tilewire_conformance.vectors import VectorResult, open_testee, run_case, run_cases
from tilewire_conformance.vectors.execution.cases import execution_case
from tilewire_conformance.vectors.execution.scenarios import scenario_cases
from tilewire_conformance.vectors.memory import check_expected, memory_differences
from tilewire_conformance.vectors.runner import at_precision

KERNEL_FAULTS = [
    pytest.param(model.family.name, fault, id=f"{model.family.name}/{fault.name}")
    for model in Models()
    for fault in model.faults
    # A fault in a stager, or in what is uploaded, is the host's mistake.
    if fault.patch and inspect.getmodule(fault.patch[0]).__name__.startswith("tilewire_conformance")
]


@pytest.fixture(scope="module")
def executions(shipped):
    return [case for case in shipped if case.executes]


@pytest.mark.parametrize("precision", ["fp64", "tf32", "tensix"])
def test_the_right_kernels_pass_at_each_precision(executions, precision):
    cases = [case for case in executions if case.kind == "execute" or precision == "tensix"]
    with open_testee("python") as testee:
        outcomes = list(run_cases(testee, at_precision(cases, precision)))
    assert [(o.case.id, o.message) for o in outcomes if o.result is not VectorResult.PASSED] == []
    assert {outcome.precision for outcome in outcomes} == {precision}


class Unstated(PythonTestee):
    """A testee that says nothing of its precision, and so gets the loosest tolerances."""

    def exchange(self, request):
        return super().exchange(request).replace(" precision=fp32", "")


@pytest.mark.parametrize(("family", "fault"), KERNEL_FAULTS)
def test_each_seeded_mistake_of_a_kernel_fails_the_loosest_vectors(executions, family, fault):
    cases = [case for case in executions if case.family == family]
    cases.sort(key=lambda case: not case.id.endswith(fault.case))
    with fault.patched():
        failed = next(
            o for o in run_cases(Unstated(CATALOG), cases) if o.result is VectorResult.FAILED
        )
    assert failed.precision == ""
    assert "are off" in failed.message


def test_the_classic_mistakes_are_among_those_seeded():
    assert {fault.id for fault in KERNEL_FAULTS} >= {
        "reduce/no-epsilon",
        "attention/running-maximum-forgotten",
        "attention/one-percent-high",
        "gdnc/newton-none",
        "gdnc/newton-two",
        "gdnc/state-round-ignored",
        "gdnc/small-head-zero",
        "gdn/state-round-ignored",
        "gdn/decay-swap-ignored",
        "sample/never-stops",
    }


def codes_of_the_first_face(codes):
    return lambda job, strip, offset, heads, rows: codes(job, strip, offset, heads % 16, rows)


def from_one_stripe(port):
    return lambda job, name, lookup, word: port(job, name, lookup, min(word, 16 + word % 4))


def first_batch_only(copy_rows):
    return lambda job, block: copy_rows(job, block._replace(tile_count=min(block.tile_count, 256)))


def one_tile_more(copy_rows):
    return lambda job, block: copy_rows(job, block._replace(tile_count=block.tile_count + 1))


def doing_nothing(_original):
    return lambda *_: None


@pytest.mark.parametrize(
    ("name", "target", "wrong"),
    [
        (
            "gdn-delta/tiny-tables-many-heads",
            "deltanet.table_gates._codes",
            codes_of_the_first_face,
        ),
        ("gdnc-delta/tiny-tables-many-heads", "deltanet.table_gates._port", from_one_stripe),
        ("row-copy/tiny-two-batches", "puller.movers.copy_rows", first_batch_only),
        ("row-copy/tiny-above-another-tile", "puller.movers.copy_rows", one_tile_more),
        ("pull/tiny-dry-run", "pull.kernel._Replay._precondition", doing_nothing),
        ("pull/tiny-group", "pull.kernel._Replay._row_copy", doing_nothing),
    ],
)
def test_a_case_fails_the_mistake_that_it_is_for(executions, monkeypatch, name, target, wrong):
    target = f"tilewire_conformance.ops.{target}"
    monkeypatch.setattr(target, wrong(pkgutil.resolve_name(target)))
    case = next(case for case in executions if case.id.endswith(name))
    assert "are off" in run_case(Unstated(CATALOG), case).message


def test_a_testee_is_held_to_what_it_states_or_is_asked_for(executions):
    case = next(case for case in executions if case.id.endswith("tiny-ttsim-conv"))

    class Claiming(PythonTestee):
        def exchange(self, request):
            request = request.replace(" precision=tensix", "")
            return super().exchange(request).replace("precision=fp32", f"precision={self.claim}")

    testee = Claiming(CATALOG)
    for claim, text in [("fp32", ""), ("tensix", "within 0 at tensix"), ("fp16", "is none of")]:
        testee.claim = claim
        outcome = run_case(testee, case)
        assert text in outcome.message
        assert (outcome.result is VectorResult.FAILED) == bool(text)
    testee.claim = "fp32"
    assert run_case(testee, *at_precision([case], "tensix")).result is VectorResult.FAILED


def test_the_report_names_the_precision(tilewire):
    arguments = "vectors", "run", "--family", "rope", "--select", "execute", "--precision", "tensix"
    report = json.loads(tilewire(*arguments, "--format", "json").stdout)
    assert f"executions held to: {len(report['cases'])} tensix" in tilewire(*arguments).output
    assert {case["precision"] for case in report["cases"]} == {"tensix"}


def test_a_kernel_may_not_clear_the_rows_beside_its_own(executions, monkeypatch):
    def whole_tiles(port, rows, tiles, words):
        port.store(tiles[None], np.zeros((32, 32 * len(tiles))), TileFormat.BF16)
        write_rows(port, rows, tiles, words)

    monkeypatch.setattr("tilewire_conformance.ops.attention.kernel.write_rows", whole_tiles)
    case = next(case for case in executions if case.id.endswith("attention/tiny-decode"))
    assert run_case(PythonTestee(CATALOG), case).message.startswith("beside y at 0x")


@pytest.mark.parametrize(
    ("operand", "is_past_the_end", "named"),
    [("input", False, "unwritten x at 0x"), ("output", True, "beside y at 0x")],
)
def test_a_kernel_may_not_write_its_input_or_past_its_output(
    executions, monkeypatch, operand, is_past_the_end, named
):
    def also_elsewhere(job, name):
        port = operand_of(job, name)
        if name == "output":
            region = job.regions[operand]
            offset = region.size_bytes if is_past_the_end else 0
            operand_of(job, operand).write(np.zeros(64, np.uint8), offset=offset)
        return port

    operand_of = Job.operand
    monkeypatch.setattr(Job, "operand", also_elsewhere)
    case = next(case for case in executions if case.id.endswith("rope/tiny"))
    assert run_case(PythonTestee(CATALOG), case).message.startswith(named)


def test_a_kernel_may_not_keep_an_operand_for_the_next_descriptor(executions, monkeypatch):
    def cached(port, tiles, tile_format):
        return kept.setdefault(port.address, load(port, tiles, tile_format))

    load, kept = Port.load, {}
    monkeypatch.setattr(Port, "load", cached)
    case = next(case for case in executions if "rope/tiny-six-tiles" in case.id)
    assert run_case(PythonTestee(CATALOG), case).message.startswith("y at 0x")


@pytest.mark.parametrize("factors", [{"fp16": 0.5}, {"fp32": 2}, {"fp32": "0"}, [0.5]])
def test_bad_tolerance_factors_are_refused(factors):
    request = {"read": [{"name": "y", "at": [1, 0], "address": 0, "size_bytes": 4}]}
    wanted = {"type": "fp32", "values": [1], "tolerance": 1, "tolerance_factors": factors}
    with pytest.raises(ValueError, match="tolerance_factors must give a number from 0 to 1"):
        check_expected(request, {"read": [wanted]})


def test_no_vector_passes_without_its_descriptors(executions):
    assert executions
    with open_testee("python") as testee:
        for case in executions:
            steps = [step for step in case.request["steps"] if step["do"] != "enqueue"]
            outcome = run_case(testee, case._replace(request={**case.request, "steps": steps}))
            assert outcome.result is VectorResult.FAILED, case.id
            assert "are off" in outcome.message


class NeverRefusing(PythonTestee):
    """A kernel that makes none of the device's checks, and completes without doing the work."""

    def exchange(self, request):
        return super().exchange(re.sub(r"descriptor=\d+", f"descriptor={Opcode.NOP:d}", request))


def test_each_op_with_device_rules_has_a_refusal_that_a_careless_kernel_fails(executions):
    refusals = [case for case in executions if case.kind == "refusal"]
    refusing = (Level.HEADER, Level.DEVICE)
    assert {case.family for case in refusals} >= {
        model.name
        for model in Models()
        if any(rule.level in refusing for v in model.family.variants for rule in v.rules)
    }
    for outcome in run_cases(NeverRefusing(CATALOG), refusals):
        assert "completed count at 0x170014" in outcome.message, outcome.case.id


def test_a_testee_that_predates_refusals_declines_them_and_passes(executions):
    class Older(PythonTestee):
        def exchange(self, request):
            return super().exchange(request.replace(" refusal ", " unheard-of "))

    cases = [case for case in executions if case.family == "fill"]
    assert {(o.case.kind, o.result) for o in run_cases(Older(CATALOG), cases)} == {
        ("execute", VectorResult.PASSED),
        ("refusal", VectorResult.DECLINED),
    }


@pytest.mark.parametrize(
    ("word", "findings", "message"),
    [(8, [], "expected 8 within 0, got 9"), (9, ["misaligned"], "raises no finding misaligned")],
)
def test_a_scenario_that_the_model_fails_is_not_published(word, findings, message):
    def stage(image):
        out = image.allocate_bytes("out", 64)
        puller.stage_fill(image, out, 9)
        return [Expected(out, np.full(16, word, "<u4"))]

    model = replace(Models()["fill"], scenarios=[Scenario("wrong", stage, findings)])
    with pytest.raises(CannotCheckError, match=message):
        list(scenario_cases(model, Models()))


def test_a_fresh_vector_passes_and_sees_one_dropped_k_tile():
    model = Models()["matmul"]
    tiny, op = model.case("matmul/tiny"), model.op("matmul")
    case = execution_case("matmul", op, tiny, run_op(op, tiny.arrays(), options=tiny.options))
    with open_testee("python") as testee:
        assert run_case(testee, case).result is VectorResult.PASSED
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

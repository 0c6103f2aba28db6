"""The quick parts of the kernel mutation campaign, and one op's share of the rest."""

import ast
import inspect
import sys

import pytest

from tests.conformance.mutation import ledger
from tests.conformance.mutation.campaign import verdicts
from tests.conformance.mutation.kernel_code import (
    MODELS,
    ONLY_FINDINGS,
    PREFIX,
    callee,
    executed_lines,
    kernel_modules,
)
from tests.conformance.mutation.mutants import mutants_of
from tilewire.staging import Image
from tilewire_conformance.models import open_device
from tilewire_conformance.models.inputs import checked_arrays, checked_options
from tilewire_conformance.ops.rope import compute


@pytest.fixture(scope="module")
def names():
    return [mutant.name for module in kernel_modules() for mutant in mutants_of(module)]


def test_a_wrong_mutant_fails_the_vectors_and_the_kernel_is_put_back():
    before = compute.rope.__code__
    prefix = "rope.compute.rope: unit.add(straight, crossed) -> "
    found = {m.name.removeprefix(prefix): v for v, m in verdicts([prefix], probing=False)}
    assert compute.rope.__code__ is before
    assert found["unit.subtract(straight, crossed)"] == "fails-any"
    assert found["unit.add(crossed, straight)"] == "same"


@pytest.mark.parametrize("family", MODELS.names())
def test_the_campaign_covers_every_file_that_a_kernel_executes(family):
    model = MODELS[family]
    covered = {
        sys.modules[PREFIX + name].__file__
        for name, families in kernel_modules().items()
        if family in families
    }
    for case in {case.op: case for case in model.cases if case.tiny}.values():
        op, image = case.adapted(model.op(case.op), "fp32"), Image()
        op.stage(image, checked_arrays(op, case.arrays()), checked_options(op, case.options))
        own = {f.base_name for program in image.programs.values() for f in program.builds}
        with executed_lines() as lines:
            open_device(models=MODELS).run(image)
        others = {
            sys.modules[PREFIX + name].__file__
            for name, families in kernel_modules().items()
            if not own.isdisjoint(families)
        }
        executed = {file for file, _ in lines}
        assert executed & covered
        assert executed <= covered | others


def test_refusals_are_mutated_and_bookkeeping_is_not(names):
    assert any(name.startswith("matmul.reader.check_grids: ") for name in names)
    assert any("largest > block.source_row_limit" in name for name in names)
    assert not any(name.startswith(("gemm.kernel._products", "rows.report_")) for name in names)


@pytest.mark.parametrize("name", ONLY_FINDINGS)
def test_a_module_that_is_left_out_writes_nothing_refuses_nothing_and_returns_nothing(name):
    tree = ast.parse(inspect.getsource(sys.modules[PREFIX + name]))
    calls = {callee(node) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    assert not [call for call in calls if call.startswith(("write", "store", "refuse", "abandon"))]
    public = [f for f in tree.body if isinstance(f, ast.FunctionDef) and f.name[0] != "_"]
    assert {ast.unparse(function.returns) for function in public} == {"None"}


def test_names_are_unique_and_the_ledger_lists_only_mutants_that_exist(names):
    assert len(set(names)) == len(names)
    assert ledger.read().keys() - set(names) == set()


def test_the_ledger_is_held_against_the_verdicts():
    entries = {"fine": "rounding", "killed": "equivalent", "differs": "equivalent"}
    survivors = {"fine": "within-tolerance", "differs": "within-tolerance", "new": "same"}
    assert ledger.problems(entries, survivors) == [
        "stale: killed",
        "listed as equivalent, but within-tolerance: differs",
        "unexplained (same): new",
    ]

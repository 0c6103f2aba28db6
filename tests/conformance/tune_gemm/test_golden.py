"""Every recorded output of mare_mark's `tune_gemm` and `tune`, bit for bit."""

import json
import re

import numpy as np
import pytest

from tilewire.errors import InputError
from tilewire.extensions import gemm
from tilewire.staging import Image
from tilewire.staging.extensions import stage_gemm
from tilewire_conformance import tune_gemm as tg
from tilewire_conformance.models import open_device

OVERFLOW_ROWS = 3


@pytest.fixture(scope="module")
def rows(golden):
    sections = json.loads((golden / "tune_gemm" / "tune_gemm.json").read_text(encoding="utf-8"))
    assert len(sections) == 11
    assert all(sections.values())
    return sections


def floats(values):
    return [float(value) for value in values]


def bits(values):
    return np.array(floats(values)).tobytes()


def variant(kind, name):
    if uses := re.fullmatch(r"Amortized\((.*)\)", name):
        return kind.AMORTIZED(int(uses[1]))
    return getattr(kind, re.sub("(?<=[a-z])(?=[A-Z])", "_", name).upper())


def shape(fields):
    return tg.GemmScale(**{k: tg.Layout(v) if "layout" in k else v for k, v in fields.items()})


def candidate(fields):
    kinds = {
        "packing": tg.Packing,
        "allocation_mode": tg.AllocationMode,
        "timing_scope": tg.TimingScope,
    }
    return tg.GemmCandidate(**fields | {k: variant(kind, fields[k]) for k, kind in kinds.items()})


def test_reproducible_matrix(rows):
    for row in rows["reproducible_matrix"]:
        layout = tg.Layout(row["layout"])
        values = tg.reproducible_matrix(int(row["seed"]), row["rows"], row["cols"], layout)
        assert bits(values) == bits(row["values"])


def test_grid_and_its_seeded_orders(rows):
    grid = tg.enumerate_gemm_candidates()
    assert [tg.candidate_id(each) for each in grid] == rows["grid"][0]["ids"]
    for row in rows["seeded_order"]:
        order = tg.seeded_order(grid, int(row["seed"]), tg.candidate_id)
        assert order == [grid[index] for index in row["grid_indices"]]


def test_candidates(rows):
    for row in rows["candidates"][:-OVERFLOW_ROWS]:
        each = candidate(row["candidate"])
        assert tg.candidate_id(each) == row["id"]
        assert tg.workspace_bytes(each) == int(row["workspace_bytes"])
        assert tg.valid_candidate(each, int(row["limit"])) is row["valid"]


def test_shapes(rows):
    for row in rows["shapes"][:-OVERFLOW_ROWS]:
        scale = shape(row["shape"])
        assert [each.m for each in tg.boundary_shapes(scale)] == row["boundary_m"]
        assert [tg.matrix_length(scale, name) for name in "abcA"] == row["length_a_b_c_other"]
        assert tg.GemmProblem.from_inputs(scale, [], []).c == [0.0] * row["from_inputs_c_length"]


def test_overflow_rows_differ_only_by_not_wrapping(rows):
    for row in rows["candidates"][-OVERFLOW_ROWS:]:
        each = candidate(row["candidate"])
        assert tg.workspace_bytes(each) % 2**64 == int(row["workspace_bytes"])
        assert not tg.valid_candidate(each, int(row["limit"]))
    for row in rows["shapes"][-OVERFLOW_ROWS:]:
        scale = shape(row["shape"])
        ours = [tg.matrix_length(scale, "a"), tg.boundary_shapes(scale)[2].m]
        wrapped = [row["length_a_b_c_other"][0], row["boundary_m"][2]]
        assert ours != wrapped
        assert np.array(ours).astype(np.int32).tolist() == wrapped


def test_kernels(rows):
    for row in rows["gemm"]:
        scale, each, limit = shape(row["shape"]), candidate(row["candidate"]), int(row["limit"])
        a, b = floats(row["a"]), floats(row["b"])
        assert bits(tg.gemm_reference(scale, a, b)) == bits(row["reference"])
        assert bits(tg.gemm_blocked(scale, a, b, each)) == bits(row["blocked"])
        assert bits(tg.pack_operand(scale, a, "a")) == bits(row["packed_a"])
        assert bits(tg.pack_operand(scale, b, "b")) == bits(row["packed_b"])
        assert (tg.execute_candidate(scale, a, b, each, limit) is not None) is row["executes"]
        assert tg.gemm_is_correct(scale, a, b, each, 0.0, limit) is row["is_correct_tol0"]


def test_validate_gemm(rows):
    for row in rows["validate_gemm"]:
        got = tg.validate_gemm(
            floats(row["expected"]), floats(row["actual"]), float(row["tolerance"])
        )
        error = float(row["max_abs_error"])
        assert got == tg.GemmValidation(row["valid"], row["mismatches"], error)


def test_config_json_in_both_directions(rows):
    for row in rows["config_json"]:
        config = tg.GemmTuningConfig(
            int(row["seed"]),
            [shape(each) for each in row["shapes"]],
            [candidate(each) for each in row["candidates"]],
            int(row["max_workspace_bytes"]),
            row["exploration_samples"],
            row["confirmation_samples"],
        )
        assert tg.config_json(config) == row["text"]
        assert tg.config_from_json(row["text"]) == config


def test_scores(rows):
    for row in rows["score_samples"]:
        score = tg.score_samples("x", floats(row["samples"]), row["secondary"])
        assert (score.primary, score.valid) == (row["primary"], row["valid"])
    for row in rows["confirmation_count"]:
        count = tg.confirmation_count(row["base"], float(row["uncertainty"]), row["budget"])
        assert count == row["count"]


def test_selection(rows):
    for row in rows["select_best"]:
        scores = [tg.CandidateScore(*each) for each in row["scores"]]
        best = tg.select_best(scores, row["practical_delta_pct"], row["minimize_secondary"])
        assert (best and best.candidate_id) == row["best"]
        assert [score.candidate_id for score in tg.pareto_frontier(scores)] == row["pareto"]


def test_the_gemm_familys_rules_give_the_same_verdicts(rows):
    verdicts = []
    for row in rows["candidates"][:-OVERFLOW_ROWS]:
        scale, each = tg.GemmScale(1, 1, 1), candidate(row["candidate"])
        try:
            block = tg.to_block(scale, each, int(row["limit"]))._replace(b_x=1, c_x=2)
        except InputError:
            assert not row["valid"]
            continue
        verdicts.append(not gemm.problems(block))
        assert verdicts[-1] is row["valid"]
        assert tg.from_block(block) == (scale, each)
    assert set(verdicts) == {False, True}


def test_products_through_descriptors(rows):
    executed = [row for row in rows["gemm"] if row["executes"]]
    assert executed
    for row in executed:
        image = Image()
        block = tg.to_block(shape(row["shape"]), candidate(row["candidate"]), int(row["limit"]))
        c = stage_gemm(image, block, *(image.upload_bytes(name, bits(row[name])) for name in "ab"))
        device = open_device().run(image)
        assert (c.read_bytes(device).tobytes(), device.findings) == (bits(row["blocked"]), [])

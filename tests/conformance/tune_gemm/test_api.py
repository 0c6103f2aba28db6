"""The documented examples and edge cases of the API, and its order of summation."""

import json
from dataclasses import fields, replace
from itertools import product

import numpy as np
import pytest

from tilewire.errors import InputError
from tilewire_conformance import tune_gemm as tg

ROW, COLUMN = tg.row_major(), tg.column_major()


def blocks(*sizes, microkernel="scalar"):
    rest = tg.pack_ab(), "m_n_k", microkernel, tg.reusable_workspace(), tg.compute_only()
    return tg.GemmCandidate(*sizes, *rest)


def operands(scale, seed_a, seed_b):
    return (
        tg.reproducible_matrix(seed_a, scale.m, scale.k, scale.layout_a),
        tg.reproducible_matrix(seed_b, scale.k, scale.n, scale.layout_b),
    )


def test_example_of_an_id():
    name = tg.candidate_id(blocks(64, 64, 32, 4, 4))
    assert name == "64x64x32:4x4:scalar:m_n_k:ab:workspace:compute"


def test_example_of_the_workspace_limit():
    largest, grid = blocks(128, 128, 64, 8, 8, microkernel="auto"), tg.enumerate_gemm_candidates()
    assert tg.workspace_bytes(largest) == 262144
    assert tg.valid_candidate(largest, 262144)
    assert not tg.valid_candidate(largest, 262143)
    assert len(grid) == sum(tg.valid_candidate(each, 262144) for each in grid) == 486
    assert sum(tg.valid_candidate(each, 65536) for each in grid) == 189


def test_example_of_validation():
    scale = tg.GemmScale(5, 7, 3, 1, 1, ROW, COLUMN, ROW)
    assert tg.gemm_is_correct(scale, *operands(scale, 1, 2), blocks(4, 4, 2, 2, 2), 0.0, 4096)
    assert tg.validate_gemm([1.0, 2.0], [1.0, 2.5], 0.1) == tg.GemmValidation(False, 1, 0.5)


def test_example_of_one_matrix_in_two_layouts():
    by_rows, by_columns = (tg.reproducible_matrix(5, 2, 3, layout) for layout in (ROW, COLUMN))
    assert by_rows == [0.95, 0.8320000000000001, 0.681, 0.9099999999999999, 0.25, -0.246]
    assert by_columns == [by_rows[index] for index in (0, 3, 1, 4, 2, 5)]


def test_example_of_a_configuration():
    scale = tg.GemmScale(64, 64, 64, 1, 1, ROW, ROW, ROW)
    config = tg.GemmTuningConfig(42, [scale], [], 262144, 3, 10)
    assert tg.config_json(config).startswith('{"schema_version":"mmkts_1","seed":"42",')
    version = config.schema_version
    assert version is tg.TuningSchemaVersion.V1
    assert (version.implementation(), version.version()) == ("mmkts", 1)
    assert version.lifecycle() is tg.VersionLifecycle.SUPPORTED


def test_all_486_candidates_equal_the_reference_past_every_block_edge():
    scale = tg.GemmScale(131, 133, 67, 1, 1, ROW, COLUMN, ROW)
    a, b = map(np.array, operands(scale, 11, 12))
    expected = tg.gemm_reference(scale, a, b)
    for candidate in tg.enumerate_gemm_candidates():
        assert tg.execute_candidate(scale, a, b, candidate, 262144) == expected


@pytest.mark.parametrize("size", [(1, 1, 300), (3, 5, 70)])
def test_both_kernels_sum_like_a_scalar_loop(size):
    m, n, k = size
    a, b = operands(tg.GemmScale(*size), 7, 11)
    expected = np.zeros((m, n))
    for i, j, step in np.ndindex(m, n, k):
        expected[i, j] += a[i * k + step] * b[step * n + j]
    for layouts, packing in product(product(tg.Layout, repeat=3), tg.Packing):
        scale = tg.GemmScale(m, n, k, 1, 1, *layouts)
        stored = expected.ravel("C" if scale.layout_c is ROW else "F").tolist()
        candidate = replace(blocks(2, 3, 64, 2, 2), packing=packing)
        assert tg.gemm_reference(scale, *operands(scale, 7, 11)) == stored
        assert tg.gemm_blocked(scale, *operands(scale, 7, 11), candidate) == stored


def test_refusals_are_empty_or_none():
    scale, candidate = tg.GemmScale(1, 1, 2), blocks(2, 2, 2, 1, 1)
    a = b = [1.0, 2.0]
    assert tg.gemm_reference(replace(scale, batch=-1), a, b) == []
    assert tg.pack_operand(scale, [1.0], "c") == []
    assert tg.execute_candidate(scale, a, b[:1], candidate, 4096) is None
    assert tg.execute_candidate(replace(scale, reuse_count=0), a, b, candidate, 4096) is None
    unchecked = replace(candidate, loop_order="blocked", mr=9)
    assert tg.gemm_blocked(scale, a, b, unchecked) == [5.0]
    assert tg.execute_candidate(scale, a, b, unchecked, 4096) is None
    assert not tg.gemm_is_correct(scale, [1e308, 1e308], b, candidate, 1.0, 4096)


def test_values_that_upstream_types_could_not_hold_are_errors():
    with pytest.raises(InputError, match="seed -1"):
        tg.reproducible_matrix(-1, 2, 2, ROW)
    with pytest.raises(InputError, match="flat sequence"):
        tg.gemm_reference(tg.GemmScale(2, 2, 2), np.eye(2), np.eye(2))


def test_each_field_of_the_environment_decides_compatibility():
    here = tg.current_environment()
    assert tg.environment_compatible(here, tg.current_environment())
    assert len(fields(here)) == 9
    for field in fields(here):
        assert not tg.environment_compatible(here, replace(here, **{field.name: "other"}))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.update(schema_version="mmkts_2"), "reads 'mmkts_1', not 'mmkts_2'"),
        (lambda c: c.update(seed=42), "seed: expected a string"),
        (lambda c: c.update(seed=str(2**64)), "seed: expected a decimal string"),
        (lambda c: c.update(shape=[]), "did you mean 'shapes'"),
        (lambda c: c["shapes"][0].pop("k"), r"shapes\[0\]: 'k' is missing"),
        (lambda c: c["shapes"][0].update(m=True), r"shapes\[0\].m: expected an integer"),
        (lambda c: c["shapes"][0].update(layout_a="RowMajor"), "did you mean 'row_major'"),
        (lambda c: c["candidates"][0].update(mc=8), r"candidates\[0\].id: the fields say '8x2"),
        (lambda c: c["candidates"][0].update(timing_scope="amortized"), "unknown timing scope"),
    ],
)
def test_the_reader_names_the_wrong_value(edit, message):
    config = tg.GemmTuningConfig(1, [tg.GemmScale(2, 2, 2)], [blocks(2, 2, 2, 1, 1)], 99, 1, 1)
    document = json.loads(tg.config_json(config))
    edit(document)
    with pytest.raises(InputError, match=message):
        tg.config_from_json(json.dumps(document))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.validate_gemm([0.0], [1j], 0.0), "real numbers, not of complex128"),
        (lambda: tg.gemm_reference(tg.GemmScale(1, 1, 1), [None], [1.0]), "not of object"),
        (lambda: tg.reproducible_matrix(1.5, 1, 1, ROW), "seed 1.5 is outside"),
        (lambda: tg.config_json(tg.GemmTuningConfig(-1, [], [], 0, 3, 10)), "found '-1'"),
    ],
)
def test_a_value_of_the_wrong_kind_is_not_converted(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_numpy_integers_are_written_as_numbers():
    config = tg.GemmTuningConfig(np.uint64(1), [tg.GemmScale(*np.arange(1, 4))], [], 0, 3, 10)
    assert tg.config_from_json(tg.config_json(config)) == config

"""Products through the preshuffled layouts and the slot rings, against torchao and PyTorch."""

from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import product
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from tilewire.errors import InputError
from tilewire.formats import mx, mx_shuffle
from tilewire.layout import RefusedError
from tilewire_conformance.block_scaled import BlockScaledMatmulAMD_PreB as Kernel
from tilewire_conformance.block_scaled import CDNA4F8F6F4MatrixFormat as Format
from tilewire_conformance.block_scaled import schedule as op
from tilewire_conformance.block_scaled.dispatch import DISPATCH_TABLE
from tilewire_conformance.block_scaled.mfma import multiply_accumulate
from tilewire_conformance.block_scaled.workgroup import lds_offset
from tilewire_conformance.ops.block_scaled import oracle

GOLDEN = Path(__file__).parents[2] / "golden" / "block_scaled"
SMALL = Kernel(BM=32, BN=64, BK_ELEMS=256, WN=32)
PREFETCH = replace(SMALL, b_prefetch=True)
DEEP = replace(PREFETCH, pipeline_depth=3)
GROUPED = replace(PREFETCH, scale_group=4)
SCHEDULES = [
    SMALL,
    replace(SMALL, cluster_drain_sched=True, pipeline_depth=3),
    PREFETCH,
    replace(PREFETCH, cluster_drain_sched=True, mfma_cluster=1),
    *(replace(PREFETCH, pipeline_depth=depth) for depth in (3, 4, 8, 9)),
    GROUPED,
    replace(GROUPED, cluster_drain_sched=True, BM=16, WN=16),
    replace(DEEP, BM=16, WN=16, BN=32, BK_ELEMS=512),
    replace(PREFETCH, BM=64, WN=64, BK_ELEMS=1024),
]
every_format = pytest.mark.parametrize("matrix_format", Format, ids=lambda f: f.elements)


@cache
def recorded(matrix_format, case):
    with np.load(GOLDEN / f"matmul_{matrix_format.elements}.npz") as data:
        return {name.removeprefix(f"{case}_"): data[name] for name in data if case in name}


def shuffled(data, matrix_format):
    return data | {
        "b_pre": mx_shuffle.preshuffle_b(data["b"], matrix_format.elements),
        "sfa_pre": mx_shuffle.preshuffle_scales(data["sfa"]),
        "sfb_pre": mx_shuffle.preshuffle_scales(data["sfb"]),
    }


@cache
def random_operands(matrix_format=Format.FLOAT4_E2M1, m=19, n=64, k=2048):
    """Scales vary widely from block to block, so that nearly every step rounds."""
    rng, data = np.random.default_rng(5), {}
    for name, rows in (("a", m), ("b", n)):
        values = rng.normal(size=(rows, k)) * np.repeat(
            2 ** rng.normal(0, 3, (rows, k // 32)), 32, 1
        )
        data[name], data[f"sf{name}"] = mx.quantize(values, matrix_format.elements)
    return shuffled(data, matrix_format)


def buffers(data):
    return data["a"], data["b_pre"], data["sfa_pre"], data["sfb_pre"]


def launch(kernel, data, dtype=np.float32, **options):
    c = np.full((len(data["a"]), len(data["b"])), -7, dtype)
    kernel.launch(c, *buffers(data), **options)
    return c


def expected(data, matrix_format):
    operands = data["a"], data["b"], data["sfa"], data["sfb"], matrix_format.elements
    return oracle.product(*operands), oracle.term_sizes(*operands)


@every_format
def test_golden_products(matrix_format):
    kernel = replace(SMALL, matrix_format=matrix_format)
    exact, gauss = recorded(matrix_format, "exact"), recorded(matrix_format, "gauss")
    assert launch(kernel, exact).tobytes() == exact["c"].tobytes()
    assert (abs(launch(kernel, gauss) - gauss["c"]) <= 512 / 128 * 2**-24 * gauss["c_abs"]).all()
    for data in (exact, gauss):
        for ours, theirs in zip(buffers(shuffled(data, matrix_format)), buffers(data), strict=True):
            np.testing.assert_array_equal(ours, theirs)


@every_format
def test_the_oracle_equals_pytorch(matrix_format):
    data, name = recorded(matrix_format, "gauss"), matrix_format.elements
    c, c_abs = expected(data, matrix_format)
    assert (abs(c - data["c"]) <= 2**-44 * data["c_abs"]).all()
    np.testing.assert_allclose(c_abs, data["c_abs"], rtol=2**-44)
    values = np.load(GOLDEN / "formats.npz")[f"{name}_values"]
    np.testing.assert_array_equal(oracle.code_values(name), values)


@pytest.mark.parametrize(("index", "row_bytes"), list(enumerate([128, 256, 384, 512])))
def test_the_lds_swizzle_equals_max(index, row_bytes):
    offsets = np.load(GOLDEN / "preshuffle.npz")[f"lds_swizzle{index}"]
    rows, words = np.indices(offsets.shape)
    np.testing.assert_array_equal(lds_offset(rows, 8 * words, row_bytes=row_bytes), offsets)


@every_format
def test_every_schedule_gives_the_same_bits(matrix_format):
    data = random_operands(matrix_format)
    results = {
        launch(
            replace(kernel, matrix_format=matrix_format, dram_to_lds=flag, b_addr_split=flag), data
        ).tobytes()
        for kernel, flag in product(SCHEDULES, (False, True))
    }
    assert len(results) == 1
    c, c_abs = expected(data, matrix_format)
    error = abs(np.frombuffer(results.pop(), np.float32).reshape(c.shape) - c)
    assert error.any()
    assert (error <= 2048 / 128 * 2**-24 * c_abs).all()


@pytest.mark.parametrize("matrix_format", [Format(0), Format(2), Format(4)])
def test_each_configuration_of_the_dispatch_table_runs(matrix_format):
    data = random_operands(matrix_format, 5, 256, 1024)
    right = launch(replace(SMALL, matrix_format=matrix_format), data).tobytes()
    tables = [
        bands for key, bands in DISPATCH_TABLE.items() if key[0] == matrix_format.bits_per_element()
    ]
    for kernel in {band.kernel for bands in tables for band in bands}:
        assert launch(replace(kernel, matrix_format=matrix_format), data).tobytes() == right


def with_ring_shortened(slots, **fields):
    """A ring with too few slots: the named fields of the named operations wrap early."""

    def edit(operations):
        for each in operations:
            name = fields.get(type(each).__name__)
            yield each._replace(**{name: getattr(each, name) % slots}) if name else each

    return edit


def without(kind):
    return lambda operations: [each for each in operations if not isinstance(each, kind)]


def strip_stored_at_once(operations):
    for each in operations:
        yield each
        if each == op.ReadScaleStrip(2, 0):
            yield from (op.FetchScaleGroup(4), op.StoreScaleGroup())


@pytest.mark.parametrize(
    ("kernel", "edit"),
    [
        (PREFETCH, with_ring_shortened(1, LoadB="slot", Multiply="b_slot")),
        (
            replace(PREFETCH, cluster_drain_sched=True),
            with_ring_shortened(1, LoadB="slot", Multiply="b_slot"),
        ),
        (PREFETCH, with_ring_shortened(1, StoreA="lds_slot", Multiply="lds_slot")),
        (
            replace(DEEP, dram_to_lds=True),
            with_ring_shortened(1, CopyA="lds_slot", Multiply="lds_slot"),
        ),
        (DEEP, with_ring_shortened(2, LoadB="slot", Multiply="b_slot")),
        (DEEP, with_ring_shortened(2, LoadScales="slot", Multiply="scale_slot")),
        (DEEP, with_ring_shortened(1, FetchA="slot", StoreA="slot")),
        (GROUPED, strip_stored_at_once),
        (GROUPED, without(op.StoreScaleGroup)),
        (SMALL, without(op.Barrier)),
    ],
)
def test_a_slot_reused_too_early_gives_a_wrong_answer(kernel, edit):
    data, own = random_operands(), kernel.schedule(K=2048)
    right, c = launch(SMALL, data), np.zeros((19, 64), np.float32)
    kernel.run(c, *buffers(data), 0, 0, schedule=own)
    np.testing.assert_array_equal(c, right)
    kernel.run(c, *buffers(data), 0, 0, schedule=list(edit(own)))
    assert (c != right).mean() > 0.9


def test_one_run_stores_its_own_tile_and_no_row_past_m():
    data = recorded(Format.FLOAT4_E2M1, "exact")
    memory = np.full((40, 64), -7, np.float32)
    wanted = memory.copy()
    wanted[16:19, 32:] = data["c"][16:, 32:]
    for m_tile_idx in (1, 2):
        Kernel(16, 32, 256, 16).run(memory[:19], *buffers(data), 1, m_tile_idx)
    np.testing.assert_array_equal(memory, wanted)


def test_garbage_in_the_scale_padding_reaches_no_output():
    data = recorded(Format.FLOAT4_E2M1, "exact")
    padded = np.pad(data["sfa"], ((0, 13), (0, 0)), constant_values=255)
    c = launch(SMALL, data | {"sfa_pre": mx_shuffle.preshuffle_scales(padded)})
    np.testing.assert_array_equal(c, data["c"])


def test_the_epilogue_replaces_the_store_with_one_call_a_lane():
    data, calls = recorded(Format.FLOAT4_E2M1, "exact"), []
    kernel = replace(SMALL, elementwise_lambda_fn=lambda place, four: calls.append((place, four)))
    assert (launch(kernel, data, ml_dtypes.bfloat16) == -7).all()
    assert sorted(place for place, _ in calls) == list(product(range(19), range(0, 64, 4)))
    for (row, column), four in calls:
        assert four.tobytes() == data["c"][row, column:][:4].astype(ml_dtypes.bfloat16).tobytes()


def test_hazards_are_refused_and_can_be_watched():
    data = recorded(Format.FLOAT4_E2M1, "gauss")
    right = launch(SMALL, data)
    with pytest.raises(RefusedError, match="wn-divides-bn"):
        launch(Kernel(32, 128, 256, 96), data)
    gaps = launch(Kernel(32, 128, 256, 96), data, strict=False)
    assert (gaps[:, :96] == right[:, :96]).all()
    assert (gaps[:, 96:] == -7).all()
    spilled = launch(Kernel(64, 96, 256, 32), data, strict=False)
    assert (spilled[1:, :64] == 0).all()
    assert (spilled[:, 64:] == right[:, 64:]).all()
    dropped = launch(
        replace(PREFETCH, cluster_drain_sched=True, mfma_cluster=0), data, strict=False
    )
    halves = {name: np.split(data[name], 2, axis=1)[0] for name in ("a", "b", "sfa", "sfb")}
    np.testing.assert_array_equal(dropped, launch(SMALL, shuffled(halves, Format.FLOAT4_E2M1)))


def test_a_nan_scale_spoils_its_row_alone():
    data = dict(recorded(Format.FLOAT4_E2M1, "exact"))
    data["sfa"] = data["sfa"].copy()
    data["sfa"][3, 9] = 255
    c = launch(SMALL, shuffled(data, Format.FLOAT4_E2M1))
    assert np.isnan(c[3]).all()
    np.testing.assert_array_equal(np.delete(c, 3, 0), np.delete(data["c"], 3, 0))


@pytest.mark.parametrize(
    ("before", "terms", "rounded"),
    [
        (1, [2**-24], 1),
        (1, [2**-24, 2**-90], 1 + 2**-23),
        (1 + 2**-23, [2**-24, -(2**-90)], 1 + 2**-23),
        (2**-90, [1, 2**-24], 1 + 2**-23),
        (0, [2**80, 3, -(2**80)], 3),
        (0, [2**127, 2**127], np.inf),
    ],
)
def test_an_mfma_rounds_the_exact_sum_once(before, terms, rounded):
    a = np.array([terms + [0] * (128 - len(terms))], float)
    assert multiply_accumulate(np.float32([[before]]), a, np.ones((1, 128))) == rounded


def test_an_mfma_on_the_widest_format_gives_the_nearest_float32():
    rng = np.random.default_rng(1)
    codes = rng.integers(0, 124, (2, 6, 128), np.uint8) | rng.choice(
        np.uint8([0, 128]), (2, 6, 128)
    )
    a, b = mx.decode_elements(codes, "e5m2")
    got = multiply_accumulate(np.ones((6, 6), np.float32), a, b)
    for (row, column), value in np.ndenumerate(got):
        exact = 1 + sum(map(Fraction, a[row] * b[column]))
        assert abs(exact - Fraction(float(value))) <= abs(float(np.spacing(value))) / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d | {"sfa_pre": d["sfa"]}, "sfa has 608 bytes; preshuffled .* 1024"),
        (lambda d: d | {"b_pre": d["b_pre"].astype(int)}, "b_pre must hold raw bytes"),
        (lambda d: d | {"a": d["a"][:, :64]}, "k-multiple"),
    ],
)
def test_wrong_operands_are_named(change, message):
    with pytest.raises(InputError, match=message):
        launch(SMALL, change(recorded(Format.FLOAT4_E2M1, "exact")))


def test_run_takes_lists_and_checks_upstreams_parameters():
    data = recorded(Format.FLOAT4_E2M1, "exact")
    arrays = [data[name] for name in ("a", "b_pre", "sfa_pre", "sfb_pre")]
    shape = len(data["a"]), len(data["b"])
    expected, got = np.zeros((2, *shape), np.float32)
    SMALL.run(expected, *arrays, 0, 0)
    kernel, lists = replace(SMALL, matrix_format="e2m1"), [array.tolist() for array in arrays]
    kernel.run(got, *lists, 0, 0, out_dtype=np.float32, N=shape[1], K_BYTES=data["a"].shape[1])
    assert expected.any()
    assert np.array_equal(got, expected)
    with pytest.raises(InputError, match="K_BYTES is 1, but"):
        kernel.run(got, *arrays, 0, 0, K_BYTES=1)
    lists[0][0][0] = 256
    with pytest.raises(InputError, match="a must hold raw bytes"):
        kernel.run(got, *lists, 0, 0)

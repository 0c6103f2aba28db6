"""Verdicts and derived values against the real compiler's, and the dispatch table."""

import json
from dataclasses import replace

import pytest

from tilewire.errors import TilewireError
from tilewire.layout import Level, RefusedError
from tilewire_conformance.block_scaled import BlockScaledMatmulAMD_PreB as Kernel
from tilewire_conformance.block_scaled import CacheOperation, choose
from tilewire_conformance.block_scaled import CDNA4F8F6F4MatrixFormat as Format
from tilewire_conformance.block_scaled.dispatch import DISPATCH_TABLE


@pytest.fixture(scope="module")
def compiled(golden):
    rows = json.loads((golden / "block_scaled" / "configs.json").read_text())
    for row in rows:
        params = row["params"]
        row["kernel"] = Kernel(**params | {"matrix_format": Format[params["matrix_format"]]})
        row["problems"] = row["kernel"].problems(N=row["N"], K=row["K"])
    assert len(rows) == 36
    return rows


def test_the_first_broken_rule_is_the_one_that_the_compiler_reported(compiled):
    for row in compiled:
        refusals = [p.name.replace("-", "_") for p in row["problems"] if p.level is Level.DEVICE]
        assert refusals[:1] == ([] if row["compiles"] else [row["violates"]]), row["params"]


def test_derived_members_and_lds_equal_the_compilers(compiled):
    for row in (row for row in compiled if row["compiles"]):
        assert {name: getattr(row["kernel"], name) for name in row["derived"]} == row["derived"]
        assert row["kernel"].lds_bytes == row["lds_bytes"]


def test_what_compiles_but_should_not_is_a_hazard(compiled):
    hazards = [p.name for row in compiled if row["compiles"] for p in row["problems"]]
    assert hazards == [
        "wn-divides-bn",
        "threads-can-launch",
        "cluster-is-not-empty",
        "bn-divides-n",
    ]


def test_a_configuration_survives_the_wire(compiled):
    for row in compiled:
        assert Kernel.from_block(row["kernel"].to_block()) == row["kernel"]


def test_defaults(compiled):
    assert Kernel() == compiled[0]["kernel"]
    assert (Kernel().b_cache_policy, Kernel().simd_width) == (CacheOperation.ALWAYS, 16)
    assert Kernel().MmaOpType.warp_tile == (64, 64, 512)


@pytest.mark.parametrize("name", ["BM", "BN", "BK_ELEMS", "WN", "pipeline_depth", "scale_group"])
@pytest.mark.parametrize("value", [0, -32, 2**40, 64.0])
def test_a_senseless_size_is_refused_and_does_not_crash(name, value):
    with pytest.raises(TilewireError, match=f"(?i){name}"):
        Kernel(b_prefetch=True, **{name: value}).check(N=128, K=1024)


def test_each_row_of_the_dispatch_table_is_chosen_and_accepted():
    assert sum(map(len, DISPATCH_TABLE.values())) == 35
    for matrix_format in Format:
        for (bits, n, k), bands in DISPATCH_TABLE.items():
            if bits != matrix_format.bits_per_element():
                continue
            for most_rows, kernel in bands:
                chosen = choose(matrix_format, M=min(most_rows, 10**6), N=n, K=k)
                assert chosen == replace(kernel, matrix_format=matrix_format)
                assert chosen.problems(N=n, K=k) == []
        for k in (3072, 6144):
            capped = choose(matrix_format, M=999, N=6144, K=k, capped_grid=True)
            assert (capped.BM, capped.pipeline_depth, capped.problems(N=6144, K=k)) == (16, 3, [])


def test_the_earlier_row_with_scale_groups_is_accepted():
    flags = {"cluster_drain_sched": True, "b_addr_split": True, "scale_group": 4}
    kernel = Kernel(128, 128, 256, 64, True, matrix_format=Format.FLOAT8_E4M3, **flags)
    assert (kernel.problems(N=6144, K=6144), kernel.lds_bytes) == ([], 77824)


@pytest.mark.parametrize(("matrix_format", "bk"), [(Format(4), 512), (Format(0), 256)])
def test_other_shapes_get_the_default(matrix_format, bk):
    expected = Kernel(64, 128, bk, 64, b_prefetch=True, matrix_format=matrix_format)
    assert choose(matrix_format, M=1, N=256, K=1024) == expected


@pytest.mark.parametrize("matrix_format", Format)
def test_a_configuration_exists_exactly_for_multiples_of_32_and_256(matrix_format):
    for n in range(16, 400, 16):
        for k in range(128, 1400, 128):
            if n % 32 == 0 and k % 256 == 0:
                assert choose(matrix_format, M=3, N=n, K=k).problems(N=n, K=k) == []
                continue
            with pytest.raises(RefusedError, match="k-multiple" if k % 256 else "n-multiple"):
                choose(matrix_format, M=3, N=n, K=k)

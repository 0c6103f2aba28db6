"""Blocks that look right, and that upstream's kernels refuse or treat in their own way."""

import numpy as np
import pytest

from tests.conformance.device.bench import Bench, block_for
from tests.conformance.ops.bench import errors, noise, rules
from tilewire import InputError
from tilewire.families import attention, gdn, gdnc, matmul, norm_role
from tilewire.families.descriptor import Descriptor
from tilewire.formats import unpack_tiles
from tilewire.staging import Image, Program
from tilewire.staging.deltanet import ConvLayer, DeltaLayer, Plan, Programs
from tilewire_conformance.device import Queue
from tilewire_conformance.models import open_device, run_op

FACTORS = {"a": noise(32, 256), "b": noise(256, 512, seed=1)}
LIST = 1 << 31


def sent(build, **fields):
    bench = Bench.make((1, 2, 2))
    host = Queue(bench.run(), (3, 3)).launch(Program("matmul", {matmul.FAMILY: build}))
    host.submit(matmul.FAMILY, block_for(bench.a, bench.b, bench.c)._replace(**fields))
    host.step()
    return host


def test_reusing_a_does_not_excuse_a_buffer_of_one_chunk():
    build = matmul.BUILDS["rtriad"]._replace(a_pages=2, b_pages=4)
    mode = {"depth": 2, "row_block": 0, "column_block": 1, "pipelined": 1, "n_major": 1}
    assert sent(build, a_reuse=1, **mode).control().error == 6


def test_the_stager_leaves_room_for_two_fetches_of_a_reused_row():
    result = run_op("matmul", FACTORS, options={"a_reuse": True})
    (trace,) = result.device.traces
    assert (result.holds, trace.block.depth, trace.counts["a_tiles"]) == (True, 4, 8)
    with pytest.raises(InputError, match="two fetches"):
        run_op("matmul", FACTORS, options={"a_reuse": True, "depth": 8})


def test_the_router_build_never_runs_a_plain_matmul():
    router = matmul.BUILDS["rtriad_router"]._replace(a_pages=8, b_pages=8)
    (trace,) = sent(router).device.traces
    assert "slot" in {access.operand for access in trace.accesses if access.is_write}


def broken(build, a1=0, **fields):
    shape = {"tile_rows": 1, "tile_inner": 16, "tile_cols": 2, "pipelined": 1, "n_major": 1}
    block = matmul.block(**shape | fields)
    found = matmul.problems(block, build=build, descriptor=Descriptor(a1=a1))
    return [problem.name for problem in found if problem.name.startswith(("moe", "router"))]


def test_route_rows_belongs_to_the_router_and_the_expert_bits_do_not():
    assert broken("rtriad_router", moe_route_rows=1) == broken("rtriad_bfp6", moe_indirect=1) == []
    assert broken("rtriad_bfp6", moe_route_rows=1) == ["router-is-built"]
    assert broken("rtriad_router", moe_indirect=1) == ["moe-is-built"]


@pytest.mark.parametrize(
    ("a1", "fields", "expected"),
    [
        (1, {}, ["moe-a1-is-a-list"]),
        (LIST - 1, {}, ["moe-a1-is-a-list"]),
        (LIST | 2 << 16 | 255, {}, []),
        (LIST | 2 << 16 | 1 << 8 | 255, {}, ["moe-entries-exist"]),
        (LIST | 241, {"moe_k_experts": 1}, ["moe-entries-exist"]),
        (LIST, {"column_block": 2}, ["moe-entries-exist", "moe-list-is-unblocked"]),
    ],
)
def test_the_moe_builds_refusals_come_in_upstreams_order(a1, fields, expected):
    assert broken("rtriad_bfp6", a1, **fields) == expected


def test_cooperation_shares_a():
    assert "Whether A is shared" in matmul.FAMILY.variants[0].slots["cooperative"].field.meaning


@pytest.mark.parametrize(("columns", "found"), [(18, ["page-grid"]), (20, [])])
def test_a_conv_can_leave_the_state_buffer_off_the_next_deltas_grid(columns, found):
    image, programs, plan = Image(), Programs(4, 4), Plan(decode=True)
    conv = ConvLayer(image, noise(columns * 32, 4), programs=programs)
    rule = DeltaLayer(image, v_heads=1, k_heads=1, head_size=128, programs=programs)
    conv.stage(image.upload("x", noise(1, columns * 32), "fp32"), plan=plan)
    rule.stage(image.upload("qkv", noise(1, 384), "fp32"), [[0.9]], [[0.5]], plan=plan)
    device = open_device().run(image)
    assert rules(device) == found
    assert not found or errors(device)[0] == 7


def test_only_gdncs_head_tile_maps_a_value_head_to_its_key_head():
    shape = {"state_tiles": 4, "v_heads": 32, "k_heads": 16}
    assert gdn.addresses.head_tile(gdn.Delta(**shape), 0, 17) == 17 * 4
    assert gdnc.addresses.head_tile(gdnc.Delta(**shape), 0, 17) == 1 * 4


@pytest.mark.parametrize(
    ("kv_positions", "block_tiles", "accepted"),
    [
        (0xFFFFFFE0, 1, True),
        (0xFFFFFFE1, 1, False),
        (1, 1 << 31, False),
        (96, (1 << 31) - 1, False),
    ],
)
def test_attention_refuses_counts_that_wrap_as_they_are_rounded(
    kv_positions, block_tiles, accepted
):
    block = attention.block(
        q_rows=1,
        dim_tiles=1,
        kv_positions=kv_positions,
        block_tiles=block_tiles,
        capacity_tiles=2**32 - 1,
    )
    assert attention.accepts_many(attention.encode(block, strict=False)).tolist() == [accepted]


def test_the_host_reads_a_block_float_below_the_least_normal_as_zero():
    tile = bytearray(1088)
    tile[0], tile[64:69] = 2, (0x40, 0x20, 0x1F, 0x08, 0x84)
    found = unpack_tiles(bytes(tile), "bfp8", shape=(32, 32))[0, :5]
    assert np.array_equal(found, [2.0**-125, 2.0**-126, 0, 0, 0])


def test_a_norm_role_block_loads_only_at_step_0():
    block = norm_role.block(step=1, tile_cols=160, owned_cols=20)
    assert norm_role.problems(block) == []
    wrong = block._replace(kind=norm_role.Kind.LOAD, owned_cols=16)
    assert [p.name for p in norm_role.problems(wrong)] == [
        "only-first-step-loads",
        "cores-share-the-row",
    ]

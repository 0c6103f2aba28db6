"""The law against the figures that Foundry's matmul header publishes."""

import pytest

from tilewire.errors import InputError
from tilewire.families.matmul import DstSync
from tilewire.tiles import TileFormat
from tilewire_conformance import traffic
from tilewire_conformance.traffic import Shape

BF16, BFP8, BFP4 = TileFormat.BF16, TileFormat.BFP8, TileFormat.BFP4
EVEN = Shape(8, 16, 24)


def checked_cost(rows, columns, weights):
    blocking = {"row_block": rows, "column_block": columns, "weights": weights}
    per_product = traffic.bytes_per_product(**blocking)
    assert traffic.reads(EVEN, **blocking).total_bytes == 8 * 16 * 24 * per_product
    return per_product


def winner(shape, **options):
    best = traffic.rank(shape, **options)[0]
    return best.row_block, best.column_block, best.block_word


@pytest.mark.parametrize(
    ("weights", "sizes", "gains", "best"),
    [
        (BFP8, [1600, 1568, 2320], [2, -31], (2, 2, 0x20002)),
        (BFP4, [1088, 1312, 2192], [-17, -50], (1, 4, 4)),
        (BF16, [2560, 2048, 2560], [25, 0], (2, 2, 0x20002)),
    ],
)
def test_the_table_for_four_tiles(weights, sizes, gains, best):
    costs = [checked_cost(1, 4, weights), checked_cost(2, 2, weights), checked_cost(4, 1, weights)]
    assert costs == sizes
    assert [round(100 * (costs[0] / each - 1)) for each in costs[1:]] == gains
    assert winner(EVEN, weights=weights) == best


@pytest.mark.parametrize(
    ("weights", "sizes", "gains"),
    [
        (BFP8, [1344, 1056], [1.19, 1.52]),
        (BFP4, [832, 800], [1.31, 1.36]),
        (BF16, [2304, 1536], [1.11, 1.67]),
    ],
)
def test_the_table_for_eight_tiles(weights, sizes, gains):
    costs = [checked_cost(1, 8, weights), checked_cost(2, 4, weights)]
    assert costs == sizes
    assert [round(checked_cost(1, 4, weights) / each, 2) for each in costs] == gains
    assert winner(Shape(1, 16, 24), weights=weights, sync=DstSync.FULL) == (1, 8, 8)


def test_the_continuous_optimum():
    optimum = traffic.continuous_optimum(dst_tiles=4, weights=BFP8)
    assert (round(optimum.bytes_per_product), round(optimum.row_block, 2)) == (1493, 1.46)
    assert round(100 * (1 - optimum.bytes_per_product / checked_cost(1, 4, BFP8))) == 7


def test_the_split_between_a_and_b_in_decode():
    read = traffic.reads(Shape(1, 128, 384), row_block=1, column_block=4, weights=BFP8)
    assert round(read.a_bytes / read.b_bytes, 4) == 0.4706


@pytest.mark.parametrize(("weights", "rows"), [(BFP8, 39), (BF16, 37)])
def test_the_l1_ceiling(weights, rows):
    fixed = {"column_block": 4, "depth": 8, "weights": weights}
    assert traffic.most_rows_in_l1(**fixed) == rows
    assert traffic.l1_bytes(row_block=rows, **fixed) <= 1_351_680
    assert traffic.l1_bytes(row_block=rows + 1, **fixed) > 1_351_680


def test_ragged_blocks_cost_a_whole_sweep():
    read = traffic.reads(Shape(3, 32, 7), row_block=2, column_block=2, weights=BFP8)
    assert read == (384, 448, 384 * 2048, 448 * 1088)


def test_only_legal_blockings_are_ranked():
    assert len(traffic.rank(EVEN, weights=BFP8)) == 8
    assert len(traffic.rank(EVEN, weights=BFP8, sync=DstSync.FULL)) == 20
    deep = traffic.rank(Shape(8, 96, 8), weights=BF16, depth=96)
    assert {blocking[:2] for blocking in deep} == {(1, 1), (1, 2), (2, 1)}
    assert traffic.rank(Shape(1, 34, 1), weights=BF16)[0][:3] == (1, 1, 2)


@pytest.mark.parametrize(
    ("shape", "depth", "message"),
    [
        (Shape(1, 64, 1), 48, "depth-divides-inner"),
        (Shape(1, 256, 1), 256, "lower the depth"),
        (Shape(0, 1, 1), None, "rows is 0"),
    ],
)
def test_a_request_that_nothing_satisfies_is_an_error(shape, depth, message):
    with pytest.raises(InputError, match=message):
        traffic.rank(shape, weights=BF16, depth=depth)

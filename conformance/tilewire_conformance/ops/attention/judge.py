"""Judges an executed attention descriptor from its bytes, with its scaler, scale and masks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families.attention.addresses import STATISTIC_TILES, ConstantTile
from tilewire.staging import Buffer, Memory
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.execution import Execution, elements
from tilewire_conformance.models.parts import BF16_ROUNDING, FLUSHED
from tilewire_conformance.ops.attention import oracle

_BF16 = TileFormat.BF16
_TILE = (TILE_ROWS, TILE_ROWS)
_AXES = ("position", "head", "feature")
_MASKED = -1e30


def judge(run: Execution) -> None:
    """The output must be the softmax over the live positions, or its sums for a partial."""
    block, width = run.block, run.block.dim_tiles * TILE_ROWS
    if block.merge:
        _judge_merge(run)
        return
    is_causal = _judge_constants(run)
    q = _query_rows(run, "q").read(run.before)
    k, v = (
        run.tensor(name, (block.kv_positions, width), tile_format).read(run.before)[:, None]
        for name, tile_format in (("k", run.build.keys), ("v", run.build.values))
    )
    # The oracle masks by position. Queries that see every key go in as heads of one position.
    arrays = {"q": q if is_causal else q.reshape(1, -1, width), "k": k, "v": v}
    if not block.partial:
        run.expect_op(
            "attention", arrays, {"y": _query_rows(run, "output")}, block_tiles=block.block_tiles
        )
        return
    shape = (q.shape[0] * q.shape[1], width + STATISTIC_TILES * TILE_ROWS)
    sums, by_query = run.tensor("output", shape, _BF16), arrays["q"].shape[:2]
    whole = elements(sums, _AXES, lambda rows: rows.reshape(*by_query, -1))
    divided = whole._replace(read=lambda memory: _mean_and_log_total(whole.read(memory), width)[0])
    run.expect_op("attention", arrays, {"y": divided}, block_tiles=block.block_tiles)
    _judge_log_total(run, whole, arrays)


def _query_rows(run: Execution, operand: str) -> Output:
    """The queries or the output, as [position, head, feature]."""
    block, width = run.block, run.block.dim_tiles * TILE_ROWS
    if block.chunk:
        tiles = run.tensor(operand, (block.q_rows, width), _BF16)
        return elements(tiles, _AXES, lambda rows: rows[:, None])
    tiles = run.tensor(operand, (TILE_ROWS, block.q_rows * width), _BF16)
    own = slice(block.query_row, block.query_row + block.query_positions)
    return elements(tiles, _AXES, lambda rows: rows[own].reshape(-1, block.q_rows, width))


def _mean_and_log_total(partial: NDArray[Any], width: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """A partial's rows as the weighted mean of the values, and the log of the total weight."""
    partial = partial.astype(np.float64)
    maximum, total = partial[..., width], partial[..., width + TILE_ROWS]
    return partial[..., :width] / total[..., None], maximum + np.log(total)


def _judge_log_total(run: Execution, whole: Output, arrays: dict[str, NDArray[Any]]) -> None:
    """Check a partial's maximum and total, by which a later MERGE will weigh it."""
    q, k, width = arrays["q"], arrays["k"], arrays["q"].shape[-1]
    expected, scale = np.empty((2, *q.shape[:2]))
    for head, _, scores, weights in oracle.weights_by_head(q, k):
        top = weights.argmax(axis=1)[:, None]
        best, weight = (np.take_along_axis(a, top, axis=1)[:, 0] for a in (scores, weights))
        expected[:, head] = best - np.log(weight)
        products = np.sqrt(q[:, head].astype(float) ** 2 @ k[:, 0].astype(float).T ** 2 / width)
        scale[:, head] = 1 + (weights * (np.abs(scores) + products)).sum(axis=1)

    def read(memory: Memory) -> NDArray[Any]:
        return _mean_and_log_total(whole.read(memory), width)[1]

    steps = run.block.padded_tiles // run.block.block_tiles
    reason = f"bf16 stores of the scores, the weights and {steps} running sums"
    output = Output(read, _AXES[:2], lambda index: whole.locate((*index, width + TILE_ROWS)))
    run.expect("log total", output, expected, Tolerance((3 + steps) * BF16_ROUNDING, reason, scale))


def _judge_merge(run: Execution) -> None:
    block, width = run.block, run.block.dim_tiles * TILE_ROWS
    count, queries = block.kv_positions, block.q_rows * block.query_positions
    partials = run.tensor("q", (count, queries, width + STATISTIC_TILES * TILE_ROWS), _BF16)
    held = partials.read(run.before)
    means, log_totals = _mean_and_log_total(held, width)
    weights = np.exp(log_totals - np.logaddexp.reduce(log_totals))
    terms = np.where(weights[..., None] > 0, weights[..., None] * means, 0)
    expected = terms.sum(axis=0)
    # The difference of two maxima keeps ten bits of the larger, and its error scales a weight.
    maxima = np.abs(held[..., width])
    sensitivity = 1 + (maxima + maxima.max(axis=0))[..., None] / (2 * (3 + count))
    scale = (sensitivity * (np.abs(terms) + weights[..., None] * np.abs(expected))).sum(axis=0)
    shape = (-1, block.q_rows, width)
    reason = f"bf16 stores of the factors, the output and {count} running sums"
    tolerance = Tolerance((3 + count) * BF16_ROUNDING, reason, scale.reshape(shape) + FLUSHED)
    run.expect("y", _query_rows(run, "output"), expected.reshape(shape), tolerance)


def _judge_constants(run: Execution) -> bool:
    """Check the constants that the block uses, and say whether its mask is causal."""
    block, width = run.block, run.block.dim_tiles * TILE_ROWS
    queries = block.q_rows * (1 if block.chunk else block.query_positions)

    def constant(tile: int) -> Buffer:
        return run.tensor("constants", (queries, TILE_ROWS), _BF16, first_tile=tile)

    run.expect_operand("the scaler", run.tensor("constants", _TILE, _BF16), 1)
    what = f"the scale, 1/sqrt({width}),"
    run.expect_operand(what, constant(ConstantTile.SCALE), width**-0.5, relative=BF16_ROUNDING)
    if block.padded_tiles > block.live_tiles:
        _expect_mask(run, "the mask of dead tiles", constant(ConstantTile.MASK), np.zeros(queries))
    live = block.kv_positions - (block.live_tiles - 1) * TILE_ROWS
    if block.chunk:
        mask = constant(ConstantTile.CAUSAL + block.q_rows - 1)
        _expect_mask(run, "the causal mask", mask, 1 + np.arange(queries))
    elif block.rows:
        mask = run.tensor("mask", (queries, TILE_ROWS), _BF16)
        if block.partial and live == TILE_ROWS and not mask.read(run.before).any():
            return False  # a part that ends before the queries' own positions
        visible = np.arange(live - block.positions, live).repeat(block.q_rows) + 1
        _expect_mask(run, "the mask of the queries' positions", mask, visible)
    elif live < TILE_ROWS:
        mask = constant(ConstantTile.MASK + live)
        _expect_mask(run, f"the mask of {live} live columns", mask, np.full(queries, live))
    return True


def _expect_mask(run: Execution, what: str, mask: Buffer, visible: NDArray[Any]) -> None:
    """Check that a mask is 0 in the first `visible` columns of each row, and very low after."""
    held = mask.read(run.before)
    hidden = np.where(np.isfinite(held) & (held <= -1e9), held, _MASKED)
    run.expect_operand(what, mask, np.where(np.arange(TILE_ROWS) < visible[:, None], 0, hidden))

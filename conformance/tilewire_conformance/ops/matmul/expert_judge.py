"""The part of the matmul's judge that knows routing slots: what they pick, and what they hold."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families.matmul import experts
from tilewire.formats.bfp import unfold_bfp6
from tilewire.staging import Buffer
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.memory import on_noc
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.execution import Execution, plain_values
from tilewire_conformance.models.parts import BF16_ROUNDING, FLUSHED
from tilewire_conformance.ops.matmul import oracle
from tilewire_conformance.ops.topk.oracle import topk

Floats = NDArray[Any]

# The exponential turns the rounding of a difference of logits, up to 88, into a relative error.
_WEIGHT_ERROR = 2.0**-16


def weights(run: Execution) -> Floats:
    """B of the expert build: one matrix, or experts side by side, or experts one below another."""
    block, a1 = run.block, run.descriptor.a1
    inner, columns, is_list = block.tile_inner, block.tile_cols, a1 >= experts.LIST_MODE
    if not (is_list or block.moe_indirect):
        return _matrix(run, 0, inner, columns)
    slot = _slot(run).read_bytes(run.before).view("<u4").tolist()
    listed: list[int | None] = slot[: slot[experts.LIST_ENTRIES]] if is_list else slot
    first_entry, first_column, width = experts.ListRun.of(a1)
    chosen = dict(enumerate(listed[first_entry if is_list else block.moe_rank :]))
    if block.moe_k_experts:
        depth = block.fetch_depth
        return np.vstack(
            [_matrix(run, chosen.get(n), depth, columns) for n in range(inner // depth)]
        )
    if not is_list:
        return _matrix(run, chosen[0], inner, columns)
    places = (divmod(first_column + column, width) for column in range(columns))
    return np.hstack([_matrix(run, chosen.get(n), inner, 1, skipped) for n, skipped in places])


def _matrix(run: Execution, expert: int | None, down: int, across: int, skipped: int = 0) -> Floats:
    """Tile columns of an expert, after those skipped. An entry past the list's end gives zeros."""
    shape, stack = (down * TILE_ROWS, across * TILE_ROWS), run.operand("b")
    if expert is None:
        return np.zeros(shape, np.float32)
    start = replace(stack, address=stack.address + expert * run.build.expert_stride)
    tiles = run.tensor(start, shape, TileFormat.BFP6, first_tile=skipped * down, column_major=True)
    return tiles.unpack(unfold_bfp6(tiles.read_bytes(run.before).reshape(down * across, -1)))


def _slot(run: Execution) -> Buffer:
    build = run.build
    return Buffer(
        "slot", *on_noc(build.slot_x, build.slot_y), build.slot_address, experts.LIST_BYTES
    )


def judge_routing(run: Execution, logits: Floats) -> None:
    """The slot and the scales must follow from the logits that the descriptor itself wrote."""
    block, build = run.block, run.build
    rows = (run.descriptor.a4 >> 16 or len(logits)) if block.moe_route_rows else 1
    offered = logits[:rows, : build.candidates]
    if not np.isfinite(logits[:rows]).all() or not (offered.size and build.top_k):
        run.decline("a logit is not finite, or the router has nothing to choose")
    if not block.moe_route_rows and block.tile_rows > 1:
        run.decline("it routes one row, and C has several bands")
    chosen = np.array([topk(row, min(build.top_k, experts.MOST_CHOSEN)) for row in offered])
    shares = oracle.route(np.take_along_axis(offered, chosen, axis=1), chosen.shape[1])
    has_shared = build.candidates <= build.shared_column < logits.shape[1]
    shared = oracle.sigmoid(
        logits[:, build.shared_column].astype(float) if has_shared else np.zeros(1)
    )
    if block.moe_route_rows:
        _judge_each_row(run, chosen, shares, shared)
        return
    experts_word, shares_word = (
        np.pad(a[0], (0, experts.MOST_CHOSEN - a.size)) for a in (chosen, shares)
    )
    run.expect("experts", _slot_words(run, "<u4", 0, experts.MOST_CHOSEN), experts_word)
    tolerance = Tolerance(_WEIGHT_ERROR, "a softmax in fp32", shares_word + FLUSHED)
    held = _slot_words(run, "<f4", experts.MOST_CHOSEN, experts.MOST_CHOSEN)
    run.expect("weights", held, shares_word, tolerance)
    scales = np.append(shares[0].repeat(build.expert_tiles), shared[:1].repeat(build.shared_tiles))
    _expect_scales(run, 0, scales[None])


def _judge_each_row(run: Execution, chosen: NDArray[Any], shares: Floats, shared: Floats) -> None:
    """The list has each row's choices in turn if a4 counts the rows, and else their union."""
    build, (rows, first_band) = run.build, divmod(run.descriptor.a4, 1 << 16)
    if chosen.max() >= experts.LIST_ENTRIES:
        run.decline("a chosen expert's number is beyond what a list holds")
    listed = chosen.ravel() if rows else np.unique(chosen)
    entry = np.arange(chosen.size).reshape(chosen.shape) if rows else listed.searchsorted(chosen)
    words = np.zeros(experts.LIST_BYTES // 4, int)
    words[: listed.size], words[experts.LIST_ENTRIES] = listed, listed.size
    run.expect("list", _slot_words(run, "<u4", 0, words.size), words)
    scales = np.zeros((len(shared), listed.size))
    np.put_along_axis(scales[: len(chosen)], entry, shares, axis=1)
    for band in range(run.block.tile_rows):
        own, width = slice(band * TILE_ROWS, (band + 1) * TILE_ROWS), build.expert_tiles
        _expect_scales(run, band * experts.BAND_SCALE_TILES, scales[own].repeat(width, axis=1))
        shared_tile = experts.SHARED_SCALE_TILE + (first_band + band) * width
        _expect_scales(run, shared_tile, shared[own, None].repeat(width, axis=1))


def _slot_words(run: Execution, dtype: str, first: int, count: int) -> Output:
    return plain_values(_slot(run), dtype, ("word",), lambda words: words[first : first + count])


def _expect_scales(run: Execution, first_tile: int, scales: Floats) -> None:
    """Each of `scales` [row, tile] fills that row of that tile of the strip."""
    build, expected = run.build, scales.repeat(TILE_ROWS, axis=1)
    if not expected.size:
        return
    strip = Buffer("scales", *on_noc(build.scale_x, build.scale_y), build.scale_address, 0)
    tiles = run.tensor(strip, expected.shape, TileFormat.BF16, first_tile=first_tile)
    tolerance = Tolerance(BF16_ROUNDING + _WEIGHT_ERROR, "a bf16 store", expected + FLUSHED)
    run.expect("scales", Output.of(tiles), expected, tolerance)

"""The attention kernel, in all five modes.

Decode has one query position, ROWS has a few, and CHUNK (prefill) has up to 32 of a single head.
PARTIAL stops before the final division and writes its sums, and MERGE combines such partials.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tilewire.families.attention import Block, addresses
from tilewire.families.attention.addresses import ConstantTile
from tilewire.families.streaming import BF16_BYTES
from tilewire.formats.words import decode_bf16
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.ops.attention import compute
from tilewire_conformance.ops.attention.compute import KvBlock, Sums
from tilewire_conformance.ops.rows import read_rows, write_rows
from tilewire_conformance.ops.scaler import check_scaler_of_maximum, load_scaler

Indices = NDArray[np.int64]


def run(job: Job) -> None:
    """Execute one descriptor."""
    block: Block = job.block
    if job.build.coarse:
        job.not_modelled("the arithmetic of the _fexp, _lofi and _fast programs")
    job.spend(size_bytes=addresses.head_tiles(block) * BF16_BYTES)
    sums = compute.merge(job.unit, _partials(job)) if block.merge else _attend(job)
    output = job.operand("output")
    if block.partial:
        tiles = np.arange(addresses.partial_tiles(block))[None]
        output.store(tiles, _as_partial(sums), TileFormat.BF16)
        return
    y = compute.normalised(job.unit, sums)
    if block.chunk:
        output.store(np.arange(block.dim_tiles)[None], y, TileFormat.BF16)
    else:
        words = job.unit.store(y, TileFormat.BF16).astype(np.float32).view(np.uint32) >> 16
        write_rows(output, *query_places(block), words.astype("<u2"))


def query_places(block: Block) -> tuple[Indices, Indices]:
    """The tile rows and the tiles that hold the queries: a row for each position."""
    rows = block.query_row + np.arange(block.query_positions)
    return rows, np.arange(addresses.head_tiles(block))


def masks(job: Job) -> dict[int, Array]:
    """Load the masks, by the number of the position tile that each applies to."""
    block: Block = job.block
    dead = range(block.live_tiles, block.padded_tiles)
    found = dict.fromkeys(dead, _constant(job, ConstantTile.MASK))
    if block.rows:
        found[block.live_tiles - 1] = job.operand("mask").load([[0]], TileFormat.BF16)
    elif block.chunk or block.kv_positions % TILE_ROWS:
        found[block.live_tiles - 1] = _constant(job, addresses.tail_mask_tile(block))
    return found


def _constant(job: Job, tile: int) -> Array:
    return job.operand("constants").load([[tile]], TileFormat.BF16)


def _attend(job: Job) -> Sums:
    block, build = job.block, job.build
    tiles = block.padded_tiles * block.dim_tiles
    size_bytes = tiles * (build.key_tile_bytes + build.value_tile_bytes)
    job.spend(size_bytes=size_bytes, products=2 * tiles)
    if block.chunk:
        queries = job.operand("q").load(np.arange(block.dim_tiles)[None], TileFormat.BF16)
    else:
        words = decode_bf16(read_rows(job.operand("q"), *query_places(block)).view(np.uint8))
        queries = words.view(np.float32).reshape(-1, block.dim_tiles * TILE_ROWS)
    scale = _constant(job, ConstantTile.SCALE)
    # The same tile scales the maxima and the sums, so only a tile of ones is modelled.
    check_scaler_of_maximum(job, load_scaler(job, ConstantTile.SCALER, TileFormat.BF16))
    return compute.attend(job.unit, queries, scale, _kv_blocks(job))


def _kv_blocks(job: Job) -> Iterator[KvBlock]:
    block, build, by_tile = job.block, job.build, masks(job)
    keys, values, step = job.operand("k"), job.operand("v"), block.block_tiles
    within = np.arange(step * block.dim_tiles).reshape(step, block.dim_tiles)
    for first in range(0, block.padded_tiles, step):
        tiles = first * block.dim_tiles + within
        own = {tile: by_tile[first + tile] for tile in range(step) if first + tile in by_tile}
        yield KvBlock(keys.load(tiles, build.keys), values.load(tiles, build.values), own)


def _partials(job: Job) -> list[Sums]:
    block: Block = job.block
    count, tiles = block.kv_positions, addresses.partial_tiles(block)
    job.spend(size_bytes=count * tiles * BF16_BYTES)
    strips = job.operand("q").load(
        np.arange(count * tiles).reshape(count, 1, tiles), TileFormat.BF16
    )
    width = block.dim_tiles * TILE_ROWS
    return [
        Sums(strip[:, :width], strip[:, [width]], strip[:, [width + TILE_ROWS]])
        for strip in strips[:, : block.q_rows * block.query_positions]
    ]


def _as_partial(sums: Sums) -> Array:
    """Lay the sums out as a partial. Only column 0 of the last two tiles means anything."""
    columns = [np.pad(column, [(0, 0), (0, TILE_ROWS - 1)]) for column in sums[1:]]
    return np.concatenate([sums.weighted, *columns], axis=1)


KERNEL = Kernel(run, pulls=True, exclusive=True)

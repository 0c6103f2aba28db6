"""The rotary embedding's kernel. It takes its angles from the table, and knows no position."""

import numpy as np
from numpy.typing import NDArray

from tilewire.families.rope import Block
from tilewire.tiles import TileFormat
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.ops.rope import compute as rope


def run(job: Job) -> None:
    """Execute one descriptor."""
    block: Block = job.block
    heads, depth = block.tile_count // block.head_tiles, block.fetch_depth
    for buffer, width in (("input", block.head_tiles), ("rotation", block.rot_tiles)):
        job.push(buffer, pages=job.build.input_pages, span=depth, count=heads * width // depth)
    job.spend(size_bytes=2 * block.tile_count * TileFormat.BF16.size_bytes)
    tiles = np.arange(block.tile_count).reshape(heads, 1, block.head_tiles)
    table_tiles = np.arange(block.row_blocks * 2 * block.rot_tiles)
    table = job.operand("table").load(
        table_tiles.reshape(-1, 2, 1, block.rot_tiles), TileFormat.BF16
    )
    angles = table[table_block(block, np.arange(heads))]
    x = job.operand("input").load(tiles, TileFormat.BF16)
    dst = rope.rope(job.unit, x, angles[:, 0], angles[:, 1])
    job.operand("output").store(tiles, dst, TileFormat.BF16)


def table_block(block: Block, head: NDArray[np.int64]) -> NDArray[np.int64]:
    """The block of the table that a head uses. Heads are counted through all row blocks."""
    return head // block.heads


KERNEL = Kernel(run, exclusive=True)

"""The kernels of the puller's data movers. Each waits for its writes before it completes."""

import numpy as np

from tilewire.families.puller.blocks import Copy, Fill, RowCopy
from tilewire.tiles import TileFormat
from tilewire_conformance.device.job import Job
from tilewire_conformance.ops.rows import BF16_PIECE_BYTES, piece_numbers

_TILES_AT_ONCE = 256


def fill(job: Job) -> None:
    """Execute one FILL."""
    block: Fill = job.block
    job.serialize()
    job.spend(size_bytes=block.size_bytes)
    job.operand("destination").write(np.full(block.size_bytes // 4, block.value, "<u4"))


def copy(job: Job) -> None:
    """Execute one COPY, as a plain move. Overlapping ranges break a hazard rule."""
    block: Copy = job.block
    job.serialize()
    job.operand("destination").write(job.operand("source").read(block.size_bytes))


def row_copy(job: Job) -> None:
    """Execute one ROWCOPY."""
    job.serialize()
    copy_rows(job, job.block)


def copy_rows(job: Job, block: RowCopy) -> None:
    """Copy a row of each tile, for a descriptor or for an entry of a PULL's program."""
    job.spend(size_bytes=4 * BF16_PIECE_BYTES * block.tile_count)
    aligned = block.source_address - block.source_address % BF16_PIECE_BYTES
    source = job.port("source", block.source_x, block.source_y, aligned)
    place = block.destination_x, block.destination_y, block.destination_address
    destination = job.port("destination", *place)
    # A card reads a batch of tiles before it writes any, which shows if the two runs overlap.
    for first in range(0, block.tile_count, _TILES_AT_ONCE):
        tiles = np.arange(first, min(first + _TILES_AT_ONCE, block.tile_count))
        read = row_offsets(tiles, block.source_row)
        written = row_offsets(tiles, block.destination_row)
        pieces = source.read_pieces(read, BF16_PIECE_BYTES, tile_format=TileFormat.BF16)
        destination.write_pieces(written, pieces, tile_format=TileFormat.BF16)


def row_offsets(tiles: np.ndarray, row: int) -> np.ndarray:
    """[tiles, 2]: the byte offsets of the left and the right half of a row."""
    starts = tiles[:, None] * TileFormat.BF16.size_bytes
    return np.asarray(starts + piece_numbers(row) * BF16_PIECE_BYTES)

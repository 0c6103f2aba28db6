"""Single rows of tiles. Each lies in two faces, so it moves as two pieces of 16 elements."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat, element_index
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.port import Port

PIECES_IN_TILE = 64
BF16_PIECE_BYTES = 2 * FACE_ROWS
"""Half a row of a bf16 tile, which is one row of a face."""


def piece_numbers(rows: ArrayLike) -> NDArray[np.int64]:
    """For each row, [..., 2]: which of a tile's 64 pieces hold its left and its right half."""
    first = element_index(np.asarray(rows, np.int64)[..., None], np.array([0, FACE_ROWS]))
    return np.asarray(first // FACE_ROWS)


def read_rows(port: Port, rows: ArrayLike, tiles: ArrayLike) -> NDArray[np.uint16]:
    """The bf16 words [*rows.shape, *tiles.shape, 32] of these rows of these tiles."""
    offsets = _bf16_offsets(rows, tiles)
    pieces = port.read_pieces(offsets, BF16_PIECE_BYTES, tile_format=TileFormat.BF16)
    return pieces.view("<u2").reshape(*offsets.shape[:-1], TILE_ROWS)


def write_rows(port: Port, rows: ArrayLike, tiles: ArrayLike, words: NDArray[np.uint16]) -> None:
    """The inverse of `read_rows`. The tiles' other rows are kept."""
    offsets = _bf16_offsets(rows, tiles)
    pieces = np.ascontiguousarray(words).view(np.uint8).reshape(*offsets.shape, -1)
    port.write_pieces(offsets, pieces, tile_format=TileFormat.BF16)


def report_lower_rows(job: Job, port: Port, tile_count: int, *, field: str) -> None:
    """Report live rows among 16-31 of some tiles, of which `field` keeps only the top faces.

    Tiles do not say which of their rows are live, so only the allocation can tell.
    """
    home = job.buffer_at(port)
    if not (home and home.shape and home.tile_format):
        return
    down, across = home.tile_grid[-2:]
    first = (port.address - home.address) // home.tile_format.size_bytes
    # Only a matrix's last band can be short, so the first two bands stand for all.
    for band in range(first // across, (first + tile_count - 1) // across + 1)[:2]:
        start = band % down * TILE_ROWS
        lower = range(start + FACE_ROWS, min(start + TILE_ROWS, home.shape[-2]))
        if lower:
            message = f"{field} drops rows {lower[0]}..{lower[-1]} of {home.name}"
            job.report("live-rows-dropped", message, at=port, field=field)
            return


def _bf16_offsets(rows: ArrayLike, tiles: ArrayLike) -> NDArray[np.int64]:
    first_pieces = np.asarray(tiles, np.int64) * PIECES_IN_TILE
    numbers = np.moveaxis(np.add.outer(piece_numbers(rows), first_pieces), np.ndim(rows), -1)
    return numbers * BF16_PIECE_BYTES

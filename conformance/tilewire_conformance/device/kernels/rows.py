"""Single rows of tiles. Each lies in two faces, so it moves as two pieces of 16 elements."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.tiles import FACE_ROWS, TileFormat
from tilewire_conformance.device.port import Port

PIECES_IN_TILE = 64
_BF16_PIECE_BYTES = 2 * FACE_ROWS


def piece_numbers(rows: ArrayLike) -> NDArray[np.int64]:
    """For each row, [..., 2]: which of a tile's 64 pieces hold its left and its right half."""
    face_row, row = np.divmod(np.asarray(rows, np.int64), FACE_ROWS)
    return np.asarray((2 * face_row[..., None] + np.arange(2)) * FACE_ROWS + row[..., None])


def read_rows(port: Port, rows: ArrayLike, tiles: ArrayLike) -> NDArray[np.uint16]:
    """The bf16 words [*rows.shape, *tiles.shape, 32] of these rows of these tiles."""
    offsets = _bf16_offsets(rows, tiles)
    pieces = port.read_pieces(offsets, _BF16_PIECE_BYTES, tile_format=TileFormat.BF16)
    return pieces.view("<u2").reshape(*offsets.shape[:-1], -1)


def write_rows(port: Port, rows: ArrayLike, tiles: ArrayLike, words: NDArray[np.uint16]) -> None:
    """The inverse of `read_rows`. The tiles' other rows are kept."""
    offsets = _bf16_offsets(rows, tiles)
    pieces = np.ascontiguousarray(words).view(np.uint8).reshape(*offsets.shape, -1)
    port.write_pieces(offsets, pieces, tile_format=TileFormat.BF16)


def _bf16_offsets(rows: ArrayLike, tiles: ArrayLike) -> NDArray[np.int64]:
    first_pieces = np.asarray(tiles, np.int64) * PIECES_IN_TILE
    numbers = np.moveaxis(np.add.outer(piece_numbers(rows), first_pieces), np.ndim(rows), -1)
    return numbers * _BF16_PIECE_BYTES

"""Memory access for both the gdnc and gdn kernels: single rows of tiles, and each head's tiles."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.families.gdnc import addresses as at
from tilewire.tiles import TileFormat, widen_bf16
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.rows import PIECES_IN_TILE, piece_numbers

FP32 = TileFormat.FP32
Indices = NDArray[np.int64]


def _row_pieces(tiles: ArrayLike, rows: ArrayLike, tile_format: TileFormat) -> Indices:
    """The byte offsets [*rows.shape, *tiles.shape, 2] of the left and right half of each row."""
    pieces = np.add.outer(piece_numbers(rows), np.asarray(tiles, np.int64) * PIECES_IN_TILE)
    return np.asarray(np.moveaxis(pieces, np.ndim(rows), -1) * _piece_bytes(tile_format))


def _piece_bytes(tile_format: TileFormat) -> int:
    return tile_format.size_bytes // PIECES_IN_TILE


def load_rows(
    port: Port, tiles: ArrayLike, rows: ArrayLike, tile_format: TileFormat = FP32
) -> Array:
    """Read some rows of the tiles [..., n], as fp32 [*rows.shape, ..., 32 n].

    The reader widens bf16 itself, and turns -0 and denormals into +0.
    """
    offsets = _row_pieces(tiles, rows, tile_format)
    data = port.read_pieces(offsets, _piece_bytes(tile_format), tile_format=tile_format)
    if tile_format == TileFormat.BF16:
        data = widen_bf16(data.view("<u2").astype("<u4"))
    return data.view("<f4").reshape(*offsets.shape[:-2], -1)


@np.errstate(all="ignore")
def store_rows(port: Port, tiles: ArrayLike, rows: ArrayLike, values: Array) -> None:
    """The inverse of `load_rows`, for fp32. The other rows of those tiles stay as they are."""
    offsets = _row_pieces(tiles, rows, FP32)
    data = np.ascontiguousarray(values, "<f4").view(np.uint8)
    port.write_pieces(offsets, data.reshape(*offsets.shape, -1), tile_format=FP32)


def plane_tiles(block: Any, planes: int, columns: Indices) -> Indices:
    """The tile numbers [planes, columns] of the weights or the window. A plane serves one tap."""
    return at.plane_tile.many(block, np.arange(planes)[:, None], columns)


class HeadTiles(NamedTuple):
    """The tile numbers of the value heads that a DELTA block works on. T is `state_tiles`."""

    heads: Indices
    streams: Indices
    """[3, heads, T]: each value head's q, k and v."""
    y: Indices
    """[heads, T]."""
    state: Indices
    """[heads, T, T]."""
    decay: Indices
    """[heads]: the decay tiles, which follow gdnc's constant tiles."""


class _HeadShape(NamedTuple):
    """The fields that the address formulas read."""

    v_heads: int
    k_heads: int
    state_tiles: int


def head_tiles(block: Any) -> HeadTiles:
    """Find the tiles of a DELTA block of either family. The arrays are cached: change none."""
    shape = _HeadShape(block.v_heads, block.k_heads, block.state_tiles)
    return _head_tiles(shape, block.first_owned_head, block.owned_heads)


@lru_cache(maxsize=16)  # a sequence repeats a few shapes
def _head_tiles(shape: _HeadShape, first: int, count: int) -> HeadTiles:
    heads, across = np.arange(first, first + count), np.arange(shape.state_tiles)
    starts = at.head_tile.many(shape, np.array(list(at.Stream))[:, None], heads)
    return HeadTiles(
        heads,
        starts[..., None] + across,
        at.y_tile.many(shape, heads[:, None], across),
        at.state_tile.many(shape, heads[:, None, None], across[:, None], across),
        at.decay_tile.many(heads),
    )

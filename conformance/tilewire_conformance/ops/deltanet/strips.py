"""Byte I/O that gdnc and gdn share: single rows of tiles, and the tiles of heads."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.families.gdnc import addresses as at
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat, element_index, widen_bf16
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.port import Port

FP32 = TileFormat.FP32
Indices = NDArray[np.int64]


def element_offset(row: Any, column: Any, tile_format: TileFormat = FP32) -> Any:
    """The byte of an fp32 or bf16 tile at which an element starts."""
    return element_index(row, column) * (tile_format.size_bytes // TILE_ROWS**2)


def _row_pieces(tiles: ArrayLike, rows: ArrayLike, tile_format: TileFormat) -> Indices:
    """[*rows.shape, *tiles.shape, 2]: a row of a tile lies in two faces."""
    starts, rows = np.asarray(tiles, np.int64) * tile_format.size_bytes, np.asarray(rows, np.int64)
    halves = element_offset(rows[..., None], np.array([0, FACE_ROWS]), tile_format)
    return np.asarray(halves.reshape(*rows.shape, *[1] * starts.ndim, 2) + starts[..., None])


def load_rows(
    job: Job, port: Port, tiles: ArrayLike, rows: ArrayLike, tile_format: TileFormat = FP32
) -> Array:
    """Rows of the tiles [..., n], as [*rows.shape, ..., 32 n]. bf16 is widened by the reader."""
    offsets = _row_pieces(tiles, rows, tile_format)
    size_bytes = tile_format.size_bytes // (2 * TILE_ROWS)
    data = port.read_pieces(offsets, size_bytes, tile_format=tile_format)
    if tile_format == TileFormat.BF16:
        data = widen_bf16(data.view("<u2").astype("<u4"))
    return job.unit.array(data.view("<f4").reshape(*offsets.shape[:-2], -1))


@np.errstate(all="ignore")
def store_rows(port: Port, tiles: ArrayLike, rows: ArrayLike, values: Array) -> None:
    """The inverse of `load_rows`, for fp32. The other rows of those tiles stay as they are."""
    offsets = _row_pieces(tiles, rows, FP32)
    data = np.ascontiguousarray(values, "<f4").view(np.uint8)
    port.write_pieces(offsets, data.reshape(*offsets.shape, -1), tile_format=FP32)


def plane_tiles(block: Any, planes: int, columns: Indices) -> Indices:
    """[planes, columns] of the weights or of the window."""
    return at.plane_tile.many(block, np.arange(planes)[:, None], columns)


class HeadTiles(NamedTuple):
    """Where the value heads that a block works on lie."""

    heads: Indices
    streams: Indices
    """[3, heads, T]: each value head's q, k and v."""
    y: Indices
    """[heads, T]."""
    state: Indices
    """[heads, T, T]."""
    decay: Indices
    """[heads]: among gdnc's constants."""


class _Shape(NamedTuple):
    """The fields that the address formulas read."""

    v_heads: int
    k_heads: int
    state_tiles: int


def head_tiles(block: Any) -> HeadTiles:
    """The tiles of a DELTA block of either family. The arrays are shared: change none."""
    shape = _Shape(block.v_heads, block.k_heads, block.state_tiles)
    return _head_tiles(shape, block.first_owned_head, block.owned_heads)


@lru_cache(maxsize=16)  # a sequence repeats a few shapes
def _head_tiles(shape: _Shape, first: int, count: int) -> HeadTiles:
    heads, across = np.arange(first, first + count), np.arange(shape.state_tiles)
    starts = at.head_tile.many(shape, np.array(list(at.Stream))[:, None], heads)
    return HeadTiles(
        heads,
        starts[..., None] + across,
        at.y_tile.many(shape, heads[:, None], across),
        at.state_tile.many(shape, heads[:, None, None], across[:, None], across),
        at.decay_tile.many(heads),
    )

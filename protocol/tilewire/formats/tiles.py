"""Matrices to tile bytes and back, as a host converts them."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError, unknown_name
from tilewire.formats.bfp import decode_bfp, encode_bfp
from tilewire.formats.faces import TILE_ELEMENTS, as_matrices, tile_count, tilize, untilize
from tilewire.formats.words import Bytes, Words, decode_bf16, encode_bf16
from tilewire.tiles import TILE_ROWS, TileFormat

Encoder = Callable[[Words, TileFormat], Bytes]
"""[tiles, 1024] words in face order to [tiles, size_bytes], for a format narrower than fp32."""
Decoder = Callable[[Bytes, TileFormat], Words]
"""The inverse of an `Encoder`: tile bytes to words."""
TileData = bytes | bytearray | memoryview | NDArray[Any]

# Converting this many tiles at a time keeps the temporaries in the cache.
_BATCH_TILES = 64


def pack_tiles(matrices: ArrayLike, tile_format: TileFormat | str) -> Bytes:
    """[..., rows, columns] to bytes [..., tile rows, tile columns, size_bytes].

    Values are cast to fp32, padded with +0 and rounded by the rules of tt-metal's host.
    `.tobytes()` gives the tiles in row-major order.
    """
    return encode_matrices(matrices, tile_format, _encode)


def unpack_tiles(
    data: TileData, tile_format: TileFormat | str, *, shape: tuple[int, ...] | None = None
) -> NDArray[np.float32]:
    """Tile bytes to float32 matrices.

    Without `shape`, `data` is laid out as `pack_tiles` returns it and the padding is kept.
    With it, `data` is any buffer of exactly the tiles of an array of that shape.
    """
    if shape is None:
        return decode_matrices(data, tile_format, _decode)
    tile_format = as_format(tile_format)
    if len(shape) < 2 or min(shape) < 0:
        raise InputError(f"shape {shape} is not that of a matrix or a stack of them")
    *stack, rows, columns = shape
    grid = (*stack, tile_count(rows), tile_count(columns), tile_format.size_bytes)
    raw = _as_bytes(data)
    if raw.size != prod(grid):
        raise InputError(f"shape {shape} takes {prod(grid)} bytes as {tile_format}, got {raw.size}")
    return decode_matrices(raw.reshape(grid), tile_format, _decode)[..., :rows, :columns]


def quantize(matrices: ArrayLike, tile_format: TileFormat | str) -> NDArray[np.float32]:
    """The values that remain after a host stores `matrices` in a format."""
    matrices = as_matrices(matrices)
    return unpack_tiles(pack_tiles(matrices, tile_format), tile_format, shape=matrices.shape)


def as_format(name: TileFormat | str) -> TileFormat:
    """The format of this name, or a clear error."""
    try:
        return TileFormat(name)
    except ValueError:
        raise unknown_name("tile format", str(name), map(str, TileFormat)) from None


def encode_matrices(matrices: ArrayLike, tile_format: TileFormat | str, encode: Encoder) -> Bytes:
    """`pack_tiles` with the rounding of the given encoder."""
    matrices, tile_format = as_matrices(matrices), as_format(tile_format)
    if tile_format == TileFormat.FP32:
        return _tile_words(matrices).view(np.uint8)
    *stack, rows, columns = matrices.shape
    grid = (tile_count(rows), tile_count(columns))
    source = matrices.reshape(prod(stack), rows, columns)
    packed = np.empty((len(source), *grid, tile_format.size_bytes), np.uint8)
    for stack_part, tile_rows, element_rows in _batches(len(source), *grid):
        words = _tile_words(source[stack_part, element_rows]).reshape(-1, TILE_ELEMENTS)
        target = packed[stack_part, tile_rows]
        target[...] = encode(words, tile_format).reshape(target.shape)
    return packed.reshape(*stack, *packed.shape[1:])


def decode_matrices(
    data: TileData, tile_format: TileFormat | str, decode: Decoder
) -> NDArray[np.float32]:
    """`unpack_tiles` with the given decoder."""
    tiles, tile_format = _as_bytes(data), as_format(tile_format)
    if tiles.ndim < 3 or tiles.shape[-1] != tile_format.size_bytes:
        raise InputError(
            f"expected {tile_format} tiles of shape "
            f"[..., tile rows, tile columns, {tile_format.size_bytes}], got {tiles.shape}"
        )
    if tile_format == TileFormat.FP32:
        return untilize(tiles.view("<f4"))
    *stack, down, across, size_bytes = tiles.shape
    source = tiles.reshape(prod(stack), down, across, size_bytes)
    words = np.empty((len(source), down * TILE_ROWS, across * TILE_ROWS), np.uint32)
    for stack_part, tile_rows, element_rows in _batches(len(source), down, across):
        batch = source[stack_part, tile_rows]
        decoded = decode(batch.reshape(-1, size_bytes), tile_format)
        words[stack_part, element_rows] = untilize(
            decoded.reshape(*batch.shape[:-1], TILE_ELEMENTS)
        )
    return words.reshape(*stack, *words.shape[1:]).view(np.float32)


def _batches(matrices: int, down: int, across: int) -> Iterator[tuple[slice, slice, slice]]:
    """Cut a stack of matrices into batches of about `_BATCH_TILES` tiles.

    Each batch is three slices: its matrices, its tile rows, and the same rows in elements.
    """
    if not down * across:
        return
    rows_step = max(1, _BATCH_TILES // across)
    stack_step = max(1, rows_step // down)
    for first in range(0, matrices, stack_step):
        for row in range(0, down, rows_step):
            yield (
                slice(first, first + stack_step),
                slice(row, row + rows_step),
                slice(row * TILE_ROWS, (row + rows_step) * TILE_ROWS),
            )


def _tile_words(matrices: NDArray[Any]) -> Words:
    with np.errstate(over="ignore", invalid="ignore"):
        return tilize(matrices.astype("<f4", copy=False)).view("<u4")


def _as_bytes(data: TileData) -> Bytes:
    if isinstance(data, bytes | bytearray | memoryview):
        return np.frombuffer(data, np.uint8)
    if not isinstance(data, np.ndarray) or data.dtype != np.uint8:
        found = getattr(data, "dtype", type(data).__name__)
        raise InputError(f"expected tile bytes or a uint8 array, got {found}")
    return data if data.strides[-1:] == (1,) else np.ascontiguousarray(data)


def _encode(words: Words, tile_format: TileFormat) -> Bytes:
    return encode_bf16(words) if tile_format == TileFormat.BF16 else encode_bfp(words, tile_format)


def _decode(data: Bytes, tile_format: TileFormat) -> Words:
    return decode_bf16(data) if tile_format == TileFormat.BF16 else decode_bfp(data, tile_format)

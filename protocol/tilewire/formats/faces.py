"""The order of elements in a tile of 32 x 32: four faces of 16 x 16, each stored row by row."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.tiles import FACE_ROWS, TILE_ROWS

TILE_ELEMENTS = TILE_ROWS * TILE_ROWS


def tile_count(elements: int) -> int:
    """How many tiles cover this many rows, or columns."""
    return -(-elements // TILE_ROWS)


def as_matrices(values: ArrayLike) -> NDArray[Any]:
    """`values` as an array of real numbers whose last two axes are rows and columns."""
    matrices = np.asarray(values)
    if matrices.ndim < 2:
        raise InputError(f"expected a matrix or a stack of them, got shape {matrices.shape}")
    if not np.can_cast(matrices.dtype, np.float64, "same_kind"):
        raise InputError(f"expected real numbers, got dtype {matrices.dtype}")
    return matrices


def pad_to_tiles(matrices: NDArray[Any]) -> NDArray[Any]:
    """Pad the last two axes with +0 to whole tiles. Copies only if there is something to add."""
    *stack, rows, columns = matrices.shape
    shape = (*stack, tile_count(rows) * TILE_ROWS, tile_count(columns) * TILE_ROWS)
    if shape == matrices.shape:
        return matrices
    padded = np.zeros(shape, matrices.dtype)
    padded[..., :rows, :columns] = matrices
    return padded


def tilize(matrices: ArrayLike) -> NDArray[Any]:
    """[..., rows, columns] to a new array [..., tile rows, tile columns, 1024] in face order."""
    padded = pad_to_tiles(as_matrices(matrices))
    *stack, rows, columns = padded.shape
    grid = (rows // TILE_ROWS, columns // TILE_ROWS)
    # Axes: tile row, face row, row, tile column, face column.
    source = _face_rows(padded).reshape(*stack, grid[0], 2, FACE_ROWS, grid[1], 2)
    tiles = np.empty((*stack, *grid, TILE_ELEMENTS), padded.dtype)
    target = _face_rows(tiles).reshape(*stack, *grid, 2, 2, FACE_ROWS)
    # The target's axes are tile row, tile column, face row, face column, row.
    np.moveaxis(target, (-4, -2), (-2, -1))[...] = source
    return tiles


def untilize(tiles: ArrayLike) -> NDArray[Any]:
    """[..., tile rows, tile columns, 1024] in face order to a new array [..., rows, columns]."""
    tiles = np.asarray(tiles)
    if tiles.ndim < 3 or tiles.shape[-1] != TILE_ELEMENTS:
        raise InputError(
            f"expected shape [..., tile rows, tile columns, {TILE_ELEMENTS}], got {tiles.shape}"
        )
    *stack, tile_rows, tile_columns, _ = tiles.shape
    # A gather of face rows. A transposed copy would move only two of them in its inner loop.
    count = tile_columns * TILE_ELEMENTS // FACE_ROWS
    order = np.arange(count).reshape(tile_columns, 2, 2, FACE_ROWS).transpose(1, 3, 0, 2).ravel()
    matrices = tiles.reshape(*stack, tile_rows, count, FACE_ROWS).take(order, -2, mode="clip")
    return matrices.reshape(*stack, tile_rows * TILE_ROWS, tile_columns * TILE_ROWS)


def _face_rows(array: NDArray[Any]) -> NDArray[Any]:
    """Each run of 16 elements as one opaque item, which NumPy moves in one piece."""
    if array.strides[-1] != array.itemsize:
        array = np.ascontiguousarray(array)
    return array.view(np.dtype((np.void, FACE_ROWS * array.itemsize)))

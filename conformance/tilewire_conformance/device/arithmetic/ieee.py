"""The precisions that compute in IEEE floats: `fp64`, `fp32` and `tf32`."""

import numpy as np
from numpy.typing import ArrayLike

from tilewire.formats.faces import pad_to_tiles
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.device.arithmetic.interface import (
    Arithmetic,
    Array,
    check_inner_axis,
    silently,
)
from tilewire_conformance.precision import Precision

_ON_DIAGONAL = np.diag(np.full(TILE_ROWS, np.inf, np.float32))


class Ieee(Arithmetic):
    """NumPy's arithmetic on whatever the unpacker delivers."""

    def __init__(self, precision: Precision) -> None:
        self.precision = precision
        self.dtype = np.dtype(np.float64 if precision == Precision.FP64 else np.float32)

    @silently
    def matmul(
        self, left: Array, right: Array, *, into: Array | None = None, fixed_shape: bool = False
    ) -> Array:
        check_inner_axis(left, right)
        left, right = self.copy(left), self.copy(right)
        if fixed_shape:
            return self._accumulate(left @ right, into)
        return _matmul_by_tiles(left, right, into)

    @silently
    def matmul_tile_rows(self, tile: Array, matrices: Array) -> Array:
        # With a diagonal tile each sum has one term, which saves a quarter of DELTA's work. The
        # numbers are the same, except that an inf or NaN does not spread through the zeros.
        if np.any(np.abs(tile) > _ON_DIAGONAL):
            return super().matmul_tile_rows(tile, matrices)
        diagonal = np.tile(tile.diagonal(axis1=-2, axis2=-1), matrices.shape[-2] // TILE_ROWS)
        if diagonal.ndim == 1 and np.all(diagonal == 1):
            return self.copy(matrices)
        if np.all(diagonal == diagonal[..., :1]):
            diagonal = diagonal[..., :1]  # one factor a matrix makes NumPy's inner loop long
        return self.multiply(diagonal[..., None], matrices)

    @silently
    def multiply(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        return self._accumulate(self.copy(left) * self.copy(right), into)

    @silently
    def add(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        return self._accumulate(self.copy(left) + self.copy(right), into)

    @silently
    def subtract(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        return self._accumulate(self.copy(left) - self.copy(right), into)

    def _accumulate(self, fresh: Array, dst: Array | None) -> Array:
        if dst is None:
            return fresh
        reusable = fresh if fresh.shape == dst.shape else None
        return self.array(np.add(fresh, self.array(dst), out=reusable))


def _matmul_by_tiles(left: Array, right: Array, dst: Array | None) -> Array:
    """BLAS picks its order of summation by shape and layout, so it is only ever shown one tile."""
    rows, columns = left.shape[-2], right.shape[-1]
    left_tiles, right_tiles = _tile_grid(left), _tile_grid(right)
    stack = np.broadcast_shapes(
        left.shape[:-2], right.shape[:-2], () if dst is None else dst.shape[:-2]
    )
    down, across = left_tiles.shape[-4], right_tiles.shape[-3]
    total = np.zeros((*stack, down, across, TILE_ROWS, TILE_ROWS), left.dtype)
    if dst is not None:
        total[...] = _tile_grid(np.broadcast_to(dst, (*stack, rows, columns)))
    product = np.empty_like(total)
    for k in range(left_tiles.shape[-3]):
        one_column = np.ascontiguousarray(left_tiles[..., :, k : k + 1, :, :])
        one_row = np.ascontiguousarray(right_tiles[..., k : k + 1, :, :, :])
        total += np.matmul(one_column, one_row, out=product)
    whole = total.swapaxes(-3, -2).reshape(*stack, down * TILE_ROWS, across * TILE_ROWS)
    return whole[..., :rows, :columns]


def _tile_grid(matrices: Array) -> Array:
    """[..., rows, columns] as [..., tile rows, tile columns, 32, 32]."""
    padded = pad_to_tiles(matrices)
    *stack, rows, columns = padded.shape
    split = padded.reshape(*stack, rows // TILE_ROWS, TILE_ROWS, columns // TILE_ROWS, TILE_ROWS)
    return split.swapaxes(-3, -2)

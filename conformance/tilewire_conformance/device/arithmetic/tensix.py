"""The `tensix` precision: the arithmetic interface on the matrix unit's own bits."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from tilewire.formats.faces import tile_count
from tilewire.formats.words import SIGN, Words
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.device.arithmetic import matrix_unit
from tilewire_conformance.device.arithmetic.interface import Arithmetic, Array, check_inner_axis
from tilewire_conformance.precision import Fidelity, Precision

# The NumPy model is fastest on pieces whose temporaries stay in the cache.
_PIECE_ELEMENTS = 8192


class Tensix(Arithmetic):
    """Arrays are float32 only as a container: nothing but integer arithmetic touches them."""

    precision = Precision.TENSIX
    dtype = np.dtype(np.float32)

    def __init__(self, fidelity: Fidelity, *, bf16_dst: bool) -> None:
        self._phases = int(fidelity)
        self._bf16_dst = bf16_dst

    def matmul(
        self, left: Array, right: Array, *, into: Array | None = None, fixed_shape: bool = False
    ) -> Array:
        check_inner_axis(left, right)
        (rows, inner), columns = left.shape[-2:], right.shape[-1]
        a, b, dst = self._words(left), self._words(right), self._words(into)
        if missing := tile_count(inner) * TILE_ROWS - inner:
            a = np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, missing)])
            b = np.pad(b, [(0, 0)] * (b.ndim - 2) + [(0, missing), (0, 0)])
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2], dst.shape[:-2])
        result = _stacked(dst, stack, (rows, columns)).copy()
        a, b = _stacked(a, stack, a.shape[-2:]), _stacked(b, stack, b.shape[-2:])
        if result.size:
            _matmul_in_pieces(a, b, result, phases=self._phases, bf16_dst=self._bf16_dst)
        return result.reshape(*stack, rows, columns).view(np.float32)

    def multiply(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        operation = partial(matrix_unit.multiply, phases=self._phases, bf16_dst=self._bf16_dst)
        return _elementwise(operation, self._words(left), self._words(right), self._words(into))

    def add(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        operation = partial(matrix_unit.add, bf16_dst=self._bf16_dst)
        return _elementwise(operation, self._words(left), self._words(right), self._words(into))

    def subtract(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        return self.add(left, (self._words(right) ^ np.uint32(SIGN)).view(np.float32), into=into)

    def _words(self, values: ArrayLike | None) -> Words:
        return self.array(0 if values is None else values).view(np.uint32)


def _stacked(words: Words, stack: tuple[int, ...], shape: tuple[int, ...]) -> Words:
    return np.broadcast_to(words, (*stack, *shape)).reshape(prod(stack), *shape)


def _matmul_in_pieces(
    left: Words, right: Words, dst: Words, *, phases: int, bf16_dst: bool
) -> None:
    count, rows, columns = dst.shape
    across = min(columns, _PIECE_ELEMENTS // min(rows, TILE_ROWS))
    down = min(rows, _PIECE_ELEMENTS // across)
    deep = _PIECE_ELEMENTS // (down * across)
    for some in _slices(count, deep):
        for row in _slices(rows, down):
            for column in _slices(columns, across):
                piece = dst[some, row, column]
                piece[...] = matrix_unit.matmul(
                    left[some, row], right[some, :, column], piece, phases=phases, bf16_dst=bf16_dst
                )


def _elementwise(operation: Callable[[Words, Words, Words], Words], *operands: Words) -> Array:
    broadcast = np.broadcast_arrays(*operands)
    left, right, dst = (words.reshape(-1) for words in broadcast)
    result = np.empty_like(dst)
    for piece in _slices(dst.size, _PIECE_ELEMENTS):
        result[piece] = operation(left[piece], right[piece], dst[piece])
    return result.reshape(broadcast[0].shape).view(np.float32)


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]

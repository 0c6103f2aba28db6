"""The `tensix` precision, which gives the very bits of the card's matrix and vector units."""

from collections.abc import Callable
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from tilewire.formats.words import SIGN, Words
from tilewire_conformance.device.arithmetic.engines import Engine, Mode
from tilewire_conformance.device.arithmetic.interface import Arithmetic, Array, check_inner_axis
from tilewire_conformance.device.arithmetic.native import default_engine
from tilewire_conformance.precision import Fidelity, Precision


class Tensix(Arithmetic):
    """Passes float32 arrays to an engine as plain words. The matrix unit knows no inf or NaN."""

    precision = Precision.TENSIX
    dtype = np.dtype(np.float32)

    def __init__(self, fidelity: Fidelity, *, bf16_dst: bool) -> None:
        self._mode = Mode(int(fidelity), bf16_dst)

    @cached_property
    def _engine(self) -> Engine:
        return default_engine()

    def matmul(
        self, left: Array, right: Array, *, into: Array | None = None, fixed_shape: bool = False
    ) -> Array:
        check_inner_axis(left, right)
        before = self._words(into)
        stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2], before.shape[:-2])
        dst = np.empty((*stack, left.shape[-2], right.shape[-1]), np.uint32)
        dst[...] = before
        if dst.size and left.size:
            # Broadcasting the factors' numbers spares copies of the factors themselves.
            pairs = np.empty((*stack, 2), np.int64)
            pairs[..., 0], pairs[..., 1] = _numbered(left), _numbered(right)
            stacks = _flat_stack(self._words(left)), _flat_stack(self._words(right))
            self._engine.matmul(*stacks, _flat_stack(dst), pairs.reshape(-1, 2), self._mode)
        return dst.view(np.float32)

    def multiply(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        return self._elementwise(self._engine.multiply, left, right, into)

    def add(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        return self._elementwise(self._engine.add, left, right, into)

    def subtract(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        return self.add(left, (self._words(right) ^ np.uint32(SIGN)).view(np.float32), into=into)

    def copy(self, source: ArrayLike) -> Array:
        """A copy is an addition of zero, so -0 and denormals become +0, and NaN becomes inf."""
        if self._mode.bf16_dst:
            return self.add(self.array(source), 0)
        return self._function("copy", self.array(source))  # the same bits, several times sooner

    def multiply_add(self, left: ArrayLike, right: ArrayLike, addend: ArrayLike) -> Array:
        return self._elementwise(
            lambda x, y, dst, _: self._engine.multiply_add(x, y, dst), left, right, addend
        )

    def exp(self, dst: Array) -> Array:
        return self._function("exp", dst)

    def sigmoid(self, dst: Array) -> Array:
        return self._function("sigmoid", dst)

    def silu(self, dst: Array) -> Array:
        return self._function("silu", dst)

    def recip(self, dst: Array) -> Array:
        return self._function("recip", dst)

    def rsqrt(self, dst: Array) -> Array:
        return self._function("rsqrt", dst)

    def _function(self, name: str, dst: Array) -> Array:
        words = self._words(dst).flatten()
        self._engine.function(name, words)
        return words.reshape(np.shape(dst)).view(np.float32)

    def _elementwise(
        self, operation: Callable[[Words, Words, Words, Mode], None], *operands: ArrayLike | None
    ) -> Array:
        left, right, before = np.broadcast_arrays(*map(self._words, operands))
        dst = before.flatten()
        operation(_dense(left).reshape(-1), _dense(right).reshape(-1), dst, self._mode)
        return dst.reshape(before.shape).view(np.float32)

    def _words(self, values: ArrayLike | None) -> Words:
        return self.array(0 if values is None else values).view(np.uint32)


def _numbered(matrices: Array) -> Array:
    """Number the matrices of a stack, in an array of the stack's shape."""
    return np.arange(prod(matrices.shape[:-2])).reshape(matrices.shape[:-2])


def _flat_stack(matrices: Words) -> Words:
    return _dense(matrices).reshape(-1, *matrices.shape[-2:])


def _dense(words: Words) -> Words:
    return np.require(words, requirements=["C_CONTIGUOUS", "ALIGNED"])

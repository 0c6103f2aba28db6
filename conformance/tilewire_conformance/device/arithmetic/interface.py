"""What a kernel may ask of a core: unpack, the matrix unit, the vector unit and pack."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.formats.tiles import decode_matrices, encode_matrices
from tilewire.formats.words import Bytes
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.arithmetic import packer
from tilewire_conformance.precision import Precision

Array = NDArray[Any]
"""A stack of row-major matrices, [..., rows, columns], of the arithmetic's `dtype`."""

# A decorator that silences NumPy's warnings. The hardware raises no flag on overflow or on
# inf - inf either, and the comparison with an oracle finds both.
silently = np.errstate(all="ignore")


class Arithmetic(ABC):
    """One precision's version of every tile operation.

    An array stands for tiles in L1 or in DST. The matrix unit's operations read their operands
    through the unpacker and return DST. `into` is DST beforehand; without it DST is cleared.
    Leading axes broadcast, no argument is ever changed, and no matrix of a stack affects another.
    """

    precision: Precision
    dtype: np.dtype[Any]

    def unpack(self, tiles: Bytes, tile_format: TileFormat, *, to_bf16: bool = False) -> Array:
        """Bytes [..., tile rows, tile columns, size_bytes] to matrices, exactly.

        `to_bf16` is for a program whose unpacker cuts fp32 tiles down to bf16.
        """
        values = decode_matrices(tiles, tile_format, packer.unpack_words)
        if to_bf16 and tile_format == TileFormat.FP32:
            values = packer.truncate_to_bf16(values)
        return self.array(values)

    def pack(self, dst: Array, tile_format: TileFormat, *, precise: bool = False) -> Bytes:
        """Matrices to bytes [..., tile rows, tile columns, size_bytes], as the packer rounds."""
        encode = packer.pack_words_precisely if precise else packer.pack_words
        return encode_matrices(dst, tile_format, encode)

    def store(self, dst: Array, tile_format: TileFormat) -> Array:
        """Round a result as packing it into a circular buffer of this format and back would.

        An fp32 buffer changes nothing, so kernels leave that call out and fp64 stays fp64.
        """
        if tile_format == TileFormat.FP32:
            return dst
        if tile_format == TileFormat.BF16:
            return self.array(packer.round_to_bf16(dst))
        rows, columns = dst.shape[-2:]
        return self.unpack(self.pack(dst, tile_format), tile_format)[..., :rows, :columns]

    def array(self, values: ArrayLike) -> Array:
        """Any numbers as an array of `dtype`."""
        if type(values) is np.ndarray and values.dtype == self.dtype:
            return values
        with np.errstate(all="ignore"):
            return np.asarray(values, self.dtype)

    def copy(self, source: ArrayLike) -> Array:
        """Move tiles into DST through the unpacker, which truncates at `tf32` and `tensix`."""
        if self.precision in (Precision.TF32, Precision.TENSIX):
            return packer.truncate_to_tf32(self.array(source))
        return self.array(source)

    @abstractmethod
    def matmul(
        self, left: Array, right: Array, *, into: Array | None = None, fixed_shape: bool = False
    ) -> Array:
        """DST += left @ right, one tile of the inner axis after another. `right` is SrcA.

        Cutting rows, columns or the inner axis at tile borders does not change a bit. A caller
        that never cuts its matrices may say `fixed_shape`, which gives up that promise for speed.
        """

    def matmul_tile_rows(self, tile: Array, matrices: Array) -> Array:
        """Multiply one tile by each tile of `matrices`. Kernels scale and transpose this way."""
        *stack, rows, columns = matrices.shape
        tile_rows = matrices.reshape(*stack, rows // TILE_ROWS, TILE_ROWS, columns)
        result = self.matmul(tile[..., None, :, :], tile_rows, fixed_shape=True)
        return result.reshape(*result.shape[:-3], rows, columns)

    @abstractmethod
    def multiply(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        """DST += left * right, element by element. `left` is SrcA."""

    @abstractmethod
    def add(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        """DST += left + right."""

    @abstractmethod
    def subtract(self, left: Array, right: ArrayLike, *, into: Array | None = None) -> Array:
        """DST += left - right."""

    @staticmethod
    def transpose(source: Array) -> Array:
        """An operand read with rows and columns exchanged."""
        return source.swapaxes(-1, -2)

    @staticmethod
    def broadcast_column(source: Array) -> Array:
        """Column 0, as an elementwise operand that meets every column."""
        return source[..., :, :1]

    @staticmethod
    def broadcast_row(source: Array) -> Array:
        """Row 0, as an elementwise operand that meets every row."""
        return source[..., :1, :]

    def row_sum(self, source: Array, *, scale: ArrayLike = 1, into: Array | None = None) -> Array:
        """DST += each row's sum of element * scale, as [..., rows, 1].

        `scale` is one number, or one for each column.
        """
        scaler = np.broadcast_to(self.array(scale), source.shape[-1:])
        return self.matmul(source, scaler[:, None], into=into)

    def row_max(self, source: Array, *, into: Array | None = None) -> Array:
        """The largest of each row and of `into`, as [..., rows, 1]."""
        largest: Array = self.copy(source).max(axis=-1, keepdims=True)
        return largest if into is None else self.maximum(largest, into)

    # The vector unit works on DST in place, so nothing below is truncated first. `tensix` has the
    # card's approximations of these functions; elsewhere they are as good as `dtype` allows.

    @silently
    def multiply_add(self, left: ArrayLike, right: ArrayLike, addend: ArrayLike) -> Array:
        """left * right + addend, the vector unit's one float instruction."""
        return self.array(np.multiply(left, right, dtype=np.float64) + addend)

    def maximum(self, dst: Array, other: Array) -> Array:
        """The larger of each pair."""
        return self.array(np.maximum(dst, other))

    @silently
    def exp(self, dst: Array) -> Array:
        """e**x."""
        return self.array(np.exp(np.ascontiguousarray(dst)))

    @silently
    def sigmoid(self, dst: Array) -> Array:
        """1 / (1 + e**-x)."""
        return self.array(1 / (1 + np.exp(-dst)))

    @silently
    def silu(self, dst: Array) -> Array:
        """x / (1 + e**-x)."""
        return self.array(dst / (1 + np.exp(-dst)))

    @silently
    def recip(self, dst: Array) -> Array:
        """1 / x."""
        return self.array(1 / dst)

    @silently
    def rsqrt(self, dst: Array) -> Array:
        """1 / sqrt(x)."""
        return self.array(1 / np.sqrt(dst))

    def add_rounding_bias(self, dst: Array) -> Array:
        """Add half a Tf32 step to each fp32 word, so that the next truncation rounds."""
        return self.array(packer.add_rounding_bias(dst))

    def drop_rounding_bias(self, source: Array) -> Array:
        """Truncate words that carry the bias to Tf32, at every precision, lest the bias add up."""
        return self.array(packer.truncate_to_tf32(source))


def check_inner_axis(left: Array, right: Array) -> None:
    """Refuse factors that do not fit, which padding to whole tiles could otherwise hide."""
    if min(left.ndim, right.ndim) < 2 or left.shape[-1] != right.shape[-2]:
        raise InputError(f"cannot multiply matrices of shapes {left.shape} and {right.shape}")

"""A KV cache, with its block floats."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_BLOCK = 16
_SMALLEST_NORMAL = 2.0**-126


def kv_append(cache: ArrayLike, rows: ArrayLike, position: int) -> NDArray[np.float64]:
    """`cache` [positions, heads, head_dim] with `rows` written from `position` on."""
    updated, rows = np.array(cache, np.float64), np.asarray(rows)
    updated[position : position + len(rows)] = rows
    return updated


def block_float(values: ArrayLike, magnitude_bits: int) -> NDArray[np.float64]:
    """What remains of finite values when each 16 along the last axis share an exponent.

    The step is the power of two at which the block's largest value has `magnitude_bits` bits.
    Ties go to even, and the largest magnitude saturates.
    """
    values = np.asarray(values, np.float64)
    blocks = np.where(np.abs(values) < _SMALLEST_NORMAL, 0, values).reshape(-1, _BLOCK)
    _, exponents = np.frexp(np.abs(blocks).max(axis=1, keepdims=True))
    step, limit = np.ldexp(1.0, exponents - magnitude_bits), 2**magnitude_bits - 1
    rounded = np.clip(np.rint(blocks / step), -limit, limit) * step
    return np.asarray(rounded.reshape(values.shape))

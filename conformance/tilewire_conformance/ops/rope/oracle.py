"""The partial NeoX rotary embedding, as a multiplication of complex numbers."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def rope(
    x: ArrayLike, *, theta: float, first_position: int = 0, rope_dim: int | None = None
) -> NDArray[np.float64]:
    """`x` [positions, heads, head_dim] with the first `rope_dim` features of each head rotated.

    Feature i and feature i + rope_dim / 2 are the two parts of one number.
    """
    y = np.array(x, np.float64)
    half = (rope_dim or y.shape[-1]) // 2
    positions = first_position + np.arange(len(y))
    turns = np.exp(1j * np.outer(positions, theta ** -(np.arange(half) / half)))
    turned = (y[..., :half] + 1j * y[..., half : 2 * half]) * turns[:, None, :]
    y[..., :half], y[..., half : 2 * half] = turned.real, turned.imag
    return y

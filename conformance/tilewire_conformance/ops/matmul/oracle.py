"""The matrix product."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


@np.errstate(all="ignore")
def matmul(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """a [M, K] times b [K, N], in float64."""
    return np.asarray(a, np.float64) @ np.asarray(b, np.float64)

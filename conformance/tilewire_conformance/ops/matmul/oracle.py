"""The matrix product, and the mathematics of its fused and routed modes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


@np.errstate(all="ignore")
def matmul(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """a [M, K] times b [K, N], in float64."""
    return np.asarray(a, np.float64) @ np.asarray(b, np.float64)


@np.errstate(all="ignore")
def sigmoid(x: NDArray[np.float64]) -> NDArray[np.float64]:
    """1 / (1 + exp(-x))."""
    return np.asarray(1 / (1 + np.exp(-x)))


@np.errstate(all="ignore")
def swiglu(a: ArrayLike, gate: ArrayLike, up: ArrayLike) -> NDArray[np.float64]:
    """SiLU(a gate) times (a up), element by element."""
    gated = matmul(a, gate)
    return gated * sigmoid(gated) * matmul(a, up)


@np.errstate(all="ignore")
def route(logits: ArrayLike, top_k: int) -> NDArray[np.float64]:
    """For each row a softmax over its `top_k` largest logits, and 0 for the other experts."""
    values = np.asarray(logits, np.float64)
    ranks = np.argsort(np.argsort(-values, axis=1, kind="stable"), axis=1)
    powers = np.exp(values - values.max(axis=1, keepdims=True)) * (ranks < top_k)
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))

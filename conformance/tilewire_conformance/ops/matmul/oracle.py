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


def softmax_bits(logits: ArrayLike, *, normalised: bool = True) -> NDArray[np.float32]:
    """The router's fp32 weights for logits in falling order, if each exponential rounds rightly.

    The card's exponential is a last bit off for 0.3% of its arguments, which a caller must avoid.
    Its reciprocal is four Newton steps from a guess that is made from the sum's bits.
    """
    values = np.asarray(logits, np.float32)
    weights = np.exp((values - values[0]).astype(np.float64)).astype(np.float32)
    weights[weights < np.finfo(np.float32).smallest_normal] = 0
    if normalised:
        total = np.cumsum(weights)[-1:]
        inverse = (np.uint32(0x7EF311C7) - total.view(np.uint32)).view(np.float32)
        for _ in range(4):
            inverse = inverse * (2 - total * inverse)
        weights = weights * inverse
        weights[weights < np.finfo(np.float32).smallest_normal] = 0
    return np.asarray(weights)

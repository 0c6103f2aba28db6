"""Causal attention with grouped query heads, in one pass over all positions."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


@np.errstate(all="ignore")
def attention(q: ArrayLike, k: ArrayLike, v: ArrayLike) -> NDArray[np.float64]:
    """softmax(q k / sqrt(head_dim)) v, in float64, shaped like `q`.

    `k` and `v` are [positions, kv_heads, head_dim]. `q` is [queries, heads, head_dim] and holds
    the last positions. Each KV head serves a run of consecutive query heads.
    """
    q, k, v = (np.asarray(array, np.float64) for array in (q, k, v))
    queries, heads, head_dim = q.shape
    positions, kv_heads, _ = k.shape
    is_future = np.arange(positions) > np.arange(positions - queries, positions)[:, None]
    y = np.empty_like(q)
    for head in range(heads):
        kv_head = head * kv_heads // heads
        scores = q[:, head] @ k[:, kv_head].T / np.sqrt(head_dim)
        scores[is_future] = -np.inf
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        y[:, head] = weights @ v[:, kv_head] / weights.sum(axis=1, keepdims=True)
    return y

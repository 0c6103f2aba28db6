"""Causal attention with grouped query heads, in one pass over all positions."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray


@np.errstate(all="ignore")
def attention(q: ArrayLike, k: ArrayLike, v: ArrayLike) -> NDArray[np.float64]:
    """softmax(q k / sqrt(head_dim)) v, in float64, shaped like `q`.

    `k` and `v` are [positions, kv_heads, head_dim]. `q` is [queries, heads, head_dim] and holds
    the last positions. Each KV head serves a run of consecutive query heads.
    """
    y = np.empty(np.shape(q))
    for head, kv_head, _, weights in weights_by_head(q, k):
        y[:, head] = weights @ np.asarray(v)[:, kv_head].astype(np.float64)
    return y


def weights_by_head(
    q: ArrayLike, k: ArrayLike
) -> Iterator[tuple[int, int, NDArray[np.float64], NDArray[np.float64]]]:
    """Each query head with its KV head, and its scores and weights [queries, positions]."""
    q, k = np.asarray(q, np.float64), np.asarray(k, np.float64)
    queries, heads, head_dim = q.shape
    positions, kv_heads, _ = k.shape
    is_future = np.arange(positions) > np.arange(positions - queries, positions)[:, None]
    for head in range(heads):
        kv_head = head * kv_heads // heads
        scores = q[:, head] @ k[:, kv_head].T / np.sqrt(head_dim)
        visible = np.where(is_future, -np.inf, scores)
        weights = np.exp(visible - visible.max(axis=1, keepdims=True))
        yield head, kv_head, scores, weights / weights.sum(axis=1, keepdims=True)

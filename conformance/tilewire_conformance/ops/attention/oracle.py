"""Causal attention with grouped query heads, in one pass over all positions."""

from collections.abc import Iterator
from typing import Any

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


@np.errstate(all="ignore")
def attention_as_rounded(
    q: ArrayLike, k: ArrayLike, v: ArrayLike, *, block: int, part: int, sum_bits: int
) -> NDArray[np.float64]:
    """`attention` in steps of `block` positions, with each result rounded to bf16 as on the card.

    Each run of `part` positions is summed apart, and those sums are then merged. An addition
    first rounds its smaller term to `sum_bits` fraction bits of the larger.
    """
    q, k, v = (np.asarray(array, np.float64) for array in (q, k, v))
    (queries, heads, head_dim), (positions, kv_heads, _) = q.shape, k.shape
    # [kv_heads, the queries of all the heads that share one, ...]
    q = _bf16(q * _bf16(head_dim**-0.5)).swapaxes(0, 1).reshape(kv_heads, -1, head_dim)
    k, v = k.transpose(1, 2, 0), v.swapaxes(0, 1)
    own = np.tile(np.arange(positions - queries, positions), heads // kv_heads)[:, None]
    merged = nothing = np.full((1, 1, 1), -1e30), np.zeros((1, 1, 1))
    for first in range(0, positions, part):
        running = nothing
        for start in range(first, min(first + part, positions), block):
            some = np.arange(start, min(start + block, positions))
            scores = np.where(some > own, -np.inf, _bf16(q @ k[..., some]))
            top = np.maximum(running[0], scores.max(axis=-1, keepdims=True))
            # The total of the weights rides along as one more feature of the values.
            values = np.pad(v[:, some], [(0, 0), (0, 0), (0, 1)], constant_values=1)
            running = _merged_sums(
                sum_bits, running, (top, _bf16(_bf16(np.exp(scores - top)) @ values))
            )
        merged = _merged_sums(sum_bits, merged, running)
    y = _bf16(merged[1][..., :-1] * _bf16(1 / merged[1][..., -1:]))
    return np.asarray(y.reshape(heads, queries, head_dim).swapaxes(0, 1))


def _merged_sums(sum_bits: int, *pairs: tuple[Any, Any]) -> tuple[Any, Any]:
    """Merge two pairs of (maximum, sums) into one, with the card's roundings."""
    top = np.maximum(pairs[0][0], pairs[1][0])
    terms = [_bf16(sums * _bf16(np.exp(own - top))) for own, sums in pairs]
    step = np.ldexp(
        1.0, np.frexp(np.maximum(*np.abs(np.broadcast_arrays(*terms))))[1] - sum_bits - 1
    )
    return top, _bf16(sum(np.trunc(term / step + np.copysign(0.5, term)) for term in terms) * step)


def _bf16(values: Any) -> Any:
    """Round to eight significant bits, with ties away from zero."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.trunc(256 * fraction + np.copysign(0.5, fraction)), exponent - 8)

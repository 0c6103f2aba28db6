"""A small hybrid language model's forward pass over a whole text, in float64.

It has no cache, no chunks and no decode step, and it imports no other oracle.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Weights = Mapping[str, Array]


def forward(
    weights: Mapping[str, ArrayLike], tokens: ArrayLike, *, theta: float, rope_dim: int, eps: float
) -> Array:
    """The logits [positions, vocabulary] that follow each token.

    Matrices are [inputs, outputs]. Head sizes are those of the norms' gains.
    """
    w = {name: np.asarray(values, np.float64) for name, values in weights.items()}
    x = w["embedding"][np.asarray(tokens)]
    x = x + _gated_delta(w, _rms_norm(x, w["delta_norm"], eps), eps)
    x = x + _attention(w, _rms_norm(x, w["attention_norm"], eps), theta, rope_dim, eps)
    h = _rms_norm(x, w["mlp_norm"], eps)
    x = x + (_silu(h @ w["mlp_gate"]) * (h @ w["mlp_up"])) @ w["mlp_down"]
    return np.asarray(_rms_norm(x, w["final_norm"], eps) @ w["head"])


def _rms_norm(x: Array, gain: Array, eps: float) -> Array:
    return np.asarray(gain * x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps))


def _sigmoid(x: Array) -> Array:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


def _silu(x: Array) -> Array:
    return x * _sigmoid(x)


def _gated_delta(w: Weights, h: Array, eps: float) -> Array:
    count, size, v_heads = len(h), len(w["delta_out_norm"]), len(w["delta_rate"])
    taps = w["delta_conv"].shape[1]
    history = np.pad(h @ w["delta_qkv"], [(taps - 1, 0), (0, 0)])
    mixed = sum(history[tap : tap + count] * w["delta_conv"][:, tap] for tap in range(taps))
    heads = _silu(np.asarray(mixed)).reshape(count, -1, size)
    qk, v = heads[:, :-v_heads], heads[:, -v_heads:]
    q, k = np.split(qk / np.sqrt(np.sum(qk * qk, axis=-1, keepdims=True) + eps**2), 2, axis=1)
    key_head = np.arange(v_heads) % k.shape[1]
    alpha, beta = h @ w["delta_alpha"], h @ w["delta_beta"]
    decay = np.exp(-w["delta_rate"] * np.logaddexp(0, alpha + w["delta_bias"]))
    state, y = np.zeros((v_heads, size, size)), np.empty_like(v)
    for t in range(count):
        state *= decay[t, :, None, None]
        surprise = v[t] - np.einsum("hvk,hk->hv", state, k[t, key_head])
        state += np.einsum("h,hv,hk->hvk", _sigmoid(beta[t]), surprise, k[t, key_head])
        y[t] = np.einsum("hvk,hk->hv", state, q[t, key_head]) / np.sqrt(size)
    normed = _rms_norm(y, w["delta_out_norm"], eps).reshape(count, -1)
    return (_silu(h @ w["delta_z"]) * normed) @ w["delta_out"]


def _attention(w: Weights, h: Array, theta: float, rope_dim: int, eps: float) -> Array:
    count, size = len(h), len(w["attention_q_norm"])
    q, k, v = ((h @ w[f"attention_{name}"]).reshape(count, -1, size) for name in "qkv")
    q = _rotated(_rms_norm(q, w["attention_q_norm"], eps), theta, rope_dim)
    k = _rotated(_rms_norm(k, w["attention_k_norm"], eps), theta, rope_dim)
    group, out = q.shape[1] // k.shape[1], np.empty_like(q)
    for head in range(q.shape[1]):
        scores = q[:, head] @ k[:, head // group].T / np.sqrt(size)
        scores[~np.tri(count, dtype=bool)] = -np.inf
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        out[:, head] = shares / shares.sum(axis=1, keepdims=True) @ v[:, head // group]
    return out.reshape(count, -1) @ w["attention_out"]


def _rotated(x: Array, theta: float, rope_dim: int) -> Array:
    half = rope_dim // 2
    angles = np.arange(len(x))[:, None, None] / theta ** (np.arange(half) / half)
    low, high, rest = np.split(x, [half, rope_dim], axis=-1)
    cos, sin = np.cos(angles), np.sin(angles)
    return np.concatenate([low * cos - high * sin, high * cos + low * sin, rest], axis=-1)

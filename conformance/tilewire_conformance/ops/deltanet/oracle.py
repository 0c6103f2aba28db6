"""A gated delta net's causal convolution, and its delta rule one token after another."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


@np.errstate(all="ignore")
def conv(
    x: ArrayLike, weight: ArrayLike, window: ArrayLike | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """y [positions, channels] and the final window, in float64.

    `x` is [positions, channels] and `weight` is [channels, taps]; the last tap meets the newest
    sample. `window` is the taps - 1 positions before `x`, oldest first, and zeros if not given.
    """
    x, weight = np.asarray(x, np.float64), np.asarray(weight, np.float64)
    positions, channels = x.shape
    taps = weight.shape[1]
    before = np.zeros((taps - 1, channels)) if window is None else np.asarray(window, np.float64)
    history = np.concatenate([before, x])
    total = np.zeros_like(x)
    for tap in range(taps):
        total += history[tap : tap + positions] * weight[:, tap]
    return total / (1 + np.exp(-total)), history[positions:]


@np.errstate(all="ignore")
def delta(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    decay: ArrayLike,
    beta: ArrayLike,
    state: ArrayLike | None = None,
    *,
    scale: float | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """y [positions, v_heads, S] and the final state, in float64.

    `q` and `k` are [positions, k_heads, S], and value head h reads key head h mod k_heads. `decay`
    is linear and, like `beta`, is [positions, v_heads]. `state` is [v_heads, S, S] with the value
    index first, and zeros if not given. `scale` multiplies y and defaults to 1 / sqrt(S).
    """
    q, k, v, decay, beta = (np.asarray(x, np.float64) for x in (q, k, v, decay, beta))
    positions, v_heads, size = v.shape
    memory = np.zeros((v_heads, size, size)) if state is None else np.array(state, np.float64)
    y = np.empty_like(v)
    # One head at a time, so that its state stays in the cache.
    for head, held in enumerate(memory):
        key_head = head % k.shape[1]
        for t in range(positions):
            key = k[t, key_head]
            held *= decay[t, head]
            correction = beta[t, head] * (v[t, head] - held @ key)
            held += np.dot(correction[:, None], key[None, :])
            y[t, head] = held @ q[t, key_head]
    return y * (size**-0.5 if scale is None else scale), memory

"""The causal depthwise convolution of a gated delta net, with its SiLU."""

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

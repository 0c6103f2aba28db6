"""The gates of a gated delta net, in float64."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


@np.errstate(all="ignore")
def gates(
    alpha: ArrayLike, beta: ArrayLike, a: ArrayLike, dt: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """exp(a * softplus(alpha + dt)) and sigmoid(beta), for [positions, heads] and [heads]."""
    alpha, beta, a, dt = (np.asarray(x, np.float64) for x in (alpha, beta, a, dt))
    return np.exp(a * np.logaddexp(0, alpha + dt)), np.exp(-np.logaddexp(0, -beta))

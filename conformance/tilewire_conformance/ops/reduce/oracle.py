"""Softmax and the norms, along the last axis, in float64."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


@np.errstate(all="ignore")
def reduce(
    function: str, x: ArrayLike, *, gamma: ArrayLike = 1, beta: ArrayLike = 0, epsilon: float = 0
) -> NDArray[np.float64]:
    """`softmax`, `rms-norm`, `layer-norm`, `router-normalise` or `l2-norm`."""
    x, gamma, beta = (np.asarray(array, np.float64) for array in (x, gamma, beta))
    match function:
        case "softmax":
            powers = np.exp(x - x.max(axis=-1, keepdims=True))
            y = powers / powers.sum(axis=-1, keepdims=True)
        case "rms-norm":
            y = gamma * x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + epsilon)
        case "layer-norm":
            centred = x - x.mean(axis=-1, keepdims=True)
            y = gamma * centred / np.sqrt(x.var(axis=-1, keepdims=True) + epsilon) + beta
        case "router-normalise":
            y = x / x.sum(axis=-1, keepdims=True)
        case "l2-norm":
            y = x / np.sqrt(np.sum(x * x, axis=-1, keepdims=True) + epsilon)
        case _:
            raise ValueError(f"no oracle for {function}")
    return np.asarray(y)

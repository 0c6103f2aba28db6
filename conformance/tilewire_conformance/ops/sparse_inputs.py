"""Inputs of a real model's size that take little room in a vector file, being mostly zeros."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def scattered(
    rng: np.random.Generator, shape: Sequence[int], *picks: Sequence[int]
) -> NDArray[np.float32]:
    """Zeros, with a multiple of 1/4 from 1/2 to 4 and of either sign at these indices of each axis.

    Every format holds those numbers exactly.
    """
    array, counts = np.zeros(shape, np.float32), [len(indices) for indices in picks]
    array[np.ix_(*picks)] = rng.integers(2, 17, counts) * rng.choice([-0.25, 0.25], counts)
    return array

"""Tensors of a real model's size that take little room in a vector file, being mostly zeros."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tilewire.staging import Buffer
from tilewire_conformance.models.scenario import Expected


def scattered(
    rng: np.random.Generator, shape: Sequence[int], *picks: Sequence[int]
) -> NDArray[np.float32]:
    """Zeros, with a multiple of 1/4 from 1/2 to 4 and of either sign at these indices of each axis.

    Every format holds those numbers exactly.
    """
    array, counts = np.zeros(shape, np.float32), [len(indices) for indices in picks]
    array[np.ix_(*picks)] = rng.integers(2, 17, counts) * rng.choice([-0.25, 0.25], counts)
    return array


def element(tensor: Buffer, index: Sequence[int], value: float) -> Expected:
    """Expect this value in one element of a bf16 or fp32 tensor, and nothing of the others."""
    alone = replace(tensor, address=tensor.address_of(index), shape=(1, 1))
    return Expected(alone, np.array([[value]], np.float32))

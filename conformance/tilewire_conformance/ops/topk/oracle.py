"""The largest logits, and a histogram of all of them, by comparing numbers."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def topk(logits: ArrayLike, count: int) -> list[int]:
    """The indices of the `count` largest, largest first. Of equals the first wins; -0 < +0.

    A NaN has no rank among numbers, so there must be none.
    """
    values = np.asarray(logits, np.float64).tolist()
    ranked = sorted(range(len(values)), key=lambda i: _signed(values[i]), reverse=True)
    return ranked[:count]


def tail_counts(logits: ArrayLike, edges: Sequence[float]) -> list[int]:
    """How many logits reach each of the descending `edges` but no earlier one, then the rest."""
    counts = [0] * (len(edges) + 1)
    for value in np.asarray(logits, np.float64).tolist():
        counts[sum(_signed(value) < _signed(edge) for edge in edges)] += 1
    return counts


def _signed(value: float) -> tuple[float, float]:
    return value, math.copysign(1, value)

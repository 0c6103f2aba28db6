"""Top-k on the bits of bf16 logits. A RISC-V core does it, so precision plays no part."""

import numpy as np
from numpy.typing import NDArray

from tilewire.families.selection.records import rank_keys

Integers = NDArray[np.int64]


def ranking(bits: Integers) -> Integers:
    """The indices of bf16 words, largest first, and the lowest index first among equals."""
    return np.argsort(-rank_keys(bits), kind="stable")


def tail_counts(bits: Integers, keys: Integers) -> Integers:
    """How many words fall in each bin of the descending keys, and then below the last."""
    return np.bincount(np.searchsorted(-keys, -rank_keys(bits)), minlength=len(keys) + 1)

"""The data of Foundry's own DELTA test, and variations on it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.tiles import TILE_ROWS

Floats = NDArray[np.float64]

SLOW_DECAY = (0.90, 0.999)
FAST_DECAY = (1e-7, 1e-3)
STATE_SIZE = 128
_SEED = 0x1234567
_HEADS = 2
_CHUNK_ROWS = (32, 32, 32, 7)


class DeltaInputs(NamedTuple):
    """q, k and v [positions, heads, S], and the gates [positions, heads]. No keys are shared."""

    q: Floats
    k: Floats
    v: Floats
    decay: Floats
    beta: Floats


def sequence(*, decay: tuple[float, float] = SLOW_DECAY, correlation: float = 0) -> DeltaInputs:
    """103 positions with decays drawn from a range. The defaults give Foundry's first data set.

    `correlation` is the expected dot product of two of a head's keys, which have unit length.
    """
    draws = _random_numbers()
    q, k, v = (draws[..., first:-2:3] for first in range(3))
    low, high = decay
    decays = low + (high - low) * (draws[..., -2] + 1) / 2
    betas = 1 / (1 + np.exp(-2 * draws[..., -1]))
    if correlation:
        shared = _normalised(k.sum(axis=0))
        k = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * _normalised(k)
    # The gates reach the kernel as fp32, so the oracle must get the same rounded values.
    decays, betas = np.array([decays, betas], np.float32).astype(np.float64)
    return DeltaInputs(_normalised(q), _normalised(k), v, decays, betas)


@cache
def _random_numbers() -> Floats:
    """The numbers in [-1, 1) that Foundry's test draws, as [positions, heads, 3 S + 2].

    The last axis holds q, k and v interleaved, and then one number for each gate.
    """
    state = _SEED

    def draw(count: int) -> list[float]:
        nonlocal state
        numbers = []
        for _ in range(count):
            state = (1664525 * state + 1013904223) % 2**32
            numbers.append((state >> 8) / 2**23 - 1)
        return numbers

    def head(rows: int) -> list[list[float]]:
        live = [draw(3 * STATE_SIZE + 2) for _ in range(rows)]
        draw(2 * (TILE_ROWS - rows))  # the test also draws gates for a chunk's unused rows
        return live

    chunks = [[head(rows) for _ in range(_HEADS)] for rows in _CHUNK_ROWS]
    draws: Floats = np.concatenate(chunks, axis=1).swapaxes(0, 1)
    draws.flags.writeable = False
    return draws


def _normalised(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt((vectors**2).sum(axis=-1, keepdims=True) + 1e-6)
    return vectors / lengths

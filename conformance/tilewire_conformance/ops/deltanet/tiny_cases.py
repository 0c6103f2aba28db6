"""Inputs and checks that the execution vectors of gdn and gdnc share."""

import numpy as np

from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Tolerance
from tilewire_conformance.models.model import Arrays, Op, Options, Trial
from tilewire_conformance.ops.deltanet.tolerances import delta_drift
from tilewire_conformance.precision import Precision


def fading(positions: int, decay: float, *, fraction_bits: int, biased: bool = False) -> parts.Make:
    """Inputs with a beta of 0, so that the state only decays and each rounding shows exactly.

    With `biased` its low bits are set, as by an earlier descriptor with STATE_ROUND.
    """

    def make(rng: np.random.Generator) -> Arrays:
        unit = np.zeros((positions, 1, TILE_ROWS))
        unit[..., 0] = 1
        steps = 2**fraction_bits
        sizes = (1 + rng.integers(steps, size=(1, TILE_ROWS, 4)) / steps) * [1, -2, 0.5, -1]
        words = sizes.astype(np.float32).view(np.uint32)
        if biased:
            words += 0x1ABC
        state = np.tile(words.view(np.float32), TILE_ROWS // 4)
        gates = {"decay": np.full((positions, 1), decay), "beta": np.zeros((positions, 1))}
        return {"q": unit, "k": unit, "v": unit, "state": state, **gates}

    return make


def exact_state(op: Op, *, as_rounded: bool = False) -> Options:
    """The keywords of a case whose state has the same bits at every precision.

    `as_rounded` expects it from the oracle that makes the roundings of STATE_ROUND and DECAY_SWAP.
    """

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        expected = op.oracle(arrays, options)
        trial = Trial("state", Precision.FP32, options, arrays, expected["state"])
        drift = delta_drift(trial) if as_rounded else None
        return {**expected, "state": drift.expected} if drift else expected

    def tolerance(trial: Trial) -> Tolerance:
        return parts.exactly(trial) if trial.output == "state" else op.tolerance(trial)

    return parts.overriding(oracle=oracle, tolerance=tolerance)


def unequal_heads(make: parts.Make) -> parts.Make:
    """Change inputs so that each value head is a hundred times the size of the one before."""

    def scaled(rng: np.random.Generator) -> Arrays:
        arrays = dict(make(rng))
        sizes = np.float32(100) ** np.arange(arrays["v"].shape[1], dtype=np.float32)[:, None]
        arrays["v"] *= sizes
        if "state" in arrays:
            arrays["state"] *= sizes[..., None]
        return arrays

    return scaled


def correlated(make: parts.Make, correlation: float) -> parts.Make:
    """Change inputs so that the keys share a common direction, as a real model's do."""

    def leaning(rng: np.random.Generator) -> Arrays:
        arrays = dict(make(rng))
        keys = np.sqrt(1 - correlation) * arrays["k"] + np.sqrt(correlation) * arrays["q"][0]
        arrays["k"] = (keys / np.linalg.norm(keys, axis=-1, keepdims=True)).astype(np.float32)
        return arrays

    return leaning


def chained(rng: np.random.Generator) -> Arrays:
    """Inputs whose keys each overlap only their neighbours, so no power of L below 32 vanishes.

    The inverse then needs all four doublings, and the state is made of small integers.
    """
    keys = (np.eye(TILE_ROWS) + np.eye(TILE_ROWS, k=1))[:, None]
    ones = np.ones((TILE_ROWS, 1))
    values = rng.integers(-3, 4, keys.shape)
    return {"q": keys[::-1], "k": keys, "v": values, "decay": ones, "beta": ones}


def sparse_keys(
    positions: int, v_heads: int, k_heads: int, size: int, *, state: bool = False
) -> parts.Make:
    """Inputs that nothing rounds: keys with one feature each, and gates that are powers of two."""

    def make(rng: np.random.Generator) -> Arrays:
        features = rng.choice([1, size // 2, size - 1], (2, positions, k_heads))
        q, k = np.eye(size)[features]
        arrays = {"q": q + k, "k": k, "v": rng.integers(-8, 9, (positions, v_heads, size))}
        arrays |= {name: rng.choice([0.5, 1], (positions, v_heads)) for name in ("decay", "beta")}
        if state:
            arrays["state"] = rng.integers(-8, 9, (v_heads, size, size))
        return arrays

    return make

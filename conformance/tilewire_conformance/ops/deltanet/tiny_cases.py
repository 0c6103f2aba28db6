"""Inputs and checks that the execution vectors of gdn and gdnc share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilewire.staging import Image
from tilewire.staging.image import Await
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Tolerance
from tilewire_conformance.models.model import Arrays, Op, Options, Staged, Trial
from tilewire_conformance.ops.deltanet.tolerances import delta_drift
from tilewire_conformance.ops.excerpts import checking_only
from tilewire_conformance.ops.sparse_tensors import scattered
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


def loud(make: parts.Make) -> parts.Make:
    """Change CONV's inputs so that e**x and e**-x overflow for the sums of some channels."""

    def amplified(rng: np.random.Generator) -> Arrays:
        arrays = dict(make(rng))
        arrays["x"][:, :4] *= 512
        return arrays

    return amplified


def sparse_conv(
    op: Op, shape: tuple[int, int, int], rows: Sequence[int], channels: Sequence[int]
) -> tuple[parts.Make, Options]:
    """The inputs and keywords of a CONV that has, and checks, only these rows and channels.

    `shape` is (positions, channels, taps). No value is negative, since SiLU would hide such sums.
    """
    positions, width, taps = shape

    def make(rng: np.random.Generator) -> Arrays:
        arrays = {
            "x": scattered(rng, (positions, width), rows, channels),
            "weight": scattered(rng, (width, taps), channels, range(taps)),
            "window": scattered(rng, (taps - 1, width), range(taps - 1), channels),
        }
        return {name: np.abs(array) for name, array in arrays.items()}

    return make, checking_only(op, y=(rows, channels), window=(range(taps - 1), channels))


def sparse_delta(
    op: Op, shape: tuple[int, int, int], heads: Sequence[int]
) -> tuple[parts.Make, Options]:
    """The inputs and keywords of a DELTA of two positions, with values only in these heads.

    `shape` is (v_heads, k_heads, S). Each vector has only its first and its last feature.
    """
    v_heads, k_heads, size = shape
    both, features = range(2), [0, size - 1]
    key_heads = [head % k_heads for head in heads]

    def make(rng: np.random.Generator) -> Arrays:
        q, k = (scattered(rng, (2, k_heads, size), both, key_heads, features) for _ in "qk")
        v = scattered(rng, (2, v_heads, size), both, heads, features)
        decay, beta = np.zeros((2, 2, v_heads))
        decay[:, heads], beta[:, heads] = np.array([[0.5, 0.75], [1, 0.5]])[..., None]
        state = scattered(rng, (v_heads, size, size), heads, features, features)
        return {"q": q / 8, "k": k / 8, "v": v, "decay": decay, "beta": beta, "state": state}

    return make, checking_only(op, y=(both, heads, features), state=(heads, features, features))


def around_a_delta(conv_op: Op, delta_op: Op) -> Op:
    """CONV, with a DELTA on its first core after the host's first wait, as in a real layer.

    The two phases share their circular buffers. The CONV must have two taps, to share a program.
    """
    make, _ = sparse_delta(delta_op, (1, 1, TILE_ROWS), [0])
    defaults = {option.name: option.default for option in delta_op.options}

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = conv_op.stage(image, arrays, options)
        cut = 1 + [type(step) for step in image.steps].index(Await)
        later = image.steps[cut:]
        del image.steps[cut:]
        delta_op.stage(image, make(np.random.default_rng(0)), defaults)
        image.steps += later
        return staged

    return replace(conv_op, stage=stage)


def wide_heads(op: Op, positions: int) -> tuple[parts.Make, Options]:
    """The inputs and keywords of a case with two heads of 128, which are mostly zeros.

    Each head's keys have a feature in each tile. One beta is above 1, and the last position nearly
    erases the second head's state, as a gate of a real model may.
    """
    features, live = [0, 47, 80, 127], [0, 1, positions - 1]
    some = np.ix_(live, range(2), features)

    def make(rng: np.random.Generator) -> Arrays:
        q, k, v = np.zeros((3, positions, 2, 128))
        q[some], k[some], v[some] = rng.choice([0.25, 0.5, -0.5], (3, 3, 2, 4))
        decay, beta = np.ones((2, positions, 2))
        decay[:2], decay[-1], beta[1] = (1, 0.25), (0.5, 2.0**-20), (1.5, 0.5)
        state = np.zeros((2, 128, 128))
        state[:, 100, features] = rng.integers(1, 4, (2, 4))
        return {"q": q, "k": k, "v": v, "decay": decay, "beta": beta, "state": state}

    rows = [0, 47, 100, 127]
    return make, checking_only(op, y=(live, range(2), rows), state=(range(2), rows, features))

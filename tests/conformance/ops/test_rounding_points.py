"""Each bf16 store is where the card has it. No tolerance can see one that is missing or extra.

At fp64 nothing else rounds, so the formulas give the model's bits.
"""

import numpy as np
import pytest

from tests.conformance.ops.bench import noise
from tilewire.formats import quantize
from tilewire_conformance.models import run_op


def r(values):
    """Eight significant bits, with ties away from zero."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.trunc(256 * fraction + np.copysign(0.5, fraction)), exponent - 8)


def uploaded(values):
    return quantize(np.atleast_2d(values), "bf16").astype(np.float64)


def y_of(op, arrays, **options):
    return run_op(op, arrays, options=options, precision="fp64").outputs["y"]


A, B = uploaded(3 * noise(8, 64)), uploaded(noise(8, 64, seed=1))


def test_silu_mul():
    expected = r(r(A / (1 + np.exp(-A))) * B)
    assert np.array_equal(y_of("eltwise", {"a": A, "b": B}, function="silu-mul"), expected)


def test_softmax():
    powers = r(np.exp(A - A.max(axis=1, keepdims=True)))
    expected = r(powers * r(1 / powers.sum(axis=1, keepdims=True)))
    assert np.array_equal(y_of("reduce", {"x": A}, function="softmax"), expected)


def test_layer_norm():
    centred = A - r(A.mean(axis=1, keepdims=True))
    factor = r((r(centred**2).mean(axis=1, keepdims=True) + 0.25) ** -0.5)
    expected = r(r(r(r(centred) * B[0]) * factor) + B[1])
    arrays = {"x": A, "gamma": B[0], "beta": B[1]}
    assert np.array_equal(y_of("reduce", arrays, function="layer-norm", epsilon=0.25), expected)


def test_rope():
    angles = np.outer(np.arange(8), 1e4 ** (-np.arange(32) / 32))
    cosines, sines = uploaded(np.tile(np.cos(angles), 2)), uploaded(np.sin(angles))
    expected = r(r(A * cosines) + r(np.roll(A, 32, axis=1) * np.hstack([-sines, sines])))
    assert np.array_equal(y_of("rope", {"x": A[:, None]})[:, 0], expected)


def fold(steps):
    """`steps` give (maximum, total, weighted) for the running maximum, or for None at first."""
    maximum, total, weighted = steps[0](None)
    for step in steps[1:]:
        fresh, more, values = step(maximum)
        decay = r(np.exp(maximum - fresh))
        maximum, total, weighted = (
            fresh,
            r(r(decay * total) + more),
            r(r(decay * weighted) + values),
        )
    return maximum, total, weighted


def block_step(scores, values):
    def step(earlier):
        own = scores.max(axis=1, keepdims=True)
        maximum = own if earlier is None else np.maximum(earlier, own)
        powers = r(np.exp(scores - maximum))
        return maximum, r(powers.sum(axis=1, keepdims=True)), r(powers @ values)

    return step


def partial_step(own, total, weighted):
    def step(earlier):
        maximum = own if earlier is None else np.maximum(earlier, own)
        decay = r(np.exp(own - maximum))
        return maximum, r(decay * total), r(decay * weighted)

    return step


@pytest.mark.parametrize("parts", [1, 2])
def test_attention(parts):
    q, k, v = (uploaded(noise(rows, 32, seed=n)) for n, rows in enumerate((8, 128, 128)))
    scores = r(r(q * uploaded(32**-0.5)) @ k.T)
    steps = list(map(block_step, np.split(scores, 4, axis=1), np.split(v, 4)))
    if parts == 2:
        steps = [partial_step(*fold(half)) for half in (steps[:2], steps[2:])]
    _, total, weighted = fold(steps)
    arrays = {"q": q[None], "k": k[:, None], "v": v[:, None]}
    got = y_of("attention", arrays, block_tiles=1, parts=parts)[0]
    assert np.array_equal(got, r(weighted * r(1 / total)))

"""The op oracles against values worked by hand."""

from math import cos, e, log, sin, sqrt

import numpy as np
import pytest

from tests.conformance.ops.bench import from_halfwords
from tilewire_conformance.ops.attention import oracle as attention
from tilewire_conformance.ops.eltwise import oracle as eltwise
from tilewire_conformance.ops.kv_append import oracle as memory
from tilewire_conformance.ops.reduce import oracle as reduce
from tilewire_conformance.ops.rope import oracle as rope
from tilewire_conformance.ops.sample import oracle as sample
from tilewire_conformance.ops.topk import oracle as topk


def test_eltwise():
    x = log(3)  # its sigmoid is 3/4
    found = [eltwise.eltwise(f, x, 2) for f in ("sigmoid", "silu", "silu-mul", "add", "sub", "mul")]
    assert found == pytest.approx([0.75, 0.75 * x, 1.5 * x, x + 2, x - 2, 2 * x])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("softmax", [1 / (1 + e), e / (1 + e)]),
        ("rms-norm", [6 / sqrt(13), 8 / sqrt(13)]),
        ("layer-norm", [1 - 1 / sqrt(0.75), 1 + 1 / sqrt(0.75)]),
        ("router-normalise", [3 / 7, 4 / 7]),
        ("l2-norm", [3 / sqrt(25.5), 4 / sqrt(25.5)]),
    ],
)
def test_reduce(function, expected):
    assert reduce.reduce(function, [3, 4], gamma=2, beta=1, epsilon=0.5) == pytest.approx(expected)


def test_block_floats():
    values = from_halfwords([0x3F80, 0xBF00, 0x3E9A, 0x3FFF] + [0] * 12)
    assert (memory.block_float(values, 7)[:5] * 64).tolist() == [0x40, -0x20, 0x13, 0x7F, 0]
    assert (memory.block_float(values, 3)[:5] * 4).tolist() == [4, -2, 1, 7, 0]


def test_rope_turns_each_pair_by_its_own_angle():
    (y,) = rope.rope([[[1, 0, 0, 1, 9]]], theta=100, first_position=2, rope_dim=4)[0]
    assert y == pytest.approx([cos(2), -sin(0.2), sin(2), cos(0.2), 9])


def test_attention_is_causal_and_groups_consecutive_heads():
    k = np.array([[0, 0], [log(3), 0]])[:, :, None]
    v = np.array([[4, 10], [8, 20]])[:, :, None]
    y = attention.attention(np.ones((2, 4, 1)), k, v)
    assert y[..., 0] == pytest.approx(np.array([[4, 4, 10, 10], [7, 7, 15, 15]]))


def test_topk():
    logits = [-0.0, 2, 0.0, 2, -1]
    assert topk.topk(logits, 4) == [1, 3, 2, 0]
    assert topk.tail_counts(logits, [2, 0.0]) == [2, 1, 2]


def test_the_samplers_published_values():
    assert np.float32([sample.exp(-1), sample.exp(-3)]).view("u4").tolist() == [
        0x3EBC5AB2,
        0x3D4BED88,
    ]
    sampler, logits = sample.Sampler(0x2545F491), {3: 3, 17: 2, 250: 1, 9001: 0}
    assert (sampler.draw(logits), sampler.seed) == (17, 0xE124B63A)
    assert [sampler.draw(logits) for _ in range(7)] == [3, 3, 3, 250, 9001, 3, 3]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [8, 4, 2, 1]),
        ({"temperature": 0.5}, [64, 16, 4, 1]),
        ({"top_k": 3}, [8, 4, 2, 0]),
        ({"top_p": 0.6}, [8, 4, 0, 0]),
        ({"top_k": 3, "top_p": 0.82}, [8, 4, 2, 0]),  # 12/15 is below 0.82, and 12/14 is not
        ({"top_p": 0}, [8, 4, 2, 1]),
        ({"repeat_penalty": 2, "repeat_window": 2, "tokens": [0, 1, 1]}, [8, sqrt(2), 2, 1]),
    ],
)
def test_the_samplers_chances_are_a_softmax(settings, weights):
    chances = sample.Sampler(1, **settings).probabilities({0: log(8), 1: log(4), 2: log(2), 3: 0})
    assert list(chances.values()) == pytest.approx(np.divide(weights, sum(weights)), rel=2e-5)

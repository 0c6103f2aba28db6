"""The whole-model reference against the oracles of its parts, which it shares no code with."""

import numpy as np
import pytest

from tilewire_conformance.ops.attention.oracle import attention
from tilewire_conformance.ops.deltanet.oracle import conv, delta
from tilewire_conformance.ops.eltwise.oracle import eltwise
from tilewire_conformance.ops.hybrid.op import LIMIT
from tilewire_conformance.ops.hybrid.oracle import forward
from tilewire_conformance.ops.hybrid.weights import random_weights
from tilewire_conformance.ops.reduce.oracle import reduce
from tilewire_conformance.ops.rope.oracle import rope

WEIGHTS = {name: values.astype(np.float64) for name, values in random_weights(3).items()}
TEXT = np.random.default_rng(0).integers(0, 192, 12)


def logits(weights=WEIGHTS, text=TEXT):
    return forward(weights, text, theta=1e4, rope_dim=64, eps=1e-5)


def norm(x, name):
    return reduce("rms-norm", x, gamma=WEIGHTS[f"{name}_norm"], epsilon=1e-5)


def delta_layer(h, w):
    heads = conv(h @ w["delta_qkv"], w["delta_conv"])[0].reshape(12, 8, 32)
    q, k = (reduce("l2-norm", heads[:, at : at + 2], epsilon=1e-10) for at in (0, 2))
    raw = h @ np.hstack([w["delta_alpha"], w["delta_beta"]])
    decay = (1 + np.exp(raw[:, :4] + w["delta_bias"])) ** -w["delta_rate"]
    y, _ = delta(q, k, heads[:, 4:], decay, eltwise("sigmoid", raw[:, 4:]))
    gated = eltwise("silu-mul", h @ w["delta_z"], norm(y, "delta_out").reshape(12, -1))
    return gated @ w["delta_out"]


def attention_layer(h, w):
    q, k, v = ((h @ w[f"attention_{name}"]).reshape(12, -1, 96) for name in "qkv")
    q = rope(norm(q, "attention_q"), theta=1e4, rope_dim=64)
    k = rope(norm(k, "attention_k"), theta=1e4, rope_dim=64)
    return attention(q, k, v).reshape(12, -1) @ w["attention_out"]


def test_it_is_the_composition_of_the_ops():
    w = WEIGHTS
    x = w["embedding"][TEXT]
    x = x + delta_layer(norm(x, "delta"), w)
    x = x + attention_layer(norm(x, "attention"), w)
    h = norm(x, "mlp")
    x = x + eltwise("silu-mul", h @ w["mlp_gate"], h @ w["mlp_up"]) @ w["mlp_down"]
    np.testing.assert_allclose(logits(), norm(x, "final") @ w["head"], rtol=0, atol=1e-11)


def test_no_position_sees_a_later_one():
    np.testing.assert_allclose(logits(text=TEXT[:7]), logits()[:7], rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", WEIGHTS)
def test_no_weight_is_too_small_for_the_tolerance_to_see(name):
    right = logits()
    wrong = logits(WEIGHTS | {name: WEIGHTS[name][::-1]})
    assert np.abs((wrong - right) / np.sqrt(np.mean(right**2, axis=1, keepdims=True))).max() > LIMIT

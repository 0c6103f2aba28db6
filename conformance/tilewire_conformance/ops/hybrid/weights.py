"""The model's sizes, and its seeded random weights."""

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.formats import quantize

Weights = dict[str, NDArray[np.float32]]

# Head counts differ and so do most widths, as equal ones would hide a mix-up.
VOCABULARY = 192
WIDTH = 64
KEY_HEADS, VALUE_HEADS, STATE_DIM, TAPS = 2, 4, 32, 4
QUERY_HEADS, KV_HEADS, HEAD_DIM, ROPE_DIM = 4, 2, 96, 64
MLP_WIDTH = 160
THETA = 10_000.0
EPSILON = 1e-5

KEY_WIDTH, VALUE_WIDTH = KEY_HEADS * STATE_DIM, VALUE_HEADS * STATE_DIM
CONV_WIDTH = 2 * KEY_WIDTH + VALUE_WIDTH

MATRICES = {
    "delta_qkv": (WIDTH, CONV_WIDTH),
    "delta_alpha": (WIDTH, VALUE_HEADS),
    "delta_beta": (WIDTH, VALUE_HEADS),
    "delta_z": (WIDTH, VALUE_WIDTH),
    "delta_out": (VALUE_WIDTH, WIDTH),
    "attention_q": (WIDTH, QUERY_HEADS * HEAD_DIM),
    "attention_k": (WIDTH, KV_HEADS * HEAD_DIM),
    "attention_v": (WIDTH, KV_HEADS * HEAD_DIM),
    "attention_out": (QUERY_HEADS * HEAD_DIM, WIDTH),
    "mlp_gate": (WIDTH, MLP_WIDTH),
    "mlp_up": (WIDTH, MLP_WIDTH),
    "mlp_down": (MLP_WIDTH, WIDTH),
    "head": (WIDTH, VOCABULARY),
}
GAINS = {
    "delta_norm": WIDTH,
    "delta_out_norm": STATE_DIM,
    "attention_norm": WIDTH,
    "attention_q_norm": HEAD_DIM,
    "attention_k_norm": HEAD_DIM,
    "mlp_norm": WIDTH,
    "final_norm": WIDTH,
}


def random_weights(seed: int) -> Weights:
    """Weights that bf16 holds exactly, sized so that every layer moves the logits."""
    if seed < 0:
        raise InputError(f"hybrid: the weights' seed must not be negative, got {seed}")
    rng = np.random.default_rng(seed)
    drawn = {
        "embedding": rng.normal(size=(VOCABULARY, WIDTH)),
        **{name: rng.normal(0, shape[0] ** -0.5, shape) for name, shape in MATRICES.items()},
        **{name: rng.uniform(0.5, 1.5, width) for name, width in GAINS.items()},
        "delta_conv": rng.normal(0, TAPS**-0.5, (CONV_WIDTH, TAPS)),
        # From a head that forgets within a few tokens to one that remembers dozens.
        "delta_rate": np.geomspace(0.5, 0.02, VALUE_HEADS),
        "delta_bias": rng.normal(0, 0.5, VALUE_HEADS),
    }
    # Attention averages its values, and would otherwise add less than the other layers do.
    drawn["attention_out"] *= 2
    return {
        name: quantize(np.atleast_2d(values), "bf16").reshape(values.shape)
        for name, values in drawn.items()
    }

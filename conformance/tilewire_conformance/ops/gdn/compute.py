"""The gated delta net one position at a time, in the decode kernel's order of operations."""

import numpy as np

from tilewire.formats.words import round_to_even
from tilewire_conformance.device.arithmetic import Arithmetic, Array
from tilewire_conformance.device.arithmetic.packer import fp32_words

_SRC_A_UNREAD_BITS = 14
"""A multiply reads nine of the 23 fraction bits of its SrcA operand."""


def conv_step(unit: Arithmetic, x: Array, window: Array, weights: Array) -> tuple[Array, Array]:
    """Phase CONV for one position: the output and the next window.

    `x` is [..., channels], `window` is [taps - 1, ..., channels] with the oldest plane first, and
    `weights` is [taps, ..., channels].
    """
    return unit.silu(tap_sum(unit, x, window, weights)), shifted_window(unit, x, window)


def tap_sum(unit: Arithmetic, x: Array, window: Array, weights: Array) -> Array:
    """Sum the taps in the kernel's order: the newest sample, then the window from its oldest."""
    total = unit.multiply(x, weights[-1])
    for plane, weight in zip(window, weights[:-1], strict=True):
        total = unit.add(total, unit.multiply(plane, weight))
    return total


def shifted_window(unit: Arithmetic, x: Array, window: Array) -> Array:
    """Drop the oldest plane and take the raw input. Each plane passes through the unpacker."""
    return unit.copy(np.concatenate([window[1:], x[None]]))


def delta_step(
    unit: Arithmetic,
    q: Array,
    k: Array,
    v: Array,
    state: Array,
    decay: Array,
    beta: Array,
    scale: float,
    *,
    state_round: bool = False,
    decay_swap: bool = False,
) -> tuple[Array, Array]:
    """Phase DELTA for one position: y [..., S] and the new state [..., S, S].

    The leading axes count heads, and broadcast. `q`, `k` and `v` are [..., S], while `decay` and
    `beta` have one number a head. The state's value index comes first.
    """

    def stored(dst: Array) -> Array:
        return unit.add_rounding_bias(dst) if state_round else dst

    def read(tiles: Array) -> Array:
        return unit.drop_rounding_bias(tiles) if state_round else tiles

    faded = read(stored(fade(unit, read(state), decay, decay_swap)))
    state = stored(write(unit, faded, k, correction(unit, faded, k, v, beta)))
    return unit.multiply(recall(unit, read(state), q), scale), state


def fade(unit: Arithmetic, state: Array, decay: Array, swap: bool) -> Array:
    """Multiply the state by the decay.

    With `swap` (DECAY_SWAP) the state is the SrcB operand, which keeps one more bit, and the decay
    is rounded to fit SrcA.
    """
    decay = np.asarray(decay)[..., None, None]
    if swap:
        return unit.multiply(round_for_src_a(decay), state)
    return unit.multiply(state, decay)


def round_for_src_a(values: Array) -> Array:
    """Round to the nine fraction bits that a multiply reads of SrcA, with ties to even."""
    kept = round_to_even(fp32_words(values), _SRC_A_UNREAD_BITS)
    return (kept << _SRC_A_UNREAD_BITS).view(np.float32)


def recall(unit: Arithmetic, state: Array, vector: Array) -> Array:
    """Multiply the state by a vector. The state keeps ten fraction bits, and the vector nine."""
    column = np.ascontiguousarray(vector)[..., None]
    return unit.matmul(state, column, fixed_shape=True)[..., 0]


def correction(unit: Arithmetic, state: Array, k: Array, v: Array, beta: Array) -> Array:
    """u = (v - state @ k) * beta: what the state lacks in order to recall v for the key k."""
    return unit.multiply(unit.subtract(v, recall(unit, state, k)), np.asarray(beta)[..., None])


def write(unit: Arithmetic, state: Array, k: Array, u: Array) -> Array:
    """Add the outer product of u and k to the state. The product is stored before it is added."""
    return unit.add(state, unit.multiply(k[..., None, :], u[..., :, None]))

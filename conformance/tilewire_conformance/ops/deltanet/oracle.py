"""Plain mathematics for a gated delta net: its convolution, and its delta rule token by token.

`delta_as_decoded` and `delta_as_chunked` are the same recurrence with the roundings that Foundry's
kernels are known to make. They tell the card's own drift from a kernel's mistake.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


@np.errstate(all="ignore")
def conv(
    x: ArrayLike, weight: ArrayLike, window: ArrayLike | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """y [positions, channels] and the final window, in float64.

    `x` is [positions, channels] and `weight` is [channels, taps]; the last tap meets the newest
    sample. `window` is the taps - 1 positions before `x`, oldest first, and zeros if not given.
    """
    total, window = tap_sums(x, weight, window)
    return total / (1 + np.exp(-total)), window


def widened(x: NDArray[np.float32], stored_as: str) -> NDArray[np.float32]:
    """The input as CONV sees it. The reader takes a bf16 denormal, or -0, as +0."""
    if stored_as != "bf16":
        return x
    return np.where(np.abs(x) < np.finfo(np.float32).tiny, np.float32(0), x)


def tap_sums(
    x: ArrayLike, weight: ArrayLike, window: ArrayLike | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The result of `conv` before SiLU is applied, and the final window."""
    x, weight = np.asarray(x, np.float64), np.asarray(weight, np.float64)
    positions, channels = x.shape
    taps = weight.shape[1]
    before = np.zeros((taps - 1, channels)) if window is None else np.asarray(window, np.float64)
    history = np.concatenate([before, x])
    total = np.zeros_like(x)
    for tap in range(taps):
        total += history[tap : tap + positions] * weight[:, tap]
    return total, history[positions:]


@np.errstate(all="ignore")
def delta(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    decay: ArrayLike,
    beta: ArrayLike,
    state: ArrayLike | None = None,
    *,
    scale: float | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """y [positions, v_heads, S] and the final state, in float64.

    `q` and `k` are [positions, k_heads, S], and value head h reads key head h mod k_heads. `decay`
    is linear and, like `beta`, is [positions, v_heads]. `state` is [v_heads, S, S] with the value
    index first, and zeros if not given. `scale` multiplies y and defaults to 1 / sqrt(S).
    """
    q, k, v, decay, beta = (np.asarray(x, np.float64) for x in (q, k, v, decay, beta))
    positions, v_heads, size = v.shape
    memory = np.zeros((v_heads, size, size)) if state is None else np.array(state, np.float64)
    y = np.empty_like(v)
    # One head at a time, so that its state stays in the cache.
    for head, held in enumerate(memory):
        key_head = head % k.shape[1]
        for t in range(positions):
            key = k[t, key_head]
            held *= decay[t, head]
            correction = beta[t, head] * (v[t, head] - held @ key)
            held += np.dot(correction[:, None], key[None, :])
            y[t, head] = held @ q[t, key_head]
    return y * (size**-0.5 if scale is None else scale), memory


class OperandBits(NamedTuple):
    """The fraction bits that a multiplication reads of its two operands, and that a sum keeps."""

    src_a: int
    src_b: int
    sums: int


@np.errstate(all="ignore")
def delta_as_decoded(
    arrays: Mapping[str, Any], bits: OperandBits, *, state_round: bool, decay_swap: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """`delta` of the named arrays, with every operand cut as it is in a decode descriptor."""
    q, k, v, decay, beta, state = _operands(arrays)
    # a() and b() give a value as the SrcA and the SrcB register of the matrix unit hold it.
    a, b = partial(_cut, bits=bits.src_a), partial(_cut, bits=bits.src_b)
    y, keys = np.empty_like(v), np.arange(v.shape[1]) % k.shape[1]
    for t in range(len(v)):
        key, query, gate = a(k[t, keys, :, None]), a(q[t, keys, :, None]), decay[t, :, None, None]
        state = _cut(state, 10) if state_round else state
        state = _cut(gate, 9, np.rint) * b(state) if decay_swap else a(state) * b(gate)
        state = _cut(_with_rounding_bias(state), 10) if state_round else b(state)
        missing = _aligned_sum(b(v[t, ..., None]), -b(state @ key), bits.sums)
        correction = b(a(missing) * b(beta[t, :, None, None]))
        state = _aligned_sum(state, b(correction * key.swapaxes(1, 2)), bits.sums)
        state = _with_rounding_bias(state) if state_round else state
        y[t] = a((_cut(state, 10) if state_round else b(state)) @ query)[..., 0]
    return y * b(v.shape[-1] ** -0.5), state


@np.errstate(all="ignore")
def delta_as_chunked(
    arrays: Mapping[str, Any], bits: OperandBits, starts: Sequence[int], *, state_round: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """`delta` of the named arrays, in chunks that each cut the carried state and its decay once."""
    *inputs, state = _operands(arrays)
    outputs = []
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        q, k, v, decay, beta = (array[start:end] for array in inputs)
        before = _cut(_cut(state, 10) if state_round else state, bits.src_a)
        y, state = delta(q, k, v, decay, beta, before)
        whole = decay.prod(axis=0)[:, None, None]
        state += (_cut(whole, bits.src_b) - whole) * before
        state = _with_rounding_bias(state) if state_round else state
        outputs.append(y)
    return np.concatenate(outputs), state


def _operands(arrays: Mapping[str, Any]) -> list[NDArray[np.float64]]:
    _, heads, size = arrays["v"].shape
    given = {"state": np.zeros((heads, size, size)), **arrays}
    return [np.array(given[name], np.float64) for name in ("q", "k", "v", "decay", "beta", "state")]


def _cut(values: Any, bits: int, to_integer: Callable[[Any], Any] = np.trunc) -> Any:
    """Keep this many fraction bits of each value. By default the rest are cut off."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(to_integer(fraction * 2.0 ** (bits + 1)), exponent - bits - 1)


def _aligned_sum(left: Any, right: Any, bits: int) -> Any:
    """Add as the matrix unit does: first round both terms to the last bit of the larger one."""
    step = np.ldexp(1.0, np.frexp(np.maximum(np.abs(left), np.abs(right)))[1] - bits - 1)
    return sum(np.trunc(term / step + np.copysign(0.5, term)) for term in (left, right)) * step


def _with_rounding_bias(values: Any) -> Any:
    """Add half a Tf32 step to each fp32 word, as STATE_ROUND does, so that the next cut rounds."""
    return (np.float32(values).view(np.uint32) + 0x1000).view(np.float32).astype(np.float64)

"""The sampler's fp32 arithmetic.

It runs on a RISC-V core and not on the matrix unit, so it is the same at every precision.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire_conformance.device.arithmetic.interface import silently

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]

_ONE = np.float32(1)
_LOG2_E = np.float32(1.44269504088896340736)
# The Taylor coefficients of 2**x, from the highest degree down.
_POWER_OF_TWO = np.array(
    [
        0.00015403530393381,
        0.00133335581467035,
        0.00961812910762848,
        0.05550410866482158,
        0.24022650695910072,
        0.69314718055994531,
        1,
    ],
    np.float32,
)


class DrawSettings(NamedTuple):
    """The settings of a draw, as the sampler's state holds them."""

    temperature: np.float32
    top_p: np.float32
    repeat_penalty: np.float32
    top_k: int


def greedy(values: Floats) -> int:
    """The index of the first largest value. A NaN wins only if it comes first."""
    return 0 if np.isnan(values[0]) else int(np.nanargmax(values))


@silently
def penalised(tokens: Integers, values: Floats, recent: Integers, penalty: np.float32) -> Floats:
    """The logits after the penalty, which applies once for each time that a token occurs."""
    for token in recent:
        lowered = np.where(values > 0, values / penalty, values * penalty)
        values = np.where(tokens == token, lowered, values)
    return values


@silently
def exp(x: Floats) -> Floats:
    """The sampler's own e**x, for x <= 0."""
    z = x * _LOG2_E
    whole = np.trunc(z - np.float32(0.5))
    power = np.ldexp(np.polyval(_POWER_OF_TWO, z - whole), whole.astype(np.int32))
    return np.where(z < -126, np.float32(0), power)


@silently
def probabilities(values: Floats, settings: DrawSettings) -> Floats:
    """Each candidate's chance, after the temperature and both filters."""
    scaled = values * (_ONE / settings.temperature)
    chances = _normalised(exp(scaled - scaled.max()))
    if 0 < settings.top_k < len(chances):
        chances = _at_least(chances, np.sort(chances)[-settings.top_k])
    if settings.top_p < 1:
        chances = nucleus(chances, settings.top_p)
    return _normalised(chances)


def nucleus(chances: Floats, top_p: np.float32) -> Floats:
    """Keep the likeliest candidates, up to and with the one at which their sum reaches `top_p`."""
    descending = np.sort(chances)[::-1]
    before = np.concatenate([np.zeros(1, np.float32), np.cumsum(descending)])[:-1]
    added = descending[before < top_p]
    return _at_least(chances, added[-1]) if added.size else chances


def draw(tokens: Integers, chances: Floats, state: int) -> int:
    """Pick the first token at which the running sum of chances passes the generator's number."""
    passed = tokens[np.cumsum(chances) > np.float32((state >> 8) * 2.0**-24)]
    if passed.size:
        return int(passed[0])
    # The chances may add up to less than the draw. If they are NaN, no token has one.
    return int(tokens[chances > 0].max(initial=0))


def _normalised(weights: Floats) -> Floats:
    # `sum` would add in pairs; the device adds from left to right.
    result: Floats = weights * (_ONE / np.cumsum(weights)[-1])
    return result


def _at_least(chances: Floats, floor: np.float32) -> Floats:
    return np.where(chances < floor, np.float32(0), chances)

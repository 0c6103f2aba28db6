"""A plain reference for token sampling, one Python float at a time.

A draw depends on every rounding, so this follows the fp32 procedure and not ideal mathematics. The
sum, product or quotient of two fp32 values, taken in float64 and then rounded, is the fp32 result.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

_LN2 = math.log(2)
_HISTORY = 64


def _fp32(value: float) -> float:
    return float(np.float32(value))


def _sum(values: Iterable[float]) -> float:
    total = 0.0
    for value in values:
        total = _fp32(total + value)
    return total


def exp(x: float) -> float:
    """e**x for x <= 0: a power of two times the Taylor polynomial of 2**f, of degree 6."""
    z = _fp32(x * _fp32(1 / _LN2))
    if not z >= -126:
        return 0.0 if z < 0 else z
    whole = math.trunc(_fp32(z - 0.5))
    fraction, polynomial = _fp32(z - whole), 0.0
    for degree in reversed(range(7)):
        coefficient = _fp32(_LN2**degree / math.factorial(degree))
        polynomial = _fp32(_fp32(polynomial * fraction) + coefficient)
    return _fp32(math.ldexp(polynomial, whole))


@dataclass
class TokenSampler:
    """Draws tokens from logits. A temperature of 0 always takes the largest."""

    seed: int
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    repeat_penalty: float = 1.0
    repeat_window: int = 0
    tokens: list[int] = field(default_factory=list)
    """What has been drawn so far."""

    def draw(self, logits: Mapping[int, float]) -> int:
        """The next token, given the logit of each candidate."""
        candidates = {token: float(logits[token]) for token in sorted(logits)}
        if _fp32(self.temperature) <= 0:
            token = max(candidates, key=candidates.__getitem__)
        else:
            token = self._pick(self.probabilities(candidates))
        self.tokens.append(token)
        return token

    @np.errstate(all="ignore")
    def probabilities(self, logits: Mapping[int, float]) -> dict[int, float]:
        """Each candidate's chance. The tokens of `logits` must come in ascending order."""
        values, penalty = dict(logits), _fp32(self.repeat_penalty)
        window = min(self.repeat_window, _HISTORY, len(self.tokens))
        for token in self.tokens[len(self.tokens) - window :]:
            if token in values:
                value = values[token]
                values[token] = _fp32(value / penalty if value > 0 else value * penalty)
        coldness = _fp32(1 / _fp32(self.temperature))
        scaled = [_fp32(value * coldness) for value in values.values()]
        chances = _normalised([exp(_fp32(value - max(scaled))) for value in scaled])
        floor = self._least_kept(sorted(chances, reverse=True))
        return dict(zip(values, _normalised([p * (p >= floor) for p in chances]), strict=True))

    def _least_kept(self, descending: list[float]) -> float:
        floor = descending[self.top_k - 1] if 0 < self.top_k < len(descending) else 0.0
        if (top_p := _fp32(self.top_p)) < 1:
            mass = 0.0
            for chance in [p for p in descending if p >= floor and p > 0]:
                if mass < top_p:
                    mass, floor = _fp32(mass + chance), chance
        return floor

    def _pick(self, chances: dict[int, float]) -> int:
        self.seed ^= self.seed * 2**13 % 2**32
        self.seed ^= self.seed // 2**17
        self.seed ^= self.seed * 2**5 % 2**32
        uniform, reached = self.seed // 256 / 2**24, 0.0
        for token, chance in chances.items():
            reached = _fp32(reached + chance)
            if reached > uniform:
                return token
        return max((token for token, chance in chances.items() if chance > 0), default=0)


def _normalised(weights: list[float]) -> list[float]:
    factor = _fp32(1 / _sum(weights))
    return [_fp32(weight * factor) for weight in weights]

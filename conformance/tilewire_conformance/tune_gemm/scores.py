"""From timings to a choice: medians, practical ties and the Pareto front."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isfinite
from statistics import median
from typing import TypeVar

from tilewire_conformance.tune_gemm.problem import check_seed

T = TypeVar("T")

# The hash is FNV-1a, but mare_mark's offset basis lacks the last digit of the standard one. We keep
# that, so that `seeded_order` gives the same orders.
_HASH_BASIS = 1469598103934665603
_HASH_PRIME = 1099511628211


@dataclass(frozen=True)
class CandidateScore:
    """A candidate's cost (`primary`, a time) and its tie-breaker (`secondary`, a size)."""

    candidate_id: str
    primary: float
    secondary: float
    valid: bool


def _is_finite_and_not_negative(value: float) -> bool:
    return isfinite(value) and value >= 0


def _usable(scores: Iterable[CandidateScore]) -> list[CandidateScore]:
    return [
        s
        for s in scores
        if s.valid
        and _is_finite_and_not_negative(s.primary)
        and _is_finite_and_not_negative(s.secondary)
    ]


def _id_order(name: str) -> tuple[int, bytes]:
    """MoonBit's order of strings: by length, then by UTF-16 unit."""
    units = name.encode("utf-16-be", "surrogatepass")
    return len(units), units


def ranked(scores: Iterable[CandidateScore]) -> list[CandidateScore]:
    """The usable scores by primary, then secondary, then id."""
    return sorted(
        _usable(scores), key=lambda s: (s.primary, s.secondary, _id_order(s.candidate_id))
    )


def score_samples(candidate_id: str, samples: Iterable[float], secondary: float) -> CandidateScore:
    """The median of the samples that are finite and not negative; invalid if there are none."""
    kept = [sample for sample in samples if _is_finite_and_not_negative(sample)]
    if not kept or not _is_finite_and_not_negative(secondary):
        return CandidateScore(candidate_id, 0.0, secondary, False)
    return CandidateScore(candidate_id, median(kept), secondary, True)


def select_best(
    scores: Iterable[CandidateScore], practical_delta_pct: float, minimize_secondary: bool
) -> CandidateScore | None:
    """The score with the best secondary, of those within `practical_delta_pct` of the fastest."""
    usable = _usable(scores)
    if not usable:
        return None
    least = min(score.primary for score in usable)
    delta = practical_delta_pct if _is_finite_and_not_negative(practical_delta_pct) else 0.0

    def ties(primary: float) -> bool:
        return (primary - least) / least * 100.0 <= delta if least else primary == 0

    sign = 1 if minimize_secondary else -1
    return min(
        (score for score in usable if ties(score.primary)),
        key=lambda score: (sign * score.secondary, _id_order(score.candidate_id)),
    )


def pareto_frontier(scores: Iterable[CandidateScore]) -> list[CandidateScore]:
    """The usable scores that no other candidate beats on one metric and matches on the other."""
    usable = ranked(scores)

    def dominates(one: CandidateScore, other: CandidateScore) -> bool:
        return (
            one.secondary <= other.secondary
            and one.primary <= other.primary
            and (one.primary, one.secondary) != (other.primary, other.secondary)
            and one.candidate_id != other.candidate_id
        )

    return [score for score in usable if not any(dominates(rival, score) for rival in usable)]


def confirmation_count(base: int, uncertainty: float, budget: int) -> int:
    """How many fresh samples to take: twice `base` above 5% uncertainty, thrice above 20%."""
    if uncertainty > 0.2:
        factor = 3
    elif uncertainty > 0.05:
        factor = 2
    else:
        factor = 1
    return max(0, min(base * factor, budget))


def seeded_order(candidates: Iterable[T], seed: int, name_of: Callable[[T], str]) -> list[T]:
    """A shuffle that depends only on the seed and the candidates' names."""
    start = check_seed(seed) ^ _HASH_BASIS

    def key(candidate: T) -> tuple[int, tuple[int, bytes]]:
        name, digest = name_of(candidate), start
        for character in name:
            digest = (digest ^ ord(character)) * _HASH_PRIME % 2**64
        return digest, _id_order(name)

    return sorted(candidates, key=key)

"""The tuning recipe: filter, validate, explore, confirm on fresh samples, select."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from tilewire.errors import InputError
from tilewire_conformance.tune_gemm.candidates import (
    GemmCandidate,
    candidate_id,
    candidate_problems,
    workspace_bytes,
)
from tilewire_conformance.tune_gemm.config import GemmTuningConfig
from tilewire_conformance.tune_gemm.environment import current_environment
from tilewire_conformance.tune_gemm.kernels import Array, flat, gemm_reference, prepare_blocked
from tilewire_conformance.tune_gemm.problem import (
    Floats,
    GemmScale,
    boundary_shapes,
    reproducible_operands,
)
from tilewire_conformance.tune_gemm.result import GemmTuning, ShapeTuning, TuningPolicy
from tilewire_conformance.tune_gemm.scores import (
    CandidateScore,
    confirmation_count,
    pareto_frontier,
    ranked,
    score_samples,
    seeded_order,
    select_best,
)
from tilewire_conformance.tune_gemm.timing import Clock, measure
from tilewire_conformance.tune_gemm.validation import validate_gemm

Kernel = Callable[[GemmScale, Array, Array, GemmCandidate], Callable[[], Floats]]
"""Does a candidate's set-up for a shape, A and B, and returns the function that computes C."""

# The rough share of one shape's work that each stage takes, for the progress bar.
_VALIDATE_SHARE, _EXPLORE_SHARE, _CONFIRM_SHARE = 0.45, 0.45, 0.10


def _relative_spread(samples: Sequence[float]) -> float:
    middle = median(samples)
    return (max(samples) - min(samples)) / middle if middle > 0 else 0.0


@dataclass(frozen=True)
class _Search:
    config: GemmTuningConfig
    policy: TuningPolicy
    candidates: Mapping[str, GemmCandidate]
    kernel: Kernel
    clock: Clock
    advance: Callable[[float], None]

    def incorrect(self, names: list[str], shapes: list[GemmScale], share: float) -> dict[str, str]:
        """The candidates that miss the reference on any of the shapes, with the first miss."""
        found: dict[str, str] = {}
        for shape in shapes:
            a, b = reproducible_operands(shape, self.config.seed)
            expected = flat(gemm_reference(shape, a, b))
            for name in names:
                actual = self.kernel(shape, a.copy(), b.copy(), self.candidates[name])()
                check = validate_gemm(expected, actual, self.policy.tolerance)
                if not check.valid:
                    found.setdefault(
                        name,
                        f"{check.mismatches} wrong values at {shape.m}x{shape.n}x{shape.k}, "
                        f"by up to {check.max_abs_error:.3g}",
                    )
                self.advance(share / len(shapes) / len(names))
        return found

    def sample(
        self, shape: GemmScale, counts: Mapping[str, int], share: float
    ) -> dict[str, list[float]]:
        """Time in rounds, so that a slow spell of the machine falls on every candidate alike."""
        a, b = reproducible_operands(shape, self.config.seed)
        order = seeded_order(counts, self.config.seed, str)
        samples: dict[str, list[float]] = {name: [] for name in counts}
        step = share / max(1, sum(counts.values()))
        for round_index in range(max(counts.values(), default=0)):
            for name in order:
                if round_index < counts[name]:
                    candidate = self.candidates[name]
                    prepare = partial(self.kernel, shape, a, b, candidate)
                    samples[name].append(measure(prepare, candidate.timing_scope, self.clock))
                    self.advance(step)
        return samples

    def scores(self, samples: Mapping[str, list[float]]) -> list[CandidateScore]:
        return ranked(
            score_samples(name, times, float(workspace_bytes(self.candidates[name])))
            for name, times in samples.items()
        )

    def tune(self, shape: GemmScale, filtered: Mapping[str, str]) -> ShapeTuning:
        names = [name for name in self.candidates if name not in filtered]
        boundaries = [each for each in boundary_shapes(shape) if each.m > 0]
        incorrect = self.incorrect(names, boundaries, _VALIDATE_SHARE)

        counts = {name: self.config.exploration_samples for name in names if name not in incorrect}
        first_samples = self.sample(shape, counts, _EXPLORE_SHARE)
        explored = self.scores(first_samples)

        # The front is confirmed too, so that nothing reported rests on a lucky first timing.
        leaders = explored[: self.policy.finalists] + pareto_frontier(explored)
        finalists = list(dict.fromkeys(score.candidate_id for score in leaders))
        # Boundary shapes vary m alone; this held-out shape moves the other two edges.
        held_out = replace(shape, n=shape.n + 1, k=shape.k + 1)
        incorrect |= self.incorrect(finalists, [held_out], 0.0)

        base = self.config.confirmation_samples
        counts = {
            name: confirmation_count(base, _relative_spread(first_samples[name]), 3 * base)
            for name in finalists
            if name not in incorrect
        }
        confirmed = self.scores(self.sample(shape, counts, _CONFIRM_SHARE))
        best = select_best(confirmed, self.policy.practical_delta_pct, True)
        return ShapeTuning(shape, filtered, incorrect, explored, confirmed, best)


def _check_config(config: GemmTuningConfig) -> None:
    for name in ("shapes", "candidates"):
        if not getattr(config, name):
            raise InputError(f"the configuration has no {name}")
    for name in ("exploration_samples", "confirmation_samples"):
        if getattr(config, name) < 1:
            raise InputError(f"{name} is {getattr(config, name)}; it must be at least 1")
    for index, shape in enumerate(config.shapes):
        for name in ("m", "n", "k", "batch", "reuse_count"):
            if getattr(shape, name) < 1:
                raise InputError(
                    f"shapes[{index}].{name} is {getattr(shape, name)}; it must be at least 1"
                )


def tune(
    config: GemmTuningConfig,
    *,
    policy: TuningPolicy | None = None,
    kernel: Kernel = prepare_blocked,
    clock: Clock = time.perf_counter,
    advance: Callable[[float], None] = lambda _amount: None,
) -> GemmTuning:
    """Find each shape's fastest correct candidate. Calls of `advance` add up to 1.0 a shape.

    For each shape it takes these steps:

    1. It drops the candidates that break a constraint or the workspace limit.
    2. It checks the rest against the reference, with m - 1, m and m + 1 rows.
    3. It times each of them, in rounds and in a seeded order.
    4. It checks the fastest, and the Pareto front of time and workspace, with n + 1 and k + 1.
    5. It times those finalists on fresh samples: twice as many if their first timings spread by
       over 5%, and three times as many if by over 20%.
    6. It selects on the fresh medians alone. In a tie, the smaller workspace wins.

    `kernel` is a function of (scale, a, b, candidate) that does the set-up and returns the function
    that computes C. If it reorders sums, also give a `TuningPolicy` with a tolerance.
    """
    _check_config(config)
    candidates = {candidate_id(candidate): candidate for candidate in config.candidates}
    filtered = {
        name: "; ".join(problems)
        for name, candidate in candidates.items()
        if (problems := candidate_problems(candidate, config.max_workspace_bytes))
    }
    if len(filtered) == len(candidates):
        name, reason = next(iter(filtered.items()))
        raise InputError(f"none of the {len(candidates)} candidates is valid; {name}: {reason}")
    search = _Search(config, policy or TuningPolicy(), candidates, kernel, clock, advance)
    shapes = [search.tune(shape, filtered) for shape in config.shapes]
    return GemmTuning(config, search.policy, current_environment(), shapes)

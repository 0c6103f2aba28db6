"""Run one target under Hypothesis until it fails or its time is up."""

import time
from contextlib import suppress
from typing import Any

import hypothesis
from hypothesis.errors import Flaky

from tilewire_conformance.fuzz.target import FailingExample, FuzzTarget

SHRINK_SECONDS = 30
"""How long a failure is shrunk for at most, beyond the budget."""


class _FoundError(Exception):
    """Tells Hypothesis to shrink."""


class _OutOfTime(BaseException):
    """Ends a run. Hypothesis would shrink an `Exception`."""


def search(
    target: FuzzTarget, *, seed: int, seconds: float, examples: int
) -> FailingExample | None:
    """The smallest failure found, if any. At least one example is tried, however short the time."""
    deadline = time.monotonic() + seconds
    failures: list[FailingExample] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(target.examples())
    def attempt(example: Any) -> None:
        nonlocal deadline
        outcome = target.judge(example)
        if isinstance(outcome, FailingExample):
            deadline = deadline if failures else time.monotonic() + SHRINK_SECONDS
            failures.append(outcome)
        elif not failures:
            target.tallies[outcome] += 1
        if time.monotonic() > deadline:
            raise _OutOfTime
        if isinstance(outcome, FailingExample):
            raise _FoundError

    # A testee that fails only now and then has still failed.
    with suppress(_FoundError, _OutOfTime):
        try:
            attempt()
        except Flaky:
            if not failures:
                raise
    return failures[-1] if failures else None

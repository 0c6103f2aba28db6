"""Limits on the work spent on one function and on one header, so that every run ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

FUNCTION_STEPS = 40_000
"""A step is a statement, an operator, or one place that an index may select."""
HEADER_STEPS = 300_000
SMALL_STEPS = 1_000
"""What a function may still take once its header has used up `HEADER_STEPS`."""
HEADER_TIMEOUTS = 6
"""The comparisons of one header together get this many times the timeout of one."""
_SMALL_SECONDS = 0.5


@dataclass
class ProofBudget:
    """What the functions of one header have used so far."""

    steps: int = 0
    seconds: float = 0.0

    def step_limit(self) -> int:
        """The steps that the next function may take. The limit does not depend on machine load."""
        return FUNCTION_STEPS if self.steps < HEADER_STEPS else SMALL_STEPS

    @contextmanager
    def comparison(self, timeout_seconds: float) -> Iterator[float]:
        """Time one comparison, and yield the seconds that it may take."""
        start = time.monotonic()
        spent = self.seconds >= HEADER_TIMEOUTS * timeout_seconds
        try:
            yield min(timeout_seconds, _SMALL_SECONDS) if spent else timeout_seconds
        finally:
            self.seconds += time.monotonic() - start

"""Sets of addresses as sorted runs, so that no check looks at single bytes."""

from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

Runs = list[tuple[int, int]]
"""Half-open ranges (start, end) in ascending order, none touching the next."""


def runs_of(starts: NDArray[np.int64], size_bytes: int) -> Runs:
    """The addresses of pieces of one size, which may repeat and come in any order."""
    ordered = np.sort(starts)
    breaks = np.flatnonzero(np.diff(ordered) > size_bytes)
    firsts = [int(ordered[0]), *ordered[breaks + 1].tolist()]
    ends = [*(ordered[breaks] + size_bytes).tolist(), int(ordered[-1]) + size_bytes]
    return list(zip(firsts, ends, strict=True))


def first_shared(left: Runs, right: Runs) -> int | None:
    """The lowest address in both, if there is one."""
    if left[-1][1] <= right[0][0] or right[-1][1] <= left[0][0]:
        return None
    if len(left) > len(right):
        left, right = right, left
    for start, end in left:
        at = bisect_right(right, start, key=lambda run: run[1])
        if at < len(right) and right[at][0] < end:
            return max(start, right[at][0])
    return None


class RunSet:
    """A set of addresses that changes."""

    def __init__(self) -> None:
        self._edges: list[int] = []  # start, end, start, end, ...

    def add(self, runs: Runs) -> None:
        """Take these addresses in."""
        if self._gap(runs[0][0], runs[-1][1]) is None:
            return
        for start, end in runs:
            low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
            self._edges[low:high] = [start] * (low % 2 == 0) + [end] * (high % 2 == 0)

    def discard(self, runs: Runs) -> None:
        """Leave these addresses out."""
        if not self.touches(runs[0][0], runs[-1][1]):
            return
        for start, end in runs:
            low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
            self._edges[low:high] = [start] * (low % 2) + [end] * (high % 2)

    def runs(self) -> Runs:
        """All of its addresses."""
        return list(zip(self._edges[::2], self._edges[1::2], strict=True))

    def first_missing(self, runs: Runs) -> int | None:
        """The lowest of these addresses that it lacks, if there is one."""
        if self._gap(runs[0][0], runs[-1][1]) is None:
            return None
        return next((gap for run in runs if (gap := self._gap(*run)) is not None), None)

    def _gap(self, start: int, end: int) -> int | None:
        at = bisect_right(self._edges, start)
        if at % 2 == 0:
            return start
        return self._edges[at] if self._edges[at] < end else None

    def touches(self, start: int, end: int) -> bool:
        """Whether it has any address of a range."""
        at = bisect_right(self._edges, start)
        return at % 2 == 1 or (at < len(self._edges) and self._edges[at] < end)

"""Sets of addresses as sorted ranges ("runs"), so that no check has to visit single bytes."""

from bisect import bisect_left, bisect_right

import numpy as np
from numpy.typing import NDArray

Runs = list[tuple[int, int]]
"""Half-open ranges (start, end) in ascending order, none touching the next."""
_OUTSIDE, _INSIDE = 0, 1
"""An address is inside a `RunSet` if an odd number of the set's edges come before it."""


def runs_of(starts: NDArray[np.int64], size_bytes: int) -> Runs:
    """Merge equally sized pieces into runs. The pieces may overlap and come in any order."""
    ordered = np.sort(starts)
    breaks = np.flatnonzero(np.diff(ordered) > size_bytes)
    firsts = [int(ordered[0]), *ordered[breaks + 1].tolist()]
    ends = [*(ordered[breaks] + size_bytes).tolist(), int(ordered[-1]) + size_bytes]
    return list(zip(firsts, ends, strict=True))


def first_shared(left: Runs, right: Runs) -> int | None:
    """The lowest address that is in both lists of runs, or None."""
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
    """A mutable set of addresses."""

    def __init__(self) -> None:
        self._edges: list[int] = []  # start, end, start, end, ...

    def add(self, runs: Runs) -> None:
        """Add these addresses to the set."""
        if self._gap(runs[0][0], runs[-1][1]) is None:
            return
        for start, end in runs:
            self._set(start, end, _OUTSIDE)

    def discard(self, runs: Runs) -> None:
        """Remove these addresses from the set."""
        if not self.touches(runs[0][0], runs[-1][1]):
            return
        for start, end in runs:
            self._set(start, end, _INSIDE)

    def _set(self, start: int, end: int, replaced: int) -> None:
        """Remove the edges within a range, and add one at each end that lies on this side."""
        low, high = bisect_left(self._edges, start), bisect_right(self._edges, end)
        edges = [start] if low % 2 == replaced else []
        if high % 2 == replaced:
            edges.append(end)
        self._edges[low:high] = edges

    def runs(self) -> Runs:
        """The set's addresses as runs."""
        return list(zip(self._edges[::2], self._edges[1::2], strict=True))

    def first_missing(self, runs: Runs) -> int | None:
        """The lowest of these addresses that is not in the set, or None."""
        if self._gap(runs[0][0], runs[-1][1]) is None:
            return None
        return next((gap for run in runs if (gap := self._gap(*run)) is not None), None)

    def _gap(self, start: int, end: int) -> int | None:
        """The lowest address from `start` up to `end` that is not in the set, or None."""
        at = bisect_right(self._edges, start)
        if at % 2 == 0:
            return start
        return self._edges[at] if self._edges[at] < end else None

    def touches(self, start: int, end: int) -> bool:
        """Whether the set has any address from `start` up to `end`."""
        at = bisect_right(self._edges, start)
        return at % 2 == 1 or (at < len(self._edges) and self._edges[at] < end)

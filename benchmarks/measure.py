"""Time two things side by side, so that a busy machine slows both alike."""

import os
import subprocess
import sys
import timeit
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    """The best time of several, and the peak memory."""

    seconds: float
    peak_bytes: int | None


class Row(NamedTuple):
    """One comparison. `met` is None if it has no target."""

    work: str
    ours: Cost
    peer_name: str = ""
    peer: Cost | None = None
    target: str = ""
    met: bool | None = None


class NotMeasuredError(Exception):
    """A row needs something that is not here."""


Work = Callable[[Path | None], Iterable[Row]]
"""Measures one kind of work, given the folder of the pinned headers if there is one."""


def in_fresh_process(work: Work, headers: Path | None) -> tuple[list[Row], list[str]]:
    """The rows, and what could not be measured. No earlier row has warmed a cache for these."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_measure, work, headers).result()


def _measure(work: Work, headers: Path | None) -> tuple[list[Row], list[str]]:
    rows: list[Row] = []
    try:
        rows.extend(work(headers))
    except NotMeasuredError as error:
        return rows, [f"not measured: {error}"]
    return rows, []


def against(work: str, ours: Cost, peer_name: str, peer: Cost, times: float | None = None) -> Row:
    """A row whose target, if any, is to be this many times as fast as the peer."""
    if times is None:
        return Row(work, ours, peer_name, peer)
    return Row(work, ours, peer_name, peer, f"{times:g}x", peer.seconds >= times * ours.seconds)


def within(work: str, ours: Cost, seconds: float) -> Row:
    """A row whose target is a time."""
    return Row(work, ours, target=f"{seconds:g} s", met=ours.seconds < seconds)


def side_by_side(*calls: Callable[[], object], rounds: int = 15, number: int = 1) -> list[Cost]:
    """The cost of each call, taking turns. Memory is what Python and NumPy allocate in one call."""
    times = [[timeit.timeit(call, number=number) for call in calls] for _ in range(rounds)]
    best = [min(column) / number for column in zip(*times, strict=True)]
    return [Cost(seconds, _peak_bytes(call)) for seconds, call in zip(best, calls, strict=True)]


def _peak_bytes(call: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# A child starts with its parent's peak resident size, so a small process stands in between.
_LAUNCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


def command(
    arguments: Sequence[object], *, rounds: int = 5, environment: Mapping[str, str] = {}
) -> Cost:
    """A whole `tilewire` command, which must succeed. Memory is its peak resident size."""
    line = [sys.executable, "-m", "tilewire", *map(str, arguments)]
    costs = []
    for _ in range(rounds):
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, *line]
        seconds, peak, code = subprocess.check_output(
            launcher, env={**os.environ, **environment}
        ).split()
        if int(code):
            raise RuntimeError(f"{' '.join(line)} exited {int(code)}")
        costs.append(Cost(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)))
    return min(costs)

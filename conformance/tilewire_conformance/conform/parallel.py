"""Running jobs on several cores, and sharing them among several machines."""

import multiprocessing
import os
import re
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from multiprocessing.connection import wait
from typing import Any, NamedTuple, TypeVar

from tilewire.errors import InputError, TilewireError

J = TypeVar("J")
R = TypeVar("R")

_THREAD_LIMITS = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_POLL_SECONDS = 1.0


class Shard(NamedTuple):
    """Part `number` of `total`, counted from 1."""

    number: int = 1
    total: int = 1

    @staticmethod
    def parse(text: str) -> "Shard":
        """The shard that is written `I/N`."""
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"expected I/N with I from 1 to N, such as 2/4; got {text!r}")
        return Shard(int(match[1]), int(match[2]))

    def take(self, jobs: Sequence[J]) -> list[J]:
        """This shard's jobs. Each job belongs to exactly one shard."""
        return list(jobs[self.number - 1 :: self.total])

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


class Lost(NamedTuple):
    """Stands for the result of a job that raised, or whose process died."""

    cause: str


def available_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_jobs(
    function: Callable[[J], R], jobs: Sequence[J], *, workers: int
) -> Iterator[tuple[int, R | Lost]]:
    """Yield each job's index and result as it ends. Jobs start in order.

    One worker means this process. With more, `function`, the jobs and the results must pickle.
    What a job prints goes to stderr. Closing the iterator stops the workers.
    """
    if workers <= 1:
        for index, job in enumerate(jobs):
            yield index, _attempt(function, job)
        return
    waiting = deque(enumerate(jobs))
    busy: dict[_Worker, int] = {}
    idle: list[_Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                worker = idle.pop() if idle else _Worker(function)
                busy[worker], job = waiting.popleft()
                worker.send(job)
            # A child of a dead worker may hold its pipe open, so the pipe alone cannot be trusted.
            wait([worker.pipe for worker in busy], _POLL_SECONDS)
            for worker in [worker for worker in busy if worker.has_ended_job()]:
                index, result = busy.pop(worker), worker.receive()
                if not worker.pipe.closed:
                    idle.append(worker)
                yield index, result
    finally:
        for worker in (*busy, *idle):
            worker.stop(at_once=worker in busy)


class _Worker:
    """One process with one job at a time, so that its death is charged to exactly that job."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        # Not forked: neither BLAS nor the solver survives that reliably.
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(function, far_end), daemon=True)
        with _one_thread_each():
            self.process.start()
        far_end.close()

    def send(self, job: object) -> None:
        with suppress(OSError):  # it is dead already, which `receive` reports
            self.pipe.send(job)

    def has_ended_job(self) -> bool:
        return self.pipe.poll() or not self.process.is_alive()

    def receive(self) -> Any:
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return self.pipe.recv()
        self.stop()
        code = self.process.exitcode or 0
        how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
        return Lost(f"its worker process died with {how}")

    def stop(self, *, at_once: bool = False) -> None:
        """Give the worker time to remove its temporary files and exit, then kill it."""
        self.pipe.close()
        if at_once:
            self.process.terminate()
        self.process.join(_POLL_SECONDS)
        self.process.kill()
        self.process.join()


def _serve(function: Callable[[Any], Any], pipe: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt stops
    # Not SystemExit, which would count as one job's failure, and which Hypothesis would shrink.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.dup2(2, 1)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            pipe.send(_attempt(function, pipe.recv()))


def _attempt(function: Callable[[J], R], job: J) -> R | Lost:
    try:
        with redirect_stdout(sys.stderr):
            return function(job)
    except TilewireError as error:
        return Lost(str(error))
    except (Exception, SystemExit) as error:
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Lost(f"{frame.filename}:{frame.lineno}: {type(error).__name__}: {error}")


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """Limit workers started in this context to one BLAS thread. BLAS reads that only on loading."""
    before = {name: os.environ[name] for name in _THREAD_LIMITS if name in os.environ}
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    try:
        yield
    finally:
        for name in _THREAD_LIMITS:
            del os.environ[name]
        os.environ.update(before)

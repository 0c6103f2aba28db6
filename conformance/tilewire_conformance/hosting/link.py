"""Starts another program, talks to it over a socket with deadlines, and kills it afterwards."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path

from tilewire.errors import CannotCheckError
from tilewire_conformance.hosting.wire import SOCKET_VARIABLE

_DEADLINE_CHECK_SECONDS = 0.05
_REAPER = Path(__file__).with_name("reaper.py")


class PeerGoneError(Exception):
    """The other program exited or closed the socket, `received_bytes` into a message."""

    def __init__(self, received_bytes: int = 0):
        self.received_bytes = received_bytes


class PeerSocket:
    """One end of the socket. A transfer that outlasts the `deadline` raises `TimeoutError`."""

    def __init__(self, connection: socket.socket, process: "subprocess.Popen[bytes] | None" = None):
        self._socket, self._process = connection, process
        self.deadline = inf
        connection.settimeout(_DEADLINE_CHECK_SECONDS)

    def allow(self, seconds: float) -> None:
        """Set the deadline to this many seconds from now."""
        self.deadline = time.monotonic() + seconds

    def receive(self, size_bytes: int) -> bytearray:
        """Receive exactly this many bytes."""
        data, done = bytearray(size_bytes), 0
        while done < size_bytes:
            # Something that the program started may hold the socket open after its exit.
            had_exited = self._check_deadline()
            try:
                received = self._socket.recv_into(memoryview(data)[done:])
            except TimeoutError:
                if not had_exited:
                    continue
                received = 0
            except ConnectionError:
                received = 0
            if not received:
                raise PeerGoneError(done)
            done += received
        return data

    def send(self, *parts: bytes | memoryview) -> None:
        """Send all of these bytes."""
        for part in parts:
            unsent = memoryview(part)
            while unsent:
                had_exited = self._check_deadline()
                try:
                    unsent = unsent[self._socket.send(unsent) :]
                except TimeoutError:
                    if had_exited:
                        raise PeerGoneError from None
                except ConnectionError:
                    raise PeerGoneError from None

    def hang_up(self, seconds: float) -> int | None:
        """Close the socket, and give the program's exit status if it ends within this time."""
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(max(seconds, 0)) if self._process else None
        return None

    def _check_deadline(self) -> bool:
        """Raise if time is up, and otherwise say whether the program has exited."""
        if time.monotonic() > self.deadline:
            raise TimeoutError
        return self._process is not None and self._process.poll() is not None


@contextmanager
def started(command: Sequence[str], *, stdout: int | None = None) -> Iterator[PeerSocket]:
    """Run a command that inherits one end of a socket pair. On exit, kill all its processes.

    It runs under reaper.py, which does the killing when the second pair, the lifeline, closes.
    """
    ours, theirs = socket.socketpair()
    lifeline, reapers_end = socket.socketpair()
    with ours, lifeline:
        with theirs, reapers_end:
            passed_fds = reapers_end.fileno(), theirs.fileno()
            process = subprocess.Popen(
                [sys.executable, "-IS", _REAPER, *map(str, passed_fds), *command],
                stdout=stdout,
                env={**os.environ, SOCKET_VARIABLE: str(theirs.fileno())},
                pass_fds=passed_fds,
                start_new_session=True,
            )
        try:
            if (error := lifeline.recv(1)) != b"\0":
                cause = os.strerror(error[0]) if error else "its parent process did not start"
                raise CannotCheckError(f"cannot run {command[0]}: {cause}")
            yield PeerSocket(ours, process)
        finally:
            lifeline.close()
            process.wait()


@contextmanager
def inherited() -> Iterator[PeerSocket]:
    """Open the socket that this process inherited, whose number is in `TILEWIRE_FD`."""
    try:
        connection = socket.socket(fileno=int(os.environ.get(SOCKET_VARIABLE, "")))
    except (OSError, ValueError, OverflowError):
        raise CannotCheckError(
            f"{SOCKET_VARIABLE} names no socket: start this with `tilewire replay --device`"
        ) from None
    with connection:
        yield PeerSocket(connection)


def describe_exit(status: int) -> str:
    """How a process ended, such as "exited with status 3"."""
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"

"""A testee that is another process. Every exchange has a timeout, and no process is left."""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tilewire.errors import CannotCheckError
from tilewire_conformance.testees import wire
from tilewire_conformance.testees.base import Testee
from tilewire_conformance.testees.wire import BreakdownError

TIMEOUT_SECONDS = 10.0
_LEAST_START_SECONDS = 5.0
_GOODBYE_SECONDS = 2.0
_POLL_SECONDS = 0.1
_KEPT_STDERR_BYTES = 2000


class ProcessTestee(Testee):
    """Runs a command, and runs it again after each breakdown."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        *,
        timeout_seconds: float = TIMEOUT_SECONDS,
        notes: tuple[str, ...] = (),
        typed_families: Collection[str] = (),
    ):
        super().__init__(name, notes)
        self.command, self.timeout_seconds = list(command), timeout_seconds
        self._child: _TesteeProcess | None = None
        self._typed_families = frozenset(typed_families)
        """The families whose requests need version 2 of the protocol."""
        self._version = 1

    def ask(self, kind: str, family: str, request: Mapping[str, Any]) -> wire.Reply:
        if family in self._typed_families:
            self._started()
            if self._version < 2:
                return wire.Reply({}, "this family needs version 2 of the testee protocol")
        return super().ask(kind, family, request)

    def exchange(self, request: str) -> str:
        return self._started().exchange(request, self.timeout_seconds)

    def _started(self) -> "_TesteeProcess":
        if self._child is None:
            self._child = _TesteeProcess(self.command)
            try:
                self._greet(self._child)
            except BaseException:
                self.stop()
                raise
        return self._child

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()

    def close(self) -> None:
        try:
            if self._child:  # time to write a coverage file, say
                self._child.wait_for_exit(_GOODBYE_SECONDS)
        finally:
            self.stop()

    def _greet(self, child: "_TesteeProcess") -> None:
        greeting = wire.line(
            0, "hello", "tilewire", values={"version": 2 if self._typed_families else 1}
        )
        seconds = max(self.timeout_seconds, _LEAST_START_SECONDS)
        try:
            answer = wire.parse_answer(child.exchange(greeting, seconds), 0)
        except BreakdownError as error:
            cause = f"at the greeting '{greeting}': {error}"
            raise BreakdownError(cause, hung=error.hung, at_start=True) from None
        version = answer.values.get("version", "1")
        if version not in map(str, wire.VERSIONS):
            raise CannotCheckError(
                f"{self.name} speaks version {wire.shown(version)} of the testee protocol, "
                "and this tilewire speaks versions 1 and 2"
            )
        self._version = int(version)


class _TesteeProcess:
    """One run of a testee's command, with non-blocking pipes to its three streams."""

    def __init__(self, command: list[str]):
        pipe = subprocess.PIPE
        try:
            # A session of its own lets one signal reach whatever it starts.
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
            )
        except OSError as error:
            raise CannotCheckError(f"cannot run {command[0]}: {error.strerror}") from error
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self._stderr = self._process.stderr
        self._selector = selectors.DefaultSelector()
        for stream in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(stream.fileno(), False)
        for stream in (self._stdout, self._stderr):
            self._selector.register(stream, selectors.EVENT_READ)
        self._unsent = memoryview(b"")
        self._received, self._stderr_tail = bytearray(), b""
        self._has_line = self._ended = False

    def exchange(self, request: str, seconds: float) -> str:
        deadline, limit = time.monotonic() + seconds, wire.longest_answer_bytes(request)
        self._unsent, self._stderr_tail = memoryview(f"{request}\n".encode()), b""
        self._selector.register(self._stdin, selectors.EVENT_WRITE)
        while not self._has_line:
            # Something that it started may hold stdout open after its exit.
            exited = self._process.poll() is not None
            if self._ended or (not self._pump(0 if exited else _POLL_SECONDS) and exited):
                raise BreakdownError(self._ending() + self._last_output())
            if len(self._received) > limit:
                cause = f"garbage on stdout: over {limit:,} bytes, or a line without end"
                raise BreakdownError(cause + self._last_output())
            if not self._has_line and time.monotonic() > deadline:
                cause = f"no answer within {seconds:g} s (is stdout flushed after each line?)"
                raise BreakdownError(cause + self._last_output(), hung=True)
        text = self._received.decode(errors="replace").removeprefix("\ufeff")
        self._received, self._has_line = bytearray(), False
        if text.count("\n") > 1 or not text.endswith("\n") or self._unsent:
            cause = "one request takes one line, once it has been read; log to stderr"
            raise BreakdownError(f"garbage on stdout: {wire.shown(text)}; {cause}")
        return text.rstrip()

    def wait_for_exit(self, seconds: float) -> None:
        self._stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._received.clear()  # the error that reports a flood keeps this object alive
        for resource in (self._selector, self._stdin, self._stdout, self._stderr):
            resource.close()

    def _pump(self, seconds: float) -> bool:
        """Wait up to `seconds` for a pipe to be ready, and transfer bytes. False if none was."""
        ready = self._selector.select(seconds)
        for key, _ in ready:
            if key.fileobj is self._stdin:
                self._send()
                continue
            data = os.read(key.fd, 1 << 16)
            if not data:
                self._selector.unregister(key.fileobj)
                self._ended |= key.fileobj is self._stdout
            elif key.fileobj is self._stdout:
                self._received += data
                self._has_line |= b"\n" in data
            else:
                self._stderr_tail = (self._stderr_tail + data)[-_KEPT_STDERR_BYTES:]
        return bool(ready)

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin.fileno(), self._unsent) :]
        except BrokenPipeError:  # its exit, which follows, says more
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._selector.unregister(self._stdin)

    def _ending(self) -> str:
        """Say how the process ended, for a request that it did not answer."""
        try:
            status = self._process.wait(_GOODBYE_SECONDS)
        except subprocess.TimeoutExpired:
            return "it closed stdout before it answered"
        self._pump(0)
        if status >= 0:
            return f"it exited with status {status} before it answered"
        return f"it was killed by signal {-status} ({signal.strsignal(-status)}) before it answered"

    def _last_output(self) -> str:
        """The unfinished line on stdout and the last lines on stderr, for an error message."""
        partial = self._received[:100].decode(errors="backslashreplace")
        stderr_lines = self._stderr_tail.decode(errors="backslashreplace").strip().splitlines()
        return "".join(
            [
                f"; stdout has {wire.shown(partial)}" if partial else "",
                *(f"\n    stderr: {line[:300]}" for line in stderr_lines[-12:]),
            ]
        )

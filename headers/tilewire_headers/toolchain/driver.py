"""Find a compiler and run it under limits. Every compiler that tilewire starts is started here."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError

OUTPUT_MIB = 16


class NoCompilerError(CannotCheckError):
    """No compiler on this machine serves the language or target that was asked for."""


class Limits(NamedTuple):
    """What one run of a program may use."""

    cpu_seconds: int
    wall_seconds: int
    memory_mib: int

    def __str__(self) -> str:
        seconds, _, memory = self
        return f"{seconds} s of CPU, {memory} MiB of memory or {OUTPUT_MIB} MiB of output"


HEADER_LIMITS = Limits(10, 60, 1024)
BUILD_LIMITS = Limits(900, 900, 8192)


class Exit(NamedTuple):
    """How a program ended. A signal gives a negative status."""

    status: int
    messages: str

    def errors(self) -> list[str]:
        """The lines of the messages that explain a failure. There is at least one."""
        lines = self.messages.strip().splitlines() or [f"exit status {self.status}"]
        errors = [line for line in lines if "error" in line or "undefined" in line]
        return [line.strip()[:400] for line in errors or lines]


def find_compiler(variable: str, default: str, given: str | None = None) -> list[str]:
    """Split the command line `given`, else the one in the environment variable, else `default`."""
    line = given or os.environ.get(variable, "").strip() or default
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"cannot split the compiler command {line!r}: {error}") from error
    if not words or shutil.which(words[0]) is None:
        language = {"CC": "C", "CXX": "C++", "RUSTC": "Rust"}[variable]
        raise NoCompilerError(
            f"no {language} compiler: {line!r} was not found; install one, or set {variable}"
        )
    return words


def build(command: Sequence[str | Path], subject: str) -> None:
    """Run one step of a build. If it fails, raise an error that names `subject`."""
    ended = run_limited(command, BUILD_LIMITS)
    if ended.status:
        raise CannotCheckError("\n  ".join([f"{subject} did not build:", *ended.errors()[:5]]))


def run_limited(
    command: Sequence[str | Path], limits: Limits = HEADER_LIMITS, *, output: Path | None = None
) -> Exit:
    """Run a program under `limits`, with its standard output going to the file `output`."""
    # A shell sets the limits, since doing so between fork and exec is unsafe with threads.
    flags = ["-c 0", f"-t {limits.cpu_seconds}", f"-d {limits.memory_mib << 10}"]
    if output:
        flags.append(f"-f {OUTPUT_MIB << 11}")
    script = "".join(f"ulimit {flag} 2>/dev/null; " for flag in flags) + 'exec "$@"'
    with (
        (output or Path(os.devnull)).open("wb") as sink,
        subprocess.Popen(
            ["/bin/sh", "-c", script, "sh", *command],
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=subprocess.PIPE,
            env={**os.environ, "LC_ALL": "C"},
            start_new_session=True,
        ) as process,
    ):
        try:
            _, messages = process.communicate(timeout=limits.wall_seconds)
        except subprocess.TimeoutExpired:
            return Exit(-signal.SIGKILL, f"no answer within {limits.wall_seconds} s")
        finally:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    return Exit(process.returncode, messages.decode(errors="replace"))

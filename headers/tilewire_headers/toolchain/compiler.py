"""Running the user's C compiler, within limits that a runaway header meets quickly."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError

CPU_SECONDS = 10
WALL_SECONDS = 60
MEMORY_MIB = 1024
OUTPUT_MIB = 16

_LIMITS = (
    f"{CPU_SECONDS} s of CPU, {MEMORY_MIB} MiB of memory or {OUTPUT_MIB} MiB of preprocessed text"
)
_EXHAUSTED = re.compile(
    r"out of memory|memory exhausted|size limit exceeded|time limit exceeded|Killed signal"
    r"|bad_alloc|File too large"
)
_DEFINE = re.compile(r"[A-Za-z_]\w*(\([^\n]*\))?(=[^\n]*)?")


class Options(NamedTuple):
    """How a header is compiled: one build configuration."""

    include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    """Each is `NAME` or `NAME=VALUE`, as after `-D`."""
    flags: tuple[str, ...] = ()
    """Any other compiler arguments, such as `-m32`."""
    compiler: str | None = None
    """A command line; by default `$CC`, else `cc`."""

    def plus(self, more: "Options") -> "Options":
        """These options and then `more`, whose definitions replace any of the same name."""
        replaced = {define.partition("=")[0] for define in more.defines}
        kept = tuple(d for d in self.defines if d.partition("=")[0] not in replaced)
        return Options(
            self.include_dirs + more.include_dirs,
            kept + more.defines,
            self.flags + more.flags,
            more.compiler or self.compiler,
        )

    def command(self) -> list[str]:
        """The compiler and its flags."""
        line = self.compiler or os.environ.get("CC", "").strip() or "cc"
        try:
            words = shlex.split(line)
        except ValueError as error:
            raise InputError(f"cannot split the compiler command {line!r}: {error}") from error
        if not words or shutil.which(words[0]) is None:
            raise CannotCheckError(
                f"no C compiler: {line!r} was not found; install gcc or clang, or set CC"
            )
        return [*words, *self.flags]

    def preprocessor_arguments(self) -> list[str]:
        """The `-I` and `-D` arguments."""
        for define in self.defines:
            if not _DEFINE.fullmatch(define):
                raise InputError(f"-D {define!r}: expected NAME or NAME=VALUE")
        return [f"-I{folder}" for folder in self.include_dirs] + [f"-D{d}" for d in self.defines]


class Outcome(NamedTuple):
    """How a program ended."""

    status: int
    messages: str

    def first_error(self) -> str:
        """The line of the messages that says most about a failure."""
        lines = self.messages.strip().splitlines() or [f"exit status {self.status}"]
        telling = (line for line in lines if "error" in line or "undefined" in line)
        return next(telling, lines[0]).strip()[:400]


def run_compiler(
    options: Options, arguments: Sequence[str], *, subject: str, output: Path | None = None
) -> Outcome:
    """Run the compiler. Meeting a limit raises an error that names `subject`."""
    command = [*options.command(), *arguments]
    outcome = run_limited(command, output=output)
    errors = [line for line in outcome.messages.splitlines() if not re.match(r" *\d* \|", line)]
    if outcome.status and (outcome.status < 0 or _EXHAUSTED.search("\n".join(errors))):
        raise CannotCheckError(
            f"{subject}: {Path(command[0]).name} met a limit ({_LIMITS}); "
            "look for a macro or an include that multiplies itself"
        )
    return outcome


def run_limited(command: Sequence[str], *, output: Path | None = None) -> Outcome:
    """Run a program under the limits, its stdout to `output`. A signal gives a negative status."""
    # A shell sets the limits, since doing so between fork and exec is unsafe with threads.
    limits = ["-c 0", f"-t {CPU_SECONDS}", f"-d {MEMORY_MIB << 10}"]
    if output:
        limits.append(f"-f {OUTPUT_MIB << 11}")
    script = "".join(f"ulimit {limit} 2>/dev/null; " for limit in limits) + 'exec "$@"'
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
            _, messages = process.communicate(timeout=WALL_SECONDS)
        except subprocess.TimeoutExpired:
            return Outcome(-signal.SIGKILL, f"no answer within {WALL_SECONDS} s")
        finally:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    return Outcome(process.returncode, messages.decode(errors="replace"))

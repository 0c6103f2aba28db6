"""The `tilewire` command: finds subcommands by entry point and imports only the one that runs."""

import atexit
import errno
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points

import click

from tilewire.cli.output import plain
from tilewire.errors import TilewireError, unknown_name

_GROUP = "tilewire.commands"
_CLOSED_PIPE = 141
"""The status that a shell gives a program which SIGPIPE ends."""
_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS)
_EXAMPLES = """\b
Examples:
  tilewire conform                 the main job, on recorded facts
  tilewire check include/          prove headers against the schemas
  tilewire decode gdnc dump.txt    explain a block

Exit status: 0 holds, 1 a finding, 2 bad input or could not check.
"""


class _ErrorExit(click.ClickException):
    exit_code = 2


_signals: list[int] = []
"""The signals that have asked this process to stop."""


def _interrupt(number: int, _frame: object) -> None:
    _signals.append(number)
    raise KeyboardInterrupt


def _first_signal() -> int:
    return _signals[0] if _signals else signal.SIGINT


def _interrupt_again(unraisable: "sys.UnraisableHookArgs") -> None:
    """Resend an interrupt that Python dropped because it arrived in a finalizer, such as Z3's."""
    if unraisable.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(unraisable)
        return
    from threading import Timer

    Timer(0.01, os.kill, [os.getpid(), _first_signal()]).start()


@contextmanager
def _exit_statuses() -> Iterator[None]:
    """Keep status 1 for findings. Python and Click would give it to crashes and closed pipes."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, click.Abort):
        raise
    except (Exception, KeyboardInterrupt) as error:
        # A library may turn the interrupt into an error of its own, as ctypes does.
        if _signals or isinstance(error, KeyboardInterrupt):
            raise click.exceptions.Exit(128 + _first_signal()) from None
        if isinstance(error, BrokenPipeError):
            raise click.exceptions.Exit(_CLOSED_PIPE) from None
        if isinstance(error, TilewireError):
            raise _ErrorExit(plain(str(error))) from error
        if isinstance(error, OSError) and error.errno in _OUT_OF_ROOM:
            place = plain(str(error.filename or "the output or a temporary file"))
            raise _ErrorExit(f"cannot write {place}: {error.strerror}") from error
        if os.environ.get("TILEWIRE_TRACEBACK"):
            raise
        raise _ErrorExit(
            f"internal error, so nothing was established: {plain(repr(error))}\n"
            "Set TILEWIRE_TRACEBACK=1 to see where, and please report it."
        ) from error


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(entry_points(group=_GROUP).names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for entry in entry_points(group=_GROUP, name=cmd_name):
            command: click.Command = entry.load()
            return command
        if ctx.resilient_parsing:
            return None
        raise unknown_name("command", cmd_name, self.list_commands(ctx))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_statuses():  # --help runs here, and imports every command
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _exit_statuses():
            return super().invoke(ctx)


@click.group(
    cls=_Commands, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="tilewire", prog_name="tilewire", message="%(prog)s %(version)s")
def cli() -> None:
    """Check, encode, decode and execute a host-to-accelerator wire protocol."""


def main() -> None:
    """Run the command line."""
    # Leave by an exception, so that testees are stopped and half-written files are removed.
    for name in {"SIGINT", "SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
        if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.Signals[name], _interrupt)
    sys.unraisablehook = _interrupt_again
    # Much of a short command is imports, whose objects the collector would scan again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        cli(sys.argv[1:], prog_name="tilewire", color=False if os.environ.get("NO_COLOR") else None)
    except OSError as error:  # stderr is closed or full too, so the cause cannot be shown
        sys.exit(_CLOSED_PIPE if isinstance(error, BrokenPipeError) else 2)
    finally:
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Discard output that cannot be flushed, or Python would retry on exit and return 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

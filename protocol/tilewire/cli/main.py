"""The `tilewire` command: finds subcommands by entry point and imports only the one that runs."""

import atexit
import gc
import os
import signal
import sys
from importlib.metadata import entry_points

import click

from tilewire.cli.output import plain
from tilewire.errors import TilewireError, unknown_name

_GROUP = "tilewire.commands"
_EXAMPLES = """\b
Examples:
  tilewire conform                 the main job, on recorded facts
  tilewire check include/          prove headers against the schemas
  tilewire decode gdnc dump.txt    explain a block

Exit status: 0 holds, 1 a finding, 2 bad input or could not check.
"""


class _Failure(click.ClickException):
    exit_code = 2


class _Signalled(BaseException):
    """Not a SystemExit, which code that runs users' schemas and models reports and survives."""


def _leave(number: int, _frame: object) -> None:
    raise _Signalled(128 + number)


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

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except TilewireError as error:
            raise _Failure(plain(str(error))) from error
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            ctx.exit(130)
        except Exception as error:
            # Python's own status for a crash is 1, which a CI job would read as a finding.
            if os.environ.get("TILEWIRE_TRACEBACK"):
                raise
            raise _Failure(
                f"internal error, so nothing was established: {plain(repr(error))}\n"
                "Set TILEWIRE_TRACEBACK=1 to see where, and please report it."
            ) from error


@click.group(
    cls=_Commands, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="tilewire", prog_name="tilewire", message="%(prog)s %(version)s")
def cli() -> None:
    """Check, encode, decode and execute a host-to-accelerator wire protocol."""


def main() -> None:
    """Run the command line."""
    # Leave by an exception, so that testees are stopped and half-written files are removed.
    for name in {"SIGTERM", "SIGHUP"} & set(signal.Signals.__members__):
        signal.signal(signal.Signals[name], _leave)
    # Much of a short command is imports, whose objects the collector would scan again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        cli(sys.argv[1:], prog_name="tilewire", color=False if os.environ.get("NO_COLOR") else None)
    except _Signalled as signalled:
        sys.exit(signalled.args[0])

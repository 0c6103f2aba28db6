"""Options that the conformance commands share."""

from collections.abc import Sequence

import click

from tilewire.cli.options import complete_family
from tilewire.errors import InputError
from tilewire_conformance.conform.parallel import Shard, available_cores


def _shard(_context: click.Context, _parameter: click.Parameter, text: str) -> Shard:
    try:
        return Shard.parse(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from error


def not_empty(_context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    """Refuse an empty value, as an unset shell variable gives, which would pass for no option."""
    if text is not None and not text.strip():
        raise InputError(f"{parameter.opts[0]} is empty; give a value")
    return text


def _seconds(_context: click.Context, parameter: click.Parameter, seconds: float) -> float:
    if seconds != seconds:  # no range excludes NaN
        raise InputError(f"{parameter.opts[0]} must be a number")
    return seconds


def refuse_idle_includes(headers: str | None, include_dirs: Sequence[str]) -> None:
    """Refuse `-I` without `--headers`, whose user would think that real headers were checked."""
    if include_dirs and headers is None:
        raise InputError("-I has no effect without --headers")


family_option = click.option(
    "--family",
    "families",
    metavar="NAME",
    multiple=True,
    shell_complete=complete_family,
    help="Only this family. May be repeated.",
)
timeout_option = click.option(
    "--timeout",
    "timeout_seconds",
    type=click.FloatRange(0, 86400, min_open=True),
    callback=_seconds,
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="How long one answer of the testee may take.",
)
jobs_option = click.option(
    "-j",
    "--jobs",
    "workers",
    type=click.IntRange(1),
    default=available_cores,
    metavar="N",
    help="How many processes to use; 1 runs everything in this one.  [default: one for each core]",
)
shard_option = click.option(
    "--shard",
    default="1/1",
    callback=_shard,
    metavar="I/N",
    help="Run only part I of N. The N parts together are the whole.",
)
headers_option = click.option(
    "--headers",
    type=click.Path(readable=False),
    metavar="DIR",
    callback=not_empty,
    help="A folder with the real headers, at any depth.",
)
include_option = click.option(
    "-I", "include_dirs", metavar="DIR", multiple=True, help="Where the headers' includes are."
)

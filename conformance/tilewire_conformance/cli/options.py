"""Options that the conformance commands share."""

import click

from tilewire.errors import InputError
from tilewire_conformance.suite.parallel import Shard, available_cores


def _shard(_context: click.Context, _parameter: click.Parameter, text: str) -> Shard:
    try:
        return Shard.parse(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from error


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
    "--headers", metavar="DIR", help="A folder with the real headers, at any depth."
)
include_option = click.option(
    "-I", "include_dirs", metavar="DIR", multiple=True, help="Where the headers' includes are."
)

"""The options of `decode` that settle how a dump is read, and those it shares with `encode`."""

import click

from tilewire.cli.options import F

RADICES = {"hex": 16, "decimal": 10, "octal": 8}

descriptor_option = click.option(
    "--descriptor",
    metavar="WORDS",
    help="The descriptor's words that rules read, such as a2=20,a1=0. Those left out are 0.",
)
_READING = (
    click.option(
        "--input",
        "input_form",
        type=click.Choice(["binary", "text"]),
        help="What the file is, where its content leaves that in doubt.",
    ),
    click.option("--radix", type=click.Choice(list(RADICES)), help="Of the numbers with no 0x."),
    click.option(
        "--unit", type=click.Choice(["1", "2", "4", "8"]), help="The bytes that each number holds."
    ),
    click.option(
        "--byte-order",
        type=click.Choice(["little", "big"]),
        help="Whether the lowest byte is written first, as by xxd, or the highest, as in a number.",
    ),
    click.option(
        "--column",
        "columns",
        metavar="NAME",
        multiple=True,
        help="The column of a table that holds the words: a name, a number or a glob pattern. "
        "May be repeated.",
    ),
)


def reading_options(command: F) -> F:
    """`--input`, `--radix`, `--unit`, `--byte-order` and `--column`."""
    for option in reversed(_READING):
        command = option(command)
    return command

"""`tilewire tune`: choose a blocking."""

import click

from tilewire_conformance.cli import tune_gemm, tune_matmul

_EXAMPLES = """\b
Examples:
  tilewire tune matmul 64x4096x2048 --sync full    the block word that reads the fewest bytes
  tilewire tune gemm 64x64x64 -o tuned.json        the fastest float64 blocking on this machine
"""


@click.group(short_help="Choose a blocking for a matrix product.", epilog=_EXAMPLES)
def command() -> None:
    """Choose a blocking for a matrix product."""


command.add_command(tune_matmul.command, "matmul")
command.add_command(tune_gemm.command, "gemm")

"""`tilewire study`: how precise the gated delta rule is, and why."""

import click

from tilewire.cli.options import format_option
from tilewire.cli.output import print_claims, print_json, print_table
from tilewire.files import write_text
from tilewire.report import exit_code
from tilewire_conformance.precision import Precision

_EXAMPLES = """\b
Examples:
  tilewire study                         tables and claims
  tilewire study --plot study.svg        also draw the sweeps
  tilewire study --precision tensix --format json

Exit status: 0 every claim holds, 1 one does not, 2 bad input.
"""


@click.command(short_help="Measure the gated delta rule's rounding error.", epilog=_EXAMPLES)
@click.option(
    "--precision",
    type=click.Choice([str(precision) for precision in Precision]),
    default=str(Precision.TF32),
    show_default=True,
    help="The precision of the sweeps. The first table and the claims name their own.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write the sweeps as SVG. With -, the plot takes the report's place on stdout.",
)
@format_option()
def command(precision: str, plot: str | None, output_format: str) -> None:
    """Measure the delta rule's error against chunk length, decay and key correlation.

    An error is max |y - oracle| / max |oracle| over 103 positions of 2 heads with S = 128.
    """
    from tilewire_conformance.study.claims import measure_claims
    from tilewire_conformance.study.plot import svg
    from tilewire_conformance.study.results import precision_table, sweeps

    if plot == "-" and output_format == "json":
        raise click.UsageError("--plot - and --format json both need stdout")
    swept, claims = sweeps(Precision(precision)), measure_claims()
    if plot is not None:
        write_text(plot, svg(swept))
    if output_format == "json":
        print_json(
            {
                "precision": precision,
                "tables": [table.to_json() for table in (precision_table(), *swept)],
                "claims": [claim.to_json() for claim in claims],
            }
        )
    elif plot != "-":
        for table in (precision_table(), *swept):
            columns = ([f"{value:.1e}" for value in values] for values in table.series.values())
            click.echo(table.title)
            print_table((table.variable, *table.series), zip(table.labels(), *columns, strict=True))
            click.echo()
        print_claims(claims)
    click.get_current_context().exit(exit_code(claim.status for claim in claims))

"""`tilewire conform`: check the headers, vectors, oracles and seeded faults in one run."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tilewire.cli.options import (
    chosen_revision,
    format_option,
    schema_files,
    schema_option,
    settings_option,
)
from tilewire.cli.output import plain, print_claims, print_json, progress
from tilewire.errors import InputError
from tilewire.files import write_text
from tilewire.report import Status
from tilewire.settings import load_settings
from tilewire_conformance.cli.options import (
    family_option,
    headers_option,
    include_option,
    jobs_option,
    refuse_idle_includes,
    shard_option,
)
from tilewire_conformance.conform.parallel import Shard

if TYPE_CHECKING:
    from tilewire_conformance.conform.run import ConformReport

_EXAMPLES = """\b
Examples:
  tilewire conform                            on recorded facts
  tilewire conform --headers ~/Foundry        on the real headers
  tilewire conform --family gdnc -v           every claim of one family
  tilewire conform --report conform.html      a page to look at
  tilewire conform --shard 2/4 --format junit > part2.xml
"""


@click.command(short_help="Check headers, vectors, oracles and seeded faults.", epilog=_EXAMPLES)
@headers_option
@include_option
@family_option
@schema_option
@settings_option
@click.option("--strict", is_flag=True, help="Fail on hazards and other warnings too.")
@jobs_option
@shard_option
@click.option("-v", "--verbose", is_flag=True, help="List every claim and every hazard.")
@format_option("junit")
@click.option(
    "--report",
    type=click.Path(readable=False),
    metavar="FILE.html",
    help="Also write one self-contained page.",
)
def command(
    headers: str | None,
    include_dirs: tuple[str, ...],
    families: tuple[str, ...],
    schemas: tuple[str, ...],
    settings_path: str | None,
    strict: bool,
    workers: int,
    shard: Shard,
    verbose: bool,
    output_format: str,
    report: str | None,
) -> None:
    """Check everything: headers, vectors, descriptors against oracles, and seeded faults.

    Without --headers, facts recorded from the real headers stand in, and no compiler is needed.
    """
    from tilewire_conformance.conform.request import ConformRequest
    from tilewire_conformance.conform.run import conform
    from tilewire_headers.config import load_config
    from tilewire_headers.toolchain.compiler import Options

    refuse_idle_includes(headers, include_dirs)
    if report is not None and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {report}: give a file name that ends in .html")
    settings = load_settings(settings_path)
    config = load_config(settings, Options(include_dirs))
    schemas = schema_files(schemas, settings)
    revision = chosen_revision(settings, config.revision)
    request = ConformRequest(
        config=config._replace(strict=strict or config.strict, revision=revision),
        schemas=schemas,
        families=families,
        headers=None if headers is None else Path(headers),
        include_dirs=next(iter(config.configurations.values())).include_dirs,
        strict=strict,
        shard=shard,
    )
    with redirect_stdout(sys.stderr):  # a schema file may print as it loads
        outcome = conform(request, workers=workers, progress=partial(progress, "conform"))
    if output_format == "json":
        _print_json(outcome)
    elif output_format == "junit":
        from tilewire.cli.junit import junit_xml

        click.echo(junit_xml("tilewire conform", outcome.claims), nl=False)
    else:
        _print_text(outcome, verbose=verbose)
    if report is not None:
        from tilewire_conformance.conform.page import report_page

        write_text(report, report_page(outcome))
        click.echo(f"wrote {plain(report)}", err=True)
    raise click.exceptions.Exit(outcome.exit_code)


def _print_text(outcome: "ConformReport", *, verbose: bool) -> None:
    from tilewire_conformance.conform.summary import VERDICTS, caveats, short_rows, verdict

    rows = outcome.claims if verbose else short_rows(outcome)
    print_claims([row._replace(findings=()) for row in rows])
    for claim in outcome.claims:
        is_remark = verbose and claim.details and claim.area != "faults"
        if claim.status in (Status.FAILS, Status.UNCHECKED) or is_remark:
            click.secho(plain(f"\n{claim.area}: {claim.subject}: {claim.summary}"), bold=True)
            for detail in claim.details:
                click.echo("  " + plain(detail).replace("\n", "\n  "))
    click.echo("\n" + "\n".join(map(plain, caveats(outcome))))
    word = click.style(
        VERDICTS[outcome.exit_code], "red" if outcome.exit_code else "green", bold=True
    )
    click.echo(f"{word}: {verdict(outcome)}")


def _print_json(outcome: "ConformReport") -> None:
    from tilewire_conformance.conform.summary import caveats

    request = outcome.request
    print_json(
        {
            "exit_code": outcome.exit_code,
            "headers": None if request.headers is None else str(request.headers),
            "families": [family.name for family in request.chosen()],
            "shard": str(request.shard),
            "caveats": caveats(outcome),
            "claims": [claim.to_json() for claim in outcome.claims],
        }
    )

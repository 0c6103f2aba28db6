"""`tilewire vectors`: run, list and make the conformance vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from tilewire.cli.options import format_option, open_catalog, schema_option, settings_option
from tilewire.cli.output import plain, print_json, print_table, progress
from tilewire.settings import load_settings
from tilewire_conformance.cli.options import (
    family_option,
    headers_option,
    include_option,
    not_empty,
    refuse_idle_includes,
    timeout_option,
)
from tilewire_conformance.precision import Precision

if TYPE_CHECKING:
    from tilewire_conformance.vectors.report import Report

_EXAMPLES = """\b
Examples:
  tilewire vectors run --testee python
  tilewire vectors run --testee rv32 --headers foundry/
  tilewire vectors run --testee 'node examples/testee.js' --format junit > report.xml
  tilewire vectors run --testee ./host --select 'gdnc/verdict/*' --known-failures known.txt
  tilewire vectors list --select hazard
  tilewire vectors make --schema dma.py -o vectors/
"""
_FAILURES_SHOWN = 20

_files_argument = click.argument("files", metavar="[FILE]...", nargs=-1)
_select_option = click.option(
    "--select",
    "patterns",
    metavar="PATTERN",
    multiple=True,
    help="Only the cases with this kind or tag, or whose id matches this glob. May be repeated.",
)


@click.group(short_help="Test an implementation against conformance vectors.", epilog=_EXAMPLES)
def command() -> None:
    """Ask an implementation, in any language, whether it conforms."""


@command.command(short_help="Run vectors through a testee.", epilog=_EXAMPLES)
@_files_argument
@click.option(
    "--testee",
    default="python",
    show_default=True,
    metavar="NAME",
    help="python, c, cpp, rv32, rust, or a command that speaks the testee protocol.",
)
@headers_option
@include_option
@family_option
@_select_option
@click.option(
    "--known-failures",
    "known_path",
    metavar="FILE",
    help="Ids or globs that must fail, one a line.",
)
@click.option(
    "--require",
    "required",
    metavar="PATTERN",
    multiple=True,
    help="Cases that may not be declined, named as for --select.",
)
@click.option(
    "--precision",
    type=click.Choice(list(map(str, Precision))),
    help="Ask for executions at this precision, and hold the testee to its tolerance.",
)
@timeout_option
@click.option("--keep-going", is_flag=True, help="Go on however often the testee crashes or hangs.")
@format_option("junit")
@schema_option
@settings_option
def run(
    files: Sequence[str],
    testee: str,
    headers: str | None,
    include_dirs: Sequence[str],
    families: Sequence[str],
    patterns: Sequence[str],
    known_path: str | None,
    required: Sequence[str],
    precision: str | None,
    timeout_seconds: float,
    keep_going: bool,
    output_format: str,
    schemas: Sequence[str],
    settings_path: str | None,
) -> None:
    """Run vectors through a testee: those in each FILE or folder, or else the families' own.

    With no --family, it runs your own families if you have any, and else all.
    """
    from tilewire_conformance.vectors import open_testee, run_cases, selection
    from tilewire_conformance.vectors.report import Report
    from tilewire_conformance.vectors.runner import as_required, at_precision

    refuse_idle_includes(headers, include_dirs)
    catalog = open_catalog(schemas, load_settings(settings_path))
    cases = selection.load_suite(catalog, files=files, families=families)
    whole = not (files or families or catalog.own)
    known = selection.read_known_failures(known_path, cases, all_cases=whole) if known_path else {}
    cases = selection.matching(cases, patterns, "--select") if patterns else cases
    option = "among the selected cases, --require" if patterns else "--require"
    needed = {case.id for case in selection.matching(cases, required, option)}
    cases = at_precision(cases, precision) if precision else cases
    outcomes = []
    with (
        open_testee(
            testee,
            catalog=catalog,
            families=selection.families_of(catalog, cases),
            headers=headers,
            include_dirs=include_dirs,
            timeout_seconds=timeout_seconds,
        ) as opened,
        progress(testee, len(cases)) as advance,
    ):
        for outcome in run_cases(opened, cases, known=known, keep_going=keep_going):
            outcomes.append(as_required(outcome) if outcome.case.id in needed else outcome)
            advance(1)
    report = Report(testee, opened.notes, outcomes)
    if output_format == "text" and report.exit_code == 0:
        _warn_of_weak_pass(report, has_requirements=bool(required))
    _print(report, output_format)
    raise click.exceptions.Exit(report.exit_code)


def _warn_of_weak_pass(report: "Report", *, has_requirements: bool) -> None:
    """Say on stderr when exit status 0 shows less than its user may think."""
    from tilewire_conformance.vectors import VectorResult

    if click.get_current_context().get_parameter_source("testee") is ParameterSource.DEFAULT:
        click.echo("warning: with no --testee, only tilewire's own code is tested", err=True)
    elif report.having(VectorResult.DECLINED) and not has_requirements:
        click.echo("warning: a declined case fails only if --require names it", err=True)


def _print(report: "Report", output_format: str) -> None:
    from tilewire.cli.junit import junit_xml
    from tilewire_conformance.vectors import VectorResult
    from tilewire_conformance.vectors.report import failure_lines

    if output_format == "json":
        print_json(report.to_json())
        return
    if output_format == "junit":
        click.echo(junit_xml(f"tilewire vectors: {report.testee}", report.case_claims()), nl=False)
        return
    click.echo(plain("\n  ".join([f"testee: {report.testee}", *report.notes])) + "\n")
    heading, rows = report.table()
    print_table(heading, [list(map(plain, row)) for row in rows])
    failures = report.having(VectorResult.FAILED)
    for outcome in failures[:_FAILURES_SHOWN]:
        click.secho(f"\nFAILED {plain(outcome.case.id)}", fg="red")
        click.echo("\n".join(f"  {plain(line)}" for line in failure_lines(outcome)))
    if len(failures) > _FAILURES_SHOWN:
        click.echo(f"\n{len(failures) - _FAILURES_SHOWN} more failed; --format json lists them all")
    click.echo(plain("\n".join(["", *report.summary()])))


@command.command("list", short_help="List the vectors.", epilog=_EXAMPLES)
@_files_argument
@family_option
@_select_option
@format_option("requests")
@schema_option
@settings_option
def list_cases(
    files: Sequence[str],
    families: Sequence[str],
    patterns: Sequence[str],
    output_format: str,
    schemas: Sequence[str],
    settings_path: str | None,
) -> None:
    """List cases: as a table, as a vector file (json), or as the lines that a testee reads."""
    from tilewire_conformance.testees import wire
    from tilewire_conformance.vectors import save_vectors, selection

    catalog = open_catalog(schemas, load_settings(settings_path))
    cases = selection.load_suite(catalog, files=files, families=families)
    cases = selection.matching(cases, patterns, "--select") if patterns else cases
    if output_format == "json":
        save_vectors("-", cases)
    elif output_format == "requests":
        for number, case in enumerate(cases, 1):
            click.echo(wire.line(number, case.kind, case.family, values=case.request))
    else:
        rows = ((plain(c.id), c.source.evidence, plain(" ".join(c.tags))) for c in cases)
        print_table(("id", "evidence", "tags"), rows)


@command.command(short_help="Write vector files for some families.", epilog=_EXAMPLES)
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="DIR",
    callback=not_empty,
    help="The folder to write to.",
)
@headers_option
@include_option
@family_option
@schema_option
@settings_option
def make(
    output: str,
    headers: str | None,
    include_dirs: Sequence[str],
    families: Sequence[str],
    schemas: Sequence[str],
    settings_path: str | None,
) -> None:
    """Write vector files: for your own families if you have any, and else for all.

    With --headers, whatever the real headers can answer is recorded from them. It exits 1, and
    writes nothing, if they disagree with the schema.
    """
    from tilewire_conformance.vectors import save_vectors
    from tilewire_conformance.vectors.make import made_files

    refuse_idle_includes(headers, include_dirs)
    catalog = open_catalog(schemas, load_settings(settings_path))
    chosen = catalog.chosen(families)
    with progress("vectors", len(chosen)) as advance:
        files, disagreements = made_files(
            catalog, chosen, Path(output), headers, include_dirs, advance
        )
    if disagreements:
        click.echo(plain("\n".join(disagreements[:_FAILURES_SHOWN])))
        click.echo(f"the headers and the schemas disagree on {len(disagreements)} cases")
        raise click.exceptions.Exit(1)
    for path, cases in files.items():
        save_vectors(path, cases)
    count = sum(map(len, files.values()))
    click.echo(f"wrote {count} cases in {len(files)} file(s) to {plain(output)}", err=True)

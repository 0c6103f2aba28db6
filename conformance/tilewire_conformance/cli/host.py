"""`tilewire host`: run a user's own host program against the device model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.options import format_option, open_catalog, schema_option, settings_option
from tilewire.cli.output import plain, print_json
from tilewire.files import bundled, read_text, require_separate_files, write_text
from tilewire.settings import load_settings
from tilewire_conformance.cli.device_options import (
    budget_option,
    parse_budget,
    precision_option,
    report_stream,
)
from tilewire_conformance.cli.device_report import DeviceReport, seconds_option, trace_option

if TYPE_CHECKING:
    from tilewire_conformance.models import Models

_EXAMPLES = """\b
Examples:
  tilewire host --copy-client vendor/
  tilewire host -- ./my_host --layers 2
  tilewire host --runs 8 --no-trace --save-image last.twi -- ./my_host
  tilewire replay last.twi --device 'tilewire host --serve'
"""
_STDERR = 2


@click.command(
    short_help="Run your own host program against the device model.",
    epilog=_EXAMPLES,
    context_settings={"allow_interspersed_args": False},
)
@click.argument("program", metavar="-- COMMAND...", nargs=-1)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Fixes when the cores run. Under 0 they run only when a poll demands it.",
)
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    default=1,
    help="Run it with this many seeds in turn, and report the first that fails.",
)
@click.option(
    "--oracles/--no-oracles", default=True, help="Check each descriptor against plain mathematics."
)
@click.option("--save-image", metavar="FILE", help="Save the run as an image that replays.")
@seconds_option("--timeout", 30, "Stop a program that goes on this long with no descriptor run.")
@seconds_option("--poll-timeout", 2, "Call it a deadlock when it polls an idle device this long.")
@click.option("--copy-client", metavar="FOLDER", help="Only copy the C client's two files there.")
@click.option("--serve", is_flag=True, help="Only serve the device, for `replay --device`.")
@precision_option
@trace_option
@budget_option
@format_option()
@schema_option
@settings_option
@click.pass_context
def command(context: click.Context, /, program: tuple[str, ...], **given: Any) -> None:
    """Run your own host program against the device model.

    The program reaches the device through the C client, or speaks the host protocol itself.
    Exit 1 for a finding, or for a program that fails, hangs or sends a bad request.
    Exit 2 if a descriptor could not be executed or judged, or if there was none.
    """
    if [bool(program), given["copy_client"] is not None, given["serve"]].count(True) != 1:
        raise click.UsageError("give one of -- COMMAND, --copy-client and --serve")
    if given["copy_client"] is not None:
        _copy_client(Path(given["copy_client"]))
        return
    from tilewire_conformance.models import Models

    models = Models(open_catalog(given["schemas"], load_settings(given["settings_path"])))
    if given["serve"]:
        _serve(models, given)
    else:
        _run(program, models, given).exit(context)


def _copy_client(folder: Path) -> None:
    for source in sorted(bundled("tilewire_conformance", "client").glob("tilewire_client.[ch]")):
        write_text(folder / source.name, read_text(source))
        click.echo(plain(str(folder / source.name)))


def _serve(models: "Models", given: dict[str, Any]) -> None:
    from tilewire_conformance.hosting.link import inherited
    from tilewire_conformance.hosting.server import Server
    from tilewire_conformance.models import open_device

    settings = {name: given[name] for name in ("precision", "seed")}
    device = open_device(models=models, budget=parse_budget(given["budgets"]), **settings)
    with inherited() as link:
        server = Server(link, device, models.catalog)
        while server.answer():
            pass


def _run(program: tuple[str, ...], models: "Models", given: dict[str, Any]) -> DeviceReport:
    from tilewire.staging import save_image
    from tilewire_conformance.hosting import run_host

    path, is_json = given["save_image"], given["output_format"] == "json"
    require_separate_files(program, [path])
    for seed in range(given["seed"], given["seed"] + given["runs"]):
        run = run_host(
            program,
            seed=seed,
            precision=given["precision"],
            oracles=given["oracles"],
            record=path is not None,
            models=models,
            budget=parse_budget(given["budgets"]),
            timeout_seconds=given["timeout"],
            poll_timeout_seconds=given["poll_timeout"],
            stdout=_STDERR if is_json or path == "-" else None,
        )
        if (report := DeviceReport(run.device, run.stopped)).exit_code:
            break
    runs = seed - given["seed"] + 1
    with report_stream(path):
        if is_json:
            print_json({**report.to_json(trace=given["trace"]), "seed": seed, "runs": runs})
        else:
            report.print(trace=given["trace"])
            click.echo(f"seed: {seed}" + (f", the last of {runs} runs" if runs > 1 else ""))
    if run.image and run.image.steps:
        save_image(run.image, path)
    return report

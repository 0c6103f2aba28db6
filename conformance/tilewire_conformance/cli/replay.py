"""`tilewire replay`: execute a saved memory image."""

from collections.abc import Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.options import format_option, open_catalog, schema_option, settings_option
from tilewire.cli.output import plain, print_claims, print_json
from tilewire.errors import CannotCheckError
from tilewire.files import require_separate_files
from tilewire.report import Claim, Status, exit_code
from tilewire.settings import load_settings
from tilewire_conformance.cli.device_options import (
    budget_option,
    parse_budget,
    precision_option,
    report_stream,
)

if TYPE_CHECKING:
    from tilewire.staging import Image
    from tilewire_conformance.device import Access, Device, Trace

_EXAMPLES = """\b
Examples:
  tilewire run matmul in.npz --save-image product.twi
  tilewire replay product.twi
  tilewire replay product.twi --precision tensix --dump c=from-card.bin
  tilewire replay product.twi --no-trace -o written.npz
"""


@click.command(epilog=_EXAMPLES)
@click.argument("source", metavar="IMAGE")
@precision_option
@click.option(
    "--dump",
    "dumps",
    metavar="PLACE=FILE",
    multiple=True,
    help="Compare raw bytes from a card with a buffer, by name, or with X,Y,ADDRESS.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    help="Compare dumped tensors by value, to this share of the largest. By default, by byte.",
)
@click.option("-o", "--output", metavar="OUT.npz", help="Save each buffer that a descriptor wrote.")
@click.option("--trace/--no-trace", default=True, help="List each descriptor's reads and writes.")
@budget_option
@format_option()
@schema_option
@settings_option
@click.pass_context
def command(context: click.Context, /, source: str, **given: Any) -> None:
    """Execute a memory image on the device model, under the sanitizer.

    Exit 1 for a refusal, a deadlock, a finding or a dump that differs.
    """
    from tilewire.staging import load_image
    from tilewire_conformance.dumps import compare_dump, read_dump
    from tilewire_conformance.models import Models, open_device

    tolerance = given["tolerance"]
    if tolerance is not None and not (given["dumps"] and isfinite(tolerance)):
        raise click.UsageError("--tolerance takes a finite number, and needs a --dump")
    require_separate_files(
        [source, *(d.partition("=")[2] for d in given["dumps"])], [given["output"]]
    )
    models = Models(open_catalog(given["schemas"], load_settings(given["settings_path"])))
    budget = parse_budget(given["budgets"])
    image = load_image(source, catalog=models.catalog)
    dumps = [read_dump(image, argument) for argument in given["dumps"]]
    device = open_device(precision=given["precision"], budget=budget, models=models)
    stopped = _execute(device, image)
    claims = [] if stopped else [compare_dump(device, *d, tolerance=tolerance) for d in dumps]
    if given["output"] and not stopped:
        _save_written(device, image, given["output"])
    own = Status.FAILS if device.findings else Status.UNCHECKED if stopped else Status.HOLDS
    status = exit_code([own, *(claim.status for claim in claims)])
    traces = device.traces if given["trace"] else []
    with report_stream(given["output"]):
        if given["output_format"] == "json":
            print_json(_as_json(device, traces, claims, stopped, status))
        else:
            _print_text(device, traces, claims)
    if stopped:
        click.echo(f"Error: {plain(stopped)}", err=True)
    context.exit(status)


def _execute(device: "Device", image: "Image") -> str:
    """Why the image could not be run to its end, if it could not."""
    try:
        device.run(image)
    except CannotCheckError as error:
        return str(error)
    return "" if device.traces else "the image ran no descriptor, so nothing was checked"


def _save_written(device: "Device", image: "Image", path: str) -> None:
    from tilewire_conformance.array_files import write_arrays

    writes = [a for trace in device.traces for a in trace.accesses if a.is_write]
    homes = {device.sanitizer.buffer_at(a.endpoint, a.runs[0][0]) for a in writes}
    written = [buffer for buffer in image.buffers.values() if buffer in homes]
    write_arrays(
        path, {b.name: b.read(device) if b.shape else b.read_bytes(device) for b in written}
    )


def _as_json(
    device: "Device", traces: Sequence["Trace"], claims: list[Claim], stopped: str, status: int
) -> dict[str, Any]:
    return {
        "status": (Status.HOLDS, Status.FAILS, Status.UNCHECKED)[status],
        "precision": device.precision,
        "descriptors": len(device.traces),
        "trace": [trace.to_json() for trace in traces],
        "findings": [finding.to_json() for finding in device.findings],
        "dumps": [claim.to_json() for claim in claims],
        "stopped": stopped or None,
    }


def _print_text(device: "Device", traces: Sequence["Trace"], claims: list[Claim]) -> None:
    lines = []
    for trace in traces:
        counts = "".join(f", {name}={count}" for name, count in trace.counts.items())
        lines.append(f"{trace}: {trace.name}, {trace.outcome}{counts}")
        lines += map(_access_line, trace.accesses)
    completed = sum(trace.outcome == "completed" for trace in device.traces)
    lines.append(
        f"descriptors: {completed} of {len(device.traces)} completed, cores: {len(device.cores)}, "
        f"precision: {device.precision}, findings: {len(device.findings)}"
    )
    click.echo(plain("\n".join([*lines, *map(str, device.findings)])))
    if claims:
        print_claims(claims)


def _access_line(access: "Access") -> str:
    span = f"{access.runs[0][0]:#x}..{access.runs[-1][1]:#x}"
    pieces = f" in {len(access.runs)} pieces" if len(access.runs) > 1 else ""
    verb = "write" if access.is_write else "read "
    return f"  {verb} {access.operand}: {access.endpoint} {span}, {access.size_bytes} bytes{pieces}"

"""`tilewire replay`: execute a saved memory image."""

import shlex
from collections import defaultdict
from math import isfinite
from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.options import format_option, open_catalog, schema_option, settings_option
from tilewire.cli.output import print_json
from tilewire.errors import CannotCheckError
from tilewire.files import require_separate_files
from tilewire.report import Claim
from tilewire.settings import load_settings
from tilewire_conformance.cli.device_options import (
    budget_option,
    parse_budget,
    precision_option,
    report_stream,
)
from tilewire_conformance.cli.device_report import DeviceReport, seconds_option, trace_option

if TYPE_CHECKING:
    from tilewire.staging import Endpoint, Image
    from tilewire_conformance.device import Device

_EXAMPLES = """\b
Examples:
  tilewire run matmul in.npz --save-image product.twi
  tilewire replay product.twi --oracles
  tilewire replay product.twi --precision tensix --device './card_bridge --slot 0'
  tilewire replay product.twi --precision tensix --dump c=from-card.bin
  tilewire replay product.twi --no-trace -o written.npz
"""


@click.command(short_help="Execute a saved memory image on the device model.", epilog=_EXAMPLES)
@click.argument("source", metavar="IMAGE")
@precision_option
@click.option("--oracles", is_flag=True, help="Check each descriptor against plain mathematics.")
@click.option(
    "--device",
    metavar="COMMAND",
    help="Also run it on a program that serves the host protocol, and find the first difference.",
)
@seconds_option("--timeout", 30, "How long that program may take over a request or a descriptor.")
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
    help="Compare tensors of a dump or a device by value, to this share of the largest.",
)
@click.option("-o", "--output", metavar="OUT.npz", help="Save each buffer that a descriptor wrote.")
@trace_option
@budget_option
@format_option()
@schema_option
@settings_option
@click.pass_context
def command(context: click.Context, /, source: str, **given: Any) -> None:
    """Execute a memory image on the device model, under the sanitizer.

    Exit 1 for a refusal, a deadlock, a finding, or a dump or a device that differs.
    Exit 2 if a descriptor could not be executed or, with --oracles, could not be judged.
    """
    from tilewire.staging import load_image
    from tilewire_conformance.dumps import compare_dump, read_dump
    from tilewire_conformance.hosting.mirror import mirrored
    from tilewire_conformance.models import Models, open_device

    tolerance = given["tolerance"]
    if tolerance is not None and not ((given["dumps"] or given["device"]) and isfinite(tolerance)):
        raise click.UsageError(
            "--tolerance takes a finite number, and needs a --dump or a --device"
        )
    require_separate_files(
        [source, *(d.partition("=")[2] for d in given["dumps"])], [given["output"]]
    )
    if given["device"] is not None and not (outside := _split(given["device"])):
        raise click.UsageError("--device takes a command")
    models = Models(open_catalog(given["schemas"], load_settings(given["settings_path"])))
    budget = parse_budget(given["budgets"])
    image = load_image(source, catalog=models.catalog)
    dumps = [read_dump(image, argument) for argument in given["dumps"]]
    device = open_device(
        precision=given["precision"], budget=budget, models=models, oracles=given["oracles"]
    )
    compared: list[Claim] = []
    try:
        if given["device"] is None:
            device.run(image)
        else:
            limits = {"tolerance": tolerance, "timeout_seconds": given["timeout"]}
            with mirrored(device, outside, **limits) as mirror:
                device.run(image)
                compared.append(mirror.verdict())
        ran = device.traces or device.findings
        stopped = "" if ran else "the image ran no descriptor, so nothing was checked"
    except CannotCheckError as error:
        stopped = str(error)
    claims = [] if stopped else [compare_dump(device, *d, tolerance=tolerance) for d in dumps]
    if given["output"] and not stopped:
        _save_written(device, image, given["output"])
    report = DeviceReport(device, stopped, [*compared, *claims])
    with report_stream(given["output"]):
        if given["output_format"] == "json":
            more = {"dumps": [claim.to_json() for claim in claims]}
            outcome = compared[0].to_json() if compared else None
            print_json({**report.to_json(trace=given["trace"]), **more, "device": outcome})
        else:
            report.print(trace=given["trace"])
    report.exit(context)


def _split(command_line: str) -> list[str]:
    try:
        return shlex.split(command_line)
    except ValueError as error:
        raise click.UsageError(f"--device: {error}") from None


def _save_written(device: "Device", image: "Image", path: str) -> None:
    """Save each buffer that a descriptor wrote. A range in no buffer is named `X,Y,ADDRESS`."""
    from tilewire_conformance.array_files import write_arrays
    from tilewire_conformance.device.runs import RunSet

    homes = set()
    unallocated: defaultdict[Endpoint, RunSet] = defaultdict(RunSet)
    for trace in device.traces:
        for access in trace.accesses:
            if not access.is_write:
                continue
            if home := device.sanitizer.buffer_at(access.endpoint, access.runs[0][0]):
                homes.add(home)
            elif device.sanitizer.allows_undeclared:
                unallocated[access.endpoint].add(access.runs)
    written = [buffer for buffer in image.buffers.values() if buffer in homes]
    arrays = {b.name: b.read(device) if b.shape else b.read_bytes(device) for b in written}
    for (x, y), addresses in unallocated.items():
        for start, end in addresses.runs():
            arrays[f"{x},{y},{start:#x}"] = device.banks.read((x, y), start, end - start)
    write_arrays(path, arrays)

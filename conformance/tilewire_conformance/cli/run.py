"""`tilewire run`: stage an op, execute it on the device model and compare with its oracle."""

from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.options import format_option, open_catalog, schema_option, settings_option
from tilewire.cli.output import plain, print_json, print_table, styled_status
from tilewire.errors import CannotCheckError
from tilewire.files import require_separate_files
from tilewire.report import Status
from tilewire.settings import load_settings
from tilewire_conformance.cli.device_options import (
    budget_option,
    finite,
    parse_budget,
    precision_option,
    report_stream,
)

if TYPE_CHECKING:
    from tilewire_conformance.models import Models, Op, Option, Result

_EXAMPLES = """\b
Examples:
  tilewire run --list                       the ops and their arrays
  tilewire run matmul --help                an op's own options
  tilewire run matmul in.npz -o out.npz --weights bfp8 --precision tensix
  tilewire run gdnc-delta in.npz -o out.npz --save-image delta.twi
"""


@click.command(
    short_help="Run one op on the device model and check its result.",
    epilog=_EXAMPLES,
    add_help_option=False,
    context_settings={"ignore_unknown_options": True},
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="OP IN [OP'S OPTIONS]")
@click.option("-o", "--output", metavar="OUT", help="Write the results, as .npz or .safetensors.")
@precision_option
@click.option("--save-image", metavar="FILE", help="Also save the memory image, for replay.")
@budget_option
@click.option("--list", "list_ops", is_flag=True, help="List the ops.")
@format_option()
@schema_option
@settings_option
@click.option("-h", "--help", "wants_help", is_flag=True, help="Show this, or an op's options.")
@click.pass_context
def command(context: click.Context, /, arguments: tuple[str, ...], **given: Any) -> None:
    """Run an op through real descriptors, and compare it with plain mathematics.

    IN is an .npz or safetensors file of named arrays.
    Exit 1 if a result is out of tolerance or the sanitizer has a finding.
    """
    if not arguments and not given["list_ops"]:
        if not given["wants_help"]:
            raise click.UsageError("name an op; --list shows them")
        click.echo(context.get_help())
        return
    from tilewire_conformance.models import Models

    models = Models(open_catalog(given["schemas"], load_settings(given["settings_path"])))
    if given["list_ops"]:
        _list(models, given["output_format"])
        return
    if arguments[0].startswith("-"):
        raise click.UsageError(f"{plain(arguments[0])} is unknown here; name the op first")
    op = models.op(arguments[0])
    rest = ["--help"] if given["wants_help"] else list(arguments[1:])
    options = _parser(op).make_context(f"{context.command_path} {op.name}", rest).params
    result = _run(models, op, options.pop("in.npz"), options, given)
    with report_stream(given["output"], given["save_image"]):
        if given["output_format"] == "json":
            print_json(_as_json(result))
        else:
            _print_text(result)
    context.exit(0 if result.holds else 1)


def _arrays_text(op: "Op") -> str:
    return ", ".join(
        f"{item.name}{'?' if item.optional else ''} [{', '.join(item.axes or ('...',))}]"
        for item in op.inputs
    )


def _list(models: "Models", output_format: str) -> None:
    ops = models.ops()
    if output_format == "json":
        print_json(
            [
                {"op": op.name, "summary": op.summary, "inputs": [i._asdict() for i in op.inputs]}
                for op in ops
            ]
        )
    else:
        rows = [[plain(text) for text in (op.name, _arrays_text(op), op.summary)] for op in ops]
        print_table(("op", "arrays in (? is optional)", "what it does"), rows)


def _parser(op: "Op") -> click.Command:
    """A command that parses the arguments after an op's name: its input file and its options."""
    source = click.Argument(["source"], metavar="IN")
    source.name = "in.npz"  # which no option can be called
    return click.Command(
        op.name,
        params=[source, *map(_click_option, op.options)],
        help=f"{op.summary}.\n\nArrays in: {_arrays_text(op)}",
        epilog="`tilewire run --help` has the options that every op takes.",
    )


def _click_option(option: "Option") -> click.Option:
    flag = option.name.replace("_", "-")
    shared = {"default": option.default, "help": option.help, "show_default": True}
    if option.kind is bool:
        return click.Option([f"--{flag}/--no-{flag}", option.name], **shared)
    kind = option.kind if isinstance(option.kind, type) else click.Choice(list(option.kind))
    return click.Option([f"--{flag}", option.name], type=kind, **shared)


def _run(
    models: "Models", op: "Op", source: str, options: dict[str, Any], given: dict[str, Any]
) -> "Result":
    from tilewire.staging import Image, save_image
    from tilewire_conformance.array_files import (
        as_bfloat16_if_exact,
        is_safetensors,
        read_arrays,
        write_arrays,
    )
    from tilewire_conformance.models import run_op
    from tilewire_conformance.models.inputs import notes_on_arrays, require_finite

    require_separate_files([source], [given["output"], given["save_image"]])
    arrays = read_arrays(source, wanted=[item.name for item in op.inputs])
    settings = {"precision": given["precision"], "budget": parse_budget(given["budgets"])}
    image = Image()
    try:
        result = run_op(op, arrays, options=options, models=models, image=image, **settings)
    except CannotCheckError:
        if given["save_image"]:  # it may yet be replayed, with a larger budget
            save_image(image, given["save_image"])
        raise
    for note in notes_on_arrays(op, arrays):
        click.echo(f"note: {plain(note)}", err=True)
    if not result.holds and not result.findings:
        require_finite(op, arrays)  # only now, as the -inf of a masked logit does no harm
    if given["save_image"]:
        save_image(image, given["save_image"])
    if given["output"]:
        outputs = result.outputs
        types = {array.dtype.name for array in arrays.values() if array is not None}
        if is_safetensors(given["output"]) and "bfloat16" in types:
            outputs = {name: as_bfloat16_if_exact(array) for name, array in outputs.items()}
        write_arrays(given["output"], outputs)
    return result


def _as_json(result: "Result") -> dict[str, Any]:
    return {
        "op": result.op,
        "precision": result.device.precision,
        "status": Status.HOLDS if result.holds else Status.FAILS,
        "options": {name: finite(value) for name, value in result.options.items()},
        "descriptors": len(result.device.traces),
        "outputs": [
            {name: finite(value) for name, value in comparison._asdict().items()}
            for comparison in result.comparisons
        ],
        "findings": [finding.to_json() for finding in result.findings],
    }


def _print_text(result: "Result") -> None:
    rows = [
        (
            plain(c.output),
            "drifts" if c.drift else styled_status(Status.FAILS if c.mismatch else Status.HOLDS),
            *(f"{value:.1e}" for value in (c.error, c.tolerance, c.quantisation_error)),
            plain(c.reason),
        )
        for c in result.comparisons
    ]
    print_table(("output", "result", "error", "allowed", "quantisation", "allowed for"), rows)
    device = result.device
    click.echo(
        f"descriptors: {len(device.traces)}, cores: {len(device.cores)}, "
        f"precision: {device.precision}, findings: {len(result.findings)}"
    )
    for line in (*result.problems, *result.drifts):
        click.echo(plain(line))

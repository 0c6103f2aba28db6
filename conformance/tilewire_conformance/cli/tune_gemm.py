"""`tilewire tune gemm`: time the float64 blockings on this machine."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tilewire.cli.options import format_option
from tilewire.cli.output import plain, print_json, print_table, progress
from tilewire.errors import InputError
from tilewire_conformance.cli.tune_shape import parse_shape

if TYPE_CHECKING:
    from tilewire_conformance.tune_gemm import (
        GemmTuning,
        GemmTuningConfig,
        ShapeTuning,
        TuningPolicy,
    )

_EXAMPLES = """\b
Examples:
  tilewire tune gemm 64x64x64 -o tuned.json
  tilewire tune gemm 96x64x32 --scope end_to_end --max-workspace 65536
  tilewire tune gemm --config run.json --format json

Exit status: 0 a winner for every shape, 1 a candidate computed a wrong product, 2 bad input.
"""
_UINT64 = click.IntRange(0, 2**64 - 1)
_POSITIVE = click.IntRange(min=1)


def _config_from_options(shapes: tuple[str, ...], options: dict[str, Any]) -> "GemmTuningConfig":
    from tilewire_conformance import tune_gemm
    from tilewire_conformance.tune_gemm.config import parse_timing_scope

    if not shapes:
        raise InputError("give a shape such as 64x64x64, or --config FILE")
    scope = parse_timing_scope(options["scope"])
    layout = {"r": tune_gemm.row_major(), "c": tune_gemm.column_major()}
    a, b, c = (layout[letter] for letter in options["layouts"])
    uses = max(scope.uses or 1, 1)
    return tune_gemm.GemmTuningConfig(
        options["seed"],
        [
            tune_gemm.GemmScale(*parse_shape(text, "MxNxK"), options["batch"], uses, a, b, c)
            for text in shapes
        ],
        [replace(each, timing_scope=scope) for each in tune_gemm.enumerate_gemm_candidates()],
        options["max_workspace"],
        options["explore"],
        options["confirm"],
    )


def _config_from_file(
    path: str, shapes: tuple[str, ...], options: dict[str, Any]
) -> "GemmTuningConfig":
    from tilewire_conformance.tune_gemm import read_config

    source = click.get_current_context().get_parameter_source
    given = [name for name in options if source(name) is not ParameterSource.DEFAULT]
    if shapes or given:
        extra = "a shape" if shapes else "--" + given[0].replace("_", "-")
        raise InputError(f"--config holds the whole configuration, so {extra} cannot go with it")
    return read_config(path)


def _reusable(path: str, config: "GemmTuningConfig", policy: "TuningPolicy") -> "GemmTuning | None":
    """The tuning that is saved at `path`, if it was made for this request and environment."""
    from tilewire_conformance.tune_gemm import load_tuning

    if not Path(path).is_file() or not Path(path).stat().st_size:
        return None
    try:
        saved = load_tuning(path)
    except InputError as error:
        raise InputError(f"{error}; choose another -o, or replace it with --fresh") from error
    if reasons := saved.why_stale(config, policy):
        click.echo(plain(f"{path} is not reused: {'; '.join(reasons)}"), err=True)
        return None
    click.echo(plain(f"reusing {path}; --fresh measures again"), err=True)
    return saved


def _print_shape(tuned: "ShapeTuning") -> None:
    shape = tuned.shape
    click.secho(f"{shape.m}x{shape.n}x{shape.k}, batch {shape.batch}", bold=True)
    click.echo(
        f"{len(tuned.filtered)} filtered, {len(tuned.incorrect)} incorrect, "
        f"{len(tuned.explored)} explored, {len(tuned.confirmed)} confirmed"
    )
    for name, reason in tuned.incorrect.items():
        click.echo(plain(f"incorrect: {name}: {reason}"))
    front = tuned.pareto
    print_table(
        ("candidate", "median µs", "workspace bytes", "Pareto front"),
        [
            (
                plain(s.candidate_id),
                f"{s.primary * 1e6:.1f}",
                f"{s.secondary:.0f}",
                "*" if s in front else "",
            )
            for s in tuned.confirmed
        ],
    )
    click.echo(f"winner: {plain(tuned.best.candidate_id) if tuned.best else 'none'}")


@click.command(
    short_help="Find the fastest float64 blocking on this machine.",
    epilog=_EXAMPLES,
    context_settings={"show_default": True},
)
@click.argument("shapes", nargs=-1, metavar="[MxNxK]...")
@click.option("--config", "config_path", metavar="FILE", help="An mmkts_1 file; - is stdin.")
@click.option("--batch", type=_POSITIVE, default=1, help="Products in a batch.")
@click.option(
    "--layouts",
    type=click.Choice([a + b + c for a in "rc" for b in "rc" for c in "rc"]),
    default="rrr",
    help="Row or column major, for A, B and C.",
)
@click.option("--scope", default="compute", help="Or end_to_end, steady_state, amortized_USES.")
@click.option("--seed", type=_UINT64, default=42, metavar="N", help="For data and timing order.")
@click.option("--max-workspace", type=_UINT64, default=262144, metavar="BYTES", help="The limit.")
@click.option("--explore", type=_POSITIVE, default=3, help="Timings of every candidate.")
@click.option("--confirm", type=_POSITIVE, default=10, help="Fresh timings of a steady finalist.")
@click.option("--finalists", type=_POSITIVE, default=5, help="How many of the fastest to confirm.")
@click.option("--tie", type=float, default=2.0, metavar="PERCENT", help="Closer times are a tie.")
@click.option("-o", "--output", default="gemm-tuning.json", metavar="FILE", help="The result.")
@click.option("--fresh", is_flag=True, help="Measure even if the result's file could be reused.")
@format_option()
def command(
    shapes: tuple[str, ...],
    config_path: str | None,
    finalists: int,
    tie: float,
    output: str,
    fresh: bool,
    output_format: str,
    **options: Any,
) -> None:
    """Find the fastest correct float64 blocking on this machine.

    The result is saved with its environment. A later run reuses it only for the same request
    in a compatible environment.
    """
    from tilewire_conformance.tune_gemm import TuningPolicy, save_tuning, tune

    if config_path is None:
        config = _config_from_options(shapes, options)
    else:
        config = _config_from_file(config_path, shapes, options)
    policy = TuningPolicy(finalists=finalists, practical_delta_pct=tie)
    saved = None if fresh or output == "-" else _reusable(output, config, policy)
    try:
        with progress("tuning", len(config.shapes)) as advance:
            tuning = saved or tune(config, policy=policy, advance=advance)
    except MemoryError as error:
        raise InputError(f"a shape is too large for this machine: {error}") from error
    # Printing comes first, so that a file that cannot be written does not lose the measurements.
    if output_format == "json" or output == "-":
        print_json(tuning.to_json())
    else:
        for tuned in tuning.shapes:
            _print_shape(tuned)
    if not saved and output != "-":
        save_tuning(tuning, output)
        click.echo(plain(f"saved {output}"), err=True)
    if any(tuned.incorrect or not tuned.best for tuned in tuning.shapes):
        raise click.exceptions.Exit(1)

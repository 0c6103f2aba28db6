"""`tilewire fuzz`: look for a failing example for a while, then shrink it and save it."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from tilewire.cli.junit import junit_xml
from tilewire.cli.options import (
    chosen_revision,
    complete_family,
    format_option,
    schema_files,
    schema_option,
    settings_option,
)
from tilewire.cli.output import plain, print_claims, print_json, progress
from tilewire.errors import CannotCheckError, InputError
from tilewire.report import exit_code
from tilewire.settings import load_settings
from tilewire_conformance.cli.options import (
    headers_option,
    include_option,
    jobs_option,
    not_empty,
    refuse_idle_includes,
    shard_option,
    timeout_option,
)
from tilewire_conformance.conform.parallel import Lost, Shard, run_jobs
from tilewire_conformance.precision import Precision

_EXAMPLES = """\b
Properties:
  agrees     the testee decodes, encodes and judges blocks as the schema does
  computes   random programs give their oracles' results, with no finding
  in-bounds  nothing that the header accepts writes outside its buffers

\b
Examples:
  tilewire fuzz gdnc --precision tensix --seconds 60
  tilewire fuzz gdnc matmul --testee c --headers foundry/
  tilewire fuzz gdnc --property in-bounds
"""
_TICK_SECONDS = 0.25
_NO_LIMIT_ON_EXAMPLES = 10**9


@click.command(short_help="Fuzz a testee or the device model.", epilog=_EXAMPLES)
@click.argument("names", metavar="[FAMILY|OP]...", nargs=-1, shell_complete=complete_family)
@click.option(
    "--property",
    "check",
    type=click.Choice(["agrees", "computes", "in-bounds"]),
    help="What to test.  [default: agrees with a testee, else computes]",
)
@click.option(
    "--testee",
    metavar="NAME",
    callback=not_empty,
    help="python, c, cpp, rv32, rust, or a command. "
    "Without one, the device model is tested; for your own families that have none, c.",
)
@click.option(
    "--require",
    "required",
    type=click.Choice(["decode", "encode", "rules", "verdict"]),
    multiple=True,
    help="A kind of case that the testee may not decline. May be repeated.",
)
@headers_option
@include_option
@timeout_option
@click.option(
    "--precision",
    type=click.Choice([str(precision) for precision in Precision]),
    help="How the device model computes, for that property.  [default: fp32]",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0, min_open=True),
    default=30,
    show_default=True,
    help="The time budget, shared among the targets. Shrinking may add 30 s to a failure.",
)
@click.option(
    "--examples", type=click.IntRange(1), help="Stop each target after this many examples."
)
@click.option("--seed", type=click.IntRange(0), help="Repeat a run.  [default: a new one]")
@click.option(
    "--save",
    "folder",
    metavar="DIR",
    default="fuzz-failures",
    show_default=True,
    help="Where failures are saved.",
)
@jobs_option
@shard_option
@format_option("junit")
@schema_option
@settings_option
def command(
    names: tuple[str, ...],
    check: str | None,
    testee: str | None,
    required: tuple[str, ...],
    headers: str | None,
    include_dirs: tuple[str, ...],
    timeout_seconds: float,
    precision: str | None,
    seconds: float,
    examples: int | None,
    seed: int | None,
    folder: str,
    workers: int,
    shard: Shard,
    output_format: str,
    schemas: Sequence[str],
    settings_path: str | None,
) -> None:
    """Fuzz a testee or the device model, and save each failure as a vector."""
    from tilewire_conformance.fuzz.campaign import (
        Campaign,
        TargetResult,
        own_without_model,
        run_campaign,
        split_campaign,
        subjects_of,
        unchecked_results,
    )
    from tilewire_conformance.models.case_jobs import models_for

    settings = load_settings(settings_path)
    files, revision = schema_files(schemas, settings), chosen_revision(settings)
    models = models_for(files, revision)
    unmodelled, are_all = own_without_model(names, models)
    if unmodelled and not (check or testee):
        if are_all:
            testee = "c"
        then = "the C testee is fuzzed" if are_all else "pass --testee c to fuzz the codec"
        click.echo(plain(f"no device model for {', '.join(unmodelled)}, so {then}"), err=True)
    check = check or ("agrees" if testee else "computes")
    if not math.isfinite(seconds):
        raise InputError("--seconds must be a finite number")
    if not testee and (check == "agrees" or headers):
        raise InputError(f"{'--headers' if headers else 'agrees'} needs --testee, such as c")
    if precision and check != "computes":
        raise InputError(f"--precision has no effect on {check}; add --property computes")
    if required and check != "agrees":
        raise InputError(f"--require has no effect on {check}; it is for the property agrees")
    refuse_idle_includes(headers, include_dirs)
    seed = int.from_bytes(os.urandom(3)) if seed is None else seed
    subjects = tuple(subjects_of(check, names, models))
    if not subjects:
        raise CannotCheckError(
            "there is nothing to fuzz: no op has a `draw`; pass --testee c to fuzz the codec"
        )
    whole = Campaign(
        check=check,
        subjects=subjects,
        seed=seed,
        seconds=seconds,
        examples=examples or _NO_LIMIT_ON_EXAMPLES,
        folder=folder,
        precision=precision or Precision.FP32,
        testee=testee,
        headers=headers,
        include_dirs=include_dirs,
        schemas=files,
        timeout_seconds=timeout_seconds,
        revision=revision,
        required=required,
    )
    click.echo(f"seed {seed}: {check} on {len(subjects)} target(s) for {seconds:g} s", err=True)
    campaigns = split_campaign(whole, workers, shard)
    with _clock(seconds):
        parts = dict(run_jobs(run_campaign, campaigns, workers=workers))
    results: list[TargetResult] = []
    for index, part in sorted(parts.items()):
        if isinstance(part, Lost):
            results += unchecked_results(campaigns[index], part.cause)
        else:
            results += part
    order = [op or family for family, op in subjects]
    results.sort(key=lambda result: order.index(result.claim.subject))
    claims = [result.claim for result in results]
    lost = [part.cause for part in parts.values() if isinstance(part, Lost)]
    if len(lost) == len(parts):
        raise CannotCheckError(lost[0])
    for note in dict.fromkeys(note for result in results for note in result.testee_notes):
        click.echo(plain(note), err=True)
    if output_format == "json":
        print_json({"seed": seed, "targets": [result.to_json() for result in results]})
    elif output_format == "junit":
        click.echo(junit_xml("tilewire fuzz", claims), nl=False)
    else:
        print_claims(claims)
    raise click.exceptions.Exit(exit_code(claim.status for claim in claims))


@contextmanager
def _clock(seconds: float) -> Iterator[None]:
    """Show a progress bar that follows the clock, since workers report only when they end."""
    done = threading.Event()
    with progress("fuzzing", seconds) as advance:

        def tick() -> None:
            while not done.wait(_TICK_SECONDS):
                advance(_TICK_SECONDS)

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            done.set()

"""The options with which every header command is told how to compile."""

import functools
import math
from collections.abc import Callable
from typing import Any

import click

from tilewire.cli.options import format_option, settings_option
from tilewire.errors import TilewireError
from tilewire_headers.cli.report import VERBOSE, finish_unchecked

_OPTIONS = (
    click.option("-I", "include_dirs", metavar="DIR", multiple=True, help="A folder of includes."),
    click.option("-D", "defines", metavar="NAME[=VALUE]", multiple=True, help="A macro to define."),
    click.option(
        "--cflag",
        "flags",
        metavar="FLAG",
        multiple=True,
        help="Any other flag for $CC, as in --cflag=-m32.",
    ),
    click.option(
        "--target",
        "targets",
        metavar="NAME",
        multiple=True,
        help="Read for this machine: host, rv32 or a compiler's triple. May be repeated.",
    ),
    click.option(
        "--language",
        type=click.Choice(["c", "c++"]),
        help="Read as this language.  [default: by each header's suffix and contents]",
    ),
    click.option(
        "--compile-commands",
        metavar="FILE",
        help="A compile_commands.json. Each different set of flags in it is a configuration.",
    ),
    settings_option,
)


def _refuse_nan(_context: click.Context, _option: object, seconds: float | None) -> float | None:
    """NaN passes Click's range check, since it is neither below nor above any number."""
    if seconds is not None and math.isnan(seconds):
        raise click.BadParameter("expected a number of seconds")
    return seconds


timeout_option = click.option(
    "--timeout",
    "timeout_seconds",
    type=click.FloatRange(0, 86400, min_open=True),
    metavar="SECONDS",
    callback=_refuse_nan,
    help="The solver's time for each question.  [default: 20]",
)


def report_format(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--format` and `--verbose`. SARIF and JUnit are written even if the command stops."""

    @functools.wraps(command)
    def reporting(*, verbose: bool, output_format: str, **others: Any) -> None:
        context = click.get_current_context()
        context.meta[VERBOSE] = verbose
        try:
            command(output_format=output_format, **others)
        except TilewireError as error:
            if output_format not in ("sarif", "junit"):
                raise
            finish_unchecked(context.info_name or "", error, output_format)

    verbose = click.option("-v", "--verbose", is_flag=True, help="Shorten no part of the report.")
    return format_option("junit", "sarif", "github")(verbose(reporting))


def compile_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options. The command gets `settings` and `config` in their place.

    `--strict` and `--timeout`, if the command has them, go into `config` too.
    """

    @functools.wraps(command)
    def configured(
        *,
        include_dirs: tuple[str, ...],
        defines: tuple[str, ...],
        flags: tuple[str, ...],
        targets: tuple[str, ...],
        language: str | None,
        compile_commands: str | None,
        settings_path: str | None,
        strict: bool = False,
        timeout_seconds: float | None = None,
        **others: Any,
    ) -> None:
        from tilewire.settings import load_settings
        from tilewire_headers.config import load_config
        from tilewire_headers.toolchain.compiler import Options

        settings = load_settings(settings_path)
        given = Options(include_dirs, defines, flags, language=language)
        config = load_config(settings, given, compile_commands, targets)
        config = config._replace(
            strict=strict or config.strict,
            timeout_seconds=timeout_seconds or config.timeout_seconds,
        )
        command(settings=settings, config=config, **others)

    for option in reversed(_OPTIONS):
        configured = option(configured)
    return configured

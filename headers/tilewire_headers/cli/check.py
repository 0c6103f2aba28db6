"""`tilewire check`: prove headers against the schemas and against their locks."""

import os
from typing import TYPE_CHECKING

import click

from tilewire.cli.options import chosen_revision, schema_files, schema_option
from tilewire.errors import InputError
from tilewire.settings import ProjectSettings
from tilewire_headers.cli.options import compile_options, report_format, timeout_option
from tilewire_headers.cli.report import finish

if TYPE_CHECKING:
    from tilewire_headers.config import Config

_EXAMPLES = """\b
Examples:
  tilewire check path/to/Foundry --revision 1f9084f
  tilewire check include/ -I vendor -D CORES=4 --schema protocol.py
  tilewire check --format github         the paths in the settings, for CI
"""


@click.command(short_help="Check C headers against the schemas and their locks.", epilog=_EXAMPLES)
@click.argument("paths", nargs=-1)
@schema_option
@click.option(
    "--require",
    metavar="FAMILY",
    multiple=True,
    help="Fail unless its header is among PATHS and is checked whole.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings and on unchecked declarations too.")
@click.option("--no-hazards", is_flag=True, help="Skip the search for hazards.")
@timeout_option
@report_format
@compile_options
def command(
    paths: tuple[str, ...],
    schemas: tuple[str, ...],
    require: tuple[str, ...],
    no_hazards: bool,
    output_format: str,
    settings: ProjectSettings,
    config: "Config",
) -> None:
    """Compare the constants of C headers with the schemas, and prove their functions equal.

    PATHS are files or folders, in which headers are found by their file names. A header with a
    lock beside it is compared with that too. A file that is given under another name, or as `-`,
    is recognised by its contents. Includes that -I does not find are looked for under PATHS.
    """
    # Nothing here multiplies matrices, and BLAS's idle threads would spin against the compiler.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from tilewire.catalog import Catalog
    from tilewire_headers.check.run import check_headers

    if not (paths or config.paths or config.pairings):
        raise InputError(
            "nothing to check: give a header or a folder, or set `paths` in the settings"
        )
    config = config._replace(
        revision=chosen_revision(settings, config.revision),
        require=[*config.require, *require],
        hazards=not no_hazards,
    )
    finish(
        "check",
        check_headers(paths, Catalog(schema_files(schemas, settings)), config),
        output_format,
    )

"""`tilewire constants`: a header's integer macros and enumerators."""

from typing import TYPE_CHECKING

import click

from tilewire.cli.options import format_option
from tilewire.cli.output import plain, print_json, print_table
from tilewire.errors import InputError, unknown_name
from tilewire_headers.cli.options import compile_options

if TYPE_CHECKING:
    from tilewire_headers.config import Config
    from tilewire_headers.reader import CHeader, Options

_EXAMPLES = """\b
Examples:
  tilewire constants /usr/include/linux/elf.h
  tilewire constants proto.h -I include -D CORES=4 --format json
"""


@click.command(epilog=_EXAMPLES)
@click.argument("header")
@click.option(
    "--included", is_flag=True, help="Also those of the project's files that it includes."
)
@click.option("--configuration", metavar="NAME", help="Which one, if the settings name several.")
@format_option()
@compile_options
def command(
    header: str,
    included: bool,
    configuration: str | None,
    output_format: str,
    config: "Config",
    **_: object,
) -> None:
    """Print the compiler's value of each integer macro, enumerator and `const` in HEADER.

    Macros that are not integers are skipped. The exit status is 2 if a constant was lost to a
    missing include, to a name that nothing defines, or to a declaration that does not compile.
    """
    from tilewire_headers.reader import read_header

    read = read_header(header, _chosen(config, configuration))
    found = sorted((read.variables | read.visible).values(), key=lambda c: c.place)
    constants = [constant for constant in found if included or constant.place.file == read.name]
    if output_format == "json":
        print_json({constant.name: constant.value for constant in constants})
    elif constants:
        rows = [(c.name, str(c.value), f"{c.value:#x}", c.kind, str(c.place)) for c in constants]
        print_table(
            ("name", "value", "hex", "kind", "where"), [list(map(plain, row)) for row in rows]
        )
    else:
        click.echo(plain(f"{read.name}: no integer constants"), err=True)
    if config.targets or output_format == "text":
        click.echo(plain(f"read for {read.build}"), err=True)
    for finding in config.dropped_flags:
        click.echo(plain(str(finding)), err=True)
    raise SystemExit(_report_losses(read))


def _chosen(config: "Config", name: str | None) -> "Options":
    known = config.configurations
    if name is None and len(known) > 1:
        raise InputError(
            f"there are several configurations; pass --configuration: {', '.join(known)}"
        )
    if name is not None and name not in known:
        raise unknown_name("configuration", name, known)
    return known[name or next(iter(known))]


def _report_losses(read: "CHeader") -> int:
    """Name what was left out, and give the exit status."""
    from tilewire_headers.reader.token_heuristics import is_arithmetic
    from tilewire_headers.reader.tokens import bracket_fault
    from tilewire_headers.reading_findings import missing_includes, problem_finding

    problems = list(read.constant_problems())
    for finding in (*missing_includes(read), *map(problem_finding, problems)):
        click.echo(plain(str(finding)), err=True)
    problems = [problem for problem in problems if problem.kind != "undefined-constant"]
    rejected = [r for r in read.unit.rejected if read.is_project(r.place)]
    lost = any("enum" in r.declaration.names and "{" in r.declaration.texts for r in rejected)
    lost |= any(bracket_fault(r.declaration.texts) for r in rejected)  # it swallows what follows
    lost |= bool(read.missing_includes) and len(problems) > len(rejected)
    lost |= any(is_arithmetic(read.macros[name]) for name in read.unevaluated)
    lost |= any(
        {"=", "{"} & set(d.texts) and d.names & {"const", "constexpr"} and not d.body_start
        for d, _, _ in rejected
    )
    lost |= any("the limit" in problem.reason for problem in problems)
    lost |= bool(rejected) and not read.constants and not read.unit.declarations
    return 1 if any(problem.kind == "assertion" for problem in problems) else 2 * lost

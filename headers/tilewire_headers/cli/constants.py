"""`tilewire constants`: a header's integer macros and enumerators."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from tilewire.cli.options import format_option
from tilewire.cli.output import plain, print_json, print_table
from tilewire.errors import InputError, unknown_name
from tilewire.report import Status
from tilewire_headers.cli.options import compile_options

if TYPE_CHECKING:
    from tilewire_headers.config import Config
    from tilewire_headers.reader import CHeader, Options
    from tilewire_headers.reader.header import HeaderConstant
    from tilewire_headers.reader.problems import ReadProblem

_EXAMPLES = """\b
Examples:
  tilewire constants /usr/include/linux/elf.h
  tilewire constants proto.h -I include -D CORES=4 --format json
  tilewire constants commands.hpp --target host --target rv32
"""


@click.command(short_help="Print the value of each integer constant in a header.", epilog=_EXAMPLES)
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
    from tilewire_headers.reader.preprocess import load

    data = load(header)
    reads = [read_header(header, o, data=data) for o in _chosen(config, configuration)]
    tables = {read.build.target: _constants(read, included=included) for read in reads}
    if output_format == "json":
        values = {t: {name: c.value for name, c in table.items()} for t, table in tables.items()}
        print_json(values if len(values) > 1 else values.popitem()[1])
    elif any(tables.values()):
        _print_constants(tables)
    else:
        click.echo(plain(f"{reads[0].name}: no integer constants"), err=True)
    if config.targets or output_format == "text":
        for read in reads:
            click.echo(plain(f"read for {read.build}"), err=True)
    for finding in config.dropped_flags:
        click.echo(plain(str(finding)), err=True)
    statuses = set(map(_report_losses, reads))
    raise SystemExit(1 if 1 in statuses else max(statuses))


def _constants(read: "CHeader", *, included: bool) -> dict[str, "HeaderConstant"]:
    found = sorted(read.all_constants.values(), key=lambda c: c.place)
    return {c.name: c for c in found if included or c.place.file == read.name}


def _print_constants(tables: Mapping[str, Mapping[str, "HeaderConstant"]]) -> None:
    """One row for each constant, with a value for each target."""
    rows = []
    for name, constant in {n: c for table in tables.values() for n, c in table.items()}.items():
        values = [str(table[name].value) if name in table else "-" for table in tables.values()]
        in_hex = f"{constant.value:#x}" if len(set(values)) == 1 else "varies"
        rows.append([*map(plain, (name, *values, in_hex, constant.kind, str(constant.place)))])
    print_table(("name", *(tables if len(tables) > 1 else ["value"]), "hex", "kind", "where"), rows)


def _chosen(config: "Config", name: str | None) -> list["Options"]:
    """The options of the configuration that the user chose, once for each target."""
    from tilewire_headers.config import DEFAULT

    known: dict[str, list[Options]] = {}
    for label, options in config.configurations.items():
        plain_name = (
            DEFAULT if label == options.target else label.removesuffix(f", {options.target}")
        )
        known.setdefault(plain_name, []).append(options)
    if name is None and len(known) > 1:
        raise InputError(
            f"there are several configurations; pass --configuration: {', '.join(known)}"
        )
    if name is not None and name not in known:
        raise unknown_name("configuration", name, known)
    return known[name or next(iter(known))]


def _report_losses(read: "CHeader") -> int:
    """Print what could not be read, and give the exit status for it."""
    from tilewire_headers.reading_findings import missing_includes, problem_finding

    problems = list(read.constant_problems())
    includes = list(missing_includes(read))
    for finding in (*includes, *map(problem_finding, problems)):
        click.echo(plain(str(finding)), err=True)
    problems = [problem for problem in problems if problem.kind != "undefined-constant"]
    if any(problem.kind == "assertion" for problem in problems):
        return 1
    is_hidden = any(finding.status is Status.UNCHECKED for finding in includes)
    return 2 if is_hidden or _may_have_lost_constants(read, problems) else 0


def _may_have_lost_constants(read: "CHeader", problems: Sequence["ReadProblem"]) -> bool:
    """Whether what could not be read may hold an integer constant. A lost struct holds none."""
    from tilewire_headers.reader.token_heuristics import is_arithmetic
    from tilewire_headers.reader.tokens import bracket_fault

    rejected = [r.declaration for r in read.unit.rejected if read.is_project(r.place)]
    for declaration in rejected:
        texts, names = set(declaration.texts), declaration.names
        is_enumeration = "enum" in names and "{" in texts
        is_const = names & {"const", "constexpr"} and texts & {"=", "{"}
        swallows_the_rest = bracket_fault(declaration.texts)
        if is_enumeration or (is_const and not declaration.body_start) or swallows_the_rest:
            return True
    needs_missing_include = bool(read.missing_includes) and len(problems) > len(rejected)
    nothing_compiled = bool(rejected) and not read.constants and not read.unit.declarations
    return (
        needs_missing_include
        or nothing_compiled
        or any(is_arithmetic(read.macros[name]) for name in read.unevaluated)
        or any("the limit" in problem.reason for problem in problems)
    )

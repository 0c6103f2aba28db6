"""`tilewire decode`: a dump to an explanation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.decode_options import RADICES, descriptor_option, reading_options
from tilewire.cli.options import (
    build_option,
    complete_family,
    format_option,
    open_catalog,
    schema_option,
    settings_option,
)
from tilewire.cli.output import plain, print_json, progress
from tilewire.errors import InputError, unknown_name
from tilewire.settings import load_settings

if TYPE_CHECKING:
    from tilewire.catalog import Catalog
    from tilewire.dumps import Dump, Hints
    from tilewire.explain.block import Explanation, Judge
    from tilewire.layout import Family
    from tilewire.protocol import Protocol

_EXAMPLES = """\b
Examples:
  tilewire decode gdnc paste.txt                 words, gdb, xxd, od, C, JSON or raw bytes
  tilewire decode matmul blocks.bin --build full --descriptor a2=20
  tilewire decode gdnc good.txt --compare bad.txt
  tilewire decode descriptor ring.txt --program puller
  tilewire decode queue region.bin               the ring, and why it hangs

Exit status: 0 no rule is broken, 1 a finding, 2 the dump cannot be read.
"""
_PROGRESS_BAR_MIN_BYTES = 1 << 22


@click.command(
    short_help="Explain the blocks in a dump, and the rules that they break.", epilog=_EXAMPLES
)
@click.argument("family_name", metavar="FAMILY", shell_complete=complete_family)
@click.argument("path", metavar="FILE", type=click.Path(readable=False, allow_dash=True))
@click.option(
    "--show",
    type=click.Choice(["all", "broken"]),
    help="Which blocks to print. JSON has all; text has all of a few, and a digest of many.",
)
@click.option(
    "--index",
    "indices",
    type=click.IntRange(0),
    metavar="N",
    multiple=True,
    help="Print this block, counted from 0. May be repeated.",
)
@click.option("--compare", metavar="FILE", help="Show where this file's block differs from FILE's.")
@click.option("-v", "--verbose", is_flag=True, help="Show every flag, and each field's meaning.")
@format_option()
@build_option
@descriptor_option
@click.option(
    "--program", metavar="NAME", help="What the core runs, which gives opcodes their meaning."
)
@click.option("--base", metavar="ADDRESS", help="For queue: the L1 address of the first byte.")
@reading_options
@schema_option
@settings_option
def command(family_name: str, path: str, **options: Any) -> None:
    """Explain the blocks in a dump, and every rule that they break.

    FAMILY is a family such as gdnc, or `descriptor` for ring entries, or `queue` for the queue
    region of L1.
    """
    from tilewire.protocol import installed_views

    catalog = open_catalog(options["schemas"], load_settings(options["settings_path"]))
    views = installed_views()
    if family_name in views and not catalog.knows(family_name):
        _refuse_options(options, family_name, "indices", "compare", "descriptor")
        has_finding = _decode_view(catalog, family_name, path, options)
    elif catalog.knows(family_name):
        _refuse_options(options, family_name, "base")
        has_finding = _decode_blocks(catalog, catalog[family_name], path, options)
    else:
        raise catalog.unknown(family_name, views)
    raise click.exceptions.Exit(int(has_finding))


def _refuse_options(options: dict[str, Any], subject: str, *names: str) -> None:
    for name in names:
        if options[name]:
            raise InputError(f"--{name.replace('indices', 'index')} does not apply to {subject}")


def _program(protocol: "Protocol", options: dict[str, Any]) -> str | None:
    program: str | None = options["program"]
    if program is not None and program not in protocol.programs:
        raise unknown_name("program", program, protocol.programs)
    return program


def _hints(options: dict[str, Any]) -> "Hints":
    from tilewire.dumps import Hints

    form, unit = options["input_form"], options["unit"]
    return Hints(
        binary=None if form is None else form == "binary",
        radix=RADICES.get(options["radix"]),
        unit_bytes=unit and int(unit),
        byte_order=options["byte_order"],
        columns=options["columns"],
    )


def _breaks_rules(family: "Family[Any] | None", raw: bytes) -> bool:
    """Whether these bytes are not valid blocks. A view, which has no family, judges them itself."""
    try:
        return family is None or any(map(family.problems, family.decode_stream(raw)))
    except InputError:
        return True


@contextmanager
def _opened(path: str, family: "Family[Any] | None", options: dict[str, Any]) -> Iterator["Dump"]:
    """Open a dump. Show a progress bar while a long one is read, and print its notes afterwards."""
    from tilewire.dumps import Dump
    from tilewire.layout.fields import by_word

    is_fixed = family is not None and family.is_fixed_size
    is_plain = family is not None and is_fixed and family.variants[0].layout.is_plain
    words = by_word(family.variants[0].block_type) if family and is_plain else []
    open_dump = partial(
        Dump,
        path,
        word_count=family.word_count if family and is_fixed else None,
        size_bytes=None if family is None else family.size_bytes if is_fixed else 1,
        word_names=[word[0].name if len(word) == 1 else "" for word in words],
        hints=_hints(options),
        breaks_rules=partial(_breaks_rules, family),
    )
    size_bytes = Path(path).stat().st_size if Path(path).is_file() else 0
    if (
        size_bytes < _PROGRESS_BAR_MIN_BYTES
        or options["show"]
        or options["output_format"] == "json"
    ):
        yield (dump := open_dump())
    else:
        with progress(f"Reading {path}", size_bytes) as advance:
            yield (dump := open_dump(on_read=advance))
    for note in dump.notes:
        click.echo(f"note: {plain(note)}", err=True)


def _decode_view(catalog: "Catalog", name: str, path: str, options: dict[str, Any]) -> bool:
    from tilewire.protocol import ViewOptions, installed_protocols

    protocol = next(p for p in installed_protocols() if name in p.views)
    try:
        base = None if options["base"] is None else int(options["base"], 0)
    except ValueError:
        raise InputError(
            f"--base must be an address such as 0x170000, got {options['base']!r}"
        ) from None
    as_json = options["output_format"] == "json"
    program, show = _program(protocol, options), options["show"]
    given = ViewOptions(base, program, options["build"], as_json, show, options["verbose"])
    with _opened(path, None, options) as dump:
        return bool(resolve_name(protocol.views[name])(dump, catalog, given))


def _judge(family: "Family[Any]", options: dict[str, Any]) -> "Judge":
    from tilewire.cli.encode_fields import descriptor_from
    from tilewire.explain.block import Judge
    from tilewire.explain.programs import program_rule
    from tilewire.protocol import protocol_of

    protocol, rules = protocol_of(family), []
    if not protocol or protocol.descriptor != family.name:
        _refuse_options(options, family.name, "program")
    elif program := _program(protocol, options):
        rules.append(program_rule(protocol.opcodes, program, family.variants[0].block_type))
    return Judge(
        family,
        family.resolve_build(options["build"]),
        descriptor_from(family, options["descriptor"]),
        rules,
    )


def _decode_blocks(
    catalog: "Catalog", family: "Family[Any]", path: str, options: dict[str, Any]
) -> bool:
    from tilewire.cli.decode_blocks import Scan, print_records, print_text
    from tilewire.explain.remarks import explain_with_remarks

    judge, show, indices = _judge(family, options), options["show"], set(options["indices"])
    explain = partial(explain_with_remarks, judge, catalog=catalog, program=options["program"])
    if options["compare"] is not None:
        _refuse_options(options, "--compare", "show")
        return _compare(family, explain, path, options)
    with _opened(path, family, options) as dump:
        scan = Scan(judge, dump)
        if options["output_format"] == "json":
            print_records(scan, scan.blocks(show or "all", indices, None), explain)
            return scan.broken > 0
        picked = scan.to_print(show, indices)
        if show:  # printed while it is read, so there is no bar
            print_text(scan, picked, explain, verbose=options["verbose"])
    if not show:
        print_text(scan, picked, explain, verbose=options["verbose"])
    return scan.broken > 0


def _compare(
    family: "Family[Any]",
    explain: Callable[[bytes], "Explanation"],
    path: str,
    options: dict[str, Any],
) -> bool:
    from tilewire.cli.decode_text import comparison_lines, verdict_lines
    from tilewire.explain.block import differences

    indices = options["indices"]
    if len(indices) > 2:
        raise InputError("with --compare, give --index once for both files, or once for each")
    names, sides = [], []
    for position, side in ((0, path), (-1, options["compare"])):
        index = indices[position] if indices else None
        with _opened(side, family, options) as dump:
            sides.append(explain(_one_block(dump, family, index)))
        names.append(dump.name if index is None else f"{dump.name} block {index}")
    first, second = sides
    if options["output_format"] == "json":
        found = [difference._asdict() for difference in differences(first, second)]
        print_json([first.to_json(), {**second.to_json(), "differences": found}])
    else:
        click.echo("\n".join(comparison_lines(first, second, names)))
        for name, explanation in zip(names, sides, strict=True):
            click.secho(f"\n{plain(name)}", bold=True)
            click.echo("\n".join(verdict_lines(explanation)))
    return bool(first.raw != second.raw or first.problems)


def _one_block(dump: "Dump", family: "Family[Any]", index: int | None) -> bytes:
    from tilewire.cli.decode_blocks import framed

    total, found = 0, b""
    for data, _ in framed(family, dump):
        size_bytes = family.size_bytes if family.is_fixed_size else len(data)
        if 0 <= (start := ((index or 0) - total) * size_bytes) < len(data):
            found = data[start : start + size_bytes]
        total += len(data) // size_bytes
    if not found or (index is None and total > 1):
        raise InputError(f"{dump.name}: its blocks are 0 to {total - 1}; pick one with --index")
    return found

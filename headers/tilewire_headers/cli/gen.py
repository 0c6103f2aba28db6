"""`tilewire gen`: C headers and Rust modules from the schemas."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.options import complete_family, open_catalog, schema_option, settings_option
from tilewire.cli.output import plain
from tilewire.errors import InputError
from tilewire.files import read_text, write_text
from tilewire.settings import load_settings

if TYPE_CHECKING:
    from tilewire.layout import Family

_EXAMPLES = """\b
Examples:
  tilewire gen c gdnc                      one header, on stdout
  tilewire gen c -o include/               a header for each family
  tilewire gen c -o include/ --check       exit 1 if any is stale
  tilewire gen rust --schema dma.py -o src/
  tilewire gen docs -o docs/foundry/families/      layout pages and diagrams
"""
_MARK = "`tilewire gen"


@click.command(short_help="Generate C, Rust or layout pages from the schemas.", epilog=_EXAMPLES)
@click.argument("language", type=click.Choice(["c", "rust", "docs"]))
@click.argument("names", metavar="[FAMILY]...", nargs=-1, shell_complete=complete_family)
@click.option(
    "-o",
    "--output",
    default="-",
    metavar="PATH",
    help="A folder for one file a family, or one .h or .rs file for all. By default, stdout.",
)
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the output is stale.")
@schema_option
@settings_option
def command(
    language: str,
    names: Sequence[str],
    output: str,
    check: bool,
    schemas: Sequence[str],
    settings_path: str | None,
) -> None:
    """Write freestanding C99 or no_std Rust: constants, codec, formulas and rules.

    `docs` writes a Markdown page and SVG diagrams for each family into a folder.

    With no FAMILY, it writes your own families if you have any, and else all.
    """
    if check and output == "-":
        raise click.UsageError("--check needs -o, to name what it compares")
    catalog = open_catalog(schemas, load_settings(settings_path))
    families = catalog.chosen(names)
    files = _files(language, families, output)
    if check:
        stale = [p for p, text in files.items() if not Path(p).is_file() or read_text(p) != text]
        for path in stale:
            click.echo(f"{plain(path)}: missing or stale; run this command without --check")
        click.echo(f"{len(files) - len(stale)} of {len(files)} files are up to date")
        raise click.exceptions.Exit(1 if stale else 0)
    for path in files:
        _spare_other_files(path)
    for path, text in files.items():
        write_text(path, text)
    if output != "-":
        click.echo(f"wrote {len(files)} file(s) to {plain(output)}", err=True)


def _files(language: str, families: list["Family[Any]"], output: str) -> dict[str, str]:
    from tilewire_headers.generate import c_header, c_header_name, rust_crate, rust_module
    from tilewire_headers.generate.plan import plan_of

    if language == "docs":
        from tilewire_headers.check.recorded import recording_of
        from tilewire_headers.generate.pages import doc_pages

        if output == "-" or Path(output).suffix == ".md":
            raise click.UsageError("docs are several files, so give a folder with -o")
        return {str(Path(output) / n): t for n, t in doc_pages(families, recording_of).items()}
    by_file: dict[str, Family[Any]] = {}
    for family in families:
        name = c_header_name(family) if language == "c" else f"{plan_of(family).module}.rs"
        if by_file.setdefault(name, family) is not family:
            raise InputError(
                f"{by_file[name].name} and {family.name} would both be {name}; rename one"
            )
    if output == "-" or Path(output).suffix in (".h", ".hpp", ".rs"):
        text = "\n".join(map(c_header, families)) if language == "c" else rust_crate(families)
        return {output: text}
    write = c_header if language == "c" else rust_module
    texts = {name: write(family) for name, family in by_file.items()}
    if language == "rust":
        texts["lib.rs"] = rust_crate(families, inline=False)
    return {str(Path(output) / name): text for name, text in texts.items()}


def _spare_other_files(path: str) -> None:
    """Refuse to replace a file that tilewire did not write, such as a crate's own `lib.rs`."""
    if path != "-" and Path(path).is_file():
        text = " ".join(word for word in read_text(path).split() if word not in ("*", "//!"))
        if text and _MARK not in text:
            raise InputError(f"{path}: not a generated file, so it is kept; choose another place")

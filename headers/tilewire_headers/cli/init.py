"""`tilewire init`: draft a schema from a header."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.options import format_option
from tilewire.cli.output import plain, print_json
from tilewire.errors import InputError
from tilewire.files import require_separate_files, write_text
from tilewire.settings import ProjectSettings
from tilewire_headers.cli.options import compile_options

if TYPE_CHECKING:
    from tilewire_headers.config import Config

_EXAMPLES = """\b
Examples:
  tilewire init dma_protocol.h -o dma.py
  tilewire init registers.h --prefix UART_ --name uart
  tilewire init /usr/include/linux/virtio_ring.h --struct vring_desc
"""


@click.command(short_help="Draft a schema from a header's struct or constants.", epilog=_EXAMPLES)
@click.argument("header", type=click.Path(readable=False, allow_dash=True))
@click.option("-o", "--output", metavar="FILE", default="-", help="Write here, not to stdout.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@click.option("--name", help="The family's name. By default, from the file's.")
@click.option("--prefix", default="", help="Read only the constants that start so.")
@click.option("--struct", metavar="NAME", help="Draft this struct, and bind the schema to it.")
@format_option()
@compile_options
def command(
    header: str,
    output: str,
    force: bool,
    output_format: str,
    settings: ProjectSettings,
    config: "Config",
    **options: Any,
) -> None:
    """Draft a schema from a header's struct, or from its word indices, shifts and masks.

    What could not be inferred is listed. With several targets, the first one's layout is drafted.
    """
    from tilewire_headers.drafting.draft import draft_schema
    from tilewire_headers.findings import count
    from tilewire_headers.reader import read_header

    if output != "-" and Path(output).is_file() and not force:
        raise InputError(f"{output}: exists already; pass --force to replace it")
    require_separate_files([header], [output])
    draft = draft_schema(read_header(header, next(iter(config.configurations.values()))), **options)
    if output != "-" or output_format == "text":
        write_text(output, draft.text)
    if output_format == "json":
        fields = [item._asdict() for item in draft.fields]
        print_json({"schema": draft.text, "fields": fields, "not_inferred": draft.not_inferred})
        return
    named = count(sum(not item.is_reserved for item in draft.fields), "field")
    words, rest = divmod(draft.size_bytes, 4)
    size = count(draft.size_bytes, "byte") if rest else count(words, "word")
    lines = [f"Drafted {named} in {size}. Not inferred:", *draft.not_inferred]
    click.echo(plain("\n- ".join(lines)), err=True)

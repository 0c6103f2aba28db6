"""`tilewire init`: draft a schema from a header."""

from pathlib import Path
from typing import Any

import click

from tilewire.cli.options import format_option
from tilewire.cli.output import plain, print_json
from tilewire.errors import InputError
from tilewire.files import write_text

_EXAMPLES = """\b
Examples:
  tilewire init dma_protocol.h -o dma.py
  tilewire init registers.h --prefix UART_ --name uart
  tilewire init /usr/include/linux/virtio_ring.h --struct vring_desc
"""


@click.command(epilog=_EXAMPLES)
@click.argument("header", type=click.Path(readable=False, allow_dash=True))
@click.option("-o", "--output", metavar="FILE", default="-", help="Write here, not to stdout.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@click.option("--name", help="The family's name. By default, from the file's.")
@click.option("--prefix", default="", help="Take the layout only from constants that start so.")
@click.option("--struct", metavar="NAME", help="Take the layout from this struct.")
@click.option("-I", "include_dirs", metavar="DIR", multiple=True, help="A folder of includes.")
@click.option("-D", "defines", metavar="NAME[=VALUE]", multiple=True, help="A macro to define.")
@click.option("--cflag", "flags", metavar="FLAG", multiple=True, help="Any other flag for $CC.")
@format_option()
def command(header: str, output: str, force: bool, output_format: str, **options: Any) -> None:
    """Draft a schema from a header's word indices, shifts and masks, and list what is missing."""
    from tilewire_headers.drafting.draft import draft_schema
    from tilewire_headers.reader import Options, read_header

    if output != "-" and Path(output).is_file() and not force:
        raise InputError(f"{output}: exists already; pass --force to replace it")
    compiling = Options(*(options.pop(key) for key in ("include_dirs", "defines", "flags")))
    draft = draft_schema(read_header(header, compiling), **options)
    if output != "-" or output_format == "text":
        write_text(output, draft.text)
    if output_format == "json":
        fields = [item._asdict() for item in draft.fields]
        print_json({"schema": draft.text, "fields": fields, "not_inferred": draft.not_inferred})
        return
    named = sum(not item.is_reserved for item in draft.fields)
    words = draft.fields[-1].word_index + 1
    lines = [f"Drafted {named} fields in {words} word{'s' * (words > 1)}. Not inferred:"]
    click.echo(plain("\n- ".join(lines + draft.not_inferred)), err=True)

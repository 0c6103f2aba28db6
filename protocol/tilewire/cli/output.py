"""Results on stdout and progress on stderr. Users' text is never read as markup."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from tilewire.report import Claim, Status

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_STYLE_CODE = re.compile("\x1b\\[[0-9;]*m")
_COLOURS = {
    Status.HOLDS: "green",
    Status.WARNING: "yellow",
    Status.FAILS: "red",
    Status.UNCHECKED: "red",
    Status.SKIPPED: "bright_black",
}


def plain(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], text)


def print_json(value: Any) -> None:
    """Print strict JSON."""
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def table_lines(rows: Iterable[Sequence[str]]) -> list[str]:
    """Rows in aligned columns. Nothing is wrapped or cut, so every line can be searched."""
    cells = [[(cell, len(_STYLE_CODE.sub("", cell))) for cell in row] for row in rows]
    widths = [max(width for _, width in column) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (full - width) for (cell, width), full in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns: in colour on a terminal, plain in a pipe."""
    bold = [click.style(title, bold=True) for title in heading]
    click.echo("\n".join(table_lines([bold, *rows])))


def styled_status(status: Status) -> str:
    """A status in its colour."""
    return click.style(status, fg=_COLOURS[status])


def print_claims(claims: Sequence[Claim]) -> None:
    """Print one row for each claim, then the findings of those that fail or went unchecked."""
    print_table(
        ("area", "subject", "result", "evidence", "what was checked"),
        [
            (c.area, plain(c.subject), styled_status(c.status), c.evidence, plain(c.summary))
            for c in claims
        ],
    )
    for claim in claims:
        if claim.details and claim.status in (Status.FAILS, Status.UNCHECKED):
            click.secho(f"\n{claim.area}: {plain(claim.subject)}", bold=True)
            click.echo("\n".join(map(plain, claim.details)))


@contextmanager
def progress(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """A bar on stderr, if that is a terminal. Yields a function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _amount: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(plain(title)), total=total)
        yield lambda amount: bar.advance(task, amount)

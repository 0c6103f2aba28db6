"""Options that the commands which run the device model share."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, redirect_stdout
from math import isfinite
from typing import TYPE_CHECKING, Any

import click

from tilewire.errors import InputError, unknown_name
from tilewire_conformance.precision import Precision

if TYPE_CHECKING:
    from tilewire_conformance.device import Budget

precision_option = click.option(
    "--precision",
    type=click.Choice([precision.value for precision in Precision]),
    default=Precision.FP32.value,
    show_default=True,
    help="How the device computes. Stored formats apply at every precision.",
)
budget_option = click.option(
    "--budget",
    "budgets",
    metavar="NAME=N",
    multiple=True,
    help="Change a limit, such as descriptor_bytes, descriptor_products or memory_bytes.",
)


def parse_budget(settings: Sequence[str]) -> "Budget":
    """The budget that `--budget` options give."""
    from tilewire_conformance.device import Budget

    limits = {}
    for setting in settings:
        name, _, value = setting.partition("=")
        if name not in Budget._fields:
            raise unknown_name("budget", name, Budget._fields)
        try:
            limits[name] = int(value, 0)
        except ValueError:
            raise InputError(f"--budget {name} must be an integer, got {value!r}") from None
    return Budget(**limits)


def finite(value: Any) -> Any:
    """Return a value as JSON can hold it: inf and NaN become strings."""
    return str(value) if isinstance(value, float) and not isfinite(value) else value


def report_stream(*outputs: str | None) -> AbstractContextManager[Any]:
    """Send the report to stderr if a file is being written to stdout."""
    return redirect_stdout(sys.stderr if "-" in outputs else sys.stdout)

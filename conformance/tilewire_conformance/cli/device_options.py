"""Options that the commands which run the device model share."""

from collections.abc import Sequence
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
    help="Change a limit: descriptor_bytes, descriptor_products, memory_bytes or backlog.",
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
    """A value for JSON, which has no spelling for inf or NaN."""
    return str(value) if isinstance(value, float) and not isfinite(value) else value

"""Helpers for binding a header whose constants were copied by reading it, and not compiled."""

from collections.abc import Iterable
from enum import IntEnum

from tilewire.families.queue import c_spelling
from tilewire.layout import Header
from tilewire.layout.fields import slots_of
from tilewire.report import Evidence


def transcribed(file_name: str, prefix: str, **constants: int) -> Header:
    """A header that holds the fields' C names which start with `prefix`, and these constants."""
    return Header(file_name, prefixes=(prefix,), constants=constants, evidence=Evidence.TRANSCRIBED)


def value_names(prefix: str, members: Iterable[IntEnum]) -> dict[str, int]:
    """An enum's members as a device header spells them."""
    return {c_spelling(prefix, member): member for member in members}


def flag_names(block_type: type, **fields: str) -> dict[str, int]:
    """The masks of flags that C counts from the start of their byte, by C name."""
    slots = slots_of(block_type)
    return {c_name: 1 << slots[field].bit_offset % 8 for c_name, field in fields.items()}

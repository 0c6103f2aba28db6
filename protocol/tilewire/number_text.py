"""How messages and reports spell a wire value."""

from collections.abc import Mapping


def show_number(value: int) -> str:
    """A number as one would type it: decimal up to 16 bits, and hex beyond."""
    return f"{value:#x}" if abs(value) > 0xFFFF else str(value)


def show_values(values: Mapping[str, int], separator: str = ", ") -> str:
    """Named numbers, such as `rows=16, first_row=0xfffffff0`."""
    return separator.join(f"{name}={show_number(value)}" for name, value in values.items())

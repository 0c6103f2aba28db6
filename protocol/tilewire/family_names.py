"""A family's name as users type it: `name`, or `name@revision`."""

from typing import NamedTuple


class FamilyName(NamedTuple):
    """The parts of a name such as `job@v2`."""

    base: str
    revision: str | None = None

    @classmethod
    def parse(cls, text: str) -> "FamilyName":
        """The parts of `text`."""
        base, _, revision = text.partition("@")
        return cls(base, revision or None)

"""A case: one request, the answer that it must get, and why that answer is believed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tilewire.report import Evidence

KINDS = ("decode", "encode", "verdict", "rules", "formula", "execute")


class Source(NamedTuple):
    """Where expected values come from."""

    name: str
    evidence: Evidence
    description: str
    sha256: str = ""
    """Of the file that they were recorded from."""


SCHEMA = Source(
    "schema",
    Evidence.ASSUMED,
    "Computed from tilewire's schema. Agreement shows that an implementation matches the schema, "
    "not that the schema matches upstream.",
)


class Case(NamedTuple):
    """One vector."""

    id: str
    kind: str
    family: str
    request: Mapping[str, Any]
    expect: Mapping[str, Any]
    tags: tuple[str, ...] = ()
    source: Source = SCHEMA

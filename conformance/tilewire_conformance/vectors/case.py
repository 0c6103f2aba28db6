"""A case: one request, the answer that it must get, and why that answer is believed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tilewire.report import Evidence

EXECUTING_KINDS = ("execute", "refusal")
"""The kinds that run descriptors and read memory back. In a `refusal`, a kernel ends early."""
KINDS = ("decode", "encode", "verdict", "rules", "formula", *EXECUTING_KINDS)


class VectorSource(NamedTuple):
    """Where expected values come from."""

    name: str
    evidence: Evidence
    description: str
    sha256: str = ""
    """Of the file that they were recorded from."""


SCHEMA = VectorSource(
    "schema",
    Evidence.ASSUMED,
    "Computed from tilewire's schema. Agreement shows that an implementation matches the schema, "
    "not that the schema matches upstream.",
)


class VectorCase(NamedTuple):
    """One vector. Its `id` is `family/kind/label`, and its `tags` serve `--select`."""

    id: str
    kind: str
    family: str
    request: Mapping[str, Any]
    expect: Mapping[str, Any]
    tags: tuple[str, ...] = ()
    source: VectorSource = SCHEMA

    @property
    def executes(self) -> bool:
        """Whether it runs descriptors and reads memory back."""
        return self.kind in EXECUTING_KINDS

"""The trace of a run: one record for each descriptor, with the memory that it touched."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilewire.families.descriptor import Descriptor
from tilewire.report import Claim
from tilewire.staging import Endpoint
from tilewire_conformance.device.runs import Runs


class Access(NamedTuple):
    """The bytes that one read or write of an operand touched."""

    operand: str
    is_write: bool
    endpoint: Endpoint
    runs: Runs
    """Ranges of addresses (start, end), in ascending order."""

    @property
    def size_bytes(self) -> int:
        """How many distinct bytes the access touched."""
        return sum(end - start for start, end in self.runs)

    def to_json(self) -> dict[str, Any]:
        """The access as JSON."""
        kind = "write" if self.is_write else "read"
        return {"operand": self.operand, "access": kind, "at": self.endpoint, "runs": self.runs}


@dataclass
class Trace:
    """The record of one descriptor that a core picked up."""

    core: Endpoint
    index: int
    descriptor: Descriptor
    name: str = ""
    """Its family, or the name of an opcode that has none."""
    block: Any = None
    outcome: str = "pending"
    """`completed`, `refused`, `abandoned` or `pending`."""
    accesses: list[Access] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """What the kernel counted, such as the tiles that a card would fetch."""
    verdict: Claim | None = None
    """What the oracles made of it, on a device that has them."""

    def __str__(self) -> str:
        return f"descriptor {self.index} of core {self.core}"

    def to_json(self) -> dict[str, Any]:
        """The record as JSON."""
        return {
            "core": self.core,
            "index": self.index,
            "name": self.name,
            "descriptor": list(self.descriptor),
            "fields": self.block and self.block._asdict(),
            "outcome": self.outcome,
            "accesses": [access.to_json() for access in self.accesses],
            "counts": dict(self.counts),
        }

"""The findings of a run on the device model, and the errors that end such a run."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from tilewire.errors import CannotCheckError, TilewireError
from tilewire.staging import Endpoint


class Kind(StrEnum):
    """The kinds of finding that apply to every family. A kernel may report further kinds."""

    REFUSED = "refused"
    DEADLOCK = "deadlock"
    INCOMPLETE = "incomplete"
    RULE = "rule"
    NEVER_WRITTEN = "never-written"
    OUTSIDE_ALLOCATION = "outside-allocation"
    OTHER_OPERAND = "other-operand"
    OUTSIDE_OPERAND = "outside-operand"
    WRONG_FORMAT = "wrong-format"
    WRONG_BANK = "wrong-bank"
    MISALIGNED = "misaligned"
    OVERLAPPING_SLICES = "overlapping-slices"
    UNORDERED_READ = "unordered-read"
    UNORDERED_WRITE = "unordered-write"
    RING_OVERWRITTEN = "ring-overwritten"
    STALE_ENTRY = "stale-entry"
    SLOT_OVERWRITTEN = "slot-overwritten"
    QUEUE_OVERWRITTEN = "queue-overwritten"
    STALE_GROUP = "stale-group"
    HEAD_BEFORE_DESCRIPTOR = "head-before-descriptor"
    READ_BEFORE_COMPLETION = "read-before-completion"
    LAUNCH_TOO_EARLY = "launch-too-early"
    WRONG_OPERAND = "wrong-operand"
    WRONG_RESULT = "wrong-result"


FATAL = (Kind.REFUSED, Kind.DEADLOCK, Kind.INCOMPLETE)
"""The kinds after which a core completes nothing more."""


class Finding(NamedTuple):
    """One mistake in a run, with the core, descriptor, field and address that it concerns."""

    kind: str
    message: str
    core: Endpoint | None = None
    descriptor: int | None = None
    """The descriptor's number on that core, counted from 0."""
    field: str = ""
    """The field of the block, or the word of the descriptor, that leads there."""
    endpoint: Endpoint | None = None
    address: int | None = None
    rule: str = ""
    """The name of the rule that is broken, if it is one."""

    def __str__(self) -> str:
        place = [
            f"core {self.core}" if self.core else "host",
            f"descriptor {self.descriptor}" if self.descriptor is not None else "",
            self.field,
            f"{self.address:#x} of {self.endpoint}" if self.address is not None else "",
        ]
        return f"{self.kind}: {', '.join(filter(None, place))}: {self.message}"

    def to_json(self) -> dict[str, Any]:
        """The finding as JSON."""
        return self._asdict()


class DeviceError(TilewireError):
    """A wait failed, or a run that had to be clean was not. `findings` says why."""

    def __init__(self, findings: Sequence[Finding]):
        super().__init__(tuple(findings))
        self.findings = tuple(findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class NotModelledError(CannotCheckError):
    """A descriptor is legal, and asks for a mode that the model does not execute."""

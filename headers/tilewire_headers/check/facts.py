"""What a protocol knows of its headers beyond its schemas. `Protocol.facts` names one of these."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name

from tilewire.protocol import Protocol, installed_protocols
from tilewire_headers.check.contracts import AnyFamily
from tilewire_headers.findings import Assignment, Section


class HeaderFacts:
    """A protocol's recordings and transcriptions. Subclass it to add checks that span headers."""

    def __init__(self, recordings: Path) -> None:
        self.recordings = recordings
        """The folder of the facts that were recorded from its compiled headers."""

    def constants(self) -> Mapping[str, Mapping[str, int]]:
        """By file name, the constants that are known from reading the source."""
        return {}

    def pairs(self) -> Sequence[tuple[str, str]]:
        """The device's and the host's names that must have one value."""
        return ()

    def check_headers(
        self, families: Collection[AnyFamily], declared: Collection[Assignment]
    ) -> list[Section]:
        """More rows for `check`, from the constants that the protocol's own headers declare."""
        return []

    def check_schemas(
        self, families: Collection[AnyFamily], recorded: Mapping[str, int]
    ) -> list[Section]:
        """More rows for `conform`, which has no headers but the constants recorded from them."""
        return []


def header_facts(protocols: Iterable[Protocol] | None = None) -> dict[Protocol, HeaderFacts]:
    """The facts of these protocols; by default, of every installed one."""
    chosen = installed_protocols() if protocols is None else protocols
    return {protocol: resolve_name(protocol.facts) for protocol in chosen if protocol.facts}

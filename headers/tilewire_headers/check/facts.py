"""The interface through which a protocol tells `check` more about its headers than schemas do.

`Protocol.facts` names an instance of `HeaderFacts`. Foundry's is in `tilewire_headers.foundry`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from tilewire.layout import Header
from tilewire.protocol import Protocol, installed_protocols
from tilewire_headers.check.contracts import Alias, AnyFamily
from tilewire_headers.findings import Assignment, Section


class HeaderVersion(NamedTuple):
    """One state of a header in upstream's history."""

    constants: Mapping[str, int]
    """The constants that are known from reading its source."""
    revisions: Collection[str] | None = None
    """The protocol's revisions at which the header may be in this state. None stands for all."""
    later: frozenset[str] = frozenset()
    """The constants and functions that a later version adds or changes."""


class ProtocolBinding(NamedTuple):
    """What a protocol binds in one header, over and above what its families' schemas do."""

    family: AnyFamily
    header: Header
    reasons: Mapping[str, str] = {}
    """For each function that cannot be proved, why not."""
    aliases: Mapping[str, Alias] = {}
    """The macros by which kernels call a function."""


class HeaderFacts:
    """A protocol's recordings and transcriptions. Subclass it to add checks that span headers."""

    def __init__(self, recordings: Path) -> None:
        self.recordings = recordings
        """The folder of the facts that were recorded from its compiled headers."""

    def versions(self) -> Mapping[str, Sequence[HeaderVersion]]:
        """By file name, the versions of each header, the newest first."""
        return {}

    def binding(self, file_name: str) -> ProtocolBinding | None:
        """The further functions that are bound in one of the files that `versions` lists."""
        return None

    def build_macros(self, file_name: str) -> Mapping[str, str]:
        """What a kernel's build must define for a file, as `NAME` or `NAME=VALUE`.

        Each key is a pattern of names. If the user defines one of them, that is used instead.
        """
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

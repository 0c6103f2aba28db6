"""`Protocol`: what a set of families has in common, such as opcodes and revisions.

This module also finds the protocols that are installed.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tilewire.layout import Family
from tilewire.registry import Registry


class Meaning(NamedTuple):
    """What an opcode means to some programs. One number may mean different things to others."""

    number: int
    name: str
    """The op's name. If a family describes its block, this is the family's name."""
    c_name: str
    declared_in: str
    programs: tuple[str, ...]
    """The kinds of program that implement it."""
    summary: str


class Revision(NamedTuple):
    """One state of a whole protocol, such as a commit of its source."""

    summary: str
    families: Mapping[str, str] = {}
    """For each family that differs at this revision, the name to use, such as `job@v2`."""


class ViewOptions(NamedTuple):
    """The options that `decode` passes to a view (see `Protocol.views`)."""

    base: int | None
    program: str | None
    build: str | None
    as_json: bool
    show: str | None
    verbose: bool


@dataclass(frozen=True, eq=False)
class Protocol:
    """A set of families. A package registers one in the entry-point group `tilewire.protocols`.

    Code is named as `module:attribute`, so that a command imports only what it uses.
    """

    name: str
    _: KW_ONLY
    families: Mapping[str, str]
    """Each `Family`, by name. One that changed at a revision is listed as `name@revision` too."""
    revisions: Mapping[str, Revision] = field(default_factory=dict)
    """What `--revision` may name. The first is the default."""
    older: Mapping[str, str] = field(default_factory=dict)
    """Further `name@revision` families. Commands list them only when that revision is asked for."""
    models: Mapping[str, str] = field(default_factory=dict)
    """Each `Model`, by its family's name."""
    workloads: Mapping[str, str] = field(default_factory=dict)
    """The sets of ops and cases that span several families, by name."""
    opcodes: Sequence[Meaning] = ()
    opcode_note: str = ""
    """What `gen docs` says above the table of opcodes."""
    glossary: Mapping[str, str] = field(default_factory=dict)
    """The words that its fields and rules rely on, with their meanings, for `gen docs`."""
    descriptor: str | None = None
    """The name of the family whose `opcode` field holds those opcodes."""
    targets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each pattern of header names, the targets that its kernels build those headers for."""
    facts: str | None = None
    """A `HeaderFacts`: what is recorded from its headers, and the checks that span them."""
    remarks: str | None = None
    """A function of (explanation, catalog, program) that gives `decode` its notes on a block."""
    views: Mapping[str, str] = field(default_factory=dict)
    """Things other than blocks that `decode` can explain, such as `queue`, by name.

    Each is a function of (dump, catalog, `ViewOptions`) that prints its report and returns whether
    there is a finding.
    """

    def owns(self, family: Family[Any]) -> bool:
        """Whether this is one of its families, and not a user's family of the same name."""
        is_listed = family.name in self.families or family.name in self.older
        return is_listed and self.family(family.name) is family

    def family(self, name: str) -> Family[Any]:
        """Import and return one of its families by name."""
        found: Family[Any] = resolve_name(self.families.get(name) or self.older[name])
        return found

    def name_at(self, name: str, revision: str) -> str:
        """The name of a family's form at a revision: `job@v2` if it differs there, else `job`."""
        known = self.revisions.get(revision)
        return known.families.get(name, name) if known else name

    @property
    def programs(self) -> list[str]:
        """The kinds of program that implement its opcodes."""
        return list(dict.fromkeys(p for meaning in self.opcodes for p in meaning.programs))


@cache
def installed_protocols() -> tuple[Protocol, ...]:
    """The protocols of every installed package."""
    return tuple(Registry(Protocol, "tilewire.protocols", (), {}))


def installed_views() -> dict[str, str]:
    """The views of every installed protocol, by name."""
    return {name: view for p in installed_protocols() for name, view in p.views.items()}


def protocol_of(family: Family[Any]) -> Protocol | None:
    """The protocol that owns a family. A family from a user's schema file has none."""
    return next((protocol for protocol in installed_protocols() if protocol.owns(family)), None)


def protocols_of(families: Iterable[Family[Any]]) -> list[Protocol]:
    """The protocols that own any of these families."""
    return list(dict.fromkeys(filter(None, map(protocol_of, families))))

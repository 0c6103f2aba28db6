"""Choose, from a list of families such as `job` and `job@v2`, the ones for a given revision."""

from collections.abc import Iterable
from typing import Any

from tilewire.errors import unknown_name
from tilewire.layout import Family
from tilewire.protocol import protocol_of, protocols_of


def revisions(families: Iterable[Family[Any]]) -> list[str]:
    """The revision names of these families: their protocols', and those after an `@` in a name."""
    families = list(families)
    listed = [name for protocol in protocols_of(families) for name in protocol.revisions]
    return list(dict.fromkeys([*listed, *(f.revision for f in families if f.revision)]))


def at_revision(families: Iterable[Family[Any]], revision: str | None) -> list[Family[Any]]:
    """One form of each family: `name@revision` if there is one, and otherwise the plain `name`."""
    families = list(families)
    chosen = {family.name: family for family in families if not family.revision}
    if revision is None:
        return list(chosen.values())
    if revision not in revisions(families):
        raise unknown_name("revision", revision, revisions(families))
    for name, family in chosen.items():
        if protocol := protocol_of(family):
            chosen[name] = protocol.family(protocol.name_at(name, revision))
    chosen |= {family.base_name: family for family in families if family.revision == revision}
    return list(chosen.values())

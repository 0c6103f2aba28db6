"""Add notes to an explanation, such as that the block would be valid in another revision."""

from array import array
from dataclasses import replace
from pkgutil import resolve_name

from tilewire.catalog import Catalog
from tilewire.errors import InputError
from tilewire.explain.block import Explanation, Judge
from tilewire.family_names import FamilyName
from tilewire.protocol import protocol_of


def explain_with_remarks(
    judge: Judge, raw: bytes, catalog: Catalog, *, program: str | None = None
) -> Explanation:
    """`judge.explain`, with the protocol's notes and any other readings that break no rule."""
    found, notes = judge.explain(raw), []
    if (protocol := protocol_of(judge.family)) and protocol.remarks:
        notes += resolve_name(protocol.remarks)(found, catalog, program)
    if found.problems:
        notes += _other_readings(judge, raw, catalog)
    return found._replace(notes=notes)


def _other_readings(judge: Judge, raw: bytes, catalog: Catalog) -> list[str]:
    notes = []
    for name in catalog.names():
        base, revision = FamilyName.parse(name)
        if revision and base == judge.family.name and _fits(judge, catalog, name, raw):
            notes.append(f"As {name}, another revision, this block breaks no rule.")
    # Among few rules, a reversed block passes by chance.
    if len(judge.family.rules) > 8 and judge.family.is_plain:
        swapped = array("I", raw)
        swapped.byteswap()
        if not judge.explain(swapped.tobytes()).problems:
            notes.append("With each word's bytes reversed it breaks no rule; see --byte-order.")
    return notes


def _fits(judge: Judge, catalog: Catalog, name: str, raw: bytes) -> bool:
    """Whether the bytes break no rule when they are read as the family `name`."""
    try:
        return not replace(judge, family=catalog[name]).explain(raw).problems
    except InputError:  # the revision has another size or another kind of build
        return False

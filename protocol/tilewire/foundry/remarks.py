"""What a block may really be, when it is not quite what it was read as."""

from array import array
from dataclasses import replace

from tilewire.catalog import Catalog
from tilewire.errors import InputError
from tilewire.explain.block import Explanation, Judge
from tilewire.families.opcodes import NORM_ROLE_MAGIC, Opcode
from tilewire.foundry.programs import describe_opcode


def explain_with_remarks(
    judge: Judge, raw: bytes, catalog: Catalog, *, program: str | None = None
) -> Explanation:
    """`judge.explain`, with notes on the opcode and on other readings that would fit."""
    found, notes = judge.explain(raw), []
    if judge.family.name == "descriptor":
        notes += describe_opcode(found.words[0], catalog, program)
    if judge.family.opcode == Opcode.REDUCE and found.words[0] == NORM_ROLE_MAGIC:
        notes.append(
            "Word 0 marks a norm-role block, which shares this opcode but not this layout."
        )
    if found.problems:
        notes += _other_readings(judge, raw, catalog)
    return found._replace(notes=notes)


def _other_readings(judge: Judge, raw: bytes, catalog: Catalog) -> list[str]:
    notes = []
    for name in catalog.names():
        if name.startswith(f"{judge.family.name}@") and _fits(judge, catalog, name, raw):
            notes.append(f"As {name}, another revision, this block breaks no rule.")
    swapped = array("I", raw)
    swapped.byteswap()
    # Among few rules, a reversed block passes by chance.
    if len(judge.family.rules) > 8 and not judge.explain(swapped.tobytes()).problems:
        notes.append("With each word's bytes reversed it breaks no rule; see --byte-order.")
    return notes


def _fits(judge: Judge, catalog: Catalog, name: str, raw: bytes) -> bool:
    try:
        return not replace(judge, family=catalog[name]).explain(raw).problems
    except InputError:  # the revision has another size or another kind of build
        return False

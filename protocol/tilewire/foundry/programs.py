"""Name an opcode. What a number means depends on the program that the core runs."""

from collections.abc import Iterable

from tilewire.catalog import Catalog
from tilewire.families.opcodes import PROGRAMS, meanings
from tilewire.protocol import Meaning


def meanings_on(number: int, catalog: Catalog, program: str | None) -> list[Meaning]:
    """What an opcode means to `program`, or to other programs if that one does not implement it."""
    own = [family for family in catalog.own.values() if family.opcode == number]
    registered = meanings(number, program=program) or meanings(number)
    if registered and not own:
        return registered
    families = own or catalog.for_opcode(number)
    return [Meaning(number, f.name, "", "", (), f.summary) for f in families if not f.revision]


def describe_opcode(number: int, catalog: Catalog, program: str | None) -> list[str]:
    """A sentence for each meaning that the opcode may have."""
    found = meanings_on(number, catalog, program)
    lines = []
    for meaning in found:
        c_name = f" ({meaning.c_name})" if meaning.c_name else ""
        where = f" to the {' or '.join(meaning.programs)} program" if len(found) > 1 else ""
        summary = f": {meaning.summary}" if meaning.summary else ""
        lines.append(f"Opcode {number:#04x} is {meaning.name}{c_name}{where}{summary}.")
    if len(found) > 1:
        lines.append("Pass --program to say which one the core runs.")
    return lines or [f"No known program or family has opcode {number:#04x}."]


def only_program(completed_opcodes: Iterable[int]) -> str | None:
    """The program that implements all the opcodes that a core has completed, if only one does."""
    fitting = set(PROGRAMS)
    for number in completed_opcodes:
        fitting &= {program for meaning in meanings(number) for program in meaning.programs}
    return fitting.pop() if len(fitting) == 1 else None

"""Find the enumeration that names the values of a struct's member."""

from functools import lru_cache
from typing import NamedTuple

from tilewire_headers.drafting.plan import name_parts
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.types import CRecord, Integer, Member, bare_name

_SYNONYMS = {"opcode": "op", "opc": "op", "command": "cmd"}
_FILLERS = frozenset({"t", "e", "enum"})


class Enumeration(NamedTuple):
    """The enumerators of one C or C++ enumeration that fit in a member."""

    name: str
    scope: str
    """What C++ writes before each enumerator, as in `Op::`."""
    values: dict[str, int]
    is_guessed: bool = False
    """The member is a plain integer, and only its name suggests the enumeration."""


def enumeration_of(
    header: CHeader, record: CRecord, member: Member, ctype: Integer
) -> Enumeration | None:
    """The member's own enumeration, or else the only one that is named after it and its struct.

    The second finds `enum dsa_opcode` for the member `opcode` of `struct dsa_hw_desc`.
    """
    name, names = (*member.typedefs, bare_name(member.spelling))[0], member.enumerators
    if not names and member.type == ctype:
        known = _enumerations(header)
        alike = {known[tag]: tag for tag in known if _is_named_for(tag, record, member)}
        names, name = next(iter(alike.items())) if len(alike) == 1 else ((), "")
    values = {n: header.enumerators[n].value for n in names if n in header.enumerators}
    fitting = {
        c_name.rpartition("::")[2]: value
        for c_name, value in values.items()
        # Python's enumerations keep some names that start with an underscore for themselves.
        if ctype.wrap(value) == value and not c_name.rpartition("::")[2].startswith("_")
    }
    if not fitting:
        return None
    scope = "".join(names[0].rpartition("::")[:2])
    return Enumeration(name, scope, fitting, is_guessed=not member.enumerators)


def _is_named_for(name: str, record: CRecord, member: Member) -> bool:
    def parts(text: str) -> list[str]:
        return [_SYNONYMS.get(part, part) for part in name_parts(text) if part not in _FILLERS]

    enum, own, struct = parts(name), parts(member.name), parts(bare_name(record.name))
    start = enum[: len(enum) - len(own)]
    return bool(own) and enum[len(start) :] == own and start == struct[: len(start)]


@lru_cache(maxsize=1)
def _enumerations(header: CHeader) -> dict[str, tuple[str, ...]]:
    """The enumerators of each enumeration, under its tag and under its typedef name."""
    found: dict[str, tuple[str, ...]] = {}
    for name, (_, declaration) in (header.scope.tags | header.scope.typedefs).items():
        texts = declaration.texts
        if "enum" in texts[:2] and texts.count("{") == 1:
            names = [token.text for token in declaration.enumerators()]
            found[name] = tuple(n for n in names if n in header.visible)
    return {name: names for name, names in found.items() if names}

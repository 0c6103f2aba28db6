"""The opcode registry: a number that is assigned twice is reported."""

import re
from collections.abc import Collection, Iterable, Iterator

from tilewire.families.opcodes import REGISTRY, assigned_twice
from tilewire.report import Evidence, Status
from tilewire_headers.check.constants import repeats
from tilewire_headers.check.contracts import AnyFamily
from tilewire_headers.findings import Assignment, Finding, Place, Section, count

_OPCODE_NAME = re.compile(r"kOp[A-Z]\w*")


def opcodes_among(constants: Iterable[Assignment]) -> list[Assignment]:
    """The constants that are named as the registry's opcodes are."""
    return [constant for constant in constants if _OPCODE_NAME.fullmatch(constant.name)]


def registry_section(families: Collection[AnyFamily], declared: Collection[Assignment]) -> Section:
    """The registry against itself, the families, and the opcodes that headers have `declared`."""
    places = {constant.name: constant.place for constant in declared}
    findings = []
    for number, meanings in assigned_twice().items():
        first, *others = (places.get(m.c_name, Place(m.declared_in)) for m in meanings)
        uses = " and ".join(f"{m.name} ({m.c_name} in {m.declared_in})" for m in meanings)
        message = f"opcode {number:#04x} is assigned twice, to {uses}; the loaded program decides"
        findings.append(
            Finding(
                "assigned-twice", f"{number:#04x}", Status.WARNING, first, message, tuple(others)
            )
        )
    findings += _newcomers(declared)
    owners = {(meaning.number, meaning.name) for meaning in REGISTRY}
    names = dict(sorted(owners, reverse=True))
    for family in families:
        opcode, name = family.opcode, family.base_name
        if (
            opcode is not None
            and (opcode, name) not in owners
            and names.setdefault(opcode, name) != name
        ):
            message = f"opcode {opcode:#04x} is assigned twice, to {names[opcode]} and {name}"
            findings.append(Finding("assigned-twice", name, Status.WARNING, Place(name), message))
    summary = f"{count(len(names), 'opcode')}; {len(findings)} assigned twice"
    return Section(
        "opcode registry", Evidence.TRANSCRIBED, summary, tuple(findings), tuple(names.values())
    )


def _newcomers(declared: Collection[Assignment]) -> Iterator[Finding]:
    """Declared opcodes that take a number which, in the registry or in a header, is another's."""
    known = {(meaning.c_name, meaning.number) for meaning in REGISTRY}
    registered = [Assignment(m.c_name, m.number, Place(m.declared_in)) for m in REGISTRY]
    fresh = [c for c in declared if (c.name, c.value) not in known]
    taken = {constant.value for constant in fresh}
    return repeats(c for c in (*fresh, *declared, *registered) if c.value in taken)

"""Check Foundry's opcodes: no number may be assigned twice, in the registry or in a header."""

import re
from collections.abc import Collection, Iterable, Iterator

from tilewire.families.opcodes import REGISTRY, assigned_twice
from tilewire.report import Evidence, Status
from tilewire_headers.check.constants import repeats
from tilewire_headers.check.contracts import AnyFamily
from tilewire_headers.findings import Assignment, HeaderFinding, Place, Section, count
from tilewire_headers.foundry.transcribed import transcription

_OPCODE_NAME = re.compile(r"kOp[A-Z]\w*|FT_TT_QUEUE_OP_\w+")


def opcodes_among(constants: Iterable[Assignment]) -> list[Assignment]:
    """The constants that are named as opcodes, except the host's names for known ones."""
    hosts = transcription().headers["ft_tt_queue.h"]
    return [c for c in constants if _OPCODE_NAME.fullmatch(c.name) and c.name not in hosts]


def registry_section(families: Collection[AnyFamily], declared: Collection[Assignment]) -> Section:
    """The row that compares the registry, the families and the headers' `declared` opcodes."""
    places = {constant.name: constant.place for constant in declared}
    findings = []
    for number, meanings in assigned_twice().items():
        first, *others = (places.get(m.c_name, Place(m.declared_in)) for m in meanings)
        uses = " and ".join(f"{m.name} ({m.c_name} in {m.declared_in})" for m in meanings)
        message = f"opcode {number:#04x} is assigned twice, to {uses}; the loaded program decides"
        findings.append(
            HeaderFinding(
                "assigned-twice", f"{number:#04x}", Status.WARNING, first, message, tuple(others)
            )
        )
    findings += _new_opcode_clashes(declared)
    owners = {(meaning.number, meaning.name) for meaning in REGISTRY}
    names = dict(sorted(owners, reverse=True))
    for family in families:
        opcode, name = family.opcode, family.base_name
        if opcode is None or (opcode, name) in owners:
            continue
        if names.setdefault(opcode, name) != name:
            message = f"opcode {opcode:#04x} is assigned twice, to {names[opcode]} and {name}"
            findings.append(
                HeaderFinding("assigned-twice", name, Status.WARNING, Place(name), message)
            )
    summary = f"{count(len(names), 'opcode')}; {len(findings)} assigned twice"
    return Section(
        "opcode registry", Evidence.TRANSCRIBED, summary, tuple(findings), tuple(names.values())
    )


def _spelling(name: str) -> str:
    """An opcode's name in a form that is the same for the host and the device."""
    return name.removeprefix("kOp").removeprefix("FT_TT_QUEUE_OP_").replace("_", "").lower()


def _new_opcode_clashes(declared: Collection[Assignment]) -> Iterator[HeaderFinding]:
    """A finding for each opcode outside the registry that takes a number which is in use."""
    known = {(meaning.c_name, meaning.number) for meaning in REGISTRY}
    registered = [Assignment(m.c_name, m.number, Place(m.declared_in)) for m in REGISTRY]
    fresh = [c for c in declared if (c.name, c.value) not in known]
    taken = {constant.value for constant in fresh}
    # The host's name for an opcode and the device's are one opcode, however new it is.
    devices = {(_spelling(c.name), c.value) for c in fresh if c.name.startswith("k")}
    twins = [
        c for c in fresh if not c.name.startswith("k") and (_spelling(c.name), c.value) in devices
    ]
    fresh, declared = ([c for c in group if c not in twins] for group in (fresh, declared))
    return repeats(c for c in (*fresh, *declared, *registered) if c.value in taken)

"""The opcode registry: a number that is assigned twice is reported."""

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
    """The constants that are named as opcodes are, less the host's known names for the device's."""
    hosts = transcription().headers["ft_tt_queue.h"]
    return [c for c in constants if _OPCODE_NAME.fullmatch(c.name) and c.name not in hosts]


def registry_section(families: Collection[AnyFamily], declared: Collection[Assignment]) -> Section:
    """The registry against itself, the families, and the opcodes that headers have `declared`."""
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
            findings.append(
                HeaderFinding("assigned-twice", name, Status.WARNING, Place(name), message)
            )
    summary = f"{count(len(names), 'opcode')}; {len(findings)} assigned twice"
    return Section(
        "opcode registry", Evidence.TRANSCRIBED, summary, tuple(findings), tuple(names.values())
    )


def _spelling(name: str) -> str:
    return name.removeprefix("kOp").removeprefix("FT_TT_QUEUE_OP_").replace("_", "").lower()


def _newcomers(declared: Collection[Assignment]) -> Iterator[HeaderFinding]:
    """Declared opcodes that take a number which, in the registry or in a header, is another's."""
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

"""Compare a header's constants with the values that a schema or a transcription expects."""

from collections.abc import Container, Iterable, Iterator, Mapping

from tilewire.layout.binding import Constant
from tilewire.report import Status
from tilewire_headers.findings import Assignment, HeaderFinding, Place, show


def changed(name: str, found: int, expected: Constant, place: Place, whose: str) -> HeaderFinding:
    """The finding for a changed constant. `whose` names the other side, such as "the schema"."""
    message = f"{name} is {show(found)}, but {whose} has {show(expected.value)}{_role(expected)}"
    return HeaderFinding(
        "constant-changed", name, Status.FAILS, place, message, facts=_facts(expected, found)
    )


def missing(name: str, expected: Constant, place: Place, whose: str) -> HeaderFinding:
    """The finding for a constant that the header lacks."""
    message = f"{name} is missing; {whose} has {show(expected.value)}{_role(expected)}"
    return HeaderFinding(
        "constant-missing", name, Status.FAILS, place, message, facts=_facts(expected, None)
    )


def unbound(name: str, found: int, place: Place) -> HeaderFinding:
    """The finding for a constant that no schema knows."""
    message = f"{name} = {show(found)} is new: it is unbound, as no schema has it"
    return HeaderFinding(
        "constant-unbound", name, Status.FAILS, place, message, facts={"found": found}
    )


def compare_values(
    found: Mapping[str, tuple[int, Place]],
    expected: Mapping[str, Constant],
    file: Place,
    wide_masks: Container[str] = (),
) -> Iterator[HeaderFinding]:
    """The schema's constants that `found` lacks, or has with another value."""
    for name, constant in expected.items():
        if name not in found:
            yield missing(name, constant, file, "the schema")
        elif not same_on_wire(found[name][0], constant.value, is_wide=name in wide_masks):
            yield changed(name, found[name][0], constant, found[name][1], "the schema")


def same_on_wire(one: int, other: int, *, is_wide: bool = False) -> bool:
    """Whether two values set the same bits of a 32-bit word, or of a 64-bit one if `is_wide`."""
    bits = 64 if is_wide else 32
    return wire_value(one, bits) == wire_value(other, bits)


def wire_value(value: int, bits: int = 32) -> int:
    """The unsigned word for a negative number that fits in `bits`. Any other value is itself."""
    return value + (1 << bits) if -(1 << bits - 1) <= value < 0 else value


def _role(constant: Constant) -> str:
    return f" as the {constant.role} of {', '.join(constant.fields)}" if constant.fields else ""


def _facts(expected: Constant, found: int | None) -> dict[str, object]:
    return {"expected": expected.value, "found": found, "fields": list(expected.fields)}


def repeats(constants: Iterable[Assignment]) -> Iterator[HeaderFinding]:
    """A finding for each number that has more than one name."""
    by_value: dict[int, dict[str, Place]] = {}
    for name, value, place in constants:
        by_value.setdefault(value, {}).setdefault(name, place)
    for value, names in by_value.items():
        first, *others = names.values()
        if others:
            message = f"{value:#04x} is assigned twice, to {' and '.join(names)}"
            yield HeaderFinding(
                "assigned-twice",
                "=".join(sorted(names)),
                Status.FAILS,
                first,
                message,
                tuple(others),
            )

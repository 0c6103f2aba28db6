"""Work out the constants and expressions that a family's `Header` requires of the C."""

from typing import Any, NamedTuple

from tilewire.errors import SchemaError
from tilewire.expr import nodes as e
from tilewire.layout.counterparts import Binder
from tilewire.layout.family import Family
from tilewire.layout.fields import Slot
from tilewire.layout.header import Configuration, Counterpart, Header
from tilewire.layout.variant import Variant


class Constant(NamedTuple):
    """The value that a C constant must have, and the fields that it describes."""

    value: int
    role: str = ""
    """What it says about them: `word index`, `byte index`, `shift`, `mask`, `bits` or `value`."""
    fields: tuple[str, ...] = ()


def field_constants(family: Family[Any], header: Header | None = None) -> dict[str, Constant]:
    """Every C name that the family's fields carry, with the value that their positions give."""
    found: dict[str, Constant] = {}
    for variant in family.variants:
        for slot in variant.slots.values():
            for name, (value, role) in _c_constants(variant, slot, header).items():
                known = found.get(name, Constant(value, role))
                if known.value != value:
                    raise SchemaError(
                        f"{family.name}: {name} is {known.value} for {known.fields[0]} "
                        f"but {value} for {slot.name}"
                    )
                found[name] = known._replace(
                    fields=tuple(dict.fromkeys((*known.fields, slot.name)))
                )
    return found


def _c_constants(variant: Variant, slot: Slot, header: Header | None) -> dict[str, tuple[int, str]]:
    """A field's C constants.

    Shifts count within the header's own register size or struct member.
    """
    if header is None or (header.word_bits == e.WORD_BITS and not header.members):
        return slot.c_constants
    index, shift = divmod(slot.offset_bits, header.word_bits)
    for fields in header.member_fields.values():
        if slot.name in fields and set(fields) <= variant.slots.keys():
            shift = sum(variant.slots[n].width_bits for n in fields[: fields.index(slot.name)])
    mask = (1 << slot.width_bits) - 1
    values = {"word index": index, "byte index": shift // 8, "shift": shift, "bits": mask << shift}
    return {name: (values.get(role, mask), role) for name, (_, role) in slot.c_constants.items()}


def bound_structs(family: Family[Any], header: Header) -> dict[str, list[Variant]]:
    """Each struct that the header's `layout` names, with the block classes that it lays out."""
    if isinstance(header.layout, str):
        return {header.layout: list(family.variants)} if header.layout else {}
    found: dict[str, list[Variant]] = {}
    for tag, name in header.layout.items():
        if tag not in family.tagged:
            raise SchemaError(f"{header.file_name}: layout has {tag!r}, the tag of no variant")
        if family.tagged[tag] not in found.setdefault(name, []):
            found[name].append(family.tagged[tag])
    return found


def header_constants(
    family: Family[Any], header: Header, configuration: Configuration
) -> dict[str, Constant]:
    """The constants that the header must have under a configuration."""
    found = {
        n: c for n, c in field_constants(family, header).items() if n.startswith(header.prefixes)
    }
    for name, value in {**header.constants, **configuration.constants}.items():
        if name in found:
            raise SchemaError(f"{header.file_name}: {name} is already a C name of a field")
        # A named value, such as a phase, belongs to the fields that take its enum.
        slots = [slot for variant in family.variants for slot in variant.slots.values()]
        fields = dict.fromkeys(slot.name for slot in slots if slot.field.names is type(value))
        found[name] = Constant(int(value), "value" if fields else "", tuple(fields))
    return found


def header_functions(
    family: Family[Any], header: Header, configuration: Configuration
) -> dict[str, Counterpart]:
    """What each of the header's functions must compute under a configuration."""
    return {
        name: Binder(family, header, configuration, name).bind(declared)
        for name, declared in header.functions.items()
    }

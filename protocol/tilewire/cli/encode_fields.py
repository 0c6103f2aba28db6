"""Fields as people write them: in arguments, in JSON and in TOML."""

import re
import struct
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tilewire.errors import InputError, unknown_name
from tilewire.family_names import FamilyName
from tilewire.files import display_name, parse_json, parse_toml, read_text
from tilewire.layout import Family
from tilewire.layout.fields import Slot, checked, slots_of

_INTEGER = re.compile(
    r"[-+]?(?:0x[0-9a-f_]+|0b[01_]+|0o[0-7_]+|[1-9][0-9_]{0,39}|0+)", re.IGNORECASE
)
_TRUTH = {"true": 1, "false": 0}


class Request(NamedTuple):
    """The fields of one block."""

    place: str
    """How a message names it; empty for the command line."""
    fields: Mapping[str, Any]
    words: Any = None
    """For a record of `decode`'s: the words that it was decoded from."""


def assignments(arguments: Iterable[str]) -> dict[str, str]:
    """`name=value` arguments by name."""
    found: dict[str, str] = {}
    for argument in arguments:
        name, equals, value = (part.strip() for part in argument.partition("="))
        name = name.replace("-", "_")
        if not (name and equals):
            raise InputError(f"expected name=value, got {argument!r}")
        if name in found:
            raise InputError(f"{name} is given twice")
        found[name] = value.removesuffix(",")
    return found


def wire_values(
    family: Family[Any], fields: Mapping[str, Any], *, raw: bool = False
) -> dict[str, Any]:
    """Fields with text, enum names and floats turned into the integers that go on the wire.

    With `raw`, an integer is already what goes on the wire, even in a float field.
    """
    slots = {name: s for variant in family.variants for name, s in variant.slots.items()}
    for name in fields:
        if name not in slots and name not in family.split:
            raise unknown_name(f"{family.name} field", name, [*slots, *family.split])
    return {
        name: value if raw and type(value) is int else _wire_value(name, slots.get(name), value)
        for name, value in fields.items()
    }


def _is_float(slot: Slot | None) -> bool:
    return slot is not None and slot.field.kind == "float" and slot.width_bits == 32


def _wire_value(name: str, slot: Slot | None, value: Any) -> Any:
    # As bits, so small an integer is a denormal, which nobody means by it.
    if _is_float(slot) and re.fullmatch(r"[1-9]\d{0,5}", str(value)):
        raise InputError(f"{name}: write {value}.0 for the number, or its bits in hex with 0x")
    if isinstance(value, str):
        value = _from_text(name, slot, value.strip())
    if isinstance(value, float) and _is_float(slot):
        try:
            return struct.unpack("<I", struct.pack("<f", value))[0]
        except OverflowError:
            raise InputError(f"{name} = {value} is too large for a 32-bit float") from None
    return value


def _from_text(name: str, slot: Slot | None, text: str) -> int | float:
    members = {member.name: member.value for member in (slot and slot.field.names) or ()}
    if (spelling := text.upper().replace("-", "_")) in members:
        return members[spelling]
    if text.lower() in _TRUTH:
        return _TRUTH[text.lower()]
    try:
        if _INTEGER.fullmatch(text):
            return int(text, 0)
        if _is_float(slot):
            return float(text)
    except ValueError:
        pass
    if members and not text[:1].isdigit():
        raise unknown_name(name, text, members)
    raise InputError(f"{name} must be a decimal integer, or hex after 0x; got {text!r}")


def descriptor_from(family: Family[Any], text: str | None) -> Any:
    """The descriptor that `--descriptor a2=20,a1=0` gives. Words left out are 0."""
    if text is None:
        return None
    kind: Any = family.descriptor_type
    if kind is None:
        raise InputError(f"{family.name} takes no --descriptor: none of its rules reads one")
    slots, values = slots_of(kind), dict.fromkeys(kind._fields, 0)
    for name, value in assignments(text.replace(",", " ").split()).items():
        if name not in values:
            raise unknown_name("descriptor word", name, values)
        slot = slots.get(name)
        maximum = slot.maximum if slot else 0xFFFFFFFF
        values[name] = checked(f"descriptor {name}", _wire_value(name, slot, value), maximum)
    return kind(**values)


def read_requests(family: Family[Any], path: str) -> list[Request]:
    """The blocks of a JSON or TOML file: one table of fields, a list of them, or `decode`'s."""
    text, name = read_text(path), display_name(path)
    is_json = path.lower().endswith(".json") or re.match(r"\s*(\{|\[\s*(\{|\]))", text)
    document = parse_json(text, name) if is_json else parse_toml(text, name)
    if isinstance(document, dict) and len(document) == 1:
        (key, inner), *_ = document.items()
        if key in ("block", "blocks", family.name) and isinstance(inner, dict | list):
            document = inner
    if not document:
        raise InputError(f"{name}: holds no fields")
    if not isinstance(document, list):
        return [_request(family, name, document)]
    return [_request(family, f"{name}: block {n}", item) for n, item in enumerate(document)]


def _request(family: Family[Any], place: str, item: Any) -> Request:
    if not isinstance(item, dict):
        raise InputError(f"{place}: expected a table of fields, got {type(item).__name__}")
    if not isinstance(item.get("fields"), dict):
        return Request(place, item)
    named = str(item.get("family", family.name))
    if FamilyName.parse(named).base != family.base_name:
        raise InputError(f"{place}: is a {named} block, not a {family.name} one")
    return Request(place, item["fields"], item.get("words"))

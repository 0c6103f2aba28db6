"""Fields as people write them: in arguments, in JSON and in TOML."""

import math
import re
import struct
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tilewire.errors import InputError, unknown_name
from tilewire.family_names import FamilyName
from tilewire.files import display_name, parse_json, parse_toml, read_text
from tilewire.layout import Family
from tilewire.layout.fields import Slot, checked, slots_of
from tilewire.layout.shapes import Group, Node, Tail
from tilewire.layout.values import given_at
from tilewire.layout.variant import Variant

_INTEGER = re.compile(
    r"[-+]?(?:0x[0-9a-f_]+|0b[01_]+|0o[0-7_]+|[1-9][0-9_]{0,39}|0+)", re.IGNORECASE
)
_TRUTH = {"true": 1, "false": 0}


class RequestedBlock(NamedTuple):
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
    family: Family[Any], variant: Variant, fields: Mapping[str, Any], *, raw: bool = False
) -> dict[str, Any]:
    """Fields with their text turned into the numbers and lists that `make` takes.

    With `raw`, an integer is already what goes on the wire, even in a field of `kind="float"`.
    """
    nodes: dict[str, Node] = dict.fromkeys(family.split)
    for each in (*family.variants, variant):
        nodes |= {**each.root.members, **each.slots, **each.layout.nested}
    for name in fields:
        if name not in nodes:
            raise unknown_name(f"{family.name} field", name, nodes)
    return {name: _converted(name, nodes[name], value, raw) for name, value in fields.items()}


def chosen_variant(family: Family[Any], *layers: Mapping[str, Any]) -> Variant:
    """The variant that the selector field picks. A later layer overrides an earlier one."""
    if slot := family.selector:
        for value in (given_at(fields, slot) for fields in reversed(layers)):
            if value is not None:
                tag = _wire_value(slot.name, slot, value)
                return family.tagged.get(slot.to_integer(slot.name, tag), family.variants[-1])
    return family.variants[-1]


def _converted(name: str, node: Node, value: Any, raw: bool) -> Any:
    if node is None or isinstance(node, Slot):
        return value if raw and type(value) is int else _wire_value(name, node, value)
    if isinstance(value, str):
        value = _from_list_text(name, value.strip())
    if isinstance(node, Group) and isinstance(value, dict):
        inner = node.members
        return {n: _converted(f"{name}.{n}", inner.get(n), item, raw) for n, item in value.items()}
    if isinstance(node, Group) or not isinstance(value, list):
        return value  # `make` says what is wrong with it
    element = node.element if isinstance(node, Tail) else next(iter(node.items), None)
    return [_converted(f"{name}[{at}]", element, item, raw) for at, item in enumerate(value)]


def _from_list_text(name: str, text: str) -> Any:
    """A struct or an array in an argument: JSON, values between commas, or `hex:` and bytes."""
    if text.startswith(("[", "{")):
        return parse_json(text, name)
    if not text.startswith("hex:"):
        return text.split(",") if text else []
    try:
        return list(bytes.fromhex(text.removeprefix("hex:")))
    except ValueError:
        raise InputError(f"{name}: after hex: come two hex digits for each byte") from None


def _is_float(slot: Slot | None) -> bool:
    """Whether it is an integer that holds the bits of a float."""
    return slot is not None and slot.field.kind == "float" and slot.type_name.startswith("u32")


def _wire_value(name: str, slot: Slot | None, value: Any) -> Any:
    # Read as a bit pattern, a small integer would be a denormal float, which nobody intends.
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
    if slot and slot.kind == "float":
        return _float_from_text(name, text)
    members = slot.field.names.__members__ if slot and slot.field.names else {}
    for spelling in (text, text.upper().replace("-", "_"), text.lower().replace("-", "_")):
        if spelling in members:
            return int(members[spelling])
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


def _float_from_text(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise InputError(f"{name} must be a number such as 1.5, got {text!r}") from None
    if math.isinf(number) and "inf" not in text.lower():
        raise InputError(f"{name} = {text} is too large for a float")
    return number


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
        limits = (slot.maximum, slot.minimum) if slot else (0xFFFFFFFF, 0)
        values[name] = checked(f"descriptor {name}", _wire_value(name, slot, value), *limits)
    return kind(**values)


def read_requests(family: Family[Any], path: str) -> list[RequestedBlock]:
    """The blocks of a JSON or TOML file: one table of fields, a list of them, or `decode`'s."""
    text, name = read_text(path), display_name(path)
    is_json = path.lower().endswith(".json") or re.match(r"\s*(\{|\[\s*(\{|\]))", text)
    document = parse_json(text, name) if is_json else parse_toml(text, name)
    if isinstance(document, dict) and len(document) == 1:
        (key, inner), *_ = document.items()
        is_heading = key in ("block", "blocks", family.name) and not _is_aggregate(family, key)
        if is_heading and isinstance(inner, dict | list):
            document = inner
    if not document:
        raise InputError(f"{name}: holds no fields")
    if not isinstance(document, list):
        return [_request(family, name, document)]
    return [_request(family, f"{name}: block {n}", item) for n, item in enumerate(document)]


def _is_aggregate(family: Family[Any], name: str) -> bool:
    return any(name in v.root.members and name not in v.slots for v in family.variants)


def _request(family: Family[Any], place: str, item: Any) -> RequestedBlock:
    if not isinstance(item, dict):
        raise InputError(f"{place}: expected a table of fields, got {type(item).__name__}")
    is_own = _is_aggregate(family, "fields") and not {"family", "words"} <= item.keys()
    if is_own or not isinstance(item.get("fields"), dict):
        return RequestedBlock(place, item)
    named = str(item.get("family", family.name))
    if FamilyName.parse(named).base != family.base_name:
        raise InputError(f"{place}: is a {named} block, not a {family.name} one")
    return RequestedBlock(place, item["fields"], item.get("words"))

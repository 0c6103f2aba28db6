"""Convert blocks to and from bytes one leaf at a time, with a clear error for each bad value.

The compiled codecs do the same far faster, and come here with whatever they cannot accept. Wherever
a function takes `label`, that text begins its error messages.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tilewire.errors import InputError, unknown_name
from tilewire.layout.leaves import FLOAT_CODES, Slot
from tilewire.layout.shapes import Group, Node, Repeated, Tail, is_anonymous, leaves, path_name

Values = dict[Slot, int]
INTEGER_CODES = {8: "B", 16: "H", 32: "I", 64: "Q"}


class Items(tuple[Any, ...]):
    """A decoded array. It is a tuple that also equals the list which Construct would give."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return tuple.__eq__(self, tuple(other) if isinstance(other, list) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


def struct_code(node: Node) -> str:
    """The `struct` letter for a leaf that `struct` can move whole, or else an empty string."""
    if not isinstance(node, Slot) or node.offset_bits % 8 or node.kind == "flag":
        return ""
    code = (FLOAT_CODES if node.kind == "float" else INTEGER_CODES).get(node.width_bits, "")
    return code.lower() if node.signed else code


def array_format(element: Node, stride_bytes: int, length: int) -> str:
    """The `struct` format of an array of bare numbers. Empty for any other array."""
    if not isinstance(element, Slot) or element.width_bits != 8 * stride_bytes:
        return ""
    code = "" if element.named_values else struct_code(element)
    order = ">" if element.byte_order == "big" else "<"
    return f"{order}{length}{code}" if code else ""


def unpack(node: Node, raw: Any) -> Any:
    """Decode a node from a block's bytes."""
    if isinstance(node, Slot):
        return node.to_python(node.extract(raw))
    if isinstance(node, Group):
        return tuple.__new__(node.type, [unpack(child, raw) for child in node.members.values()])
    if isinstance(node, Repeated):
        return (bytes if node.is_bytes else Items)(unpack(item, raw) for item in node.items)
    return unpack_tail(node, raw) if node else None


def unpack_tail(tail: Tail, raw: Any) -> Any:
    """Decode a tail's elements. `raw` must be the bytes of exactly one block."""
    raw = memoryview(raw).cast("B")
    length, stride, data = tail.length(raw), tail.stride_bytes, raw[tail.offset_bytes :]
    if len(raw) != (size_bytes := tail.offset_bytes + length * stride):
        if tail.count is None:
            raise InputError(f"{len(data)} bytes is not a whole number of {tail.name}'s {stride}")
        raise InputError(f"with {tail.counts(raw)} a block is {size_bytes} bytes, got {len(raw)}")
    if tail.is_bytes:
        return bytes(data)
    if code := array_format(tail.element, stride, length):
        return Items(struct.unpack(code, data))
    return Items(unpack(tail.element, data[at : at + stride]) for at in range(0, len(data), stride))


def collect(node: Node, value: Any, label: str) -> Iterator[tuple[Slot, int]]:
    """Yield each leaf that `value` gives, with its checked integer value.

    A struct may be given as a mapping. Members that are missing or None are skipped.
    """
    if value is None or node is None or isinstance(node, Tail):
        return
    if isinstance(node, Slot):
        yield node, node.to_integer(f"{label}{node.name}", value)
    elif isinstance(node, Group):
        for name, item in members(node, value, label):
            yield from collect(node.members[name], item, label)
    else:
        items = sequence(f"{label}{path_name(node.path)}", value)
        if len(items) != len(node.items):
            raise InputError(
                f"{label}{path_name(node.path)} has {len(node.items)} elements, got {len(items)}"
            )
        for child, item in zip(node.items, items, strict=True):
            yield from collect(child, item, label)


def members(group: Group, value: Any, label: str) -> Iterator[tuple[str, Any]]:
    """Yield (name, value) for each member that a block or a mapping gives for this struct.

    The members of an anonymous struct count as its parent's. An unknown name is refused.
    """
    if type(value) is group.type:
        yield from zip(group.members, value, strict=True)
        return
    place = f"{label}{path_name(group.path)}".rstrip(": ")
    if not isinstance(value, Mapping):
        raise InputError(f"{place} must be a mapping of its fields, got {type(value).__name__}")
    for key in value:  # a Container's `items` is hidden by a field of that name
        name, item = str(key), value[key]
        if name in group.members:
            yield name, item
        elif is_anonymous(name):
            yield from members(group, item, label)
        elif name.endswith("_") and name[:-1] in group.members:  # `from_` for `from`
            yield name[:-1], item
        elif name != "_io":  # Construct leaves its stream in what it parses
            raise unknown_name(f"{place} field", name, group.members)


def given_at(fields: Any, slot: Slot) -> Any:
    """Find one leaf's value in nested fields, by its full name or its path.

    None if it is absent.
    """
    found = as_flat_dict(fields).get(slot.name)
    if found is not None:
        return found
    for step in slot.path:
        if isinstance(step, str):
            named = as_flat_dict(fields)
            fields = named.get(step, named.get(f"{step}_"))
        else:
            fields = fields[step] if isinstance(fields, Sequence) and step < len(fields) else None
    return fields


def as_flat_dict(value: Any) -> dict[str, Any]:
    """A mapping or a block as a dict, with the members of anonymous structs lifted into it."""
    value = value._asdict() if hasattr(type(value), "_asdict") else value
    found = {str(key): value[key] for key in value} if isinstance(value, Mapping) else {}
    for name in list(filter(is_anonymous, found)):
        found |= as_flat_dict(found[name])
    return found


def as_mappings(value: Any) -> Any:
    """Convert a block to what Construct builds from: dicts for structs, and lists for arrays."""
    if hasattr(type(value), "_fields"):
        return dict(zip(value._fields, map(as_mappings, value), strict=True))
    if isinstance(value, Mapping):
        return {key: as_mappings(value[key]) for key in value}
    return list(map(as_mappings, value)) if isinstance(value, tuple | list) else value


def sequence(label: str, value: Any) -> Sequence[Any]:
    """The value given for an array, as a sequence. It may also be a NumPy array."""
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, Sequence) or isinstance(items, str):
        raise InputError(f"{label} must be a list or bytes, got {type(value).__name__}")
    return items


def not_given(slots: Iterable[Slot], given: Values) -> list[Slot]:
    """The leaves that `given` lacks. A leaf in a union does not count if another arm is given."""
    used_arms = {arm for slot in given for arm in slot.arms}
    used_unions = {union for union, _ in used_arms}
    return [
        slot
        for slot in slots
        if slot not in given
        if not any(arm[0] in used_unions and arm not in used_arms for arm in slot.arms)
    ]


def completed(node: Node, given: Values, label: str) -> Values:
    """`given`, plus the value of each Const and Default. Any other missing leaf is refused."""
    missing = not_given(leaves(node), given)
    supplied = {slot: slot.default for slot in missing if slot.is_optional and not slot.arms}
    for slot in (slot for slot in missing if slot.arms):
        if slot.is_optional and not_given([slot], given | supplied):
            supplied[slot] = slot.default
    if still_missing := not_given(missing, given | supplied):
        slot = still_missing[0]
        kind = "a number" if slot.kind == "float" else "an integer"
        raise InputError(f"{label}{slot.name} must be {kind}, got None")
    return supplied | given


def write(raw: bytearray, values: Values, label: str) -> bytearray:
    """Write leaves into `raw` and return it. The arms of a union must agree on shared bits."""
    shared = [slot for slot in values if slot.arms]
    # Several bit patterns decode to one flag or one NaN, so other arms are trusted over those.
    shared.sort(key=lambda slot: (slot.kind == "integer", slot.kind == "float", slot.width_bits))
    for slot in (*(slot for slot in values if not slot.arms), *shared):
        slot.insert(raw, values[slot])
    for slot in shared:
        found = slot.extract(raw)
        if values[slot] not in (found, slot.to_integer(label, slot.to_python(found))):
            start, end = slot.span
            others = (s for s in shared if s.arms != slot.arms and s.span[0] < end)
            other = next(other for other in others if other.span[1] > start)
            raise InputError(
                f"{label}{slot.name} and {other.name} share bits of a union and disagree; "
                "give one arm, and None for the others"
            )
    return raw


def pack_tail(tail: Tail, value: Any, label: str) -> bytes:
    """The bytes of a tail's elements."""
    if tail.is_bytes and isinstance(value, bytes | bytearray):
        return bytes(value)
    items = sequence(f"{label}{tail.name}", value)
    if code := array_format(tail.element, tail.stride_bytes, len(items)):
        try:
            return struct.pack(code, *items)
        except (struct.error, OverflowError, TypeError):
            pass  # the loop below finds the element
    data = bytearray()
    for index, item in enumerate(items):
        place = f"{label}element {index} of "
        values = completed(tail.element, dict(collect(tail.element, item, place)), place)
        data += write(bytearray(tail.stride_bytes), values, place)
    return bytes(data)


def join_tail(tail: Tail, head: Any, value: Any, label: str, free: Sequence[Slot] = ()) -> bytes:
    """Append a tail's elements to `head`, the block's fixed part, and return the whole block.

    `free` lists the counting leaves that the caller left out, which are set from the elements. In
    the end the count must match the elements.
    """
    data = pack_tail(tail, value, label)
    length = len(data) // tail.stride_bytes
    try:
        rebuilt = [slot for slot in free if slot.name in tail.rebuilds]
        for slot in rebuilt or free[:1]:
            tail.set_count(head, slot, value)
        counted = tail.length(head) if tail.count else length
    except InputError as error:
        raise InputError(f"{label}{error}") from error
    if counted != length:
        raise InputError(
            f"{label}{tail.name} has {length} elements, but {tail.counts(head)} asks for {counted}"
        )
    return bytes(head) + data

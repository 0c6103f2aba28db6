"""Build `Family.schema` for a family that has variants or annotated classes.

This Construct schema is the reference that the fast codecs are tested against, so it shares no
shift or mask with them. Construct counts bits from the most significant end, so an annotated
class's run of bit-fields is byte-swapped and its fields are listed from the top down.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import construct

from tilewire.layout.fields import layout_of
from tilewire.layout.leaves import Slot
from tilewire.layout.records import Record
from tilewire.layout.shapes import BlockLayout
from tilewire.layout.values import (
    as_flat_dict,
    as_mappings,
    collect,
    completed,
    given_at,
    members,
    unpack,
    write,
)


class Schema(construct.Construct):  # type: ignore[misc]
    """Parses a block to a Container of its fields, and builds one from any mapping."""

    def __init__(self, tagged: Mapping[int, type], otherwise: type, selector: Slot | None):
        super().__init__()
        self._tagged, self._otherwise, self._selector = tagged, otherwise, selector

    def parse(self, data: bytes, **context: Any) -> Any:
        """Parse exactly one block. Inside another construct, other bytes may follow it."""
        return construct.Sequence(self, construct.Terminated).parse(data, **context)[0]

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        kind = self._otherwise
        if slot := self._selector:
            head = construct.Peek(construct.Bytes(slot.span[1]))._parsereport(stream, context, path)
            kind = self._tagged.get(slot.extract(head), kind) if head else kind
        return _schema(kind)._parsereport(stream, context, path)

    def _build(self, fields: Any, stream: Any, context: Any, path: str) -> Any:
        kind = self._otherwise
        if slot := self._selector:
            tag: Any = given_at(fields, slot)
            names = slot.field.names
            tag = names.__members__.get(tag) if names and isinstance(tag, str) else tag
            kind = self._tagged.get(tag, kind)
        return _schema(kind)._build(as_mappings(fields), stream, context, path)

    def _sizeof(self, context: Any, path: str) -> int:
        layouts = [_layout(kind) for kind in (*self._tagged.values(), self._otherwise)]
        if any(layout.tail or layout.size_bytes != layouts[0].size_bytes for layout in layouts):
            raise construct.SizeofError("the blocks of this family differ in size", path=path)
        return layouts[0].size_bytes


def _layout(block_type: type) -> BlockLayout:
    layout = layout_of(block_type)
    assert layout
    return layout


@cache
def _schema(block_type: type) -> Any:
    layout = _layout(block_type)
    if layout.declared is None:
        return _undeclared(layout)
    return _annotated(layout) if layout.is_annotated else layout.declared


def _annotated(layout: BlockLayout) -> Any:
    """The Construct schema of an annotated class. Each run of bit-fields becomes a BitStruct."""
    parts: list[Any] = []
    run: list[Any] = []
    packed_in: dict[str, str] = {}
    for name, declared in layout.declared.items():
        slot = layout.root.members[name]
        is_bits = isinstance(slot, Slot) and isinstance(slot.construct, construct.BitsInteger)
        if not isinstance(slot, Slot) or not (is_bits or run):
            parts.append(name / (_schema(declared) if isinstance(declared, type) else declared))
            continue
        run.append(name / (declared if is_bits else _as_bits(slot)))
        if (slot.offset_bits + slot.width_bits) % 8 == 0:
            label = f"bits of {run[0].name}"
            parts.append(label / construct.ByteSwapped(construct.BitStruct(*reversed(run))))
            # These put the run's fields where the length of a tail looks for them.
            parts += [m.name / construct.Computed(construct.this[label][m.name]) for m in run]
            packed_in |= {member.name: label for member in run}
            run = []

    def flatten(parsed: Any, _context: Any) -> Any:
        return construct.Container((name, parsed[name]) for name in layout.declared)

    def nest(fields: Any, _context: Any) -> dict[str, Any]:
        return as_flat_dict(fields) | dict.fromkeys(packed_in.values(), as_flat_dict(fields))

    return construct.ExprAdapter(construct.Struct(*parts), flatten, nest)


def _as_bits(slot: Slot) -> Any:
    """The BitsInteger for a field such as Int8ul that does not start on a byte."""
    bits = construct.BitsInteger(slot.width_bits, signed=slot.signed)
    if slot.named_values and slot.field.names:
        bits = construct.Enum(bits, slot.field.names)
    return bits if slot.constant is None else construct.Const(slot.constant, bits)


def _undeclared(layout: BlockLayout) -> Any:
    """The Construct schema of the class `Unknown`, which has no declaration to take it from."""

    def as_container(value: Any) -> Any:
        if not isinstance(value, Record):
            return value
        return construct.Container(zip(value._fields, map(as_container, value), strict=True))

    def build(fields: Any, _context: Any) -> bytes:
        values = completed(layout.root, dict(collect(layout.root, fields, "")), "")
        rest = dict(members(layout.root, fields, ""))[layout.tail.name] if layout.tail else b""
        return bytes(write(bytearray(layout.size_bytes), values, "")) + bytes(rest)

    data = construct.Bytes(layout.size_bytes)
    if layout.tail:
        both = construct.Sequence(data, construct.GreedyBytes)
        size = layout.size_bytes
        data = construct.ExprAdapter(
            both, lambda p, _: p[0] + p[1], lambda r, _: (r[:size], r[size:])
        )
    return construct.ExprAdapter(data, lambda raw, _: as_container(unpack(layout.root, raw)), build)

"""Find the layout of a block class, which is an annotated NamedTuple or comes from a Struct.

Each declaration is lowered once, and its layout is remembered by its class.
"""

import operator
from itertools import groupby
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import construct

from tilewire.errors import SchemaError
from tilewire.expr.nodes import WORD_BITS
from tilewire.layout.leaves import WORD_BYTES, Field, Slot, checked
from tilewire.layout.lowering import Lowering
from tilewire.layout.number_lowering import Position, unwrapped
from tilewire.layout.records import record_class
from tilewire.layout.shapes import BlockLayout, Group, Node, leaves, path_name

__all__ = ["NAMED_TUPLE", "WORD_BYTES", "Field", "Slot", "checked"]

NAMED_TUPLE = "typing.NamedTuple (`from construct import *` hides it with another)"
_layouts: dict[Any, BlockLayout | None] = {}
"""The layout of each block class, or None for a NamedTuple that is no block."""
_struct_classes: dict[tuple[Any, str | None], type] = {}
"""The block class of each Construct type under each name that it was given, as in `"Read" / S`."""


def block_class(declared: Any, name: str = "Block") -> Any:
    """The class of a declaration's blocks. A NamedTuple is its own class, and a Struct gets one.

    `name` names the class if the Struct has no name.
    """
    if not isinstance(declared, construct.Construct):
        return declared
    inner = unwrapped(declared)
    key = inner, declared.name
    if key not in _struct_classes:
        lowering, start = Lowering(declared.name or name), Position((), 0)
        root, size_bits = (
            lowering.struct(inner, start, is_block=True)
            if type(inner) is construct.Struct
            else lowering.lower(inner, start)
        )
        if not isinstance(root, Group):
            lowering.refuse(start, "a block must be a Struct or a BitStruct")
        if root.type in _layouts:  # `S`, `Padded(8, S)` and `"Read" / S` are different blocks
            root.type = record_class(lowering.label, root)
        root.type.__doc__ = declared.docs
        _struct_classes[key] = register(
            _checked(lowering, BlockLayout(root, size_bits // 8, inner))
        )
    return _struct_classes[key]


def unnamed_class(block_type: type) -> type:
    """For the class of `"Read" / S`, the class of `S` if there is one. Otherwise the same class."""
    layout = layout_of(block_type)
    if layout and isinstance(layout.declared, construct.Construct):
        return _struct_classes.get((layout.declared, None), block_type)
    return block_type


def register(layout: BlockLayout) -> type:
    """Remember a layout, so that `layout_of` finds it by its class. Return that class."""
    _layouts[layout.root.type] = layout
    kind: type = layout.root.type
    return kind


def layout_of(block_type: Any) -> BlockLayout | None:
    """The layout of a block class. None for a NamedTuple that is not a block, such as a build."""
    if not isinstance(block_type, type) or not hasattr(block_type, "_fields"):
        raise SchemaError(f"{block_type!r} is neither a construct.Struct nor a {NAMED_TUPLE}")
    if block_type not in _layouts:
        _layouts[block_type] = _annotated_layout(block_type) if _is_block(block_type) else None
    return _layouts[block_type]


def slots_of(block_type: Any) -> dict[str, Slot]:
    """The leaves of a block class by name, in order. Empty for a NamedTuple that is no block."""
    layout = layout_of(block_type)
    return layout.slots if layout else {}


def _hints(block_type: Any) -> dict[str, tuple[Any, ...]]:
    """For each field: its type, followed by the items of its `Annotated[...]`."""
    found = get_type_hints(block_type, include_extras=True)
    hints = {name: found.get(name) for name in block_type._fields}
    return {n: get_args(h) if get_origin(h) is Annotated else (h,) for n, h in hints.items()}


def _is_block(kind: Any) -> bool:
    """Whether this is a NamedTuple whose fields are annotated with Construct types."""
    if not isinstance(kind, type) or not hasattr(kind, "_fields"):
        return False
    return any(
        _is_block(hint) or any(isinstance(note, Field | construct.Construct) for note in notes)
        for hint, *notes in _hints(kind).values()
    )


def _annotated_layout(block_type: Any) -> BlockLayout:
    lowering = Lowering(block_type.__name__)
    root, size_bits, declared = _annotated(lowering, block_type, Position((), 0))
    return _checked(lowering, BlockLayout(root, size_bits // 8, declared))


def _annotated(
    lowering: Lowering, block_type: Any, start: Position
) -> tuple[Group, int, dict[str, Any]]:
    """Lower an annotated class. Return its group, its size in bits and each field's declaration."""
    group, size_bits, declared = Group(start.path, {}, block_type), 0, {}
    for name, (hint, *notes) in _hints(block_type).items():
        field = notes.pop() if notes and isinstance(notes[-1], Field) else Field()
        place = start.inside(name, size_bits)._replace(field=field, units="low bits first")
        is_last = not start.path and name == block_type._fields[-1]
        node: Node
        if not notes and _is_block(hint) and not place.at_bits % 8:
            node, bits, _ = _annotated(lowering, hint, place)
        elif len(notes) != 1 or not isinstance(notes[0], construct.Construct):
            lowering.refuse(
                place,
                "it must be Annotated[int, <Construct type>], with a Field(...) last if you like, "
                "or a block class that starts on a byte",
            )
        elif is_last and (node := lowering.tail(notes[0], place, group)):
            bits = 0
        else:
            node, bits = lowering.lower(notes[0], place)
        _require_stated_place(lowering, place, size_bits)
        default = block_type._field_defaults.get(name)
        if isinstance(node, Slot) and node.kind != "float" and isinstance(default, int):
            node = node._replace(default=int(default))  # `make` refuses it if it does not fit
        elif default is not None:
            node = lowering.with_defaults(node, default)
        group.members[name], declared[name] = node, (notes or [hint])[0]
        size_bits += bits
    if size_bits % 8:
        lowering.refuse(
            start,
            f"it ends at bit {size_bits % WORD_BITS} of its last word, within a byte; "
            "declare the rest as a reserved field, so that decoding loses nothing",
        )
    return group, size_bits, declared


def _require_stated_place(lowering: Lowering, place: Position, offset_bits: int) -> None:
    """Refuse a field whose `Field(word, bit=...)` differs from where it really lies."""
    field, (word_index, bit) = place.field, divmod(offset_bits, WORD_BITS)
    stated = word_index if field.word_index is None else field.word_index
    if (field.word_index is not None or field.bit) and (stated, field.bit) != (word_index, bit):
        raise SchemaError(
            f"{path_name((lowering.label, *place.path))} is declared at word {stated} bit "
            f"{field.bit}, but the fields before it end at word {word_index} bit {bit}; list "
            "fields from the lowest bit up, and fill each gap with a reserved field"
        )


def _checked(lowering: Lowering, layout: BlockLayout) -> BlockLayout:
    """Return the layout, after the checks that need the whole block."""
    counts = [slot.name for slot in layout.tail.counted_by] if layout.tail else []
    for slot in lowering.rebuilt:
        if slot.name not in counts:
            lowering.refuse(
                Position(slot.path, 0),
                "Construct's Rebuild is supported only on the count of a tail; "
                "compute other fields with Family's derive=",
            )
    for slot in leaves(layout.root):
        if slot.field.c_byte and slot.offset_bits % 8:
            cause = "it has a byte index in C, but does not start on a byte"
            lowering.refuse(Position(slot.path, 0), cause)
        if not layout.is_annotated and isinstance(slot.path[-1], str):
            _require_stated_place(lowering, Position(slot.path, 0, slot.field), slot.offset_bits)
    return layout


def by_word(block_type: type) -> list[list[Slot]]:
    """The leaves of each 32-bit word, from the lowest bit up. The class's layout must be plain."""
    slots = sorted(slots_of(block_type).values(), key=operator.attrgetter("offset_bits"))
    return [list(word) for _, word in groupby(slots, operator.attrgetter("word_index"))]


def is_bytewise(word: list[Slot]) -> bool:
    """Whether a word splits on bytes alone, so that it needs no shifts or masks."""
    return all(isinstance(slot.construct, construct.FormatField) for slot in word)

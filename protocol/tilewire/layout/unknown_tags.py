"""Make the class `Unknown`, for blocks whose tag a family does not list."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import construct

from tilewire.layout.fields import register
from tilewire.layout.leaves import Field, Slot
from tilewire.layout.records import record_class
from tilewire.layout.shapes import BlockLayout, Group, Node, Repeated, Tail, leaves

_UNREAD = Field("Its meaning depends on a tag that this schema does not know")


def unknown_class(layouts: Sequence[BlockLayout], selector: Slot) -> type:
    """A class with the leaves that all these layouts share, and `unread_*` leaves for other bits.

    If the layouts differ in size, nothing says where such a block ends, so it takes all remaining
    bytes.
    """

    def is_shared(slot: Slot) -> bool:
        others = [layout.slots.get(slot.name) for layout in layouts]
        return slot.name == selector.name or all(
            other and (other.pieces, other.type_name) == (slot.pieces, slot.type_name)
            for other in others
        )

    def kept(node: Node) -> Node:
        if isinstance(node, Group):
            found = {name: kept(child) for name, child in node.members.items()}
            group = Group(node.path, {n: m for n, m in found.items() if m is not None}, None)
            group.type = record_class(node.type.__name__, group)
            return group if group.members else None
        if isinstance(node, Repeated):
            items = tuple(map(kept, node.items))
            is_whole = None not in items
            if is_whole or selector.name in {slot.name for slot in leaves(node)}:
                return Repeated(node.path, items, node.is_bytes and is_whole)
            return None
        if not isinstance(node, Slot) or not is_shared(node):
            return None
        # That the known variants reserve a field says nothing about an unknown one.
        is_reserved = node.field.kind == "reserved"
        field = _UNREAD if is_reserved or node.field.effective else node.field
        return node._replace(field=field, constant=None, default=0, is_optional=False)

    root = kept(layouts[0].root)
    assert isinstance(root, Group)
    is_fixed = all(s.size_bytes == layouts[0].size_bytes and not s.tail for s in layouts)
    size_bytes = layouts[0].size_bytes if is_fixed else max(s.span[1] for s in leaves(root))
    root.members |= _unread(root, size_bytes)
    if not is_fixed:
        name = _free_name(root, "rest")
        byte = Slot(name, (name,), 0, 8, construct.Int8ul, _UNREAD)
        root.members[name] = Tail(name, size_bytes, byte, 1, True, None, root)
    root.type = record_class("Unknown", root)
    root.type.__doc__ = "A block whose tag the schema does not list."
    return register(BlockLayout(root, size_bytes))


def _free_name(root: Group, name: str) -> str:
    return _free_name(root, f"{name}_") if name in root.members else name


def _unread(root: Group, size_bytes: int) -> Iterator[tuple[str, Slot]]:
    """Leaves for the bits that no leaf covers, each within one word."""
    covered = {at + n for s in leaves(root) for at, _, width in s.pieces for n in range(width)}
    runs = groupby(range(8 * size_bytes), lambda bit: (bit in covered, bit // 32))
    for start, *rest in [list(run) for (is_covered, _), run in runs if not is_covered]:
        name = f"unread_{start // 8}_{start % 8}" if start % 8 else f"unread_{start // 8}"
        name, width = _free_name(root, name), 1 + len(rest)
        yield name, Slot(name, (name,), start, width, construct.BitsInteger(width), _UNREAD)

"""The layout of a block as a tree: structs, arrays and at most one tail, with leaves below."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

from tilewire.errors import InputError, unknown_name
from tilewire.layout.leaves import Path, Slot

MOST_LEAVES = 1 << 18


def path_name(path: Path) -> str:
    """A path as text, such as `header.slots[2].size`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def is_anonymous(name: str) -> bool:
    """Whether this names an anonymous struct or union, whose members are its parent's, as in C."""
    return name.rstrip("0123456789") == "_anonymous"


@dataclass(eq=False)
class Group:
    """A struct or a union. It decodes to an instance of `type`, a tuple with an item per member."""

    path: Path
    members: dict[str, "Node"]
    type: Any

    @property
    def children(self) -> list["Node"]:
        """Its members' nodes, in order."""
        return list(self.members.values())


@dataclass(eq=False)
class Repeated:
    """An array of fixed length. It decodes to a tuple, or to `bytes` if `is_bytes`."""

    path: Path
    items: tuple["Node", ...]
    is_bytes: bool = False

    @property
    def children(self) -> list["Node"]:
        """Its elements' nodes, in order."""
        return list(self.items)


@dataclass(eq=False)
class Tail:
    """An array at the end of a block, whose length depends on the fields before it."""

    name: str
    offset_bytes: int
    element: "Node"
    """The node of one element, with offsets from that element's first byte."""
    stride_bytes: int
    is_bytes: bool
    count: Callable[[Any], Any] | None
    """Construct's function for the length, as in `this.n + 1`. None means all remaining bytes."""
    head: Group
    """The block that the tail ends, whose fields `count` reads."""
    rebuilds: dict[str, Any] = field(default_factory=dict)
    """For each counting leaf that is a Construct `Rebuild`: the function or value that sets it."""

    def length(self, raw: Any) -> int:
        """The number of elements in the block that begins with these bytes."""
        if self.count is None:
            return max(len(raw) - self.offset_bytes, 0) // self.stride_bytes
        try:
            length = self._length_from(lambda slot: slot.to_python(slot.extract(raw)))
        except (ArithmeticError, LookupError, TypeError) as error:
            raise InputError(f"the length of {self.name} cannot be computed: {error}") from error
        if not isinstance(length, int) or length < 0:
            raise InputError(f"{self.counts(raw)} gives {self.name} a length of {length!r}")
        return length

    def _length_from(self, read: Callable[[Slot], Any]) -> Any:
        """Call `count`, with `read` supplying the value of each leaf that it asks for."""
        assert self.count
        return self.count(_Context(self.head, self.head, read))

    def counts(self, raw: Any) -> str:
        """The fields that give the tail's length, for a message, as in `head.n = 3`."""
        return " and ".join(f"{slot.name} = {slot.extract(raw)}" for slot in self.counted_by)

    @cached_property
    def counted_by(self) -> tuple[Slot, ...]:
        """The leaves that the tail's length is computed from."""
        found: dict[Slot, None] = {}

        def note(slot: Slot, value: int) -> Any:
            found[slot] = None
            return slot.to_python(min(value, slot.maximum))

        if self.count is None:
            return ()
        # The function is opaque, so run it on a few values and note which fields it reads.
        for value in (1, 0, 255):
            try:
                self._length_from(partial(note, value=value))
            except (ArithmeticError, LookupError):  # only for this value, perhaps
                continue
        return tuple(found)

    def counts_left_out(self, given: Container[Slot]) -> list[Slot]:
        """The counting leaves that the caller gave no value, and which encoding must work out."""
        return [slot for slot in self.counted_by if slot not in given and slot.constant is None]

    def set_count(self, raw: bytearray, slot: Slot, elements: Any) -> None:
        """Write the counting leaf `slot` into `raw` so that it matches these elements.

        A `Rebuild` computes its own value. Any other leaf gets the least value that is large
        enough.
        """
        if slot.name not in self.rebuilds:
            self.set_length(raw, slot, len(elements))
            return
        value = self.rebuilds[slot.name]
        context = _Context(self.head, self.head, lambda s: s.to_python(s.extract(raw)), elements)
        try:
            for step in slot.path[:-1]:
                context = context[step]
            value = value(context) if callable(value) else value
        except (ArithmeticError, LookupError, TypeError) as error:
            raise InputError(f"the Rebuild of {slot.name} cannot be computed: {error}") from error
        slot.insert(raw, slot.to_integer(slot.name, value))

    def set_length(self, raw: bytearray, slot: Slot, length: int) -> None:
        """Write into `slot` the least value that makes the tail at least this long."""

        def length_at(value: int) -> int:
            slot.insert(raw, value)
            try:
                return self.length(raw)
            except InputError:
                return -1

        values = range(min(slot.maximum, 1 << 48))
        slot.insert(raw, bisect_left(values, length, key=length_at))


class _Context:
    """Stands in for Construct's `this` in a function that counts a tail or rebuilds its count."""

    def __init__(
        self, root: Group, node: Group | Repeated, read: Callable[[Slot], Any], tail: Any = None
    ):
        self.__root, self.__node, self.__read, self.__tail = root, node, read, tail

    def __getitem__(self, key: Any) -> Any:
        root, node = self.__root, self.__node
        found: Node
        if isinstance(node, Repeated):
            found = node.items[key]
        elif key in node.members:
            found = node.members[key]
        elif key == "_root" or is_anonymous(key):
            found = root if key == "_root" else node
        elif key == "_":
            found = _enclosing_struct(root, node)
        else:
            raise unknown_name("field", key, node.members)
        if isinstance(found, Group | Repeated):
            return _Context(root, found, self.__read, self.__tail)
        if isinstance(found, Tail) and self.__tail is not None:
            return self.__tail
        if not isinstance(found, Slot):
            raise TypeError(f"{key} has no value to count by")
        return self.__read(found)

    __getattr__ = __getitem__


def _enclosing_struct(root: Group, inner: Group) -> Group:
    """The struct that has `inner` as a member, or an array of it. The block encloses itself."""
    found = root
    node: Node = root
    for step in inner.path[:-1]:
        assert isinstance(node, Group | Repeated)
        node = node.members[str(step)] if isinstance(node, Group) else node.items[int(step)]
        found = node if isinstance(node, Group) else found
    return found


Node: TypeAlias = Slot | Group | Repeated | Tail | None
"""A part of a block. None stands for padding that has a name."""


def leaves(node: Node) -> Iterator[Slot]:
    """The leaves under a node, in the order of declaration. A tail's leaves are left out."""
    if isinstance(node, Slot):
        yield node
    elif isinstance(node, Group | Repeated):
        for child in node.children:
            yield from leaves(child)


def aggregates(node: Node) -> Iterator[Group | Repeated]:
    """A node and those under it, as far as they are structs, unions or arrays of fixed length."""
    if isinstance(node, Group | Repeated):
        yield node
        for child in node.children:
            yield from aggregates(child)


def mapped(node: Node, change: Callable[[Slot], Slot]) -> Node:
    """A copy of a node in which `change` has been applied to each leaf."""
    if isinstance(node, Group):
        return replace(node, members={n: mapped(m, change) for n, m in node.members.items()})
    if isinstance(node, Repeated):
        return replace(node, items=tuple(mapped(item, change) for item in node.items))
    return change(node) if isinstance(node, Slot) else node


@dataclass(eq=False)
class BlockLayout:
    """The layout of one block class: its tree of leaves and its size."""

    root: Group
    size_bytes: int
    """The size without the tail."""
    declared: Any = None
    """The Construct Struct; or, for an annotated class, each field's Construct type by name."""

    @property
    def is_annotated(self) -> bool:
        """Whether the block was declared as an annotated NamedTuple."""
        return isinstance(self.declared, dict)

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """The leaves by name."""
        return {slot.name: slot for slot in leaves(self.root)}

    @cached_property
    def nested(self) -> dict[str, Group | Repeated]:
        """The structs and arrays that lie inside a member, by names such as `header.slots`."""
        return {path_name(node.path): node for node in aggregates(self.root) if len(node.path) > 1}

    @cached_property
    def tail(self) -> Tail | None:
        """The array of varying length at the block's end, if there is one."""
        return next((node for node in self.root.members.values() if isinstance(node, Tail)), None)

    @cached_property
    def padding(self) -> bytes:
        """A mask of the block's size, in which the bits that belong to no leaf are set."""
        mask = bytearray(b"\xff" * self.size_bytes)
        for slot in self.slots.values():
            slot.insert(mask, 0)
        return bytes(mask)

    @cached_property
    def has_unions(self) -> bool:
        """Whether any leaves may share bits."""
        return any(slot.arms for slot in self.slots.values())

    @cached_property
    def is_flat(self) -> bool:
        """Whether a block is just a tuple of ints, with no nesting, union, flag or float."""
        nodes = self.root.members.values()
        return all(isinstance(n, Slot) and n.kind == "integer" and not n.arms for n in nodes)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the block is flat and is whole 32-bit words of unsigned little-endian fields.

        A plain block has no padding, no Const, and no field that crosses from one word into the
        next.
        """
        slots = self.slots.values()
        is_full = sum(slot.width_bits for slot in slots) == 8 * self.size_bytes
        is_simple = all(slot.is_plain and slot.constant is None for slot in slots)
        return self.is_flat and is_simple and is_full and self.size_bytes % 4 == 0

"""The shape of a block: its leaves, and the structs, arrays and tail that hold them."""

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
    """Whether a struct or union of this name gives its members to its parent, as in C."""
    return name.rstrip("0123456789") == "_anonymous"


@dataclass(eq=False)
class Group:
    """A struct or a union. Its value is a tuple of `type`, with one item for each member."""

    path: Path
    members: dict[str, "Node"]
    type: Any

    @property
    def children(self) -> list["Node"]:
        """Its members' nodes, in order."""
        return list(self.members.values())


@dataclass(eq=False)
class Repeated:
    """An array of fixed length. Its value is a tuple, or `bytes` if `is_bytes`."""

    path: Path
    items: tuple["Node", ...]
    is_bytes: bool = False

    @property
    def children(self) -> list["Node"]:
        """Its elements' nodes, in order."""
        return list(self.items)


@dataclass(eq=False)
class Tail:
    """An array at the end of a block, whose length the fields before it give."""

    name: str
    offset_bytes: int
    element: "Node"
    """One element, as if it began at byte 0."""
    stride_bytes: int
    is_bytes: bool
    count: Callable[[Any], Any] | None
    """Construct's function of the context. With None, the tail takes all remaining bytes."""
    head: Group
    rebuilds: dict[str, Any] = field(default_factory=dict)
    """For each counting leaf that is a Construct `Rebuild`, its function or its value."""

    def length(self, raw: Any) -> int:
        """The number of elements, for a block that begins with these bytes."""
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
        """What the counting function gives when `read` supplies the value of each leaf."""
        assert self.count
        return self.count(_Context(self.head, self.head, read))

    def counts(self, raw: Any) -> str:
        """The fields that give its length, with their values, for a message."""
        return " and ".join(f"{slot.name} = {slot.extract(raw)}" for slot in self.counted_by)

    @cached_property
    def counted_by(self) -> tuple[Slot, ...]:
        """The leaves that its length is computed from."""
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
        """Give `slot` the value that its `Rebuild` computes, or else the least that suits."""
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
        """Give `slot` the least value with which the tail is at least this long."""

        def length_at(value: int) -> int:
            slot.insert(raw, value)
            try:
                return self.length(raw)
            except InputError:
                return -1

        values = range(min(slot.maximum, 1 << 48))
        slot.insert(raw, bisect_left(values, length, key=length_at))


class _Context:
    """What Construct's `this` is to the function that counts a tail, or rebuilds its count."""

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
"""None stands for padding that has a name."""


def leaves(node: Node) -> Iterator[Slot]:
    """The leaves under a node in the order of declaration, apart from those of a tail."""
    if isinstance(node, Slot):
        yield node
    elif isinstance(node, Group | Repeated):
        for child in node.children:
            yield from leaves(child)


def mapped(node: Node, change: Callable[[Slot], Slot]) -> Node:
    """A node with each of its leaves changed."""
    if isinstance(node, Group):
        return replace(node, members={n: mapped(m, change) for n, m in node.members.items()})
    if isinstance(node, Repeated):
        return replace(node, items=tuple(mapped(item, change) for item in node.items))
    return change(node) if isinstance(node, Slot) else node


@dataclass(eq=False)
class Shape:
    """All that a block class says about its bytes."""

    root: Group
    size_bytes: int
    """Without the tail."""
    declared: Any = None
    """Its Construct Struct, or for an annotated class each field's Construct type by name."""

    @property
    def is_annotated(self) -> bool:
        """Whether the block was declared as an annotated NamedTuple."""
        return isinstance(self.declared, dict)

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """Its leaves by name."""
        return {slot.name: slot for slot in leaves(self.root)}

    @cached_property
    def tail(self) -> Tail | None:
        """Its array of varying length, if it has one."""
        return next((node for node in self.root.members.values() if isinstance(node, Tail)), None)

    @cached_property
    def padding(self) -> bytes:
        """A mask of the bits that lie in no leaf."""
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
        """Whether a block is simply the tuple of its leaves' integer values."""
        nodes = self.root.members.values()
        return all(isinstance(n, Slot) and n.kind == "integer" and not n.arms for n in nodes)

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is flat, and plain leaves without constants fill whole words."""
        slots = self.slots.values()
        is_full = sum(slot.width_bits for slot in slots) == 8 * self.size_bytes
        is_simple = all(slot.is_plain and slot.constant is None for slot in slots)
        return self.is_flat and is_simple and is_full and self.size_bytes % 4 == 0

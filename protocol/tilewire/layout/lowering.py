"""Lower a Construct declaration to a tree of leaves (see `shapes`).

A Construct type that has no fixed position, or that we cannot decode exactly as Construct does, is
refused by name.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any, NoReturn

import construct
from construct.lib import bytes2bits, swapbytes

from tilewire.errors import InputError, SchemaError
from tilewire.layout.leaves import Field, NamedValue, Slot
from tilewire.layout.number_lowering import Lowered, NumberLowering, Position, unwrapped
from tilewire.layout.pickling import picklable
from tilewire.layout.records import record_class
from tilewire.layout.shapes import (
    MOST_LEAVES,
    Group,
    Node,
    Repeated,
    Tail,
    is_anonymous,
    leaves,
    mapped,
)
from tilewire.layout.values import collect

_HINTS = {
    "Switch": "declare each case as a Struct of its own, and give Family select= and variants=",
    "FocusedSeq": "for a PrefixedArray, write the count as a field and then Array(this.count, ...)",
    "FlagsEnum": "declare the flags in a BitStruct",
    "StringEncoded": "declare text as Bytes(n)",
    "Restreamed": "a BitStruct must have a fixed size",
    "Transformed": "of the transformations, use Bitwise, BitStruct and ByteSwapped",
    "GreedyRange": "it can only be the last member of the whole block",
    "GreedyBytes": "it can only be the last member of the whole block",
}
_classes: dict[Any, type] = {}
"""The class made for each Struct, Union and Enum, which all uses of that declaration share."""


class Lowering(NumberLowering):
    """Lowers one block. Each kind of Construct type has a method here, listed in `_HANDLERS`."""

    def __init__(self, label: str):
        super().__init__(label)
        self.rebuilt: dict[Slot, Any] = {}
        """For each leaf that is a Construct `Rebuild`: the function or value that sets it."""
        self._unions = count()

    def lower(self, declared: Any, place: Position) -> Lowered:
        """Lower any Construct type of fixed size that lies at `place`."""
        if not isinstance(declared, construct.Construct):
            self.refuse(place, f"{declared!r} is not a Construct type")
        if declared.parsed and not isinstance(declared.parsed, Field):
            self.refuse(place, "a parsing hook (`* function`) is not supported")
        kind = type(declared)
        if kind not in _HANDLERS:
            self._refuse_kind(declared, place)
        is_bit_field = kind in (*_WRAPPERS, construct.BitsInteger)
        if place.units == "low bits first" and not is_bit_field:
            is_word_part = kind is construct.FormatField and declared.fmtstr[1] in "BHLQbhlq"
            is_little = is_word_part and (declared.fmtstr[0] == "<" or declared.length == 1)
            if place.at_bits % 8 and not is_little:
                self.refuse(place, f"it must start on a byte, not at bit {place.at_bits % 8}")
            place = place._replace(units="bytes")
        return _HANDLERS[kind](self, declared, place)

    def _refuse_kind(self, declared: Any, place: Position) -> NoReturn:
        name = type(declared).__name__
        hint = _HINTS.get(name, "see docs/reference/schemas.md for the types that a block may have")
        self.refuse(place, f"Construct's {name} is not supported; {hint}")

    def _renamed(self, declared: Any, place: Position) -> Lowered:
        field = declared.parsed or place.field
        if declared.docs and not field.meaning:
            field = replace(field, meaning=" ".join(declared.docs.split()))
        return self.lower(declared.subcon, place._replace(field=field))

    def _as_it_is(self, declared: Any, place: Position) -> Lowered:
        return self.lower(declared.subcon, place)

    def _scalar(self, declared: Any, place: Position) -> tuple[Slot, int]:
        """Lower what a wrapper such as Enum wraps, which must be an integer."""
        node, size = self.lower(declared.subcon, place)
        if not isinstance(node, Slot) or node.kind != "integer":
            self.refuse(place, f"{type(declared).__name__} is supported only on an integer")
        return node, size

    def _enum(self, declared: Any, place: Position) -> Lowered:
        slot, size = self._scalar(declared, place)
        # Construct decodes a value to the last of its names, and an IntEnum to the first.
        names = {str(name): value for value, name in declared.decmapping.items()}
        names |= {str(name): value for name, value in declared.encmapping.items()}
        title = "".join(part.title() for part in str(slot.path[-1]).split("_")) or "Value"
        try:
            if declared not in _classes:
                enumeration: Any = NamedValue(title, names)  # type: ignore[call-arg, arg-type]
                _classes[declared] = picklable(enumeration, tuple(names))
        except (ValueError, TypeError) as error:
            self.refuse(place, f"its Enum cannot be used: {error}")
        return slot._replace(field=replace(slot.field, names=_classes[declared])), size

    def _given_value(self, declared: Any, place: Position) -> Lowered:
        """Lower a Const or a Default."""
        node, size = self.lower(declared.subcon, place)
        is_const = type(declared) is construct.Const
        if callable(declared.value):
            self.refuse(place, "a Default must be a value; compute others with Family's derive=")
        if is_const and any(slot.kind == "float" for slot in leaves(node)):
            self.refuse(place, "a Const cannot be a float; declare its bits as an integer")

        def marked(slot: Slot) -> Slot:
            return slot._replace(
                is_optional=True, constant=slot.default if is_const else slot.constant
            )

        return self.with_defaults(node, declared.value, marked), size

    def with_defaults(
        self, node: Node, value: Any, mark: Callable[[Slot], Slot] = lambda slot: slot
    ) -> Node:
        """A copy of `node` whose leaves default to `value`. `mark` is applied to each such leaf."""
        try:
            given = dict(collect(node, value, f"{self.label}."))
        except InputError as error:
            raise SchemaError(str(error)) from error
        return mapped(node, lambda s: mark(s._replace(default=given[s])) if s in given else s)

    def _rebuild(self, declared: Any, place: Position) -> Lowered:
        slot, size = self._scalar(declared, place)
        self.rebuilt[slot] = declared.func
        return slot._replace(is_optional=True), size

    def _padded(self, declared: Any, place: Position) -> Lowered:
        """Lower Padded, Padding or Aligned."""
        inner, unit = unwrapped(declared.subcon), 1 if place.units == "bits" else 8
        if declared.pattern != b"\0":
            self.refuse(place, "padding is written as zeros; use Const for another pattern")
        if type(inner) is construct.Union and type(declared) is construct.Padded:
            node, size = self._union(inner, place, is_padded=True)
        elif inner is construct.Pass:
            node, size = None, 0
        else:
            node, size = self.lower(declared.subcon, place)
        if type(declared) is construct.Aligned:
            modulus = unit * max(self._fixed(declared, declared.modulus, place), 1)
            return node, size + (-size % modulus)
        room = unit * self._fixed(declared, declared.length, place)
        if size > room:
            self.refuse(place, f"it takes {size // unit}, but is padded to {room // unit}")
        return node, room

    def _transformed(self, declared: Any, place: Position) -> Lowered:
        """Lower Bitwise (which BitStruct is), or ByteSwapped around a Bitwise or a number."""
        is_swap, inner = declared.decodefunc is swapbytes, unwrapped(declared.subcon)
        if not (is_swap or declared.decodefunc is bytes2bits) or place.units == "bits":
            self._refuse_kind(declared, place)
        if is_swap:
            is_bitwise = getattr(inner, "decodefunc", None) is bytes2bits
            if not is_bitwise and type(inner) not in (
                construct.FormatField,
                construct.BytesInteger,
            ):
                self.refuse(place, "ByteSwapped is supported only round a BitStruct or a number")
            swapped = place.at_bits, place.at_bits + 8 * declared.decodeamount
            return self.lower(declared.subcon, place._replace(swapped=swapped))
        node, size = self.lower(declared.subcon, place._replace(units="bits"))
        if size % 8:
            self.refuse(place, f"this BitStruct has {size} bits; fill its last byte with Padding")
        return node, size

    def _array(self, declared: Any, place: Position) -> Lowered:
        """Lower an Array or Bytes of fixed length."""
        is_bytes = type(declared) is construct.Bytes
        length = self._fixed(declared, declared.length if is_bytes else declared.count, place)
        if not is_bytes and declared.discard:
            self.refuse(place, "an Array with discard=True would lose its elements")
        items, size, before = [], 0, self._leaf_count
        for index in range(length):
            element = construct.Int8ul if is_bytes else declared.subcon
            item, item_size = self.lower(element, place.inside(index, size))
            items.append(item)
            size += item_size
            if not index and before + length * max(self._leaf_count - before, 1) > MOST_LEAVES:
                self.refuse(place, f"a block may have at most {MOST_LEAVES:,} leaves")
        return Repeated(place.path, tuple(items), is_bytes), size

    def tail(self, declared: Any, place: Position, head: Group) -> Tail | None:
        """Lower the last member of the block `head` as a tail. None if its length is fixed."""
        inner = unwrapped(declared)
        is_bytes = type(inner) is construct.Bytes or inner is construct.GreedyBytes
        length = getattr(inner, "length" if is_bytes else "count", None)
        is_greedy = type(inner) is construct.GreedyRange or inner is construct.GreedyBytes
        is_counted = callable(length) and (is_bytes or type(inner) is construct.Array)
        if not (is_greedy or is_counted):
            return None
        start = Position(place.path, 0, declared.parsed or place.field)
        element, size = self.lower(construct.Int8ul if is_bytes else inner.subcon, start)
        if not size or place.at_bits % 8 or getattr(inner, "discard", False):
            self.refuse(
                place,
                "a tail must start on a byte, and keep its elements of at least a byte each",
            )
        if any(s.constant is not None or s.field.kind == "reserved" for s in leaves(element)):
            self.refuse(
                place, "no rule reads a tail, so it cannot hold a Const or a reserved field"
            )
        name, counter = str(place.path[-1]), None if is_greedy else length
        found = Tail(name, place.at_bits // 8, element, size // 8, is_bytes, counter, head)
        found.rebuilds = {slot.name: function for slot, function in self.rebuilt.items()}
        try:
            if not found.counted_by and not is_greedy:
                self.refuse(place, "its length reads no field; write the number")
        except (InputError, TypeError, AttributeError) as error:
            self.refuse(place, f"its length must come from the fields before it: {error}")
        return found

    def struct(
        self, declared: Any, place: Position, *, is_block: bool = False
    ) -> tuple[Group, int]:
        """Lower a Struct. Only a whole block (`is_block`) may end in a tail."""
        group, size = Group(place.path, {}, None), 0
        listed = list(declared.subcons)
        if is_block and listed and listed[-1] is construct.Terminated:
            listed.pop()  # `decode` refuses trailing bytes in any case
        for position, member in enumerate(listed, 1):
            may_vary = is_block and member.name and position == len(listed)
            if may_vary and (tail := self.tail(member, place.inside(member.name, size), group)):
                self._add(group, tail.name, tail, place)
            else:
                size += self._member(group, member, place.inside(None, size))
        return self._typed(declared, group), size

    def _union(self, declared: Any, place: Position, *, is_padded: bool = False) -> Lowered:
        group, number, sizes = Group(place.path, {}, None), next(self._unions), {}
        for index, arm in enumerate(declared.subcons):
            inside = place._replace(arms=(*place.arms, (number, index)))
            sizes[index] = sizes[arm.name or index] = self._member(group, arm, inside)
        size = max(sizes.values(), default=0)
        chosen = None if callable(declared.parsefrom) else sizes.get(declared.parsefrom)
        padding_skips_it = is_padded and (chosen is not None or declared.parsefrom is None)
        if chosen != size and not padding_skips_it:
            self.refuse(
                place,
                "Construct would not step over this whole Union; "
                "write Padded(size, Union(None, ...)), or name its widest arm first",
            )
        return self._typed(declared, group), size

    def _member(self, group: Group, declared: Any, place: Position) -> int:
        """Lower one member of a struct or a union into `group`, and return its size in bits."""
        name = getattr(declared, "name", None)
        is_lifted = name is None or is_anonymous(name)
        field = Field(kind="reserved") if place.field.kind == "reserved" else Field()
        inside = place.inside(None if is_lifted else name, 0)._replace(field=field)
        if name is None and type(unwrapped(declared)) is construct.Const:
            byte, bit = divmod(place.at_bits - place.origin_bits, 8)
            name = f"const_at_{byte}_{bit}" if bit else f"const_at_{byte}"
            inside, is_lifted = inside.inside(name, 0), False
        node, size = self.lower(declared, inside)
        if not is_lifted:
            self._add(group, str(name), node, place)
        elif name and isinstance(node, Group):
            for inner, child in node.members.items():
                self._add(group, inner, child, place)
        elif node is not None:
            self.refuse(
                place,
                "each member but Padding and Const needs a name; call a struct or a union "
                "_anonymous0, _anonymous1 and so on to give its members to its parent",
            )
        return size

    def _add(self, group: Group, name: str, node: Node, place: Position) -> None:
        if name in group.members:
            self.refuse(place, f"it has two members called {name}")
        group.members[name] = node

    def _typed(self, declared: Any, group: Group) -> Group:
        """Give a finished group the class that its values decode to."""
        if declared not in _classes:
            names = [step for step in group.path if isinstance(step, str)]
            _classes[declared] = record_class(names[-1] if names else self.label, group)
        group.type = _classes[declared]
        return group


_WRAPPERS: dict[type, Callable[[Lowering, Any, Position], Lowered]] = {
    construct.Renamed: Lowering._renamed,
    construct.Hex: Lowering._as_it_is,
    construct.Enum: Lowering._enum,
    construct.Const: Lowering._given_value,
    construct.Default: Lowering._given_value,
    construct.Rebuild: Lowering._rebuild,
}
_HANDLERS: dict[type, Callable[[Lowering, Any, Position], Lowered]] = {
    **_WRAPPERS,
    construct.FormatField: Lowering._format_field,
    construct.BytesInteger: Lowering._integer,
    construct.BitsInteger: Lowering._integer,
    type(construct.Flag): Lowering._flag,
    construct.Padded: Lowering._padded,
    construct.Aligned: Lowering._padded,
    construct.Transformed: Lowering._transformed,
    construct.Array: Lowering._array,
    construct.Bytes: Lowering._array,
    construct.Struct: Lowering.struct,
    construct.Union: Lowering._union,
}

"""Decode one block and judge it (`Judge`), and compare two such explanations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilewire.layout import Family, Problem, Region
from tilewire.layout.fields import Slot
from tilewire.layout.rules import Rule
from tilewire.layout.shapes import Tail, leaves, path_name
from tilewire.layout.streams import as_word_list
from tilewire.layout.variant import Variant


def as_json(value: Any) -> Any:
    """Convert a block or a part of one for JSON. A struct becomes an object, and an array a list.

    JSON has no numbers for `inf`, `-inf` and `nan`, so those become strings.
    """
    if type(value) is int or value is None:
        return value
    if hasattr(type(value), "_fields"):
        return dict(zip(value._fields, map(as_json, value), strict=True))
    if isinstance(value, tuple | bytes):
        return [as_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    return value if isinstance(value, bool) else int(value)


class Explanation(NamedTuple):
    """A decoded block with its bytes, its broken and unevaluated rules, and its operands."""

    family: Family[Any]
    block: Any
    words: Sequence[int]
    problems: Sequence[Problem]
    unevaluated: Sequence[Rule]
    regions: Sequence[Region]
    notes: Sequence[str] = ()
    raw: bytes = b""

    @property
    def variant(self) -> Variant:
        """The block's class, with its fields."""
        return self.family.variant_of(self.block)

    @property
    def effective(self) -> dict[str, int]:
        """The value of each `@effective` property."""
        return {name: getattr(self.block, name) for name in self.variant.effective}

    @property
    def values(self) -> dict[str, int]:
        """The integer value of each leaf, those of its tail included."""
        return {slot.name: slot.extract(self.raw) for slot in self.leaves}

    @property
    def leaves(self) -> list[Slot]:
        """Its class's leaves, and those of each element of its tail."""
        found, tail = list(self.variant.slots.values()), self.variant.tail
        if tail is None:
            return found
        for index in range(tail.length(self.raw)):
            found += (_in_element(tail, index, slot) for slot in leaves(tail.element))
        return found

    def to_json(self) -> dict[str, Any]:
        """The record that `decode --format json` prints and `encode` accepts."""
        return {
            "family": self.family.name,
            "kind": self.variant.name,
            "words": list(self.words),
            **({} if self.family.is_whole_words else {"size_bytes": len(self.raw)}),
            "fields": as_json(self.block),
            "effective": self.effective,
            "operands": [region._asdict() for region in self.regions],
            "problems": [problem._asdict() for problem in self.problems],
            "not_evaluated": [{"name": r.name, "needs": r.needs} for r in self.unevaluated],
            "notes": list(self.notes),
        }


def _in_element(tail: Tail, index: int, slot: Slot) -> Slot:
    path = (tail.name, index, *slot.path[1:])
    start_bits = 8 * (tail.offset_bytes + index * tail.stride_bytes)
    return slot._replace(name=path_name(path), path=path, offset_bits=start_bits + slot.offset_bits)


@dataclass(frozen=True)
class Judge:
    """Judges a family's blocks against a given build and descriptor."""

    family: Family[Any]
    build: object = None
    descriptor: object = None
    extra_rules: Sequence[Rule] = ()
    """Rules beyond the family's own, such as that of `--program`.

    The family must have one class.
    """

    def rules(self, variant: Variant) -> list[Rule]:
        """The rules that can be evaluated with this build and descriptor."""
        listed = (*variant.rules, *self.extra_rules)
        return [rule for rule in listed if rule.can_evaluate(self.build, self.descriptor)]

    def explain(self, raw: bytes) -> Explanation:
        """Decode and judge one block."""
        family, build, descriptor = self.family, self.build, self.descriptor
        block = family.decode_any(raw)
        return Explanation(
            family,
            block,
            as_word_list(bytes(raw)),
            [
                rule.problem(block, build, descriptor)
                for rule in self.rules(family.variant_of(block))
                if not rule.evaluate(block, build, descriptor)
            ],
            family.unevaluated(block, build=build, descriptor=descriptor),
            family.regions(block, build=build, descriptor=descriptor),
            raw=bytes(raw),
        )


def value_name(slot: Slot, value: int) -> str:
    """A value's name in its field's enum, or nothing."""
    return next((member.name for member in slot.field.names or () if member == value), "")


class FieldDifference(NamedTuple):
    """A field or effective value in which two blocks differ.

    A value is None if its block lacks it.
    """

    name: str
    place: str
    first: int | None
    second: int | None


def differences(first: Explanation, second: Explanation) -> list[FieldDifference]:
    """How two blocks differ: their fields in wire order, and then their effective values."""
    slots = {slot.name: slot for side in (second, first) for slot in side.leaves}
    ordered = sorted(slots.values(), key=lambda slot: slot.offset_bits)
    places = {slot.name: slot.place for slot in ordered}
    places |= dict.fromkeys([*first.effective, *second.effective], "effective")
    one, other = ({**side.values, **side.effective} for side in (first, second))
    return [
        FieldDifference(name, place, one.get(name), other.get(name))
        for name, place in places.items()
        if one.get(name) != other.get(name)
    ]

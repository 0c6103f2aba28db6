"""One block in its setting: its fields, its memory, and the rules that it breaks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilewire.layout import Family, Problem, Region
from tilewire.layout.fields import Slot
from tilewire.layout.rules import Rule
from tilewire.layout.variant import Variant


class Explanation(NamedTuple):
    """All that is known about one block."""

    family: Family[Any]
    block: Any
    words: Sequence[int]
    problems: Sequence[Problem]
    unevaluated: Sequence[Rule]
    regions: Sequence[Region]
    notes: Sequence[str] = ()

    @property
    def variant(self) -> Variant:
        """The block's class, with its fields."""
        return self.family.variant_of(self.block)

    @property
    def effective(self) -> dict[str, int]:
        """The values as the device takes them."""
        return {name: getattr(self.block, name) for name in self.variant.effective}

    def to_json(self) -> dict[str, Any]:
        """The record that `decode --format json` prints and `encode` accepts."""
        return {
            "family": self.family.name,
            "kind": self.variant.name,
            "words": list(self.words),
            "fields": self.block._asdict(),
            "effective": self.effective,
            "operands": [region._asdict() for region in self.regions],
            "problems": [problem._asdict() for problem in self.problems],
            "not_evaluated": [{"name": r.name, "needs": r.needs} for r in self.unevaluated],
            "notes": list(self.notes),
        }


@dataclass(frozen=True)
class Judge:
    """A family, with what is known of where its blocks are sent."""

    family: Family[Any]
    build: object = None
    descriptor: object = None
    extra_rules: Sequence[Rule] = ()
    """Rules of the setting, for a family with one block class."""

    def rules(self, variant: Variant) -> list[Rule]:
        """Those that can be evaluated."""
        listed = (*variant.rules, *self.extra_rules)
        return [rule for rule in listed if rule.can_evaluate(self.build, self.descriptor)]

    def explain(self, raw: bytes) -> Explanation:
        """Decode and judge one block."""
        family, build, descriptor = self.family, self.build, self.descriptor
        block = family.decode(raw)
        return Explanation(
            family,
            block,
            family.to_words(block),
            [
                rule.problem(block, build, descriptor)
                for rule in self.rules(family.variant_of(block))
                if not rule.evaluate(block, build, descriptor)
            ],
            family.unevaluated(block, build=build, descriptor=descriptor),
            family.regions(block, build=build, descriptor=descriptor),
        )


def value_name(slot: Slot, value: int) -> str:
    """A value's name in its field's enum, or nothing."""
    return next((member.name for member in slot.field.names or () if member == value), "")


class Difference(NamedTuple):
    """A field or effective value in which two blocks differ. None where one lacks it."""

    name: str
    place: str
    first: int | None
    second: int | None


def differences(first: Explanation, second: Explanation) -> list[Difference]:
    """Field by field in wire order, then the effective values."""
    slots = {**second.variant.slots, **first.variant.slots}
    ordered = sorted(slots.values(), key=lambda slot: (slot.word_index, slot.bit_offset))
    places = {slot.name: slot.place for slot in ordered}
    places |= dict.fromkeys([*first.effective, *second.effective], "effective")
    one, other = ({**side.block._asdict(), **side.effective} for side in (first, second))
    return [
        Difference(name, place, one.get(name), other.get(name))
        for name, place in places.items()
        if one.get(name) != other.get(name)
    ]

"""`Family.make`: fill in the fields that a caller leaves out, and build the block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilewire.errors import InputError, unknown_name
from tilewire.expr import nodes as e
from tilewire.layout.fields import Slot, checked
from tilewire.layout.shapes import is_anonymous
from tilewire.layout.values import (
    Values,
    as_flat_dict,
    collect,
    join_tail,
    not_given,
    unpack,
    write,
)
from tilewire.layout.variant import Variant


@dataclass(frozen=True)
class Maker:
    """Makes the blocks of one class. `derive`, `canonical` and `split` are `Family`'s options."""

    family_name: str
    variant: Variant
    selector: Slot | None
    tags: Sequence[int]
    """The selector's values that pick this class."""
    derive: Mapping[str, Callable[[Any], int]]
    canonical: Mapping[str, Callable[[int], int]]
    split: Mapping[str, Sequence[str]]

    @cached_property
    def defaults(self) -> dict[str, int]:
        """Each leaf's default.

        If only one tag picks this class, the selector defaults to that tag.
        """
        found = {name: slot.default for name, slot in self.variant.slots.items()}
        if self.selector and len(self.tags) == 1 and not found[self.selector.name]:
            found[self.selector.name] = self.tags[0]
        return found

    @cached_property
    def splits(self) -> dict[str, Sequence[str]]:
        """The family's split values of which this class has every part."""
        slots = self.variant.slots
        return {name: parts for name, parts in self.split.items() if set(parts) <= slots.keys()}

    def make(self, fields: Mapping[str, Any], *, exact: bool = False) -> Any:
        """Make a block.

        `fields` has members, which may be nested, or inner parts by their full names.
        """
        label, slots, tail = f"{self.family_name}: ", self.variant.slots, self.variant.tail
        given = self.given(fields)
        for name, respell in self.canonical.items():
            if not exact and name in slots and slots[name] in given:
                given[slots[name]] = _fitting(label, slots[name], respell(given[slots[name]]))
        derived = [slots[n] for n in self.derive if n in slots and not_given([slots[n]], given)]
        counts = tail.counts_left_out(given) if tail else []
        for slot in not_given(slots.values(), given):
            default = self.defaults[slot.name]
            if default and (not slot.arms or not_given([slot], given)):
                given[slot] = _fitting(label, slot, default)
        for slot in derived:
            value = self.derive[slot.name](self._block(given, fields, counts))
            given[slot] = _fitting(label, slot, value)
        block = self._block(given, fields, counts)
        require_selected(self.family_name, self.variant, self.selector, block)
        return block

    def given(self, fields: Mapping[str, Any]) -> Values:
        """The checked integer value of each leaf that `fields` gives."""
        label, variant, found = f"{self.family_name}: ", self.variant, Values()
        for name, value in self._spread(fields).items():
            slot = variant.slots.get(name)
            if slot and (value is not None or not (slot.arms or slot.is_optional)):
                found[slot] = slot.to_integer(f"{label}{name}", value)
            elif slot or self._is_member(name):
                found |= collect(variant.root, {} if slot else {name: value}, label)
            elif name in variant.layout.nested:
                found |= collect(variant.layout.nested[name], value, label)
            else:
                known = {**variant.root.members, **variant.slots}
                raise unknown_name(f"{self.family_name} {variant.name} field", name, known)
        return found

    def _is_member(self, name: str) -> bool:
        group = self.variant.root
        is_respelt = name.endswith("_") and hasattr(group.type, name) and name[:-1] in group.members
        return name in group.members or is_respelt or is_anonymous(name) or name == "_io"

    def _block(self, values: Values, fields: Mapping[str, Any], counts: Sequence[Slot]) -> Any:
        variant, label = self.variant, f"{self.family_name}: "
        if variant.layout.is_flat:
            items = [slot.to_python(values.get(slot, 0)) for slot in variant.slots.values()]
            return tuple.__new__(variant.block_type, items)
        raw: Any = write(bytearray(variant.size_bytes), values, label)
        if tail := variant.tail:
            named = as_flat_dict(fields)
            default = variant.block_type._field_defaults.get(tail.name, ())
            elements = named.get(tail.name, named.get(f"{tail.name}_", default))
            raw = join_tail(tail, raw, elements, label, counts)
        return unpack(variant.root, raw)

    def _spread(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The fields, with each split value replaced by its parts."""
        found = {str(name): fields[name] for name in fields}
        for name, parts in self.splits.items():
            if name not in found:
                continue
            label = f"{self.family_name}: "
            if any(part in found for part in parts):
                raise InputError(f"{label}give {name} or {' and '.join(parts)}, not both")
            slots = [self.variant.slots[part] for part in parts]
            width_bits = sum(slot.width_bits for slot in slots)
            value = checked(f"{label}{name}", found.pop(name), (1 << width_bits) - 1)
            for slot in slots:
                value, found[slot.name] = divmod(value, slot.maximum + 1)
        return found


def _fitting(label: str, slot: Slot, value: Any) -> int:
    return checked(f"{label}{slot.name}", value, slot.maximum, slot.minimum)


def require_selected(name: str, variant: Variant, selector: Slot | None, block: Any) -> None:
    """Refuse a block whose tag belongs to another class."""
    if selector and not e.evaluate(variant.selected, {selector.name: selector.get(block)}):
        raise InputError(
            f"{name}: {selector.name} = {selector.get(block)} would not decode as {variant.name}"
        )

"""One version's reading of a block, as expressions on the words that both versions share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr
from tilewire.layout import Family
from tilewire.layout.family import with_build
from tilewire.layout.fields import Slot
from tilewire.layout.formulas import Formula
from tilewire.layout.variant import Variant

_SMALL_MASKS = {"number": 7, "address": 0xFFFFF}


@dataclass(frozen=True)
class VersionView:
    """A block class of the host's version or of the kernel's."""

    family: Family[Any]
    variant: Variant
    build: object
    renames: Mapping[str, str]
    """Maps this version's names to the kernel's."""

    def name(self, own: str) -> str:
        """What the kernel's version calls something of this one."""
        return self.renames.get(own, own)

    def term(self, expression: Expr) -> Expr:
        """Rewrite an expression over this class's fields as one over the block's words."""
        return self.variant.on_words(with_build(expression, self.build), self.family.words)

    @cached_property
    def fields(self) -> dict[str, Slot]:
        """The fields that are not reserved, by the kernel's names."""
        slots = self.variant.slots.items()
        return {self.name(name): slot for name, slot in slots if slot.field.kind != "reserved"}

    @cached_property
    def effective(self) -> dict[str, Expr]:
        """Its effective values."""
        return {self.name(name): self.term(value) for name, value in self.variant.effective.items()}

    @cached_property
    def operands(self) -> dict[str, tuple[str, dict[str, Expr]]]:
        """Each operand's access, and the parts of its span."""
        return {
            self.name(item.name): (
                item.access,
                {n: self.term(p.expr) for n, p in item.parts.items()},
            )
            for item in self.variant.operands
        }

    @cached_property
    def joined(self) -> dict[str, dict[str, int]]:
        """For each value that lies in several fields, the bit at which each of those starts."""
        slots, found = self.variant.slots, {}
        for name, parts in self.family.split.items():
            if parts[0] in slots:
                starts = accumulate((slots[part].width_bits for part in parts), initial=0)
                found[self.name(name)] = dict(zip(map(self.name, parts), starts, strict=False))
        return found

    @cached_property
    def formulas(self) -> dict[str, Expr]:
        """The address arithmetic that its headers state, by C name."""
        return dict(self._formulas())

    @cached_property
    def small_masks(self) -> dict[str, int]:
        """For each word, the bits that keep its fields small for their kinds."""
        masks: dict[str, int] = dict.fromkeys((word.name for word in self.family.words), 0)
        for slot in self.variant.slots.values():
            bits = _SMALL_MASKS.get(slot.field.kind, slot.maximum) | slot.default
            for start, done, width in slot.pieces:
                piece = (bits & slot.maximum) >> done & (1 << width) - 1
                masks[e.word(start // e.WORD_BITS).name] |= piece << start % e.WORD_BITS
        return masks

    def raw(self, slot: Slot) -> Expr:
        """A field as it is on the wire."""
        return slot.value(self.family.words)

    def meaning(self, slot: Slot) -> Expr:
        """A field's effective value, or else its own."""
        return self.term(self.variant.value(slot.field.effective or slot.name))

    def meaning_by_default(self, slot: Slot) -> Expr:
        """What the field would mean if it alone were left at its default."""
        value = self.variant.value(slot.field.effective or slot.name)
        return self.term(e.substitute(value, {slot.name: e.const(slot.default, slot.type)}))

    def _formulas(self) -> Iterator[tuple[str, Expr]]:
        for header in self.family.headers:
            for name, declared in header.functions.items():
                formula = getattr(declared, "function", None)  # inside an OnWords
                formula = formula if isinstance(formula, Formula) else declared
                if isinstance(formula, Formula) and (value := self.applied(formula)):
                    yield self.name(name), value

    def applied(self, formula: Formula[..., Any]) -> Expr | None:
        """A formula on this class, with its other arguments named by their positions."""
        kinds: list[type] = []
        inputs: dict[str, Expr] = {}
        for position, (name, records) in enumerate(formula.parameters.items()):
            if not records:
                kinds.append(int)
                kind = formula.integer_types.get(name, e.U32)
                inputs[name] = e.var(f"argument {position}", type=kind)
            elif name in ("build", "descriptor"):
                kinds.append(records[0])
            elif self.variant.declared_as.isdisjoint(records):
                return None
            else:
                kinds.append(self.variant.block_type)
                inputs |= {e.InputName(n, name): self.raw(s) for n, s in self.variant.slots.items()}
        return with_build(e.substitute(formula.expression(kinds), inputs), self.build)

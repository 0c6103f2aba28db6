"""One block class of a family, with its fields, rules and operands traced."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from tilewire.errors import SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Op
from tilewire.expr.tracing import as_expr, trace
from tilewire.layout.fields import Slot, slots_of
from tilewire.layout.formulas import effective_values, symbols
from tilewire.layout.operands import Operand, TracedOperand, trace_operand
from tilewire.layout.rules import Declaration, Level, Rule, call_in_context


class Variant:
    """Everything that is derived from one block class."""

    def __init__(
        self,
        block_type: Any,
        *,
        selected: Expr,
        declared_as: Collection[type],
        rules: Iterable[Declaration],
        operands: Iterable[Operand],
        context: dict[str, Any],
    ):
        self.block_type = block_type
        self.name: str = block_type.__name__
        self.selected = selected
        """Whether the selecting field has a value that belongs to this class."""
        self.declared_as = frozenset(declared_as)
        """Its class, and the earlier revision's class whose rules and formulas it takes over."""
        self.slots: Mapping[str, Slot] = slots_of(block_type)
        self._context = context
        self.declared_operands = [o for o in operands if self.declared_as & set(o.block_types)]
        self.effective: Mapping[str, Expr] = {
            name: as_expr(getattr(symbols(block_type), name))
            for name in effective_values(block_type)
        }
        self.rules: tuple[Rule, ...] = (
            *(self._traced(rule) for rule in rules if self.declared_as & set(rule.block_types)),
            *(self._must_be_zero(s) for s in self.slots.values() if s.field.kind == "reserved"),
        )
        self._validate()

    @cached_property
    def operands(self) -> tuple[TracedOperand, ...]:
        """The buffers that it names."""
        block = symbols(self.block_type)
        return tuple(trace_operand(item, block, self._context) for item in self.declared_operands)

    def value(self, name: str) -> Expr:
        """The expression of a field or of an effective value."""
        return trace(partial(getattr, symbols(self.block_type), name), f"{self.name}.{name}")

    def on_words(self, expression: Expr, words: list[Expr]) -> Expr:
        """An expression on fields, as one on the block's words."""
        fields = {name: slot.read(words[slot.word_index]) for name, slot in self.slots.items()}
        return e.substitute(expression, fields)

    def _traced(self, rule: Declaration) -> Rule:
        holds = trace(
            partial(call_in_context, rule.holds, symbols(self.block_type), **self._context),
            f"rule {rule.name} on {self.name}",
            condition=True,
        )
        return Rule(
            holds,
            rule.name,
            rule.level,
            self.block_type,
            rule.meaning,
            rule.remedy,
            rule.error_code,
        )

    def _must_be_zero(self, slot: Slot) -> Rule:
        return Rule(
            e.binary(Op.EQ, e.var(slot.name, slot.maximum), e.ZERO),
            f"{slot.name.replace('_', '-')}-zero",
            Level.HAZARD,
            self.block_type,
            f"Nothing reads {slot.place}, so whatever its sender meant by it is ignored.",
            f"Write 0 to {slot.name}, or check that host and kernel are of one revision.",
        )

    def _validate(self) -> None:
        names = [rule.name for rule in self.rules]
        for rule in self.rules:
            if names.count(rule.name) > 1:
                raise SchemaError(f"{self.name} has two rules called {rule.name}")
        for slot in self.slots.values():
            if slot.field.effective and slot.field.effective not in self.effective:
                raise SchemaError(
                    f"{self.name}.{slot.name} names {slot.field.effective}, "
                    "which is not an @effective property of the class"
                )

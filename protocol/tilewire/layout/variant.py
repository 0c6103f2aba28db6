"""One block class of a family, with its fields, rules and operands traced."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from tilewire.errors import InputError, SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr
from tilewire.expr.tracing import as_expr, trace
from tilewire.layout.fields import Slot, layout_of
from tilewire.layout.formulas import symbols
from tilewire.layout.operands import Operand, TracedOperand, trace_operand
from tilewire.layout.rules import Declaration, Level, Rule, call_in_context
from tilewire.layout.shapes import path_name
from tilewire.layout.symbols import all_equal, effective_values
from tilewire.layout.values import collect, completed, join_tail, members, unpack, write

_MOST_FILLED_BYTES = 1 << 20


class Variant:
    """One block class of a family: its layout, and its rules and operands as expressions."""

    def __init__(
        self,
        block_type: Any,
        *,
        name: str,
        selected: Expr,
        declared_as: Collection[type],
        rules: Iterable[Declaration],
        operands: Iterable[Operand],
        context: dict[str, Any],
    ):
        self.block_type = block_type
        self.name = name
        self.selected = selected
        """The condition on the selector under which a block is of this class."""
        self.declared_as = frozenset(declared_as)
        """The classes whose rules and formulas apply: its own, and any earlier revision's class."""
        layout = layout_of(block_type)
        assert layout
        self.root, self.layout, self.tail = layout.root, layout, layout.tail
        self.size_bytes = layout.size_bytes
        """The size without the tail."""
        self.slots: Mapping[str, Slot] = layout.slots
        self._context = context
        self.declared_operands = list(operands)
        self.effective: Mapping[str, Expr] = {
            name: as_expr(getattr(symbols(block_type), name))
            for name in effective_values(block_type)
        }
        self.constant_rules = tuple(self._constant_rules())
        self.rules: tuple[Rule, ...] = (
            *map(self._traced, rules),
            *self.constant_rules,
            *self._zero_rules(),
        )
        self._validate()

    @cached_property
    def operands(self) -> tuple[TracedOperand, ...]:
        """The buffers that its blocks point at."""
        block = symbols(self.block_type)
        return tuple(trace_operand(item, block, self._context) for item in self.declared_operands)

    @cached_property
    def is_plain(self) -> bool:
        """Whether its layout is plain, and its rules, operands and values compute in `uint32_t`."""
        spans = (part.expr for item in self.operands for part in item.parts.values())
        computed = (*self.effective.values(), *(rule.expr for rule in self.rules), *spans)
        return self.layout.is_plain and e.is_plain(*computed)

    def value(self, name: str) -> Expr:
        """The expression of a leaf or of an effective value."""
        if name in self.slots:
            return self.slots[name].variable
        return trace(partial(getattr, symbols(self.block_type), name), f"{self.name}.{name}")

    def on_words(self, expression: Expr, words: list[Expr]) -> Expr:
        """Rewrite an expression on fields as an expression on the block's 32-bit words."""
        read = (self.slots.get(name) for name in e.inputs_of("", expression))
        return e.substitute(expression, {slot.name: slot.value(words) for slot in read if slot})

    def pack(self, block: Any, label: str = "") -> bytes:
        """Encode a block, or a mapping of all its fields, without judging its rules."""
        given, tail = dict(collect(self.root, block, label)), self.tail
        free = tail.counts_left_out(given) if tail else []
        # `join_tail` sets the count, so it need not be given.
        given |= {slot: slot.default for slot in free[:1] if not slot.arms}
        head = write(bytearray(self.size_bytes), completed(self.root, given, label), label)
        if tail is None:
            return bytes(head)
        elements = dict(members(self.root, block, label)).get(tail.name)
        return join_tail(tail, head, elements, label, free)

    def values(self, block: Any) -> dict[str, int]:
        """The integer value of each of a block's leaves."""
        if self.layout.is_flat:
            return dict(zip(self.slots, map(int, block), strict=True))
        raw = self.pack(block)
        return {name: slot.extract(raw) for name, slot in self.slots.items()}

    def block_from(self, values: Mapping[str, int]) -> Any:
        """The block with these integer values by leaf name, and zeros in all other bits.

        The values must fit. Where leaves share bits, the later one in `values` wins.
        """
        if self.layout.is_flat:
            return self.block_type._make(values.get(name, 0) for name in self.slots)
        return unpack(self.root, self.patched(bytes(self.size_bytes), values))

    def patched(self, raw: bytes, values: Mapping[str, int]) -> bytes:
        """A block's bytes with some leaves changed. The tail is cut or zero-filled to its count."""
        data = bytearray(raw)
        for name, value in values.items():
            self.slots[name].insert(data, value)
        if not self.tail:
            return bytes(data)
        size_bytes = self.size_bytes + self.tail.length(data) * self.tail.stride_bytes
        if size_bytes > max(len(raw), _MOST_FILLED_BYTES):
            raise InputError(f"{self.tail.counts(data)} asks for a tail of more than 1 MiB")
        return bytes(data[:size_bytes].ljust(size_bytes, b"\0"))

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

    def _zero_rules(self) -> Iterator[Rule]:
        """The hazard rule `<name>-zero` for each reserved field."""
        reserved = (slot for slot in self.slots.values() if slot.field.kind == "reserved")
        for name, slots in _by_member(reserved).items():
            if slots[0].kind == "float":
                raise SchemaError(f"{self.name}.{name} is reserved, so declare it as an integer")
            yield Rule(
                all_equal(slots, [0] * len(slots)),
                f"{name.replace('_', '-')}-zero",
                Level.HAZARD,
                self.block_type,
                f"Nothing reads {slots[0].place if len(slots) == 1 else name}, "
                "so whatever its sender meant by it is ignored.",
                f"Write 0 to {name}, or check that host and kernel are of one revision.",
            )

    def _constant_rules(self) -> Iterator[Rule]:
        """The device rule `<name>-is-constant` for each Const."""
        constants = (slot for slot in self.slots.values() if slot.constant is not None)
        for name, slots in _by_member(constants).items():
            values = [slot.constant or 0 for slot in slots]
            yield Rule(
                all_equal(slots, values),
                f"{name.replace('_', '-')}-is-constant",
                Level.DEVICE,
                self.block_type,
                f"{name} is always {', '.join(f'{value:#x}' for value in values)}.",
                "Check that these bytes are such a block, and that it starts here.",
            )

    def _validate(self) -> None:
        names = Counter(rule.name for rule in self.rules)
        for rule in self.rules:
            if names[rule.name] > 1:
                raise SchemaError(f"{self.name} has two rules called {rule.name}")
        for slot in self.slots.values():
            if len(slot.path) > 1 and slot.path[0] in self._context:
                raise SchemaError(
                    f"{self.name}.{slot.name} could be confused with the family's "
                    f"{slot.path[0]}; rename the member {slot.path[0]}"
                )
            effective = slot.field.effective
            if len(slot.path) == 1 and effective and effective not in self.effective:
                raise SchemaError(
                    f"{self.name}.{slot.name} names {effective}, "
                    "which is not an @effective property of the class"
                )


def _by_member(slots: Iterable[Slot]) -> dict[str, list[Slot]]:
    """Group leaves by name, with all the elements of an array of numbers under the array's name."""
    found: dict[str, list[Slot]] = {}
    for slot in slots:
        end = max(at for at, step in enumerate(slot.path, 1) if isinstance(step, str))
        found.setdefault(path_name(slot.path[:end]), []).append(slot)
    return found

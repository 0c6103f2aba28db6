"""What is generated for a family, and under which names. Every back end starts from this."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from tilewire.expr import nodes as e
from tilewire.expr.nodes import U32, Expr, IntType, Operator
from tilewire.layout import Family
from tilewire.layout.fields import Slot
from tilewire.layout.rules import Rule
from tilewire.layout.variant import Variant
from tilewire_headers.generate.c_helpers import HELPERS
from tilewire_headers.generate.formulas import (
    ARGUMENT,
    Computation,
    computations,
    context_inputs,
    first_paragraph,
)
from tilewire_headers.generate.text import UniqueNames, camel, identifier, snake

_METHODS = ("decode", "fits", "pack", "encode", "first_broken", "first_broken_in", "is")
_TYPES = (
    "Block",
    "Context",
    "Rule",
    "Refusal",
    "Default",
    "Self",
    "Option",
    "Result",
    "Some",
    "None",
    "Ok",
    "Err",
)


class GeneratedFunction(NamedTuple):
    """A generated function that returns one expression."""

    name: str
    """Unique among its block's methods or, if it takes no block, in the module."""
    c_name: str
    meaning: str
    arguments: dict[str, str]
    """For each `argument.x`, the parameter's name."""
    value: Expr

    @property
    def takes_context(self) -> bool:
        """Whether it reads the build or the descriptor."""
        return bool(context_inputs(self.value))

    @property
    def parameters(self) -> dict[str, IntType]:
        """The type of each of its integer parameters."""
        types: dict[str, IntType] = {
            variable.name: variable.type for variable in e.variables(self.value)
        }
        return {name: types.get(given, U32) for given, name in self.arguments.items()}


class GeneratedConstant(NamedTuple):
    """A generated constant, named without the family's prefix."""

    name: str
    value: int
    is_mask: bool = False

    @property
    def type(self) -> IntType:
        """The first of `uint32_t`, `int32_t`, `uint64_t` and `int64_t` that holds it."""
        return next(t for t in (U32, e.I32, e.U64, e.I64) if t.minimum <= self.value <= t.maximum)


class BlockPlan:
    """The struct and the functions for one block class."""

    def __init__(self, plan: "FamilyPlan", variant: Variant):
        self.variant = variant
        alone = len(plan.family.variants) == 1
        self.c_name = (
            plan.prefix if alone else plan.c_scope.claim(f"{plan.prefix}_{snake(variant.name)}")
        )
        self.stem = self.c_name.removeprefix(plan.prefix).lstrip("_")
        self.rust_name = "Block" if alone else plan.types.claim(camel(variant.name), joint="N")
        self.meaning = first_paragraph(variant.block_type)
        self.c_methods = {name: plan.c_scope.claim(f"{self.c_name}_{name}") for name in _METHODS}
        members = UniqueNames()
        self.members = {name: members.claim(identifier(name)) for name in variant.slots}
        self._plan, self._scope = (
            plan,
            UniqueNames((*_METHODS, "clone", "default", "eq", "ne", "fmt")),
        )
        self.effective: dict[str, GeneratedFunction] = {}
        """In an order in which each comes after those that it reads."""
        for node in e.nodes(*variant.effective.values()):
            if variant.effective.get(node.name) is node:
                meaning = first_paragraph(getattr(variant.block_type, node.name))
                self.effective[node.name] = self._routine(node.name, meaning, node.args[0])
        self.rules = {
            rule: self._routine(f"rule_{rule.name}", f"[{rule.level}] {rule.meaning}", rule.expr)
            for rule in variant.rules
        }
        self.computed = {
            item.name: self._routine(item.name, item.meaning, item.value, item.arguments)
            for item in computations(plan.family)
            if item.variant is variant
        }

    @property
    def routines(self) -> list[GeneratedFunction]:
        """All its functions of one expression."""
        return [*self.effective.values(), *self.computed.values(), *self.rules.values()]

    @cached_property
    def fits(self) -> Expr:
        """Whether unbounded members are each in range, and would decode as this class.

        A member of a union is either 0, which leaves its bits to the others, or reads back as it
        was given.
        """
        conditions = [self.variant.selected]
        for slot in self.variant.slots.values():
            member, kind = _member(slot), slot.type
            if slot.minimum > kind.minimum:
                conditions.append(e.binary(Operator.GE, member, e.const(slot.minimum, kind)))
            if slot.maximum < kind.maximum:
                conditions.append(e.binary(Operator.LE, member, e.const(slot.maximum, kind)))
            if slot.arms:
                is_kept = e.binary(Operator.EQ, member, slot.value(self.packed))
                conditions.append(
                    e.either(e.binary(Operator.EQ, member, e.const(0, kind)), is_kept)
                )
        return e.all_of(conditions)

    @cached_property
    def packed(self) -> list[Expr]:
        """Each word, from members that fit."""
        words = [e.ZERO] * -(-self.variant.size_bytes // 4)
        for slot in self.variant.slots.values():
            if slot.is_plain:  # it needs no mask
                parts = {
                    slot.word_index: e.binary(Operator.SHL, _member(slot), e.const(slot.bit_offset))
                }
            else:
                parts = slot.stored(_member(slot))
            for index, part in parts.items():
                words[index] = e.binary(Operator.OR, words[index], part)
        return words

    def judged(self, *, in_context: bool) -> list[Rule]:
        """Its rules in order: all, or those that need only the block."""
        return [rule for rule in self.rules if in_context or not rule.needs]

    @property
    def has_context(self) -> bool:
        """Whether any rule reads the build or the descriptor."""
        return any(rule.needs for rule in self.rules)

    @property
    def verdict_rules(self) -> list[Rule]:
        """The rules behind `accepts`."""
        levels = self._plan.family.verdict_levels
        return [rule for rule in self.judged(in_context=False) if rule.level in levels]

    def _routine(
        self, name: str, meaning: str, value: Expr, arguments: tuple[str, ...] = ()
    ) -> GeneratedFunction:
        c_name = self._plan.c_scope.claim(f"{self.c_name}_{snake(name)}")
        return GeneratedFunction(
            self._scope.claim(identifier(name)), c_name, meaning, _named(arguments), value
        )


class FamilyPlan:
    """Everything that is generated for one family."""

    def __init__(self, family: Family[Any]):
        self.family = family
        self.prefix = f"tw_{snake(family.name)}"
        self.module = "lib_" if snake(family.name) == "lib" else identifier(family.name)
        taken = ["accepts", "context", *(helper.name for helper in HELPERS)]
        taken += [] if family.is_plain else ["load", "store"]
        self.c_scope = UniqueNames(f"{self.prefix}_{name}" for name in taken)
        self.types = UniqueNames(_TYPES)
        self.blocks = [BlockPlan(self, variant) for variant in family.variants]
        self._functions = UniqueNames(
            ("accepts", "decode", *(() if family.is_plain else ("load", "store")))
        )
        self.free = {c.name: self._free(c) for c in computations(family) if c.variant is None}
        values = [
            r.value for r in (*self.free.values(), *(r for b in self.blocks for r in b.routines))
        ]
        members, enumerators = UniqueNames(), UniqueNames(["Self"])
        self.context = {n: members.claim(identifier(n)) for n in sorted(context_inputs(*values))}
        """For each `build.x` and `descriptor.x`, its member of the context struct."""
        self.context_types = {v.name: v.type for v in e.variables(*values)}
        self._macros = UniqueNames(("H", "RULES", "ASSERT_LAYOUT"))
        self.constants = list(self._constants())
        names = dict.fromkeys(rule.name for rule in family.rules)
        self.rule_numbers = {
            name: self._constant(f"rule_{name}", number) for number, name in enumerate(names, 1)
        }
        self.rule_enumerators = {name: enumerators.claim(camel(name), joint="N") for name in names}

    def macro(self, constant: GeneratedConstant) -> str:
        """A constant's name in C."""
        return f"{self.prefix.upper()}_{constant.name}"

    def _free(self, item: Computation) -> GeneratedFunction:
        name = self._functions.claim(identifier(item.name))
        c_name = self.c_scope.claim(f"{self.prefix}_{snake(item.name)}")
        return GeneratedFunction(name, c_name, item.meaning, _named(item.arguments), item.value)

    def _constant(self, name: str, value: int, *, is_mask: bool = False) -> GeneratedConstant:
        spelled = identifier(name).upper().rstrip("_")
        return GeneratedConstant(self._macros.claim(spelled), int(value), is_mask)

    def _constants(self) -> Iterator[tuple[str, list[GeneratedConstant]]]:
        """Groups of constants, each under a heading."""
        family = self.family
        sizes = {
            "words": family.word_count,
            "size_bytes": family.size_bytes,
            "opcode": family.opcode,
        }
        yield "The block.", [self._constant(n, v) for n, v in sizes.items() if v is not None]
        slots = [slot for variant in family.variants for slot in variant.slots.values()]
        for names in dict.fromkeys(slot.field.names for slot in slots if slot.field.names):
            low, high = (0, e.WORD_MAX) if family.is_plain else (e.I64.minimum, e.U64.maximum)
            members = [(n, m) for n, m in names.__members__.items() if low <= m <= high]
            yield (
                f"The values of {names.__name__}.",
                [self._constant(f"{names.__name__}_{n.lower()}", m) for n, m in members],
            )
        for block in self.blocks:
            yield (
                f"Where the fields of {block.variant.name} lie. A mask applies after its shift.",
                [c for slot in block.variant.slots.values() for c in self._place(block, slot)],
            )
            if not family.is_fixed_size:
                parts = {"fixed_bytes": block.variant.size_bytes}
                if block.variant.tail:
                    parts["tail_stride_bytes"] = block.variant.tail.stride_bytes
                yield (
                    f"The size of {block.variant.name}. A tail is left to the caller.",
                    [self._constant(f"{block.stem}_{n}", v) for n, v in parts.items()],
                )

    def _place(self, block: BlockPlan, slot: Slot) -> Iterator[GeneratedConstant]:
        stem = f"{block.stem}_{block.members[slot.name]}"
        if not slot.is_plain:
            yield self._constant(f"{stem}_offset_bits", slot.offset_bits)
            yield self._constant(f"{stem}_width_bits", slot.width_bits)
            return
        yield self._constant(f"{stem}_word", slot.word_index)
        if slot.maximum < e.WORD_MAX:
            yield self._constant(f"{stem}_shift", slot.bit_offset)
            yield self._constant(f"{stem}_mask", slot.maximum, is_mask=True)


def _member(slot: Slot) -> Expr:
    """A struct member, which can hold any value of its type, in range or not."""
    return e.var(slot.variable.name, type=slot.type)


def _named(arguments: tuple[str, ...]) -> dict[str, str]:
    scope = UniqueNames(("block", "context"))
    return {e.InputName(name, ARGUMENT): scope.claim(identifier(name)) for name in arguments}


@cache
def plan_of(family: Family[Any]) -> FamilyPlan:
    """The plan for a family."""
    return FamilyPlan(family)

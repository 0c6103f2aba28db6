"""What a family's declaration must satisfy, and how its block classes are told apart."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce

from tilewire.errors import SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Op
from tilewire.layout.fields import Slot, by_word, slots_of
from tilewire.layout.operands import Operand
from tilewire.layout.rules import Rules
from tilewire.layout.variant import Variant


def word_count(name: str, block_types: Collection[type]) -> int:
    """The words in a block, on which all its classes must agree."""
    counts = {kind.__name__: len(by_word(kind)) for kind in block_types}
    if 0 in counts.values():
        raise SchemaError(f"{name}: fields must be Annotated[int, <Construct type>, Field(...)]")
    if len(set(counts.values())) > 1:
        raise SchemaError(f"{name}: its block classes differ in their number of words: {counts}")
    return max(counts.values())


def selector_slot(name: str, select: str | None, block_types: Sequence[type]) -> Slot | None:
    """The field that picks the class, if there are several."""
    if select is None and len(block_types) == 1:
        return None
    slots = [slots_of(kind).get(select or "") for kind in block_types]
    if None in slots or len({slot.place for slot in slots if slot}) > 1:
        raise SchemaError(f"{name}: select must name a field with one place in every block class")
    if len(set(block_types)) < max(len(block_types), 2):
        raise SchemaError(f"{name}: with select, list variants and keep block for all other values")
    return slots[0]


def selected(selector: Slot | None, variants: Mapping[int, type], block_type: type) -> Expr:
    """The condition on that field under which a block is of this class."""
    if selector is None:
        return e.TRUE
    for value in variants:
        if not 0 <= value <= selector.maximum:
            raise SchemaError(f"variants lists {value}, which {selector.name} cannot hold")
    if len(variants) > selector.maximum:
        raise SchemaError(
            f"variants lists every value of {selector.name}, which leaves none for the block "
            "class; give the last variant's class as the block class instead"
        )
    tag = e.var(selector.name, selector.maximum)
    tests = {value: e.binary(Op.EQ, tag, e.const(int(value))) for value in variants}
    own = [test for value, test in tests.items() if variants[value] is block_type]
    return reduce(e.either, own) if own else e.all_of(map(e.negate, tests.values()))


def require_all_used(
    name: str, variants: Sequence[Variant], rules: Rules, operands: Iterable[Operand]
) -> None:
    """Refuse a rule or an operand that could never apply."""
    declared = {kind for variant in variants for kind in variant.declared_as}
    for rule in rules:
        if not declared & set(rule.block_types):
            raise SchemaError(f"{name}: rule {rule.name} judges none of its block classes")
    for item in operands:
        if not declared & set(item.block_types):
            raise SchemaError(f"{name}: operand {item.name} is of none of its classes")


def require_fields(
    name: str,
    variants: Sequence[Variant],
    fields: Iterable[str],
    split: Mapping[str, Sequence[str]],
) -> None:
    """Refuse a `derive`, `canonical` or `split` option that names a field which no class has."""
    for field in fields:
        if not any(field in variant.slots for variant in variants):
            raise SchemaError(f"{name}: derive or canonical names no field: {field}")
    for value, parts in split.items():
        if not any(parts and set(parts) <= variant.slots.keys() for variant in variants):
            raise SchemaError(f"{name}: split {value} must list fields of one class")

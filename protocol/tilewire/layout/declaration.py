"""Check the arguments of `Family`, and work out its variants and the tags that select them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tilewire.errors import InputError, SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Operator
from tilewire.expr.tracing import Term
from tilewire.layout.fields import Slot, block_class, layout_of, slots_of, unnamed_class
from tilewire.layout.operands import Operand
from tilewire.layout.rules import Declaration, Level
from tilewire.layout.unknown_tags import unknown_class
from tilewire.layout.variant import Variant


class BlockClasses(NamedTuple):
    """A family's block classes, and how a block's tag selects one."""

    names: dict[type, str]
    """Every class with its name. The last class takes any tag that `tagged` lacks."""
    tagged: dict[int, type]
    selector: Slot | None
    unknown: type | None
    """The class for unlisted tags, if the user gave none and tilewire made one."""


def block_classes(
    name: str, block: Any, select: str | None, variants: Mapping[Any, Any]
) -> BlockClasses:
    """The classes of a family, from the arguments of `Family`."""
    if block is None and not variants:
        raise SchemaError(f"{name}: give a block class or a Struct, or select= and variants=")
    names = _class_names(name, block, select, variants)
    layouts = [layout for layout in map(layout_of, names) if layout]
    if select is None and not variants:
        return BlockClasses(names, {}, None, None)
    slots = [layout.slots.get(select or "") for layout in layouts]
    selector = slots[0]
    places = {slot and (slot.pieces, slot.type_name) for slot in slots}
    if selector is None or selector.kind == "float" or len(places) > 1:
        raise SchemaError(f"{name}: select must name a field with one place in every block class")
    tagged = {_tag(selector, tag): block_class(kind) for tag, kind in variants.items()}
    if len(tagged) < len(variants):
        raise SchemaError(f"{name}: variants lists one value of {selector.name} twice")
    if block is not None and (not tagged or block_class(block) in tagged.values()):
        raise SchemaError(f"{name}: with select, list variants and keep block for all other values")
    for tag, kind in tagged.items():
        if slots_of(kind)[selector.name].constant not in (None, tag):
            raise SchemaError(f"{name}: {names[kind]} is listed for {tag}, but its Const differs")
    if len(tagged) > selector.maximum - selector.minimum:
        if block is not None:
            raise SchemaError(
                f"variants lists every value of {selector.name}, which leaves none for the block "
                "class; leave the block class out"
            )
    elif block is None:
        unknown = unknown_class(layouts, selector)
        return BlockClasses(names | {unknown: "Unknown"}, tagged, selector, unknown)
    return BlockClasses(names, tagged, selector, None)


def _class_names(
    name: str, block: Any, select: str | None, variants: Mapping[Any, Any]
) -> dict[type, str]:
    """Each declared class with the name that reports show. `block` comes last."""
    names: dict[type, str] = {}
    declared = [(given, _default_name(tag)) for tag, given in variants.items()]
    if block is not None:
        declared.append((block, "Unknown" if select else "Block"))
    for given, title in declared:
        kind = block_class(given, name)
        layout = layout_of(kind)
        if not layout or not (layout.size_bytes or layout.tail):
            raise SchemaError(
                f"{name}: {kind.__name__} has no bytes; in a class, fields must be "
                "Annotated[int, <Construct type>, Field(...)]"
            )
        if kind not in names:
            names[kind] = kind.__name__ if kind is given else given.name or title
    return names


def _default_name(tag: Any) -> str:
    """The name of a variant whose Struct has none: `Tag3` for 3, or the name of an enum's value."""
    return f"Tag{tag}" if type(tag) is int else str(getattr(tag, "name", tag))


def _tag(selector: Slot, tag: Any) -> int:
    try:
        return selector.to_integer(selector.name, tag)
    except InputError:
        raise SchemaError(f"variants lists {tag}, which {selector.name} cannot hold") from None


def variants_of(
    classes: BlockClasses,
    rules: Sequence[Declaration],
    operands: Sequence[Operand],
    revises: Mapping[Any, Any],
    context: dict[str, Any],
) -> dict[type, Variant]:
    """Trace each block class with the rules and operands that apply to it."""
    earlier = {block_class(new): block_class(old) for new, old in revises.items()}
    found = {}
    for kind, name in classes.names.items():
        declared_as = {kind, unnamed_class(kind), earlier.get(kind, kind)}
        own_rules = [rule for rule in rules if _applies(rule, declared_as)]
        own_operands = [item for item in operands if _applies(item, declared_as)]
        if kind is classes.unknown:
            own_rules, own_operands = [_tag_is_known(classes, rules)], []
        found[kind] = Variant(
            kind,
            name=name,
            selected=selected(classes.selector, classes.tagged, kind),
            declared_as=declared_as,
            rules=own_rules,
            operands=own_operands,
            context=context,
        )
    return found


def _applies(item: Declaration | Operand, block_types: set[type]) -> bool:
    """Whether a rule or an operand is for one of these classes. An unannotated one always is."""
    return not item.block_types or not block_types.isdisjoint(item.block_types)


def _tag_is_known(classes: BlockClasses, rules: Sequence[Declaration]) -> Declaration:
    """The rule `<selector>-is-known`, which every block with an unlisted tag breaks."""
    slot = classes.selector
    assert slot
    tags = e.any_of(_is_tag(slot, tag) for tag in classes.tagged)
    return Declaration(
        f"{slot.name.replace('_', '-')}-is-known",
        Level.HEADER if any(rule.level is Level.HEADER for rule in rules) else Level.DEVICE,
        (),
        lambda _block: Term(tags),
        f"{slot.name} is one of {', '.join(map(str, sorted(classes.tagged)))}.",
        "Check that a block starts here, or add a variant for this value.",
    )


def _is_tag(selector: Slot, tag: int) -> Expr:
    return e.binary(Operator.EQ, selector.variable, e.const(tag, selector.type))


def selected(selector: Slot | None, variants: Mapping[int, type], block_type: type) -> Expr:
    """The condition on the selector under which a block is of this class."""
    if selector is None:
        return e.TRUE
    tests = {value: _is_tag(selector, value) for value in variants}
    own = [test for value, test in tests.items() if variants[value] is block_type]
    return e.any_of(own) if own else e.all_of(map(e.negate, tests.values()))


def require_all_used(
    name: str,
    variants: Sequence[Variant],
    rules: Iterable[Declaration],
    operands: Iterable[Operand],
) -> None:
    """Refuse a rule or an operand that is annotated with none of the family's classes."""
    declared = {kind for variant in variants for kind in variant.declared_as}
    for rule in rules:
        if not _applies(rule, declared):
            raise SchemaError(f"{name}: rule {rule.name} judges none of its block classes")
    for item in operands:
        if not _applies(item, declared):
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
        if any(field in v.slots and v.slots[field].kind == "float" for v in variants):
            raise SchemaError(f"{name}: derive and canonical take integers, and {field} is a float")
    for value, parts in split.items():
        if not any(parts and set(parts) <= variant.slots.keys() for variant in variants):
            raise SchemaError(f"{name}: split {value} must list fields of one class")
        slots = (v.slots[part] for v in variants for part in parts if part in v.slots)
        if any(slot.signed or slot.kind != "integer" for slot in slots):
            raise SchemaError(f"{name}: split {value} must list unsigned integers")

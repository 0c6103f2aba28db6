"""`Space`: the blocks of one class, with the values worth trying and the rules that they break."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from functools import cache, cached_property
from typing import Any, NamedTuple, get_args, get_type_hints

from tilewire.errors import InputError
from tilewire.expr import nodes as e
from tilewire.expr.edges import edge_values
from tilewire.expr.nodes import WORD_MAX, InputName
from tilewire.expr.source import define, python_source
from tilewire.layout import Family
from tilewire.layout.fields import Slot
from tilewire.layout.rules import Rule, context_value
from tilewire.layout.shapes import Group, Node, Repeated
from tilewire.layout.variant import Variant

_BUILD_NUMBERS = (*range(1, 10), 12, 16, 24, 32, 48, 64, 96, 128, 256, 1024, 0)
_FLOATS = (0.0, -0.0, 1.0, -1.5, 2.0**-14, 65504.0, float("inf"))
_MANY_FIELDS = 64
"""A rule that reads more reads a long array, whose ends stand for the rest."""
_LONGEST_TAIL = 300
"""No step makes a tail longer, though the solver may, where a rule asks for it."""


class Sample(NamedTuple):
    """A block, with the build and the descriptor that it is judged under, if any."""

    block: Any
    build: Any = None
    descriptor: Any = None


class Space:
    """The search space of one block class. A coordinate is a field, `build.x` or `descriptor.x`.

    A leaf's coordinate is its integer value, so that of a float is its bits.
    """

    def __init__(self, family: Family[Any], variant: Variant):
        self.family, self.variant = family, variant
        self.rules = {rule.name: rule for rule in variant.rules}
        self._derive = {n: derive for n, derive in family.derive.items() if n in variant.slots}
        self._needs = tuple(dict.fromkeys(name for rule in variant.rules for name in rule.needs))
        self._is_flat = variant.layout.is_flat
        few = {n for rule in variant.rules if len(rule.fields) <= _MANY_FIELDS for n in rule.fields}
        tried = few.union(_array_ends(variant.root))
        self.slots = {name: slot for name, slot in variant.slots.items() if name in tried}
        """The leaves that are worth changing: all but the inner elements of long arrays."""
        self._read = e.inputs_of("", *(rule.expr for rule in variant.rules))
        self._judge = cache(self._compile_judge)
        self._context = cache(self._read_context)
        self.edges = cache(self._edges)
        selecting = {variable.name for variable in e.variables(variant.selected)}
        self._allowed: dict[str, Callable[[int], int]] = {
            name: cache(lambda value, name=name: e.evaluate(variant.selected, {name: value}))
            for name in selecting
        }

    def failures(self, sample: Sample) -> list[str]:
        """The broken rules, each once for every one of its clauses that fails."""
        values, known = self._context(sample.build, sample.descriptor)
        judge, names = self._judge(known)
        results = judge(*self._fields(sample.block), *values)
        return [name for name, holds in zip(names, results, strict=True) if not holds]

    def _fields(self, block: Any) -> Iterable[int]:
        return block if self._is_flat else [name.of(block) for name in self._read]

    def broken(self, sample: Sample) -> frozenset[str]:
        """The names of the broken rules."""
        return frozenset(self.failures(sample))

    def get(self, sample: Sample, coordinate: str) -> Any:
        """A coordinate's value, or None if it belongs to a context that the sample lacks."""
        owner, name = _parts(coordinate)
        if not (owner or self._is_flat):
            return self.variant.slots[name].get(sample.block)
        record = getattr(sample, owner or "block")
        return None if record is None else getattr(record, name)

    def move(self, sample: Sample, coordinate: str, value: Any) -> Sample | None:
        """The sample with one coordinate changed, or None if that is no block of this class.

        A derived field that was in step stays in step.
        """
        owner, name = _parts(coordinate)
        if owner:
            return sample._replace(**{owner: getattr(sample, owner)._replace(**{name: value})})
        if name in self._allowed and not self._allowed[name](value):
            return None
        block = self._changed(sample.block, name, value)
        return None if block is None else self._kept_in_step(sample, block, name)

    @cached_property
    def constrained(self) -> list[Slot]:
        """The leaves that a rule reads, that choose the class, or that count the tail."""
        tail = self.variant.tail
        counts = [slot.name for slot in tail.counted_by] if tail else []
        names = {*self._read, *self._allowed, *counts}
        return [slot for name, slot in self.variant.slots.items() if name in names]

    def flip_free_bits(self, sample: Sample, noise: bytes) -> Sample:
        """Flip the bits that are set in `noise`, except those of constrained or derived leaves."""
        raw = self.family.encode(sample.block, strict=False)
        bits = int.from_bytes(raw, "little") ^ int.from_bytes(noise, "little") & self._free_bits
        block = self.family.decode_any(bits.to_bytes(len(raw), "little"))
        return self._kept_in_step(sample, block)

    @cached_property
    def _free_bits(self) -> int:
        slots = self.variant.slots
        held = [*self.constrained, *(slots[name] for name in self._derive)]
        return self._bits_of(slots.values()) & ~self._bits_of(held)

    def _bits_of(self, slots: Iterable[Slot]) -> int:
        """The mask of some leaves, in the block read as one little-endian number."""
        mask = bytearray(self.variant.size_bytes)
        for slot in slots:
            slot.insert(mask, -1)
        return int.from_bytes(mask, "little")

    def _kept_in_step(self, sample: Sample, block: Any, name: str = "") -> Sample:
        """The sample with a new block, whose derived fields other than `name` follow the change."""
        for derived, derive in self._derive.items():
            if derived != name and self.get(sample, derived) == derive(sample.block):
                block = self._changed(block, derived, derive(block)) or block
        return Sample(block, sample.build, sample.descriptor)

    def _changed(self, block: Any, name: str, value: int) -> Any:
        slot, tail = self.variant.slots[name], self.variant.tail
        if not slot.minimum <= value <= slot.maximum:
            return None
        if self._is_flat:
            return block._replace(**{name: value})
        try:
            if tail and tail.count:
                head = bytearray(self.family.encode(block, strict=False)[: tail.offset_bytes])
                longest = max(_LONGEST_TAIL, tail.length(head))
                slot.insert(head, value)
                if tail.length(head) > longest:
                    return None
            changed = self.family.changed(block, {name: value})
        except InputError:  # the tail would have no length
            return None
        return changed if type(changed) is type(block) else None

    def moves(self, sample: Sample, coordinate: str) -> Iterator[Sample]:
        """The samples that differ in one coordinate, nearest first."""
        now, is_leaf = self.get(sample, coordinate), not _parts(coordinate)[0]
        values = [] if now is None else self.edges(coordinate)
        if type(now) is int:
            near = {now - 1, now + 1, now * 2, now // 2, *map(int, self._fields(sample.block))}
            values = sorted({*values, *near}, key=lambda value: (abs(value - now), value))
        for value in values:
            in_range = type(value) is not int or is_leaf or 0 <= value <= WORD_MAX
            if value != now and in_range and (moved := self.move(sample, coordinate, value)):
                yield moved

    def coordinates(self, rule: Rule, *, context: bool) -> list[InputName]:
        """The coordinates that can change a rule's outcome."""
        found = [InputName(name) for name in rule.fields if name in self.slots]
        if context:
            found += [name for name in rule.needs if name.owner == "descriptor"]
            if any(name.owner == "build" for name in rule.needs):
                found += [InputName(name, "build") for name in self.family.build_type._fields]  # type: ignore[union-attr]
        return found

    def _edges(self, coordinate: str) -> list[Any]:
        """Values at which something is likely to change, in ascending order."""
        owner, name = _parts(coordinate)
        if owner == "build":
            return build_choices(self.family.build_type, name)
        slot = None if owner else self.variant.slots[name]
        if slot and slot.kind == "float":
            return sorted(slot.to_integer(name, number) for number in _FLOATS)
        minimum, maximum = (slot.minimum, slot.maximum) if slot else (0, WORD_MAX)
        values = {*range(9), maximum, maximum - 1, *(1 << bit for bit in range(64))}
        values |= {minimum, minimum + 1, -1, -2, WORD_MAX}
        rules = self.rules.values()
        reading = [rule.expr for rule in rules if coordinate in (*rule.fields, *rule.needs)]
        values |= edge_values(*reading, maximum=maximum)
        return sorted(value for value in values if minimum <= value <= maximum)

    def _read_context(self, build: Any, descriptor: Any) -> tuple[list[int], tuple[str, ...]]:
        values = {name: context_value(name, build, descriptor) for name in self._needs}
        known = {name: int(value) for name, value in values.items() if value is not None}
        return list(known.values()), tuple(known)

    def _compile_judge(self, known: tuple[str, ...]) -> tuple[Callable[..., Any], list[str]]:
        clauses = [
            (rule.name, clause)
            for rule in self.rules.values()
            if set(rule.needs) <= set(known)
            for clause in e.conjuncts(rule.expr)
        ]
        fields = self.variant.slots if self._is_flat else self._read
        inputs = {name: f"v{i}" for i, name in enumerate((*fields, *known))}
        statements, results = python_source([clause for _, clause in clauses], inputs)
        body = [*statements, f"return [{', '.join(results)}]"]
        return define("judge", ", ".join(inputs.values()), body, {}), [n for n, _ in clauses]


def _array_ends(node: Node) -> Iterator[str]:
    """The names of the leaves under a node, but of each array only the first two and the last."""
    if isinstance(node, Slot):
        yield node.name
    elif isinstance(node, Group):
        for member in node.members.values():
            yield from _array_ends(member)
    elif isinstance(node, Repeated):
        for item in (*node.items[:2], *node.items[2:][-1:]):
            yield from _array_ends(item)


def _parts(coordinate: str) -> tuple[str, str]:
    return (
        (coordinate.owner, coordinate.member) if type(coordinate) is InputName else ("", coordinate)
    )


def with_short_tail(family: Family[Any], variant: Variant, values: Mapping[str, int]) -> Any:
    """Make a block from values, lowering any count whose tail would be too long or impossible."""
    if variant.layout.is_flat:
        return variant.block_from(values)
    head = bytearray(variant.size_bytes)
    for name, value in values.items():
        variant.slots[name].insert(head, value)
    if tail := variant.tail:
        for slot in tail.counted_by:
            try:
                if tail.length(head) > _LONGEST_TAIL:
                    tail.set_length(head, slot, 3)
            except InputError:
                tail.set_length(head, slot, 0)
    return family.decode_any(variant.patched(bytes(head), {}))


def build_choices(build_type: Any, name: str) -> list[Any]:
    """Values to try for one field of a build."""
    hint = get_type_hints(build_type)[name]
    kind = (get_args(hint) or (hint,))[0]
    if kind is bool:
        return [False, True]
    return list(kind) if isinstance(kind, type) and issubclass(kind, Enum) else [*_BUILD_NUMBERS]


@cache
def space_of(family: Family[Any], variant: Variant) -> Space:
    """The space of one block class."""
    return Space(family, variant)

"""The blocks of one class as a space to move in: which values to try, and what each breaks."""

from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, get_args, get_type_hints

from tilewire.expr import nodes as e
from tilewire.expr.edges import edge_values
from tilewire.expr.nodes import WORD_MAX, Input
from tilewire.expr.source import define, python_source
from tilewire.layout import Family
from tilewire.layout.rules import Rule, context_value
from tilewire.layout.variant import Variant

_BUILD_NUMBERS = (*range(1, 10), 12, 16, 24, 32, 48, 64, 96, 128, 256, 1024, 0)


class Sample(NamedTuple):
    """A block, with the build and the descriptor that it is judged under, if any."""

    block: Any
    build: Any = None
    descriptor: Any = None


class Space:
    """Coordinates are field names, `build.<field>` and `descriptor.<field>`."""

    def __init__(self, family: Family[Any], variant: Variant):
        self.family, self.variant = family, variant
        self.rules = {rule.name: rule for rule in variant.rules}
        self._derive = {n: derive for n, derive in family.derive.items() if n in variant.slots}
        self._needs = tuple(dict.fromkeys(name for rule in variant.rules for name in rule.needs))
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
        results = judge(*sample.block, *values)
        return [name for name, holds in zip(names, results, strict=True) if not holds]

    def broken(self, sample: Sample) -> frozenset[str]:
        """The names of the broken rules."""
        return frozenset(self.failures(sample))

    def get(self, sample: Sample, coordinate: str) -> Any:
        """A coordinate's value, or None if it belongs to a context that the sample lacks."""
        owner, name = _parts(coordinate)
        record = getattr(sample, owner or "block")
        return None if record is None else getattr(record, name)

    def move(self, sample: Sample, coordinate: str, value: Any) -> Sample | None:
        """The sample with one coordinate changed, or None if that is no block of this class.

        A derived field that was in step stays in step.
        """
        owner, name = _parts(coordinate)
        if owner:
            return sample._replace(**{owner: getattr(sample, owner)._replace(**{name: value})})
        if not 0 <= value <= self.variant.slots[name].maximum:
            return None
        if name in self._allowed and not self._allowed[name](value):
            return None
        block = sample.block._replace(**{name: value})
        for derived, derive in self._derive.items():
            if derived != name and getattr(sample.block, derived) == derive(sample.block):
                fresh = derive(block)
                if 0 <= fresh <= self.variant.slots[derived].maximum:
                    block = block._replace(**{derived: fresh})
        return Sample(block, sample.build, sample.descriptor)

    def moves(self, sample: Sample, coordinate: str) -> Iterator[Sample]:
        """The samples that differ in one coordinate, nearest first."""
        now = self.get(sample, coordinate)
        values = [] if now is None else self.edges(coordinate)
        if type(now) is int:
            near = {now - 1, now + 1, now * 2, now // 2, *sample.block} - {-1}
            values = sorted({*values, *near}, key=lambda value: (abs(value - now), value))
        for value in values:
            in_range = type(value) is not int or value <= WORD_MAX
            if value != now and in_range and (moved := self.move(sample, coordinate, value)):
                yield moved

    def coordinates(self, rule: Rule, *, context: bool) -> list[Input]:
        """The coordinates that can change a rule's outcome."""
        found = [Input(name) for name in rule.fields]
        if context:
            found += [name for name in rule.needs if name.owner == "descriptor"]
            if any(name.owner == "build" for name in rule.needs):
                found += [Input(name, "build") for name in self.family.build_type._fields]  # type: ignore[union-attr]
        return found

    def _edges(self, coordinate: str) -> list[Any]:
        """Values at which something is likely to change, in ascending order."""
        owner, name = _parts(coordinate)
        if owner == "build":
            return build_choices(self.family.build_type, name)
        maximum = WORD_MAX if owner else self.variant.slots[name].maximum
        values = {*range(9), maximum, maximum - 1, *(1 << bit for bit in range(32))}
        for rule in self.rules.values():
            if coordinate in rule.fields or coordinate in rule.needs:
                values |= edge_values(rule.expr, maximum=maximum)
        return sorted(value for value in values if 0 <= value <= maximum)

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
        inputs = {name: f"v{i}" for i, name in enumerate((*self.variant.slots, *known))}
        statements, results = python_source([clause for _, clause in clauses], inputs)
        body = [*statements, f"return [{', '.join(results)}]"]
        return define("judge", ", ".join(inputs.values()), body, {}), [n for n, _ in clauses]


def _parts(coordinate: str) -> tuple[str, str]:
    return (coordinate.owner, coordinate.member) if type(coordinate) is Input else ("", coordinate)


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

"""Witnesses: for every rule of a family, a small block that breaks it and one that keeps it.

Vectors store these, and the strategies build outward from them.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from tilewire.errors import InputError
from tilewire.expr import nodes as e
from tilewire.layout import Family
from tilewire.layout.builds import default_build
from tilewire.layout.rules import Rule
from tilewire.layout.variant import Variant
from tilewire_conformance.witnesses.search import climb, find, find_among_others
from tilewire_conformance.witnesses.space import (
    Sample,
    Space,
    build_choices,
    space_of,
    with_short_tail,
)

__all__ = [
    "RuleWitness",
    "Sample",
    "breaking_sample",
    "origin_sample",
    "rule_witness",
    "rule_witnesses",
    "turning_points",
    "two_sided",
    "valid_sample",
]


class RuleWitness(NamedTuple):
    """A block that breaks a rule and one that keeps it, with the context that the rule needs."""

    rule: Rule
    breaking: Sample
    broken: tuple[str, ...]
    """Every rule that `breaking` breaks: just this one, unless no such block was found."""
    holding: Sample
    """A neighbour for which the rule holds."""


def _start(family: Family[Any], variant: Variant) -> Any:
    """The block from which searches start: defaults, this class's tag, and derived fields."""
    # In a union the later value wins, and the first arm's default is the one that Construct builds.
    values = {s.name: s.default for s in reversed([*variant.slots.values()]) if s.default}
    if selector := family.selector:
        tags = (selector.default, *family.tagged, *range(len(family.tagged) + 1))
        values[selector.name] = next(
            tag for tag in tags if e.evaluate(variant.selected, {selector.name: tag})
        )
    block = with_short_tail(family, variant, values)
    derived = {n: derive(block) for n, derive in family.derive.items() if n in variant.slots}
    limits = {name: (slot.minimum, slot.maximum) for name, slot in variant.slots.items()}
    return family.changed(
        block, {n: v for n, v in derived.items() if limits[n][0] <= v <= limits[n][1]}
    )


@cache
def origin_sample(family: Family[Any], variant: Variant, build: Any, descriptor: Any) -> Sample:
    """A valid sample for this build and descriptor or, failing that, one that breaks few rules."""
    space = space_of(family, variant)
    plain = build is None and descriptor is None
    block = _start(family, variant) if plain else origin_sample(family, variant, None, None).block
    start = Sample(block, build, descriptor)
    valid = find(space, start, frozenset(), context=False)
    return valid or climb(space, start, frozenset(), context=False)


def valid_sample(
    family: Family[Any], variant: Variant, *, build: Any = None, descriptor: Any = None
) -> Sample | None:
    """A small block of this class that breaks no rule in this context, if there is one."""
    origin = origin_sample(family, variant, build, descriptor)
    return None if space_of(family, variant).broken(origin) else origin


@cache
def breaking_sample(
    family: Family[Any], rule: Rule, *, build: Any = None, descriptor: Any = None
) -> Sample | None:
    """A small block that breaks this rule and no other in this context, if one can be found."""
    variant = _variant(family, rule)
    origin = origin_sample(family, variant, build, descriptor)
    space, alone = space_of(family, variant), frozenset([rule.name])
    # A context makes the solver's work harder, and the rule's witness often serves in it too.
    return find(space, origin, alone, context=False) or find(
        space,
        origin._replace(block=rule_witness(family, rule).breaking.block),
        alone,
        context=False,
    )


@cache
def turning_points(space: Space) -> list[tuple[str, int]]:
    """The (field, value) pairs on either side of each step that changes which rules break."""
    origin = origin_sample(space.family, space.variant, None, None)
    points = []
    for name in space.slots:
        moves = ((value, space.move(origin, name, value)) for value in space.edges(name))
        broken = {value: space.broken(moved) for value, moved in moves if moved}
        steps = [low for low in broken if broken.get(low + 1, broken[low]) != broken[low]]
        points += [(name, value) for value in sorted({*steps, *(low + 1 for low in steps)})]
    return points


def _variant(family: Family[Any], rule: Rule) -> Variant:
    return next(v for v in family.variants if v.block_type is rule.block_type)


def _least_context(family: Family[Any], rule: Rule) -> tuple[Any, Any]:
    """A build and a descriptor that say no more than it takes to evaluate the rule."""
    owners = {name.owner for name in rule.needs}
    descriptor = (
        family.descriptor_type() if family.descriptor_type and "descriptor" in owners else None
    )
    if not (family.build_type and "build" in owners):
        return None, descriptor
    plain = default_build(family.build_type)
    build = min([*family.builds.values(), plain], key=lambda preset: preset.count(None))
    unknown = [name for name, value in build._asdict().items() if value is None]
    build = build._replace(**{name: build_choices(family.build_type, name)[0] for name in unknown})
    for name, default in plain._asdict().items():
        vaguer = build._replace(**{name: None})
        if default is None and rule.can_evaluate(vaguer, descriptor):
            build = vaguer
    return build, descriptor


@cache
def _origin_in_context(
    family: Family[Any], variant: Variant, build: Any, descriptor: Any
) -> Sample:
    start = Sample(origin_sample(family, variant, None, None).block, build, descriptor)
    return find(space_of(family, variant), start, frozenset(), context=True) or start


def _holding(space: Space, rule: Rule, breaking: Sample) -> Sample | None:
    """The neighbour of a breaking sample that keeps the rule and breaks the fewest others."""
    neighbours = [
        moved
        for coordinate in space.coordinates(rule, context=True)
        for moved in space.moves(breaking, coordinate)
        if rule.name not in space.broken(moved)
    ]
    return min(neighbours, key=lambda sample: len(space.broken(sample)), default=None)


@cache
def _breaking(family: Family[Any], rule: Rule) -> Sample | None:
    variant, context = _variant(family, rule), bool(rule.needs)
    space = space_of(family, variant)
    origin = _origin_in_context(family, variant, *_least_context(family, rule))
    alone = find(space, origin, frozenset([rule.name]), context=context)
    return alone or find_among_others(space, origin, rule.name, context=context)


def two_sided(family: Family[Any], rules: Iterable[Rule]) -> list[Rule]:
    """Drop each rule that its own class cannot break while a namesake in another class can be."""

    def is_broken_elsewhere(rule: Rule) -> bool:
        others = [r for r in family.rules if r.name == rule.name and r is not rule]
        if not others or _breaking(family, rule):
            return False
        return any(_breaking(family, other) for other in others)

    return [rule for rule in rules if not is_broken_elsewhere(rule)]


@cache
def rule_witness(family: Family[Any], rule: Rule) -> RuleWitness:
    """A sample that breaks the rule and one that keeps it. It is an error if either is missing."""
    variant = _variant(family, rule)
    space = space_of(family, variant)
    origin = _origin_in_context(family, variant, *_least_context(family, rule))
    breaking = _breaking(family, rule)
    if breaking is None:
        raise InputError(f"{family.name}: no block was found that breaks the rule {rule.name}")
    holding = _holding(space, rule, breaking)
    if holding is None or (space.broken(holding) and not space.broken(origin)):
        # A rule that no block of its class keeps has its other side in another class.
        others = (valid_sample(family, other) for other in family.variants)
        holding = (
            origin if rule.name not in space.broken(origin) else next(filter(None, others), None)
        )
    if holding is None:
        raise InputError(f"{family.name}: no block was found that keeps the rule {rule.name}")
    broken = space.broken(breaking)
    return RuleWitness(rule, breaking, tuple(n for n in space.rules if n in broken), holding)


def rule_witnesses(family: Family[Any]) -> list[RuleWitness]:
    """Both sides of every rule, in the family's order. A rule with only one side is an error."""
    return [rule_witness(family, rule) for rule in two_sided(family, family.rules)]

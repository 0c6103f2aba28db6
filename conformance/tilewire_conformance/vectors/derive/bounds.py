"""Blocks at each bound of a verdict, so that a bound which is off by one changes some answer.

For each comparison, its left side is put one below, at and one above its right side, with
everything else in order, so that the comparison alone decides. Each field is also tried at its
greatest value, and each rule where its arithmetic wraps.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from tilewire.errors import InputError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Operator
from tilewire.expr.wrapping import exact
from tilewire.layout import Family, Level
from tilewire.layout.family import with_build
from tilewire.layout.formulas import compile_expression
from tilewire.layout.rules import Rule
from tilewire.layout.variant import Variant
from tilewire_conformance.vectors.derive.seed_blocks import plain_block, verdict_builds
from tilewire_conformance.witnesses import Sample
from tilewire_conformance.witnesses.search import solve
from tilewire_conformance.witnesses.space import Space, space_of


def bound_samples(family: Family[Any], variant: Variant) -> Iterator[tuple[str, Sample]]:
    """Each distinct block once, under a name that says what it probes."""
    start = plain_block(family, variant)
    names, counts = {start: "smallest"}, Counter[str]()
    for rule, block in _at_bounds(family, variant, start):
        if block not in names:
            counts[rule.name] += 1
            names[block] = f"{rule.name}/bound-{counts[rule.name]}"
            yield names[block], Sample(block)
    for block, name in names.items():
        if block is start or (Level.HEADER in family.verdict_levels and _accepted(family, block)):
            yield from _other_selectors(family, block, name)


def _accepted(family: Family[Any], block: Any) -> bool:
    return not any(problem.level in family.verdict_levels for problem in family.problems(block))


def _at_bounds(family: Family[Any], variant: Variant, start: Any) -> Iterator[tuple[Rule, Any]]:
    space = space_of(family, variant)
    for build in dict.fromkeys([None, *verdict_builds(family).values()]):
        rules = [r for r in variant.rules if r.level in family.verdict_levels]
        holds = {r: with_build(r.expr, build) for r in rules if r.can_evaluate(build, None)}
        for rule, condition in holds.items():
            if not set(rule.fields) <= space.slots.keys():
                continue  # it reads a long array, whose every bound would say the same
            others = e.all_of(other for r, other in holds.items() if r is not rule)
            for goals in _goals(condition, others):
                wanted = dict.fromkeys(e.both(variant.selected, goal) for goal in goals)
                found = (
                    _samples_meeting(space, Sample(start, build), rule, goal) for goal in wanted
                )
                yield from ((rule, sample.block) for sample in next(filter(None, found), ()))


def _other_selectors(family: Family[Any], block: Any, name: str) -> Iterator[tuple[str, Sample]]:
    """Copies of the block whose selector is off by one, where that value is no known tag."""
    if (slot := family.selector) and (tag := slot.get(block)) in family.tagged:
        for other in (tag - 1, tag + 1):
            if slot.minimum <= other <= slot.maximum and other not in family.tagged:
                raw = bytearray(family.encode(block, strict=False))
                slot.insert(raw, other)
                with suppress(InputError):  # the class for other tags has another size
                    yield f"{name}/{slot.name}-is-{other}", Sample(family.decode_any(raw))


def _goals(rule: Expr, others: Expr) -> Iterator[list[Expr]]:
    """For each block to be found, a list of conditions: the preferred one, then its fallbacks."""
    verdict = e.all_of([rule, others])
    for node in e.nodes(rule):
        if node.op in e.COMPARISONS and node.op is not Operator.MUL_FITS:
            # The whole verdict comes first, as another rule may stand aside while this one fails.
            wishes = (_decides(node, verdict), e.both(_decides(node, rule), others), verdict)
            left, right = node.args
            equal = e.binary(Operator.EQ, left, right)
            for near in (_one_below(left, right), equal, _one_below(right, left)):
                yield [e.both(near, wish) for wish in wishes]
        elif node.op is Operator.VAR:
            for end in (node.bound, node.low)[: 2 if node.type.signed else 1]:
                yield [e.both(e.binary(Operator.EQ, node, e.const(end, node.type)), verdict)]
    yield [e.both(e.negate(exact(rule)), verdict)]


def _decides(comparison: Expr, root: Expr) -> Expr:
    """The condition that flipping `comparison` and its negation everywhere flips `root`."""
    yes, no = (
        e.fold(root, e.rebuilt, {comparison: value, e.negate(comparison): e.negate(value)})
        for value in (e.TRUE, e.FALSE)
    )
    return e.either(e.both(yes, e.negate(no)), e.both(no, e.negate(yes)))


def _one_below(low: Expr, high: Expr) -> Expr:
    return e.both(
        e.binary(Operator.LT, low, high),
        e.binary(Operator.EQ, e.binary(Operator.ADD, low, e.ONE), high),
    )


def _samples_meeting(space: Space, origin: Sample, rule: Rule, goal: Expr) -> list[Sample]:
    """Samples that meet the goal: the origin, or else one-field changes of it, or else Z3's."""
    if goal is e.FALSE:
        return []
    meets = compile_expression(goal, ("block",), rule.name, fields=("block",))

    def first(samples: Iterable[Sample | None]) -> Sample | None:
        return next((sample for sample in samples if sample and meets(sample.block)), None)

    if meets(origin.block):
        return [origin]
    fields = space.coordinates(rule, context=False)
    if nearby := list(filter(None, (first(space.moves(origin, name)) for name in fields))):
        return nearby
    # Minutes of solving are worth it only for a predicate that a C header states too.
    found = solve(space, origin, goal, context=False) if rule.level is Level.HEADER else None
    if found is None:
        return []
    for field in [*space.slots] * 2:
        home, now = space.get(origin, field), space.get(found, field)
        smaller = [value for value in space.edges(field) if abs(value) < abs(now) and now != home]
        found = first(space.move(found, field, value) for value in (home, *smaller)) or found
    return [found]

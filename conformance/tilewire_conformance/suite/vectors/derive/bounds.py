"""Blocks at each bound of a verdict, so that a bound which is off by one changes some answer.

For each comparison, its left side is put one below, at and one above its right side, with
everything else in order, so that the comparison alone decides. Each field is also tried at its
greatest value, and each rule where its arithmetic wraps.
"""

from collections.abc import Iterator
from typing import Any

from tilewire.layout import Family
from tilewire.layout import expr as e
from tilewire.layout.expr import Expr, Op
from tilewire.layout.family import with_build
from tilewire.layout.formulas import compile_expression
from tilewire.layout.rules import Rule
from tilewire.layout.variant import Variant
from tilewire_conformance.suite.vectors.derive.shared import plain_block, verdict_builds
from tilewire_conformance.witnesses import Sample
from tilewire_conformance.witnesses.search import solve
from tilewire_conformance.witnesses.space import Space, space_of


def bound_samples(family: Family[Any], variant: Variant) -> Iterator[tuple[str, Sample]]:
    """Each distinct block once, under a name that says what it probes."""
    space, start = space_of(family, variant), plain_block(family, variant)
    seen, counts = {start}, dict.fromkeys(space.rules, 0)
    for build in dict.fromkeys([None, *verdict_builds(family).values()]):
        rules = [r for r in variant.rules if r.level in family.verdict_levels]
        holds = {r: with_build(r.expr, build) for r in rules if r.can_evaluate(build, None)}
        verdict = e.all_of(holds.values())
        for rule, condition in holds.items():
            for goals in _goals(condition, verdict):
                wanted = (e.both(variant.selected, goal) for goal in goals)
                found = (_reach(space, Sample(start, build), rule, goal) for goal in wanted)
                block = next((sample.block for sample in found if sample), start)
                if block not in seen:
                    seen.add(block)
                    counts[rule.name] += 1
                    yield f"{rule.name}/bound-{counts[rule.name]}", Sample(block)
    yield from _other_selectors(family, start)


def _other_selectors(family: Family[Any], block: Any) -> Iterator[tuple[str, Sample]]:
    """The same words, but for a selector that is off by one."""
    if (slot := family.selector) and (tag := getattr(block, slot.name)) in family.tagged:
        for other in (tag - 1, tag + 1):
            if 0 <= other <= slot.maximum:
                words = family.to_words(block)
                words[slot.word_index] += (other - tag) << slot.bit_offset
                yield f"{slot.name}-is-{other}", Sample(family.from_words(words))


def _goals(rule: Expr, verdict: Expr) -> Iterator[list[Expr]]:
    """For each wanted block, what it should satisfy, then what will do if nothing does."""
    for node in e.nodes(rule):
        if node.op in e.COMPARISONS and node.op is not Op.MUL_FITS:
            # Judged on the whole verdict, as another rule may stand aside while this one fails.
            yes, no = (_assuming(verdict, node, value) for value in (e.TRUE, e.FALSE))
            decides = e.either(e.both(yes, e.negate(no)), e.both(no, e.negate(yes)))
            left, right = node.args
            equal = e.binary(Op.EQ, left, right)
            for near in (_one_below(left, right), equal, _one_below(right, left)):
                yield [e.both(near, decides), e.both(near, verdict)]
        elif node.op is Op.VAR:
            yield [e.both(e.binary(Op.EQ, node, e.const(node.bound)), verdict)]
    yield [e.both(e.negate(e.exact(rule)), verdict)]


def _one_below(low: Expr, high: Expr) -> Expr:
    return e.both(e.binary(Op.LT, low, high), e.binary(Op.EQ, e.binary(Op.ADD, low, e.ONE), high))


def _assuming(root: Expr, comparison: Expr, value: Expr) -> Expr:
    """`root` with one of its comparisons fixed, wherever that or its opposite occurs."""
    return e.fold(root, e.rebuilt, {comparison: value, e.negate(comparison): e.negate(value)})


def _reach(space: Space, origin: Sample, rule: Rule, goal: Expr) -> Sample | None:
    """A block that meets the goal: one or no step away if there is one, else the solver's."""
    if goal is e.FALSE:
        return None
    meets = compile_expression(goal, ("block",), rule.name)
    nearby = (moved for field in rule.fields for moved in space.moves(origin, field))
    found = next((sample for sample in (origin, *nearby) if meets(sample.block)), None)
    if found is None and (found := solve(space, origin, goal, context=False)):
        for field in [*space.variant.slots] * 2:
            home, now = space.get(origin, field), space.get(found, field)
            smaller = [value for value in space.edges(field) if value < now and now != home]
            moved = (space.move(found, field, value) for value in (home, *smaller))
            found = next((sample for sample in moved if sample and meets(sample.block)), found)
    return found

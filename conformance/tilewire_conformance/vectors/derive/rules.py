"""Cases that keep and that break every rule, and every comparison in the verdict."""

from collections.abc import Iterator
from typing import Any

from tilewire.layout import Family, Level
from tilewire.layout.rules import Rule
from tilewire.layout.variant import Variant
from tilewire_conformance.vectors.case import VectorCase
from tilewire_conformance.vectors.cases import encode_case, rules_case
from tilewire_conformance.vectors.derive.bounds import bound_samples
from tilewire_conformance.vectors.derive.seed_blocks import label, plain_block, tagged, verdicts
from tilewire_conformance.witnesses import Sample, rule_witness, two_sided


def rule_cases(family: Family[Any]) -> Iterator[VectorCase]:
    """The rule and verdict cases of every block class in the family."""
    for variant in family.variants:
        block, name = plain_block(family, variant), label(family, variant, "smallest")
        yield rules_case(family, name, block)
        yield from verdicts(family, name, Sample(block))
        yield encode_case(family, f"{name}/strict", block, strict=True)
        refusals: set[Level] = set()
        for rule in two_sided(family, variant.rules):
            yield from tagged(_sides(family, variant, rule), f"rule:{rule.name}", rule.level.value)
            if not rule.needs and rule.level not in refusals:
                refusals.add(rule.level)
                name = label(family, variant, rule.name, "strict")
                breaking = rule_witness(family, rule).breaking.block
                yield from tagged(
                    [encode_case(family, name, breaking, strict=True)], rule.level.value
                )
        for name, sample in bound_samples(family, variant):
            yield from tagged(verdicts(family, label(family, variant, name), sample), "bound")


def _sides(family: Family[Any], variant: Variant, rule: Rule) -> Iterator[VectorCase]:
    witness = rule_witness(family, rule)
    for side, sample in (("broken", witness.breaking), ("kept", witness.holding)):
        name = label(family, variant, rule.name, side)
        yield rules_case(family, name, *sample)
        # A header's predicate must also accept what only a later level refuses.
        if rule.level in family.verdict_levels or (
            Level.HEADER in family.verdict_levels and side == "broken"
        ):
            yield from verdicts(family, name, sample)

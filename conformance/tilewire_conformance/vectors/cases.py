"""Build the cases for a given block, with expected answers that come from the schema."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tilewire.expr.nodes import InputName
from tilewire.layout import Family
from tilewire.layout.rules import Rule, context_value
from tilewire.layout.streams import as_word_list
from tilewire.layout.variant import Variant
from tilewire_conformance.testees.real import decoded_names, runnable_headers
from tilewire_conformance.vectors.case import VectorCase


def make_case(
    family: Family[Any],
    kind: str,
    label: str,
    request: Mapping[str, Any],
    expect: Mapping[str, Any],
    tags: Iterable[str] = (),
) -> VectorCase:
    """A case whose id is `family/kind/label`."""
    return VectorCase(
        f"{family.name}/{kind}/{label}", kind, family.name, request, expect, tuple(tags)
    )


def nested(values: Mapping[InputName, int]) -> dict[str, dict[str, int]]:
    """Group inputs by owner for a request: `{"build.x": 1}` gives `{"build": {"x": 1}}`."""
    found: dict[str, dict[str, int]] = {}
    for name, value in sorted(values.items()):
        found.setdefault(name.owner, {})[name.member] = value
    return found


def _judged(
    rules: Iterable[Rule], block: Any, build: object, descriptor: object
) -> tuple[dict[str, Any], list[str]]:
    """The context that the rules read, and the names of those that are broken."""
    judged = [rule for rule in rules if rule.can_evaluate(build, descriptor)]
    needs = (name for rule in judged for name in rule.needs)
    context = nested({name: int(context_value(name, build, descriptor) or 0) for name in needs})
    return context, [rule.name for rule in judged if not rule.evaluate(block, build, descriptor)]


def rules_case(
    family: Family[Any], label: str, block: Any, build: object = None, descriptor: object = None
) -> VectorCase:
    """A case that asks which rules, of any level, the block breaks."""
    context, broken = _judged(family.variant_of(block).rules, block, build, descriptor)
    request = {"words": family.to_words(block), **context}
    return make_case(family, "rules", label, request, {"broken": broken})


def verdict_case(
    family: Family[Any], label: str, block: Any, build: object = None, descriptor: object = None
) -> VectorCase:
    """A case that asks whether the family's predicate accepts the block."""
    rules = (r for r in family.variant_of(block).rules if r.level in family.verdict_levels)
    context, broken = _judged(rules, block, build, descriptor)
    request = {"words": family.to_words(block), **context}
    return make_case(family, "verdict", label, request, {"accepted": int(not broken)})


def decode_case(
    family: Family[Any], label: str, block: Any, names: Sequence[str] = ()
) -> VectorCase:
    """A case that asks for the named fields and effective values, or by default for all."""
    variant = family.variant_of(block)
    request = {"words": family.to_words(block)} | ({"names": list(names)} if names else {})
    known = variant.values(block) | {name: int(getattr(block, name)) for name in variant.effective}
    values = {name: known[name] for name in names or known}
    return make_case(family, "decode", label, request, {"fields": values})


def header_names(family: Family[Any], block: Any) -> list[str]:
    """The names of the fields and effective values that the real header has functions for."""
    variant = family.variant_of(block)
    given = (name for h in runnable_headers(family)[:1] for name in decoded_names(family, h))
    return [name for name in given if name in variant.slots or name in variant.effective]


def _agreeing_values(variant: Variant, block: Any) -> dict[str, int]:
    """The block's values, less any flag that reads as 1 while another arm holds more there."""
    values = variant.values(block)
    if not variant.layout.has_unions:
        return values
    raw = variant.pack(block)
    return {
        name: value
        for name, value in values.items()
        if variant.slots[name].kind != "flag" or variant.patched(raw, {name: value}) == raw
    }


def encode_case(
    family: Family[Any],
    label: str,
    block: Any,
    changes: Mapping[str, int] = {},
    *,
    strict: bool = False,
    canonical: bool = False,
) -> VectorCase:
    """A case that asks for the words of the block after `changes`, which may be out of range.

    The expected words stop before any tail. The request names one arm of each union; with
    `strict` it names every arm, since the rules may read any of them.
    """
    variant = family.variant_of(block)
    slots, arms = variant.slots, dict[int, int]()
    for slot in (*(slots[name] for name in changes), *slots.values()):
        if all(arms.get(union, arm) == arm for union, arm in slot.arms):
            arms |= dict(slot.arms)
    values = {
        name: value
        for name, value in (_agreeing_values(variant, block) | dict(changes)).items()
        if strict or set(slots[name].arms) <= arms.items()
    }
    fields = {name: value for name, value in values.items() if value}
    flags = {name: 1 for name, on in (("strict", strict), ("canonical", canonical)) if on}
    if canonical:
        values |= {n: respell(values[n]) for n, respell in family.canonical.items() if n in values}
    fits = all(slots[n].minimum <= value <= slots[n].maximum for n, value in values.items())
    block = variant.block_from(values) if fits else None
    expect: dict[str, Any] = {"refused": 1}
    if fits and not (strict and family.problems(block)):
        expect = {"words": as_word_list(family.encode(block, strict=False)[: variant.size_bytes])}
    return make_case(family, "encode", label, {"fields": fields, **flags}, expect)


def cases_for(
    family: Family[Any],
    block: Any,
    *,
    build: object = None,
    descriptor: object = None,
    label: str = "given",
) -> list[VectorCase]:
    """Every question about one block: its verdict, rules, fields and words."""
    build, names = family.resolve_build(build), header_names(family, block)
    return [
        verdict_case(family, label, block, build, descriptor),
        rules_case(family, label, block, build, descriptor),
        *([decode_case(family, f"{label}/as-the-header", block, names)] if names else []),
        decode_case(family, label, block),
        encode_case(family, label, block),
        encode_case(family, f"{label}/strict", block, strict=True),
    ]

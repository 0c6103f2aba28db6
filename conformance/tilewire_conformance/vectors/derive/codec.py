"""Decode and encode: where each bit lies, what does not fit, and what zero means."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from tilewire.layout import Family, Packer
from tilewire.layout.fields import Slot
from tilewire.layout.variant import Variant
from tilewire_conformance.testees.real import runnable_headers
from tilewire_conformance.vectors.case import VectorCase
from tilewire_conformance.vectors.cases import (
    decode_case,
    encode_case,
    header_names,
    rules_case,
)
from tilewire_conformance.vectors.derive.seed_blocks import (
    distinct_block,
    label,
    plain_block,
    tagged,
    uncounting_slots,
    verdicts,
    with_fields,
)
from tilewire_conformance.witnesses import Sample
from tilewire_conformance.witnesses.space import space_of

_PACKER_CASES = 40


def codec_cases(family: Family[Any]) -> Iterator[VectorCase]:
    """The decode and encode cases of every block class in the family."""
    for variant in family.variants:
        yield from tagged(_patterns(family, variant), "layout")
        for slot in space_of(family, variant).slots.values():
            yield from _range(family, variant, slot)
            if slot.field.zero_means:
                yield from tagged(_zero_means(family, variant, slot), "zero-means")
    yield from tagged(_spellings(family), "canonical")


def _decodes(family: Family[Any], name: str, block: Any) -> Iterator[VectorCase]:
    yield decode_case(family, name, block)
    if names := header_names(family, block):
        yield decode_case(family, f"{name}/as-the-header", block, names)


def _patterns(family: Family[Any], variant: Variant) -> Iterator[VectorCase]:
    """Pattern k sets the bits whose index has bit k set, so any two bits differ in some pattern."""
    size_bits = 8 * variant.size_bytes
    patterns = {"zeros": 0, "ones": (1 << size_bits) - 1} | {
        f"pattern-{k}": int("".join(str(bit >> k & 1) for bit in reversed(range(size_bits))), 2)
        for k in range((size_bits - 1).bit_length())
    }
    for name, bits in patterns.items():
        raw = bits.to_bytes(variant.size_bytes, "little")
        values = {slot.name: slot.extract(raw) for slot in uncounting_slots(variant)}
        block = with_fields(family, variant, values)
        yield from _decodes(family, label(family, variant, name), block)
        if name in ("zeros", "ones", "pattern-0", "pattern-3"):
            yield encode_case(family, label(family, variant, name), block)
    if variant.tail and (counts := variant.tail.counted_by):
        block = with_fields(family, variant, {slot.name: slot.maximum for slot in counts})
        yield decode_case(family, label(family, variant, "with-tail"), block)
    block = distinct_block(family, variant)
    yield from _decodes(family, label(family, variant, "primes"), block)
    yield encode_case(family, label(family, variant, "primes"), block)


def _range(family: Family[Any], variant: Variant, slot: Slot) -> Iterator[VectorCase]:
    """A field at each end of its range and one past it, which a masking encoder lets through."""
    selects = family.selector and slot.name == family.selector.name
    counts = variant.tail and slot in variant.tail.counted_by
    sides = {}
    if not (selects or counts or slot.kind == "float"):
        sides = {"greatest": slot.maximum} | ({"least": slot.minimum} if slot.signed else {})
    is_narrow = slot.maximum < slot.type.maximum and slot.kind != "float"
    if is_narrow and (not selects or variant is family.variants[-1]):
        sides["too-wide"] = slot.maximum + 1
        sides |= {"too-low": slot.minimum - 1} if slot.signed else {}
    for side, value in sides.items():
        name, block = label(family, variant, slot.name, side), with_fields(family, variant, {})
        yield from tagged([encode_case(family, name, block, {slot.name: value})], "range")


def _zero_means(family: Family[Any], variant: Variant, slot: Slot) -> Iterator[VectorCase]:
    counts = variant.tail and slot in variant.tail.counted_by
    if counts or (family.selector and slot.name == family.selector.name):
        return
    for value in range(min(slot.maximum, 2) + 1):
        name = label(family, variant, f"{slot.name}-is-{value}")
        block = family.changed(distinct_block(family, variant), {slot.name: value})
        yield decode_case(family, name, block, [slot.name, *variant.effective])
        if names := header_names(family, block):
            yield decode_case(family, f"{name}/as-the-header", block, names)
    name = label(family, variant, f"{slot.name}-is-0")
    block = family.changed(plain_block(family, variant), {slot.name: 0})
    yield rules_case(family, name, block)
    yield from verdicts(family, name, Sample(block))


def _spellings(family: Family[Any]) -> Iterator[VectorCase]:
    """Fields that have a canonical spelling, and the words that a real header packs."""
    declared = (kind for header in runnable_headers(family) for kind in header.functions.values())
    groups = [tuple(kind.fields) for kind in declared if isinstance(kind, Packer)]
    groups += [(name,) for name in family.canonical if not any(name in group for group in groups)]
    for variant, names in product(family.variants, dict.fromkeys(groups)):
        if set(names) <= variant.slots.keys():
            tops = (variant.slots[name].maximum for name in names)
            edges = [sorted({min(value, top) for value in (0, 1, 2, 4, top)}) for top in tops]
            combinations = list(product(*edges))
            for values in combinations[:: len(combinations) // _PACKER_CASES + 1]:
                fields = dict(zip(names, values, strict=True))
                name = label(
                    family, variant, "canonical", "-".join(f"{n}-{v}" for n, v in fields.items())
                )
                yield encode_case(
                    family, name, with_fields(family, variant, fields), canonical=True
                )

"""The blocks, labels and builds from which several kinds of case start."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from tilewire.layout import Family
from tilewire.layout.fields import Slot
from tilewire.layout.variant import Variant
from tilewire_conformance.testees.real import runnable_headers, verdict_needs
from tilewire_conformance.vectors.case import VectorCase
from tilewire_conformance.vectors.cases import verdict_case
from tilewire_conformance.witnesses import Sample, origin_sample
from tilewire_conformance.witnesses.space import with_short_tail

_MOST_PRIMES = 256


def label(family: Family[Any], variant: Variant | None, *parts: object) -> str:
    """The end of a case's id. It names the block class where there is a choice."""
    leading = [variant.name.lower()] if variant and len(family.variants) > 1 else []
    return "/".join([*leading, *map(str, parts)])


def tagged(cases: Iterable[VectorCase], *tags: str) -> Iterator[VectorCase]:
    """The cases with more tags."""
    return (case._replace(tags=(*case.tags, *tags)) for case in cases)


def plain_block(family: Family[Any], variant: Variant) -> Any:
    """A small block of this class that is valid, if any is."""
    return origin_sample(family, variant, None, None).block


def with_fields(family: Family[Any], variant: Variant, values: dict[str, int]) -> Any:
    """A block of this class with these values, and 0 in the other fields but its selector."""
    fields = dict(values)
    if selector := family.selector:
        fields.pop(selector.name, None)  # so that it comes last, and wins in a union
        fields[selector.name] = selector.get(plain_block(family, variant))
    return with_short_tail(family, variant, fields)


def uncounting_slots(variant: Variant) -> list[Slot]:
    """The slots that do not set a tail's length. Tails stay short: a compiled testee takes none."""
    counts = variant.tail.counted_by if variant.tail else ()
    return [slot for slot in variant.slots.values() if slot not in counts]


def primes() -> Iterator[int]:
    """The odd primes. As inputs, they make a wrong field or operator change the result."""
    return (n for n in count(3) if all(n % d for d in range(2, n)))


def distinct_block(family: Family[Any], variant: Variant) -> Any:
    """A block with a different prime in each field, as far as the field is wide enough."""
    slots = zip(uncounting_slots(variant)[:_MOST_PRIMES], primes(), strict=False)
    return with_fields(family, variant, {s.name: prime & s.maximum for s, prime in slots})


def header_builds(family: Family[Any]) -> dict[str, Any]:
    """The build of each configuration in which the family's real headers are compiled."""
    listed = (c for header in runnable_headers(family) for c in header.configurations)
    return {c.name: c.build for c in listed if c.build is not None}


def verdict_builds(family: Family[Any]) -> dict[str, Any]:
    """The result of `header_builds` if the verdict depends on the build, and otherwise nothing."""
    return header_builds(family) if verdict_needs(family) else {}


def configured(case: VectorCase, configuration: str) -> VectorCase:
    """The case for one configuration of a real header."""
    request = {**case.request, "configuration": configuration}
    return case._replace(id=f"{case.id}/{configuration.lower()}", request=request)


def verdicts(family: Family[Any], name: str, sample: Sample) -> Iterator[VectorCase]:
    """The sample's verdict in its own context, and in each configuration of the real header."""
    yield verdict_case(family, name, *sample)
    for configuration, build in verdict_builds(family).items():
        yield configured(verdict_case(family, name, sample.block, build), configuration)

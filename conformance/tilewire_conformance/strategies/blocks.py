"""Strategies for blocks and raw words, derived from a family's declaration.

Blocks are built, not filtered: each starts from a known block and changes field after field, for
as long as the same rules stay broken. So they also shrink toward that small block. Such edits leave
most fields small, so about half of the blocks first have noise put into every field.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from types import ModuleType
from typing import Any

from hypothesis import strategies as st

from tilewire.catalog import Catalog
from tilewire.errors import InputError, unknown_name
from tilewire.expr.nodes import WORD_MAX
from tilewire.layout import Family, Level
from tilewire.layout.streams import as_word_list
from tilewire_conformance.witnesses import (
    Sample,
    breaking_sample,
    origin_sample,
    rule_witness,
    turning_points,
    two_sided,
)
from tilewire_conformance.witnesses.space import Space, space_of

FamilyLike = Family[Any] | ModuleType | str
_SMALL = 40
_MOST_LISTS = 40
_EDITS_IN_A_LIST = 5  # Hypothesis's average
_NOISE_BYTES = 251  # a longer block repeats them; no array's stride divides a prime
_MOST_NOISY_LEAVES = 64  # of those that rules read, since each is tried on its own
_Edit = tuple[str, int]


def as_family(family: FamilyLike) -> Family[Any]:
    """A family from itself, its module or its name."""
    found = Catalog()[family] if isinstance(family, str) else getattr(family, "FAMILY", family)
    if not isinstance(found, Family):
        raise InputError(f"expected a family, its module or its name, got {family!r}")
    return found


def _nearby(value: int) -> Iterator[int]:
    """`value`, then ever smaller values that are likelier to be aligned, divisors or in range."""
    yield value
    if value < 0:
        yield from (-nearer for nearer in _nearby(-value))
        return
    yield from (value & -step for step in (4, 16, 64))
    yield from range(value - 1, max(value - 3, 0), -1)
    while value := value >> (1 if value < _SMALL else 5):
        yield value


@cache
def _edits(space: Space) -> st.SearchStrategy[tuple[list[_Edit], ...]]:
    """Lists of (field, value) edits, about one edit a field. Hypothesis shrinks lists fastest."""

    def values(name: str, minimum: int, maximum: int) -> st.SearchStrategy[int]:
        if (minimum, maximum) == (0, 1):
            return st.sampled_from([1, 0])
        small = st.integers(max(minimum, -_SMALL), min(maximum, _SMALL))
        return st.one_of(small, st.sampled_from(space.edges(name)), st.integers(minimum, maximum))

    slots = space.slots
    edit = st.one_of(
        [st.tuples(st.just(n), values(n, s.minimum, s.maximum)) for n, s in slots.items()]
    )
    lists = [st.lists(edit)] * min(len(slots) // _EDITS_IN_A_LIST + 1, _MOST_LISTS if slots else 0)
    # Fields that one rule reads together seldom all leave their defaults by separate edits.
    read = (tuple(filter(slots.__contains__, rule.fields)) for rule in space.rules.values())
    if groups := list(dict.fromkeys(names for names in read if len(names) > 1)):
        joint = st.lists(st.tuples(st.sampled_from(groups), st.integers(2, 4)), max_size=3)
        lists.insert(0, joint.map(lambda js: [(n, value) for names, value in js for n in names]))
    return st.tuples(*lists)


@cache
def _noise(space: Space) -> st.SearchStrategy[tuple[bytes, list[_Edit]]]:
    """Bytes for a whole block, and the edits that would put them into its constrained leaves."""
    size_bytes, leaves = space.variant.size_bytes, space.constrained
    drawn_bytes = min(size_bytes, _NOISE_BYTES)

    def spread(data: bytes, first: int) -> tuple[bytes, list[_Edit]]:
        noise = (data * (size_bytes // _NOISE_BYTES + 1))[:size_bytes]
        chosen = (leaves[first:] + leaves[:first])[:_MOST_NOISY_LEAVES]
        return noise, [(slot.name, slot.extract(noise)) for slot in chosen]

    any_bytes = st.binary(min_size=drawn_bytes, max_size=drawn_bytes)
    data = any_bytes | st.just(b"\xff" * drawn_bytes)
    return st.builds(spread, data, st.integers(0, len(leaves)))


def _variations(
    space: Space, start: Sample, counts: Callable[[str], bool] = bool
) -> st.SearchStrategy[Sample]:
    """Edited copies of `start` that break the same rules, of those for which `counts` is true."""

    def verdict(sample: Sample) -> set[str]:
        return set(filter(counts, space.failures(sample)))

    def wander(noise: tuple[bytes, list[_Edit]] | None, lists: tuple[list[_Edit], ...]) -> Sample:
        sample, wanted = start, verdict(start)
        # Twice: a field's legal values often depend on another's, as a slice's start on its count.
        wishes = [edit for edits in lists for edit in edits] * 2
        if noise:
            bits, noisy_edits = noise
            wishes = noisy_edits + wishes
            flipped = space.flip_free_bits(start, bits)
            if verdict(flipped) == wanted:  # a rule may read a field that is derived from free ones
                sample = flipped
        for name, wish in wishes:
            if space.get(sample, name) == wish:
                continue
            for value in dict.fromkeys(_nearby(wish)):
                moved = space.move(sample, name, value)
                if moved and verdict(moved) == wanted:
                    sample = moved
                    break
        return sample

    samples = st.builds(wander, st.none() | _noise(space), _edits(space))
    return samples.flatmap(partial(_with_random_tail, space)) if space.variant.tail else samples


def _with_random_tail(space: Space, sample: Sample) -> st.SearchStrategy[Sample]:
    """The sample with any bytes in its tail, which no rule reads."""
    family, tail = space.family, space.variant.tail
    assert tail
    raw = family.encode(sample.block, strict=False)
    head, size_bytes = raw[: tail.offset_bytes], len(raw) - tail.offset_bytes

    def with_tail(data: bytes, length: int) -> Sample:
        filled = size_bytes if tail.count else length * tail.stride_bytes
        return sample._replace(block=family.decode_any(head + (data * filled)[:filled]))

    return st.builds(with_tail, st.binary(min_size=1, max_size=_SMALL), st.integers(0, 4))


def valid_blocks(
    family: FamilyLike,
    *,
    block_type: type | None = None,
    levels: Iterable[Level | str] = Level,
    build: object = None,
    descriptor: object = None,
) -> st.SearchStrategy[Any]:
    """Blocks that break no rule. With `levels`, no rule of those, whatever else they break."""
    family = as_family(family)
    build, chosen = family.resolve_build(build), {Level(level) for level in levels}
    options = []
    for variant in family.variants:
        if block_type in (None, variant.block_type):
            space, start = (
                space_of(family, variant),
                origin_sample(family, variant, build, descriptor),
            )
            counted = {rule.name for rule in variant.rules if rule.level in chosen}
            if not counted & space.broken(start):
                options.append(_variations(space, start, counted.__contains__))
    if not options:
        kind = block_type.__name__ if block_type else "block"
        raise InputError(f"{family.name}: no valid {kind} was found for this build and descriptor")
    return st.one_of(options).map(lambda sample: sample.block)


def blocks_breaking(
    family: FamilyLike, rule: str, *, build: object = None, descriptor: object = None
) -> st.SearchStrategy[Any]:
    """Blocks that break this rule and no other. It is an error if there are none."""
    family = as_family(family)
    build = family.resolve_build(build)
    rules = [known for known in family.rules if known.name == rule]
    if not rules:
        raise unknown_name(f"{family.name} rule", rule, dict.fromkeys(r.name for r in family.rules))
    usable = [known for known in rules if known.can_evaluate(build, descriptor)]
    if not usable:
        raise InputError(f"{family.name}: the rule {rule} needs {', '.join(rules[0].needs)}")
    starts = [breaking_sample(family, r, build=build, descriptor=descriptor) for r in usable]
    if not any(starts):
        raise InputError(
            f"{family.name}: no block was found that breaks only {rule} under this build and "
            "descriptor; rule_samples gives blocks that break it along with others"
        )
    return st.one_of([_around(family, start) for start in starts if start]).map(lambda s: s.block)


def _around(family: Family[Any], start: Sample) -> st.SearchStrategy[Sample]:
    return _variations(space_of(family, family.variant_of(start.block)), start)


def rule_samples(family: FamilyLike, rule: str | None = None) -> st.SearchStrategy[Sample]:
    """Blocks on either side of a rule, or of any rule, each with the context that it needs."""
    known = as_family(family)
    rules = two_sided(known, (each for each in known.rules if rule in (None, each.name)))
    if not rules:
        raise unknown_name(f"{known.name} rule", rule or "", (each.name for each in known.rules))

    def side(index: int, breaks: bool) -> st.SearchStrategy[Sample]:
        witness = rule_witness(known, rules[index])
        return _around(known, witness.breaking if breaks else witness.holding)

    return st.tuples(st.integers(0, len(rules) - 1), st.booleans()).flatmap(
        lambda pick: side(*pick)
    )


def edge_bytes(family: FamilyLike) -> st.SearchStrategy[bytes]:
    """Raw blocks near the edges of the rules: a few fields at edge values, a few bits flipped."""
    known = as_family(family)

    @st.composite
    def near_edges(draw: st.DrawFn) -> bytes:
        variant = draw(st.sampled_from(known.variants))
        space, sample = space_of(known, variant), origin_sample(known, variant, None, None)
        if draw(st.booleans()):
            sample = draw(_around(known, sample))
        for name in draw(st.lists(st.sampled_from(list(space.slots)), max_size=3)):
            sample = space.move(sample, name, draw(st.sampled_from(space.edges(name)))) or sample
        if bounds := turning_points(space):
            for name, value in draw(st.lists(st.sampled_from(bounds), max_size=3)):
                sample = space.move(sample, name, value) or sample
        raw = known.encode(sample.block, strict=False)
        words = as_word_list(raw)
        noise = st.integers(0, 31).map(lambda bit: 1 << bit) | st.integers(0, WORD_MAX)
        places = st.integers(0, len(words) - 1)
        for index, flipped in draw(st.lists(st.tuples(places, noise), max_size=2)):
            words[index] ^= flipped
        noisy = struct.pack(f"<{len(words)}I", *words)[: len(raw)]
        with suppress(InputError):  # a flipped tag or count may ask for another size
            if known.framing.size_bytes(noisy) == len(raw):
                return noisy
        return raw

    return near_edges()

"""The compiled builders and the compiled checks under a context equal the plain ones."""

import inspect
import random

import numpy as np
import pytest

from tests.families import every_family
from tilewire import InputError
from tilewire.families import gdnc
from tilewire.layout import Level, batch
from tilewire_conformance.witnesses import origin_sample
from tilewire_conformance.witnesses.space import space_of

ODD_VALUES = [-1, 1 << 32, 1.0, None, "1", True, np.uint8(1), np.int64(-1)]


def blocks_near_edges(family, count):
    """Raw blocks: a valid one with a few fields at edge values."""
    rng = random.Random(family.name)
    for _ in range(count):
        variant = rng.choice(family.variants)
        space, sample = space_of(family, variant), origin_sample(family, variant, None, None)
        for name in rng.choices(list(variant.slots), k=rng.randrange(3)):
            sample = space.move(sample, name, rng.choice(space.edges(name))) or sample
        yield family.encode(sample.block, strict=False)


def outcome(function, /, *args, **kwargs):
    try:
        result = function(*args, **kwargs)
    except InputError as error:
        return str(error)
    return result, list(map(type, result))


@every_family
def test_a_builder_equals_make(family):
    rng = random.Random(family.name)
    for variant in family.variants:
        builder, maker = family.builder(variant.block_type), family._makers[variant.block_type]
        valid = {name: default or 1 for name, default in maker.defaults.items()}
        valid |= {family.selector.name: (*maker.tags, 99)[0]} if family.selector else {}
        names, refusals = [*valid, *family.split, *family.canonical, *family.derive, "typo"], 0
        for _ in range(40):
            fields = {name: value for name, value in valid.items() if rng.random() < 0.7}
            for name in rng.sample(names, rng.randrange(2)):
                top = variant.slots[name].maximum if name in valid else 0xFFFF
                fields[name] = rng.choice([0, 1, top, top, top + 1, rng.choice(ODD_VALUES)])
            expected = outcome(maker.make, fields)
            assert outcome(builder, **fields) == expected
            refusals += isinstance(expected, str)
        assert 0 < refusals < 40


def test_a_builder_keeps_its_signature_and_takes_only_keywords():
    assert inspect.signature(gdnc.delta) == inspect.signature(gdnc.Delta)
    with pytest.raises(InputError, match="by keyword"):
        gdnc.delta(2)


@every_family
def test_encoding_in_a_context_equals_the_plain_encoder(family):
    rng, kind = random.Random(family.name), family.descriptor_type
    builds = [None, *list(family.builds)[-2:], *list(family.builds.values())[:2], "typo", (1,), []]
    for build in builds:
        valid = [origin_sample(family, v, None, None).block for v in family.variants[:2]]
        for block in (*valid * 3, *map(family.decode, blocks_near_edges(family, 6))):
            word = rng.choice([0, 1, 20, 0x1000, 1 << 32, None])
            descriptor = rng.choice([None, kind and kind(**dict.fromkeys(kind._fields, word))])
            expected = outcome(family._encode_slowly, block, True, build, descriptor)
            assert outcome(family.encode, block, build=build, descriptor=descriptor) == expected


def test_batches_of_several_chunks_equal_single_blocks(monkeypatch):
    monkeypatch.setattr(batch, "_CHUNK_BLOCKS", 16)
    monkeypatch.setattr(batch, "_TRANSPOSE_BYTES", 5 * 64)
    raws = list(blocks_near_edges(gdnc.FAMILY, 75))
    blocks, data = list(map(gdnc.decode, raws)), b"".join(raws)
    accepted = [not gdnc.problems(block) for block in blocks]
    assert gdnc.accepts_many(data, levels=Level).tolist() == accepted
    assert gdnc.encode_many(gdnc.decode_many(data), strict=False) == data
    good = [raw for raw, is_good in zip(raws, accepted, strict=True) if is_good] * 3
    columns = gdnc.decode_many(b"".join([*good, raws[accepted.index(False)], *good]))
    with pytest.raises(InputError, match=f"gdnc block {len(good)} is refused"):
        gdnc.encode_many(columns)

"""The compiled builders and the compiled checks under a context equal the plain ones."""

import inspect
import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.families import every_family
from tilewire import InputError
from tilewire.families import gdnc
from tilewire.layout import Level, batch
from tilewire_conformance.witnesses import origin_sample
from tilewire_conformance.witnesses.space import space_of

ODD_VALUES = [-1, 1 << 32, 1.0, None, "1", True, np.uint8(1), np.int64(-1)]


@st.composite
def blocks_near_edges(draw, family):
    """A valid block with up to two fields at edge values."""
    variant = draw(st.sampled_from(family.variants))
    space, sample = space_of(family, variant), origin_sample(family, variant, None, None)
    for name in draw(st.lists(st.sampled_from(list(variant.slots)), max_size=2)):
        sample = space.move(sample, name, draw(st.sampled_from(space.edges(name)))) or sample
    return sample.block


def outcome(function, /, *args, **kwargs):
    try:
        result = function(*args, **kwargs)
    except InputError as error:
        return str(error)
    return result, list(map(type, result))


@every_family
@settings(max_examples=4)
@given(data=st.data())
def test_a_builder_equals_make(family, data):
    for variant in family.variants:
        builder, maker = family.builder(variant.block_type), family._makers[variant.block_type]
        valid = {name: default or 1 for name, default in maker.defaults.items()}
        if family.selector:
            valid[family.selector.name] = min(maker.tags or set(range(9)) - family.tagged.keys())
        left_out = data.draw(st.sets(st.sampled_from(list(valid))))
        fields = {name: value for name, value in valid.items() if name not in left_out}
        assert outcome(builder, **fields) == outcome(maker.make, fields)
        special = [*family.split, *family.canonical, *family.derive, "typo"]
        for name in (data.draw(st.sampled_from(list(valid))), data.draw(st.sampled_from(special))):
            top = variant.slots[name].maximum if name in valid else 0xFFFF
            for value in (0, 1, top, top + 1, *ODD_VALUES):
                changed = fields | {name: value}
                assert outcome(builder, **changed) == outcome(maker.make, changed)


def test_a_builder_keeps_its_signature_and_takes_only_keywords():
    assert inspect.signature(gdnc.delta) == inspect.signature(gdnc.Delta)
    with pytest.raises(InputError, match="by keyword"):
        gdnc.delta(2)


@every_family
@settings(max_examples=4)
@given(data=st.data())
def test_encoding_in_a_context_equals_the_plain_encoder(family, data):
    kind, block = family.descriptor_type, data.draw(blocks_near_edges(family))
    builds = [None, *list(family.builds)[-2:], *list(family.builds.values())[:2], "typo", (1,), []]
    words = [0, 1, 20, 0x1000, 1 << 32, None] if kind else []
    descriptors = [None, *(kind(**dict.fromkeys(kind._fields, word)) for word in words)]
    for build, descriptor in itertools.product(builds, descriptors):
        expected = outcome(family._encode_slowly, block, True, build, descriptor)
        assert outcome(family.encode, block, build=build, descriptor=descriptor) == expected


@settings(max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(blocks_near_edges(gdnc.FAMILY), min_size=40, max_size=40))
def test_batches_of_several_chunks_equal_single_blocks(monkeypatch, drawn):
    monkeypatch.setattr(batch, "_CHUNK_BLOCKS", 16)
    monkeypatch.setattr(batch, "_TRANSPOSE_BYTES", 5 * 64)
    valid = origin_sample(gdnc.FAMILY, gdnc.FAMILY.variants[0], None, None).block
    blocks = [*drawn, *[valid] * 6, gdnc.Unknown()]
    raws = [gdnc.encode(block, strict=False) for block in blocks]
    data = b"".join(raws)
    accepted = [not gdnc.problems(block) for block in blocks]
    assert gdnc.accepts_many(data, levels=Level).tolist() == accepted
    assert gdnc.encode_many(gdnc.decode_many(data), strict=False) == data
    good = [raw for raw, is_good in zip(raws, accepted, strict=True) if is_good] * 3
    columns = gdnc.decode_many(b"".join([*good, raws[accepted.index(False)], *good]))
    with pytest.raises(InputError, match=f"gdnc block {len(good)} is refused"):
        gdnc.encode_many(columns)

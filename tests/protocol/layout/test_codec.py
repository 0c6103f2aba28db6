"""For every family, each fast path equals the reference, refusals included."""

import subprocess
import sys

import construct
import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from tests.families import every_family
from tilewire import InputError
from tilewire.expr import nodes as e
from tilewire.layout import Level, RefusedError
from tilewire.layout.family import with_build
from tilewire_conformance.strategies import edge_bytes
from tilewire_conformance.witnesses import origin_sample


def raw_blocks(family):
    """Blocks with a few fields at edge values, or plain noise."""
    return edge_bytes(family) | st.binary(min_size=family.size_bytes, max_size=family.size_bytes)


@every_family
@settings(max_examples=25)
@given(data=st.data())
def test_any_bytes_survive_and_equal_construct(family, data):
    raw = data.draw(raw_blocks(family))
    block = family.decode(raw)
    assert dict(family.schema.parse(raw)) == block._asdict()
    assert family.encode(block, strict=False) == family.schema.build(block._asdict()) == raw


@every_family
@settings(max_examples=10)
@given(data=st.data())
def test_every_judge_gives_the_reference_verdict(family, data):
    raws = [
        bytes(family.size_bytes),
        *data.draw(st.lists(raw_blocks(family), min_size=3, max_size=5)),
    ]
    build = next(reversed(family.builds.values()), None)
    refused, headers = [], []
    for raw in raws:
        block = family.decode(raw)
        expected = [
            rule
            for rule in family.variant_of(block).rules
            if rule.can_evaluate(build, None)
            and not e.evaluate(with_build(rule.expr, build), block._asdict())
        ]
        assert [p.name for p in family.problems(block, build=build)] == [r.name for r in expected]
        for context, rules in ((build, expected), (None, [r for r in expected if not r.needs])):
            try:
                family.encode(block, build=context)
                names = []
            except RefusedError as error:
                names = [problem.name for problem in error.problems]
            assert names == [rule.name for rule in rules]
        refused.append(bool(expected))
        headers.append(not any(r.level in family.verdict_levels and not r.needs for r in expected))
    assert (~family.accepts_many(b"".join(raws), build=build, levels=Level)).tolist() == refused
    assert family.accepts_many(b"".join(raws)).tolist() == headers


@every_family
@pytest.mark.parametrize("verdict", [True, False])
def test_the_raw_blocks_reach_both_verdicts(family, verdict):
    unshrunk = settings(max_examples=500, phases=[Phase.generate])
    assert find(
        raw_blocks(family), lambda raw: family.accepts_many(raw)[0] == verdict, settings=unshrunk
    )


@every_family
@settings(max_examples=5)
@given(data=st.data())
def test_columns_equal_single_blocks(family, data):
    raws = data.draw(st.lists(raw_blocks(family), min_size=1, max_size=6))
    columns = family.decode_many(b"".join(raws))
    for index, raw in enumerate(raws):
        row = {name: column[index] for name, column in columns.items()}
        assert row == dict.fromkeys(columns, 0) | family.decode(raw)._asdict()
    assert family.encode_many(columns, strict=False) == b"".join(raws)
    assert family.encode_many(family.decode_many(b"")) == b""


@every_family
def test_no_field_is_ever_masked(family):
    for variant in family.variants:
        valid = origin_sample(family, variant, None, None).block
        for name, slot in variant.slots.items():
            for value in (-1, slot.maximum + 1, 1.5, None):
                block = valid._replace(**{name: value})
                with pytest.raises(InputError, match=f"{name} (= {value} is outside|must be)"):
                    family.encode(block, strict=False)
                with pytest.raises(construct.ConstructError):
                    family.schema.build(block._asdict())
                with pytest.raises(InputError, match=name):
                    family.encode_many(block._asdict(), strict=False)


@every_family
@settings(max_examples=10)
@given(data=st.data())
def test_narrow_numpy_integers_encode_as_their_values(family, data):
    raw = data.draw(raw_blocks(family))
    block = family.decode(raw)
    narrow = block._make(np.min_scalar_type(value).type(value) for value in block)
    assert family.encode(narrow, strict=False) == raw
    assert family.problems(narrow) == family.problems(block)


@every_family
@pytest.mark.parametrize("extra", [-1, 1])
def test_a_block_of_the_wrong_length_is_refused(family, extra):
    raw = bytes([1]) * (family.size_bytes + extra)
    with pytest.raises(InputError, match=f"is {family.size_bytes} bytes, got {len(raw)}"):
        family.decode(raw)
    with pytest.raises(construct.ConstructError):
        family.schema.parse(raw)
    with pytest.raises(InputError, match="not a whole number"):
        family.accepts_many(raw)


@every_family
def test_a_schema_composes_as_any_construct_does(family):
    raws = [bytes((n + at) % 256 for at in range(family.size_bytes)) for n in range(3)]
    data, fields = b"".join(raws), [family.decode(raw)._asdict() for raw in raws]
    assert family.schema.sizeof() == family.size_bytes
    for several in (construct.GreedyRange(family.schema), family.schema[3]):
        assert several.parse(data) == fields
        assert several.build(fields) == data
    framed = construct.Struct(n=construct.Byte, block=family.schema, end=construct.Byte)
    assert framed.parse(b"\1" + raws[0] + b"\2") == {"n": 1, "block": fields[0], "end": 2}


def test_host_code_loads_nothing_heavy():
    script = (
        "import sys; from tilewire.families import gdnc, matmul, descriptor;"
        "gdnc.problems(gdnc.decode(bytes(64)));"
        "heavy = {'numpy', 'z3', 'pycparser', 'rich', 'click', 'importlib.metadata'};"
        "print(heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"

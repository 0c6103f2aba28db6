"""Strategies, vectors and fuzzing follow from a schema with typed leaves."""

import json

import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from tests.protocol.layout import typed_schema
from tests.protocol.layout.typed_schema import entry, mapping, ring
from tilewire_conformance.strategies import blocks_breaking, edge_bytes, valid_blocks
from tilewire_conformance.vectors.derive import derive_cases
from tilewire_conformance.witnesses import rule_witnesses

each_family = pytest.mark.parametrize("family", [entry, ring, mapping], ids=lambda f: f.name)


@each_family
def test_every_rule_has_a_block_on_each_side(family):
    witnesses = rule_witnesses(family)
    assert len(witnesses) == len(family.rules)
    for rule, breaking, _, holding in witnesses:
        assert [problem.name for problem in family.problems(breaking.block)] == [rule.name]
        assert not family.problems(holding.block)


@each_family
@settings(max_examples=8)
@given(st.data())
def test_drawn_blocks_are_what_was_asked_for(family, data):
    raw = family.encode(data.draw(valid_blocks(family)))
    assert family.schema.parse(raw)
    rule = data.draw(st.sampled_from(family.rules)).name
    assert [p.name for p in family.problems(data.draw(blocks_breaking(family, rule)))] == [rule]
    family.decode_any(data.draw(edge_bytes(family)))


def test_strategies_reach_wide_negative_and_tail_values():
    quick = settings(max_examples=300, phases=["generate"], database=None, derandomize=True)
    find(valid_blocks(entry), lambda block: block.address >= 1 << 32, settings=quick)
    find(valid_blocks(entry), lambda block: block.bits.skew < 0, settings=quick)
    find(valid_blocks(ring), lambda block: any(getattr(block, "data", ())), settings=quick)


def test_vectors_probe_the_ends_of_signed_and_wide_leaves():
    cases = {case.id: case for case in derive_cases(entry)}
    assert cases["entry/encode/from/least"].expect["words"][0] == 0x00800000
    assert cases["entry/encode/bits.skew/too-low"].expect == {"refused": 1}
    assert cases["entry/encode/address/greatest"].request["fields"] == {"address": 2**64 - 1}
    fields = cases["entry/decode/ones"].expect["fields"]
    assert (fields["from"], fields["small"], fields["bits.last"]) == (-1, 0xFFFF, 1)


def test_vectors_are_stored_replayed_and_fuzzed(tilewire, tmp_path):
    schema = "--schema", typed_schema.__file__
    assert tilewire("vectors", "make", *schema, "-o", tmp_path).exit_code == 0
    names = ("entry", "ring", "mapping")
    versions = [json.loads((tmp_path / f"{name}.json").read_text())["version"] for name in names]
    assert versions == [2, 1, 2]
    result = tilewire("vectors", "run", *(tmp_path / f"{name}.json" for name in names), *schema)
    assert result.exit_code == 0, result.output
    limits = "--examples", 2, "--seconds", 86400, "--seed", 1, "--jobs", 1
    result = tilewire("fuzz", "entry", "ring", *schema, "--testee", "python", *limits)
    assert (result.exit_code, result.stdout.count("2 examples")) == (0, 2), result.output

"""The strategies keep their promises, and reach the cases that matter."""

import construct as c
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from tests.families import broken, every_family
from tilewire import InputError
from tilewire.families import gdnc, matmul
from tilewire.layout import Family, Rules
from tilewire_conformance.strategies import blocks_breaking, edge_bytes, rule_samples, valid_blocks


def drawn(strategy, count):
    found = []
    settings(max_examples=count, phases=[Phase.generate])(
        given(strategy)(lambda x: found.append(x))
    )()
    return found


@every_family
def test_valid_blocks_are_valid_and_varied(family):
    blocks = drawn(valid_blocks(family), 15)
    assert [broken(family, block) for block in blocks] == [[]] * len(blocks)
    assert len(set(blocks)) > 5


@every_family
def test_every_rule_is_reached_from_both_sides(family):
    for name in dict.fromkeys(rule.name for rule in family.rules):
        sides = set()

        def both_seen(sample, name=name, sides=sides):
            context = {"build": sample.build, "descriptor": sample.descriptor}
            assert name not in [r.name for r in family.unevaluated(sample.block, **context)]
            sides.add(name in broken(family, sample.block, **context))
            return len(sides) == 2

        find(rule_samples(family, name), both_seen, settings=settings(phases=[Phase.generate]))


@pytest.mark.parametrize(
    ("family", "rule", "build"),
    [
        (gdnc, "key-heads-divide", None),
        (gdnc, "chunk-rows-in-range", None),
        (gdnc, "rows-do-not-wrap", "ornith"),
        (gdnc, "state-apart-from-gates", None),
        (matmul, "pass-fits-dst", "half"),
    ],
)
def test_blocks_break_exactly_the_named_rule(family, rule, build):
    blocks = drawn(blocks_breaking(family, rule, build=build), 15)
    assert {tuple(broken(family, block, build=build)) for block in blocks} == {(rule,)}
    assert len(set(blocks)) > 5


@pytest.mark.parametrize(
    ("strategy", "wanted"),
    [
        (lambda: valid_blocks("gdnc", block_type=gdnc.Delta), lambda b: b.first_row == 16),
        (lambda: valid_blocks("gdnc", block_type=gdnc.Delta), lambda b: b.v_heads > b.k_heads > 1),
        (lambda: valid_blocks("gdnc", block_type=gdnc.Conv), lambda b: b.first_owned_col > 0),
        (lambda: valid_blocks("gdnc", levels=["header"]), lambda b: b.tile_bytes != 4096),
        (lambda: valid_blocks("matmul"), lambda b: b.pass_rows > 1 and b.pass_columns > 1),
        (lambda: valid_blocks("matmul"), lambda b: b.depth > 1),
        (lambda: edge_bytes("gdnc"), lambda raw: raw[0] == 1 and raw[1] > 32),
        (lambda: edge_bytes("gdnc"), lambda raw: not gdnc.problems(gdnc.decode(raw))),
    ],
)
def test_the_cases_that_matter_are_found(strategy, wanted):
    quick = settings(max_examples=5000, phases=[Phase.generate])
    assert wanted(find(strategy(), wanted, settings=quick))


def test_a_default_run_sets_and_clears_every_bit_of_every_field():
    rules = Rules()

    @rules.header("Use an even length.")
    def length_is_even(b):
        """The length is even."""
        return b.length % 2 == 0

    layout = c.Struct(
        "length" / c.Int32ul,
        "address" / c.Int64ub,
        "flags" / c.BitStruct("last" / c.Flag, "step" / c.BitsInteger(7, signed=True)),
        c.Padding(3),
        "sizes" / c.Int16ul[6],
        "payload" / c.Bytes(300),
    )
    family = Family("wide", layout, rules=rules)
    ever_set, always_set = 0, -1
    for block in drawn(valid_blocks(family), 100):
        bits = int.from_bytes(family.encode(block), "little")
        ever_set, always_set = ever_set | bits, always_set & bits
    assert ever_set.to_bytes(328, "little") == b"\xfe" + b"\xff" * 12 + bytes(3) + b"\xff" * 312
    assert always_set == 0


def test_the_middle_of_a_long_array_changes_although_a_rule_reads_it():
    rules = Rules()

    @rules.header("Use smaller sizes.")
    def sizes_are_small(b):
        """No size has its top bit."""
        bits = 0
        for size in b.sizes:
            bits |= size
        return bits < 128

    family = Family("long", c.Struct("sizes" / c.Int8ul[70]), rules=rules)
    quick = settings(phases=[Phase.generate])
    assert max(find(valid_blocks(family), lambda b: b.sizes[40], settings=quick).sizes) < 128


def test_noise_keeps_the_class_the_count_and_derived_fields():
    head = c.Struct("op" / c.Int8ul, "count" / c.Int8ul, "value" / c.Int8ul, "check" / c.Int8ul)
    write = "Write" / (head + c.Struct("data" / c.Int32ul[c.this.count]))
    derive = {"check": lambda b: b.value ^ 0x5A}
    family = Family("ring", select="op", variants={2: write}, derive=derive)
    blocks = drawn(valid_blocks(family), 60)
    assert {(b.op, b.count - len(b.data)) for b in blocks} == {(2, 0)}
    assert any(b.value > 40 and b.check == b.value ^ 0x5A for b in blocks)


def test_blocks_shrink_to_small_ones():
    shrinking = settings(phases=[Phase.generate, Phase.shrink])
    block = find(valid_blocks(matmul), lambda b: b.tile_inner >= 5, settings=shrinking)
    assert (block.tile_rows, block.tile_inner, block.tile_cols, block.depth) == (1, 5, 1, 1)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (lambda: valid_blocks(gdnc, block_type=gdnc.Unknown), "no valid Unknown"),
        (lambda: blocks_breaking(gdnc, "has-head"), "did you mean 'has-heads'"),
        (lambda: blocks_breaking(matmul, "pass-fits-dst"), r"needs build\.dst_tiles"),
        (lambda: blocks_breaking(matmul, "pass-fits-dst", build="full"), "no block was found"),
        (lambda: valid_blocks(st), "expected a family"),
    ],
)
def test_a_request_that_nothing_satisfies_is_an_error(request_, cause):
    with pytest.raises(InputError, match=cause):
        request_()

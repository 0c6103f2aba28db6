"""The extensions' words, which are ours to keep stable, and the rules that only a block has."""

from importlib.metadata import entry_points

import pytest

from tilewire.extensions import block_scaled, gemm
from tilewire.families import Catalog

PLACES = {"a_x": 1, "a_y": 2, "b_x": 3, "b_y": 4, "c_x": 5, "c_y": 6}
ADDRESSES = {"a_address": 0x1000, "b_address": 0x2000, "c_address": 0x3000}
SCALES = {"sfa_x": 7, "sfb_y": 8, "sfa_address": 0x4000, "sfb_address": 0x5000}
GEMM = gemm.block(m=5, n=7, k=3, b_column_major=1, **PLACES, **ADDRESSES)
MX = block_scaled.block(m=70, n=256, k=1024, b_prefetch=1, **PLACES, **ADDRESSES, **SCALES)


@pytest.mark.parametrize(
    ("name", "opcode", "block", "words"),
    [
        (
            "gemm",
            0x80,
            GEMM,
            "5 7 3 1 4030201 1a0605 1000 2000 3000 400040 4040020 20000 0 1 40000 0",
        ),
        (
            "block-scaled",
            0x81,
            MX,
            "46 100 400 4030201 8000007 40605 1000 2000 4000 5000 3000 800040 400200 1040001 2 0",
        ),
    ],
)
def test_an_extension_is_found_by_entry_point_and_keeps_its_words(name, opcode, block, words):
    assert name in entry_points(group="tilewire.families").names
    (family,) = Catalog().for_opcode(opcode)
    assert family.name == name
    assert family.to_words(block) == [int(word, 16) for word in words.split()]
    assert family.decode(family.encode(block)) == block


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"matrix_format": 5}, "known-format"),
        ({"out_type": 3}, "known-out-type"),
        ({"b_cache_policy": 3}, "known-cache-policy"),
        ({"first_workgroup": 3, "workgroup_count": 2}, "slice-in-grid"),
        ({"first_workgroup": 5}, "slice-in-grid"),
        ({"m": 1 << 22, "c_x": 9}, "c-in-bank"),
        ({"sfa_address": 0x4004}, "sfa-aligned"),
    ],
)
def test_a_block_scaled_block_breaks_one_rule(change, rule):
    assert [problem.name for problem in block_scaled.problems(MX._replace(**change))] == [rule]


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"timing": 4}, "known-modes"),
        ({"mc": 32768, "nc": 32768, "kc": 32768}, "workspace-fits"),
        ({"c_x": 1, "c_y": 2, "c_address": 0x1040}, "a-apart-from-c"),
    ],
)
def test_a_gemm_block_breaks_one_rule(change, rule):
    assert [problem.name for problem in gemm.problems(GEMM._replace(**change))] == [rule]


def test_operand_sizes_include_the_padding_of_scales():
    sizes = {region.name: region.size_bytes for region in block_scaled.FAMILY.regions(MX)}
    assert sizes == {"a": 70 * 512, "b": 256 * 512, "sfa": 96 * 32, "sfb": 256 * 32, "c": 70 * 1024}

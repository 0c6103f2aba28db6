"""Properties of every legal block, on blocks that tilewire draws."""

from dma import FAMILY
from hypothesis import given

from tilewire_conformance.strategies import blocks_breaking, valid_blocks


@given(valid_blocks(FAMILY))
def test_a_copy_never_writes_more_than_it_spans(block):
    source, target = FAMILY.regions(block)
    assert target.size_bytes <= source.size_bytes


@given(blocks_breaking(FAMILY, "rows-do-not-overlap"))
def test_overlap_takes_two_rows(block):
    assert block.rows >= 2

"""Where the device model cannot share a binding's code, the two must still agree."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilewire.families import attention, embedding
from tilewire.tiles import FACE_ROWS, TILE_ROWS, element_index
from tilewire_conformance.ops.rope.compute import partners
from tilewire_headers.check.samples import results
from tilewire_headers.foundry.bindings import binding_of


def bound_results(header, function, rows):
    counterpart = binding_of(f"resident_{header}_protocol.h").header.functions[function]
    return results(counterpart, np.array(rows, np.uint32))


@pytest.mark.parametrize(
    ("header", "function"), [("attention", "fta_chunk_offset"), ("memory", "ftm_chunk_offset")]
)
@pytest.mark.parametrize("element_bytes", [2, 4])
def test_half_a_row_lies_where_the_model_puts_its_elements(header, function, element_bytes):
    halves = [(row, side, 1024 * element_bytes) for row in range(TILE_ROWS) for side in (0, 1)]
    expected = [element_index(row, side * FACE_ROWS) * element_bytes for row, side, _ in halves]
    assert bound_results(header, function, halves)["result"].tolist() == expected


@given(st.integers(1, 8))
def test_the_model_pairs_the_tiles_that_the_rope_header_pairs(half):
    tiles = np.arange(2 * half)
    rolled = partners(tiles.repeat(TILE_ROWS))[::TILE_ROWS]
    found = bound_results("rope", "ftr_partner_tile", [(tile, len(tiles)) for tile in tiles])
    assert rolled.tolist() == found["result"].tolist()


@given(st.integers(0, 2**32 - TILE_ROWS), st.integers(0, 2**31 - 1) | st.integers(0, 64))
def test_a_block_pads_its_window_as_the_attention_header_does(kv_positions, block_tiles):
    block = attention.Block(kv_positions=kv_positions, block_tiles=block_tiles)
    slots, words = attention.FAMILY.variants[0].slots, [0] * 16
    for name in ("kv_positions", "block_tiles"):
        words[slots[name].word_index] = getattr(block, name)
    padded = bound_results("attention", "fta_decode", [words])["result.padded_tiles"][0]
    header_wraps = block.live_tiles + 2 * block_tiles > 2**32
    assert header_wraps or padded == block.padded_tiles


@given(st.integers(0, 2**26 - 1), st.integers(1, 2**26 - 1), st.integers(0, 1))
def test_the_encoder_refuses_the_first_row_whose_address_the_header_refuses(table, stride, past):
    table, stride = 64 * table, 64 * stride
    row = (2**32 - 1 - table) // stride + past
    block = embedding.Block(
        rows=1,
        groups=1,
        group_tiles=1,
        source_address=table,
        source_row_stride=stride,
        source_row=row,
        source_row_limit=row + 1,
    )
    is_refused = "row-addresses-fit" in {problem.name for problem in embedding.problems(block)}
    call = (table, stride, row + 1, row, 64)
    is_readable = bound_results("memory", "ftm_row_major_source_is_readable", [call])["result"][0]
    assert (is_refused, is_readable) == (past, not past)

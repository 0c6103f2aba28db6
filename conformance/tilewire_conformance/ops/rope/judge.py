"""Judges an executed RoPE descriptor from its bytes. The angles are the table's own."""

import numpy as np

from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.execution import Execution

# Each of a cosine and a sine is rounded to bf16.
_LENGTH_ERROR = 2.0**-7


def judge(run: Execution) -> None:
    """The table must hold rotations, and each head must be turned by them."""
    block = run.block
    rope_dim, half = block.rot_tiles * TILE_ROWS, block.rot_tiles * TILE_ROWS // 2
    shape = (block.tile_count // block.head_tiles, TILE_ROWS, block.head_tiles * TILE_ROWS)
    x = run.tensor("input", shape, TileFormat.BF16).read(run.before)
    table = run.tensor("table", (block.row_blocks, TILE_ROWS, 2 * rope_dim), TileFormat.BF16)
    held = table.read(run.before).astype(np.float64)
    turns = held[..., :half] + 1j * held[..., 3 * half :]

    of_head = np.arange(len(x)) // block.heads
    is_live = np.zeros(turns.shape[:2], bool)
    np.logical_or.at(is_live, of_head, x.any(axis=2))
    # A table for one position fills row 0, and what the other rows of the input hold is dead.
    is_live[~held[:, 1:].any(axis=(1, 2)), 1:] = False
    unit = np.where(turns == 0, 1, turns / np.abs(turns))
    run.expect_operand(
        "the table, which holds cos, cos, -sin and sin of each angle,",
        table,
        np.concatenate([unit.real, unit.real, -unit.imag, unit.imag], axis=-1),
        where=is_live[..., None],
        absolute=_LENGTH_ERROR,
    )

    expected = x.astype(np.float64)
    turned = (expected[..., :half] + 1j * expected[..., half:rope_dim]) * turns[of_head]
    expected[..., :half], expected[..., half:rope_dim] = turned.real, turned.imag
    tolerance = run.tolerance("rope", "y", {"x": x}, expected, {"rope_dim": rope_dim})
    y = run.tensor("output", shape, TileFormat.BF16)
    run.expect("y", Output.of(y, axes=("head", "row", "feature")), expected, tolerance)

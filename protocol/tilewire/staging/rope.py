"""Stage the rotary embedding: a table of angles, and the descriptor that applies it."""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.families import rope
from tilewire.families.streaming import BF16_BYTES, fit
from tilewire.formats.faces import tile_count
from tilewire.staging.allocator import BANKS, place_circular_buffers
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.image import Image
from tilewire.staging.operands import (
    BF16_ONLY,
    matrix_shape,
    output_like,
    pointing,
    require_within,
    whole_tiles,
)
from tilewire.staging.program import Program
from tilewire.tiles import TILE_ROWS, TileFormat


class Table(NamedTuple):
    """The angles of a run of positions, in an image."""

    buffer: Buffer
    rope_dim: int
    positions: range


def table_rows(positions: ArrayLike, *, rope_dim: int, theta: float) -> NDArray[np.float32]:
    """[positions, 2 x rope_dim]: the cosines, then the sines, negated in their first half."""
    whole_tiles("rope", "rope_dim", rope_dim, multiple=2 * TILE_ROWS)
    if not 0 < theta < np.inf:
        raise InputError(f"rope: theta must be positive and finite, got {theta}")
    frequencies = float(theta) ** (-2 * np.arange(rope_dim // 2) / rope_dim)
    angles = np.asarray(positions, np.float64)[:, None] * frequencies
    cosines, sines = np.cos(angles), np.sin(angles)
    return np.concatenate([cosines, cosines, -sines, sines], axis=1).astype(np.float32)


def upload_table(
    image: Image, positions: range, *, rope_dim: int, theta: float, at: Endpoint = BANKS[0]
) -> Table:
    """A table for whole blocks of 32 positions, in which a token's row is its position mod 32.

    A range of one position gives the other convention, in which the token is in row 0.
    """
    is_aligned = positions.start % TILE_ROWS == 0 and len(positions) % TILE_ROWS == 0
    is_whole = is_aligned and len(positions) > 0
    if positions.step != 1 or positions.start < 0 or not (is_whole or len(positions) == 1):
        raise InputError(f"rope: a table has one position or whole blocks of 32, got {positions}")
    rows = table_rows(positions, rope_dim=rope_dim, theta=theta)
    return Table(image.upload("rope-table", rows, TileFormat.BF16, at=at), rope_dim, positions)


def stage(
    image: Image,
    x: Buffer,
    table: Table,
    *,
    head_dim: int,
    position: int,
    out: Buffer | None = None,
    prefetch: int = 4,
) -> Buffer:
    """Enqueue and await the rotation of every head, and return the output.

    Args:
        image: Where it all goes.
        x: [rows, heads x head_dim], bf16.
        table: From `upload_table`.
        head_dim: The width of a head. The table's `rope_dim` of it are rotated.
        position: The position of row 0 of `x`. It must start one of the table's blocks of 32.
        out: By default a new tensor beside `x`. It cannot be `x`.
        prefetch: The most tiles in one fetch.
    """
    rows, width = matrix_shape("rope", x, BF16_ONLY)
    head_tiles, rot_tiles = whole_tiles("rope", "head_dim", head_dim), tile_count(table.rope_dim)
    whole_tiles("rope", f"the width of {x.name}", width, multiple=head_dim)
    require_within("rope", "rope_dim", table.rope_dim, 1, head_dim)
    row_block, misplaced = divmod(position - table.positions.start, TILE_ROWS)
    if misplaced or row_block < 0 or position + rows > table.positions.stop:
        raise InputError(
            f"rope: {rows} rows from position {position} do not start a block of the table, "
            f"or do not end in it: it has {table.positions}"
        )
    out = output_like("rope", image, x, out)
    block = rope.block(
        tile_count=prod(x.tile_grid),
        head_tiles=head_tiles,
        rot_tiles=rot_tiles,
        heads=width // head_dim,
        depth=fit(rot_tiles, fit(head_tiles, prefetch)),
        **pointing("input", x),
        **pointing("table", table.buffer, first_tile=row_block * 2 * rot_tiles),
        **pointing("output", out),
    )
    sizes = dict.fromkeys(("input", "partner", "cos", "sin"), 2 * block.depth * BF16_BYTES)
    place_circular_buffers(sizes)
    (core,) = image.cores_for(Program("rope", {rope.FAMILY: rope.Build(block.depth)}))
    image.enqueue(core, rope.FAMILY, block)
    image.wait()
    return out

"""Formulas for the bytes that Foundry's matmul reads under a blocking, and the L1 that it needs.

A pass holds `row_block` (MB) tile rows of A and `column_block` (NB) tile columns of B, and sweeps K
past both. So A is read again for every block of columns, and B for every block of rows.
"""

from math import sqrt
from typing import NamedTuple

from tilewire.errors import InputError
from tilewire.families.queue import ARENA_BYTES
from tilewire.tiles import TileFormat

_ACTIVATION_BYTES = TileFormat.BF16.size_bytes
_OUTPUT_BUFFER_BYTES = 2 * TileFormat.BF16.size_bytes
_CHUNKS_IN_FLIGHT = 2


class Shape(NamedTuple):
    """A product in tiles: A is `rows` x `inner`, and B is `inner` x `columns`."""

    rows: int
    inner: int
    columns: int


class Reads(NamedTuple):
    """What one descriptor fetches."""

    a_tiles: int
    b_tiles: int
    a_bytes: int
    b_bytes: int

    @property
    def total_bytes(self) -> int:
        """The bytes of both operands."""
        return self.a_bytes + self.b_bytes


class Optimum(NamedTuple):
    """The best blocking if blocks could be fractions, which bounds every real one."""

    row_block: float
    column_block: float
    bytes_per_product: float


def _require_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise InputError(f"{name} is {value}; it must be positive")


def reads(
    shape: Shape, *, row_block: int, column_block: int, weights: TileFormat, a_reuse: bool = False
) -> Reads:
    """The tiles and bytes read. A short last block still costs a whole sweep of the other side.

    With `a_reuse`, a row of A stays in L1 for all the columns. That takes an MB of 1, and
    a row of two tiles or more.
    """
    _require_positive(**shape._asdict(), row_block=row_block, column_block=column_block)
    reuses_a = a_reuse and row_block == 1 and shape.inner > 1
    a_sweeps = 1 if reuses_a else -(-shape.columns // column_block)
    b_sweeps = -(-shape.rows // row_block)
    a_tiles = shape.rows * a_sweeps * shape.inner
    b_tiles = shape.columns * b_sweeps * shape.inner
    return Reads(a_tiles, b_tiles, a_tiles * _ACTIVATION_BYTES, b_tiles * weights.size_bytes)


def bytes_per_product(*, row_block: float, column_block: float, weights: TileFormat) -> float:
    """The bytes read for each product of two tiles, when the blocks divide the shape."""
    _require_positive(row_block=row_block, column_block=column_block)
    return _ACTIVATION_BYTES / column_block + weights.size_bytes / row_block


def continuous_optimum(*, dst_tiles: int, weights: TileFormat) -> Optimum:
    """Minimise `bytes_per_product` over real MB and NB whose product is `dst_tiles`.

    At the minimum, as many bytes of A are read as of B.
    """
    _require_positive(dst_tiles=dst_tiles)
    rows = sqrt(dst_tiles * weights.size_bytes / _ACTIVATION_BYTES)
    columns = dst_tiles / rows
    cost = bytes_per_product(row_block=rows, column_block=columns, weights=weights)
    return Optimum(rows, columns, cost)


def l1_bytes(*, row_block: int, column_block: int, depth: int, weights: TileFormat) -> int:
    """The size of the three circular buffers, with A and B double-buffered."""
    _require_positive(row_block=row_block, column_block=column_block, depth=depth)
    # Bfp6 exists only in DRAM; the reader widens it on the way in.
    held = TileFormat.BFP8 if weights is TileFormat.BFP6 else weights
    chunk = depth * (row_block * _ACTIVATION_BYTES + column_block * held.size_bytes)
    return _CHUNKS_IN_FLIGHT * chunk + _OUTPUT_BUFFER_BYTES


def most_rows_in_l1(*, column_block: int, depth: int, weights: TileFormat) -> int:
    """The largest MB whose buffers fit the arena, or 0 if none does."""
    one_row = l1_bytes(row_block=1, column_block=column_block, depth=depth, weights=weights)
    return max(0, 1 + (ARENA_BYTES - one_row) // (_CHUNKS_IN_FLIGHT * depth * _ACTIVATION_BYTES))


def blockings(dst_tiles: int) -> list[tuple[int, int]]:
    """Every (MB, NB) whose MB x NB output tiles fit in `dst_tiles` accumulators."""
    return [(mb, nb) for mb in range(1, dst_tiles + 1) for nb in range(1, dst_tiles // mb + 1)]

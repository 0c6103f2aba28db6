"""Matmul descriptors for scenarios, on matrices that are zero but for a few numbers in each tile.

A tile of A holds one number, and a tile of B or of C holds four, at the start of one row. The
numbers are small integers, so every precision gives the same C, and a vector stays short.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.families import matmul
from tilewire.staging import BANKS, Buffer, Endpoint, Image, Program
from tilewire.staging.operands import pointing
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat
from tilewire_conformance.models.scenario import Expected, guarded

WIDTH = 4
Tiles = NDArray[Any]
"""[tile rows, tile columns, WIDTH]."""
_FACE_ROW_BYTES = 2 * FACE_ROWS


def numbers(*shape: int, seed: int = 0) -> NDArray[np.float64]:
    """Integers from 1 to 7, which every weight format holds."""
    return np.random.default_rng(seed).integers(1, 8, shape).astype(np.float64)


def spread(tiles: ArrayLike, *, row: int = 0) -> NDArray[np.float32]:
    """[..., tile rows, tile columns, n] as whole tiles, with each n numbers in this row."""
    *stack, down, across, width = np.shape(tiles)
    matrix = np.zeros((*stack, down, TILE_ROWS, across, TILE_ROWS), np.float32)
    matrix[..., row, :, :width] = tiles
    return matrix.reshape(*stack, down * TILE_ROWS, across * TILE_ROWS)


def times(a: NDArray[Any], b: Tiles) -> Tiles:
    """The product of A [Mt, Kt] and B."""
    return np.asarray(np.einsum("mk,knw->mnw", a, b))


def load(image: Image, name: str, **changes: Any) -> Endpoint:
    """Load one of upstream's builds. By default its buffers suit any small depth and blocking."""
    build = matmul.BUILDS[name]._replace(**{"a_pages": 24, "b_pages": 24, **changes})
    return image.load(Program("matmul", {matmul.FAMILY: build}))


class Operands(NamedTuple):
    """The buffers of one product."""

    a: Buffer
    b: Buffer
    c: Buffer

    def send(self, image: Image, core: Endpoint, **values: int) -> None:
        """Enqueue it, pipelined. `values` replace fields of the block, or give a1, a2 and a4."""
        words = {name: values.pop(name) for name in ("a1", "a2", "a4") if name in values}
        (rows, inner), columns = self.a.tile_grid, self.c.tile_grid[1]
        fields = {"tile_rows": rows, "tile_inner": inner, "tile_cols": columns, "pipelined": 1}
        for name, buffer in self._asdict().items():
            fields |= pointing(name, buffer)
        block = matmul.Block(**{**fields, "n_major": int(self.b.column_major), **values})
        image.enqueue(core, matmul.FAMILY, block, strict=False, extension=b"", **words)


def upload_b(image: Image, b: Tiles, weights: str = "bfp8", **where: Any) -> Buffer:
    """Put weights in a bank, by default N-major."""
    return image.upload("b", spread(b), weights, **{"at": BANKS[1], "column_major": True, **where})


def with_a_and_c(
    image: Image, a: NDArray[Any], b: Buffer, columns: int, *, row: int = 0
) -> Operands:
    """Upload A [Mt, Kt] with its numbers in this row, and allocate a C of so many tile columns."""
    held = image.upload("a", spread(a[..., None], row=row), TileFormat.BF16)
    shape = len(a) * TILE_ROWS, columns * TILE_ROWS
    return Operands(held, b, image.allocate("c", shape, TileFormat.BF16, at=BANKS[6]))


def holding(c: Buffer, tiles: ArrayLike, *, row: int = 0) -> list[Expected]:
    """Expect C's first tiles, in the order of memory, to have these numbers in a row."""
    expected = []
    for number, values in enumerate(np.reshape(tiles, (-1, 1, WIDTH))):
        start = c.view((TILE_ROWS, TILE_ROWS), first_tile=number).address_of((row, 0))
        place = Buffer(c.name, c.x, c.y, start, 2 * WIDTH, TileFormat.BF16, (1, WIDTH))
        expected.append(Expected(place, values.astype(np.float64)))
    return expected


def untouched(image: Image, buffer: Buffer) -> Expected:
    """Guard the start of a buffer that no descriptor may write."""
    return guarded(image, buffer.part(0, _FACE_ROW_BYTES))

"""Check on the device model that a blocking gives the right product with the predicted reads."""

from collections import Counter
from math import prod
from typing import NamedTuple

import numpy as np

from tilewire.families.matmul import DstSync
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models import run_op
from tilewire_conformance.traffic.law import Shape, reads
from tilewire_conformance.traffic.ranking import Blocking, block_word

# About a second of the model's time, and a few hundred megabytes.
_MOST_TILES = 1 << 14
_MOST_PRODUCTS = 1 << 17


class Confirmation(NamedTuple):
    """What the device model did. The blocking is confirmed if there are no problems."""

    shape: Shape
    a_tiles: int
    b_tiles: int
    problems: list[str]


def affordable_shape(shape: Shape, blocking: Blocking) -> Shape:
    """The shape to confirm on: `shape` itself, unless the model would take too long on it.

    Each side of a large shape is cut to two whole blocks, plus the partial block that it had.
    """
    rows, inner, columns = shape
    tiles = rows * inner + inner * columns + rows * columns
    if tiles <= _MOST_TILES and prod(shape) <= _MOST_PRODUCTS:
        return shape
    steps = blocking.row_block, blocking.depth, blocking.column_block
    return Shape(*(min(n, 2 * step + n % step) for n, step in zip(shape, steps, strict=True)))


def confirm(
    shape: Shape, blocking: Blocking, *, weights: TileFormat, sync: DstSync
) -> Confirmation:
    """Run a random product of this shape under the blocking."""
    m, k, n = (TILE_ROWS * tiles for tiles in shape)
    rng = np.random.default_rng(0)
    arrays = {
        "a": rng.standard_normal((m, k), np.float32),
        "b": rng.standard_normal((k, n), np.float32),
    }
    blocks = {"row_block": blocking.row_block, "column_block": blocking.column_block}
    options = {"weights": str(weights), "dst_sync": sync.name.lower(), "depth": blocking.depth}
    result = run_op("matmul", arrays, options={**options, **blocks})

    problems = list(result.problems)
    counts = sum((trace.counts for trace in result.device.traces), Counter[str]())
    counted = counts["a_tiles"], counts["b_tiles"]
    predicted = reads(
        shape, row_block=blocking.row_block, column_block=blocking.column_block, weights=weights
    )[:2]
    if counted != predicted:
        problems.append(f"the law gives {predicted} tiles of A and B, and the model read {counted}")
    for trace in result.device.traces:
        if (word := block_word(trace.block)) != blocking.block_word:
            problems.append(f"the model ran block word {word:#x}, not {blocking.block_word:#x}")
    return Confirmation(shape, *counted, problems)

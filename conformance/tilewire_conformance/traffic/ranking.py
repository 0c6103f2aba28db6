"""The legal blockings of a matmul, cheapest first."""

from typing import NamedTuple

from tilewire.errors import InputError
from tilewire.families import matmul
from tilewire.families.matmul import DstSync
from tilewire.families.queue import ARENA_BYTES
from tilewire.staging.matmul import default_depth
from tilewire.tiles import TileFormat
from tilewire_conformance.traffic.law import Reads, Shape, blockings, l1_bytes, reads

_BLOCK_WORD = 15


class Blocking(NamedTuple):
    """One choice of MB and NB, and what it costs."""

    row_block: int
    column_block: int
    depth: int
    block_word: int
    """Word 15 of the parameter block."""
    reads: Reads
    l1_bytes: int


def block_word(block: matmul.Block) -> int:
    """The word that holds a block's MB and NB."""
    return matmul.FAMILY.to_words(block)[_BLOCK_WORD]


def rank(
    shape: Shape,
    *,
    weights: TileFormat,
    sync: DstSync = DstSync.HALF,
    depth: int | None = None,
) -> list[Blocking]:
    """Every blocking that the device and the host accept, by bytes read and then by L1 taken."""
    depth = default_depth(shape.inner) if depth is None else depth
    build = matmul.Build(sync, weights)
    legal, refusals = [], []
    for rows, columns in blockings(build.dst_tiles):
        cost = reads(shape, row_block=rows, column_block=columns, weights=weights)
        size_bytes = l1_bytes(row_block=rows, column_block=columns, depth=depth, weights=weights)
        block = matmul.block(
            tile_rows=shape.rows,
            tile_inner=shape.inner,
            tile_cols=shape.columns,
            b_x=1,  # each operand in a bank of its own, so that none overlaps
            c_x=2,
            depth=depth,
            row_block=rows,
            column_block=columns,
        )
        problems = [str(problem) for problem in matmul.problems(block, build=build)]
        if size_bytes > ARENA_BYTES:
            problems.append(
                f"its buffers take {size_bytes} of {ARENA_BYTES} bytes; lower the depth"
            )
        if problems:
            refusals += problems
        else:
            legal.append(Blocking(rows, columns, depth, block_word(block), cost, size_bytes))
    if not legal:
        raise InputError(f"no blocking is legal, not even 1 x 1: {refusals[0]}")
    return sorted(legal, key=lambda blocking: (blocking.reads.total_bytes, blocking.l1_bytes))

"""Judges an executed kv-append descriptor from its bytes. An embedding has the same block."""

from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tilewire.families.memory.blocks import Format
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.execution import Execution, stacked
from tilewire_conformance.ops.kv_append import oracle

_BLOCK_FLOATS = {Format.BFP8: (TileFormat.BFP8, 7), Format.BFP4: (TileFormat.BFP4, 3)}


def judge(run: Execution) -> None:
    """Each group's band of tiles must hold the source's rows, and keep or clear the others."""
    block, width = run.block, run.block.group_tiles * TILE_ROWS
    tile_format, magnitude_bits = _BLOCK_FLOATS.get(block.format, (run.build.format, 0))
    band, first_row = divmod(block.destination_row, TILE_ROWS)
    outputs, expected = [], []
    for group in range(block.groups):
        bank, within = divmod(group, block.groups_in_bank)
        home = run.operand(f"bank{bank}" if bank else "destination")
        start = replace(home, address=home.address + within * block.destination_group_stride)
        first_tile = band * block.group_tiles
        tiles = run.tensor(start, (TILE_ROWS, width), tile_format, first_tile=first_tile)
        rows = _source_rows(run, group, width)
        if magnitude_bits:
            rows = oracle.block_float(rows, magnitude_bits)
        kept = np.zeros((TILE_ROWS, width)) if block.whole_tiles else tiles.read(run.before)
        expected.append(oracle.kv_append(kept, rows, first_row))
        outputs.append(Output.of(tiles))
    run.expect("destination", stacked("group", outputs), np.stack(expected))


def _source_rows(run: Execution, group: int, width: int) -> NDArray[Any]:
    block, source = run.block, run.operand("source")
    start = source.address + group * block.source_group_stride
    numbers = block.source_row + np.arange(block.rows)
    if block.source_tiled:
        tiles = run.tensor(replace(source, address=start), (TILE_ROWS, width), run.build.format)
        return tiles.read(run.before)[block.source_row : block.source_row + block.rows]
    if block.gather:
        numbers = run.before.read(run.core, run.build.index_address, 4 * block.rows).view("<u4")
    dtype = np.dtype(ml_dtypes.bfloat16 if run.build.format == TileFormat.BF16 else "<f4")
    starts = [start + number * block.source_row_stride for number in numbers.tolist()]
    rows = [run.before.read(source.endpoint, at, width * dtype.itemsize) for at in starts]
    return np.stack(rows).view(dtype).astype(np.float32)

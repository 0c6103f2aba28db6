"""Describes the operands of a gdnc or gdn descriptor as tensors, for their judges.

Each function covers only the columns or the heads that the descriptor's slice owns.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.staging import Buffer
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.execution import Execution, elements, stacked

FP32 = TileFormat.FP32


def strip_rows(
    run: Execution, operand: str, first_col: int, rows: slice, tile_format: TileFormat = FP32
) -> Output:
    """CONV's input or output, as [row, channel] for the owned columns."""
    shape = (TILE_ROWS, run.block.owned_cols * TILE_ROWS)
    tiles = run.tensor(operand, shape, tile_format, first_tile=first_col)
    return elements(tiles, ("row", "channel"), lambda strip: strip[rows])


def plane(
    run: Execution, place: str | Buffer, first_col: int, number: int, rows: int = 1
) -> Buffer:
    """The first rows of one plane of the weights or of the window, for the owned columns."""
    shape, skipped = (rows, run.block.owned_cols * TILE_ROWS), number * run.block.conv_tile_cols
    return run.tensor(place, shape, FP32, first_tile=skipped + first_col)


def planes(run: Execution, place: str | Buffer, first_col: int, count: int) -> Output:
    """The weights or the window, as [plane, channel]. The values are in row 0 of each plane."""
    each = [plane(run, place, first_col, number) for number in range(count)]
    return stacked("plane", [elements(one, ("channel",), lambda rows: rows[0]) for one in each])


def delta_inputs(run: Execution, rows: slice) -> dict[str, NDArray[Any]]:
    """Read the state, and q, k and v as [row, head, S]. Each value head gets its own q and k."""
    block, size = run.block, run.block.state_tiles * TILE_ROWS
    shape = (2 * block.k_heads + block.v_heads, TILE_ROWS, size)
    strip = run.tensor("input", shape, FP32).read(run.before)[:, rows].swapaxes(0, 1)
    heads = block.first_owned_head + np.arange(block.owned_heads)
    return {
        "q": strip[:, heads % block.k_heads],
        "k": strip[:, block.k_heads + heads % block.k_heads],
        "v": strip[:, 2 * block.k_heads + heads],
        "state": state(run, "state").read(run.before),
    }


def state(run: Execution, place: str | Buffer) -> Output:
    """The owned heads' state, as [head, value index, key index]."""
    block, size = run.block, run.block.state_tiles * TILE_ROWS
    skipped = block.first_owned_head * block.state_tiles**2
    tiles = run.tensor(place, (block.owned_heads, size, size), FP32, first_tile=skipped)
    return Output.of(tiles, axes=("head", "row", "column"))


def delta_output(run: Execution, rows: slice) -> Output:
    """y, as [row, head, column] for the owned heads."""
    block = run.block
    shape = (block.owned_heads, TILE_ROWS, block.state_tiles * TILE_ROWS)
    tiles = run.tensor("output", shape, FP32, first_tile=block.first_owned_head * block.state_tiles)
    return elements(tiles, ("row", "head", "column"), lambda y: y[:, rows].swapaxes(0, 1))

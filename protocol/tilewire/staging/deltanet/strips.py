"""A sequence in DRAM: one strip of tiles for each chunk, with a position in each row.

A matrix [positions, width] is already that, for chunks of 32. Shorter chunks are a stack
[strips, chunk_rows, width].
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.staging.buffer import Buffer, Memory
from tilewire.staging.deltanet.plan import chunks
from tilewire.staging.image import Image
from tilewire.tiles import TILE_ROWS, TileFormat


class Strip(NamedTuple):
    """One chunk's input and output."""

    positions: range
    source: Buffer
    target: Buffer


def upload_strips(
    image: Image,
    name: str,
    values: ArrayLike,
    *,
    chunk_rows: int = TILE_ROWS,
    tile_format: TileFormat | str = TileFormat.FP32,
    **where: Any,
) -> Buffer:
    """Upload [positions, width] as a stack of strips, with zeros in the rows that are left over."""
    values = np.asarray(values)
    if values.ndim != 2:
        raise InputError(f"{name} must be [positions, width], got shape {values.shape}")
    count = len(chunks(len(values), chunk_rows))
    if missing := count * chunk_rows - len(values):
        values = np.pad(values, ((0, missing), (0, 0)))
    return image.upload(name, values.reshape(count, chunk_rows, -1), tile_format, **where)


def read_strips(buffer: Buffer, memory: Memory, positions: int) -> NDArray[np.float32]:
    """Read [positions, width] back from a matrix or from a stack of strips."""
    values = buffer.read(memory)
    return values.reshape(-1, values.shape[-1])[:positions]


def sequence_shape(op: str, buffer: Buffer, width: int) -> tuple[int, ...]:
    """The shape of a buffer that holds a sequence of this width."""
    shape = buffer.shape or ()
    is_stack = len(shape) == 3 and shape[1] <= TILE_ROWS
    if buffer.column_major or not (len(shape) == 2 or is_stack) or shape[-1] != width:
        raise InputError(
            f"{op}: {buffer.name} must be row-major [positions, {width}] or "
            f"[strips, rows, {width}] with at most {TILE_ROWS} rows, got {buffer.shape}"
        )
    return shape


def paired_strips(op: str, source: Buffer, target: Buffer, positions: int | None) -> list[Strip]:
    """The strips that hold the first `positions`, by default all, of two sequences."""
    assert source.shape and target.shape
    *stack, rows, _ = source.shape
    room = rows * (stack[0] if stack else 1)
    if target.tile_format != TileFormat.FP32 or target.shape[:-1] != source.shape[:-1]:
        raise InputError(f"{op}: {target.name} must be fp32, with the rows of {source.name}")
    if positions is not None and positions > room:
        raise InputError(f"{op}: {source.name} has {room} rows, not the {positions} that are asked")
    cut = chunks(room if positions is None else positions, min(rows, TILE_ROWS))
    return [Strip(held, _strip(source, n), _strip(target, n)) for n, held in enumerate(cut)]


def _strip(buffer: Buffer, number: int) -> Buffer:
    columns = buffer.tile_grid[-1]
    return buffer.view((TILE_ROWS, columns * TILE_ROWS), first_tile=number * columns)

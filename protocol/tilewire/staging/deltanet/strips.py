"""A sequence in DRAM: one strip of tiles for each chunk, with a position in each row.

A matrix [positions, width] is already that, for chunks of 32. Shorter chunks are a stack
[strips, chunk_rows, width].
"""

from math import prod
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
    *parts: ArrayLike,
    chunk_rows: int = TILE_ROWS,
    tile_format: TileFormat | str = TileFormat.FP32,
    **where: Any,
) -> Buffer:
    """Upload arrays [positions, ...] side by side, such as q, k and v, as a stack of strips.

    Rows that are left over hold zeros. `where` takes the keywords of `Image.allocate`.
    """
    arrays = [np.asarray(part) for part in parts]
    if len({array.shape[:1] for array in arrays}) != 1 or min(a.ndim for a in arrays) < 2:
        shapes = ", ".join(str(array.shape) for array in arrays) or "none"
        raise InputError(f"{name} takes arrays [positions, ...] of one length, got {shapes}")
    strips = chunks(len(arrays[0]), chunk_rows)
    arrays = [array.reshape(len(array), -1) for array in arrays]
    width = sum(array.shape[1] for array in arrays)
    buffer = image.allocate(name, (len(strips), chunk_rows, width), tile_format, **where)
    # A strip at a time, so that joining the parts happens in the cache.
    for number, positions_held in enumerate(strips):
        values = np.hstack([array[positions_held.start : positions_held.stop] for array in arrays])
        image.write(buffer.view(values.shape, first_tile=number * buffer.tile_grid[-1]), values)
    return buffer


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


def live_chunks(op: str, buffer: Buffer, positions: int | None) -> list[range]:
    """The range of positions in each strip, for the first `positions` or by default for all."""
    *stack, rows, _ = buffer.shape or ()
    room = rows * prod(stack)
    if positions is not None and positions > room:
        raise InputError(f"{op}: {buffer.name} has {room} rows, too few for {positions} positions")
    return chunks(room if positions is None else positions, min(rows, TILE_ROWS))


def strip_of(buffer: Buffer, number: int) -> Buffer:
    """One strip of a sequence."""
    columns = buffer.tile_grid[-1]
    return buffer.view((TILE_ROWS, columns * TILE_ROWS), first_tile=number * columns)

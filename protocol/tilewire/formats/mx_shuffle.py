"""The preshuffled orders in which a CDNA4 wave (64 lanes of an AMD GPU) reads B and the scales.

`b_offset` and `scale_offset` give the address of one byte, as a kernel computes it. The shuffles
reorder whole arrays by transposing. The two share no formula, so each can be tested by the other.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.formats.mx import Element, as_bytes
from tilewire.formats.words import Bytes

Indices = int | NDArray[np.integer[Any]]

# Reorders the axes of `_scale_shape`, (row // 32, row // 16 % 2, row % 16, block // 8,
# block // 4 % 2, block % 4), to the stored order.
_SCALE_AXES = (0, 3, 5, 2, 4, 1)


def run_bytes(element: Element | str) -> int:
    """How many consecutive bytes of a row one lane reads. An FP8 lane reads two such runs."""
    return 24 if Element(element).bits == 6 else 16


def b_offset(row: Indices, byte: Indices, *, row_bytes: int, element: Element | str) -> Indices:
    """Where a byte of a row of B lies after `preshuffle_b`."""
    run = run_bytes(element)
    lane, within = 16 * (byte % (4 * run) // run) + row % 16, byte % run
    base = 16 * row_bytes * (row // 16) + 64 * run * (byte // (4 * run))
    # The last 8 bytes of every FP6 lane form a second plane, after all the lanes' first 16.
    return base + 16 * lane + within + within // 16 * (1024 - 16 - 8 * lane)


def scale_offset(row: Indices, block: Indices, *, blocks: int) -> Indices:
    """Where the scale of a block of a row lies after `preshuffle_scales`."""
    word = 64 * (block // 8) + 16 * (block % 4) + row % 16
    return 32 * blocks * (row // 32) + 4 * word + 2 * (block // 4 % 2) + row // 16 % 2


def _matrix(values: ArrayLike, name: str) -> Bytes:
    array = as_bytes(values, name)
    if array.ndim != 2 or not array.size:
        raise InputError(f"{name} must be a matrix with rows and columns, not shape {array.shape}")
    return array


def _row_length(data: Bytes, rows: int, name: str) -> int:
    if rows < 1 or not data.size or data.size % rows:
        raise InputError(f"{name}: {data.size} bytes are not {rows} equal rows")
    return data.size // rows


def _b_tiles(rows: int, row_bytes: int, run: int) -> tuple[int, int]:
    if rows % 16 or row_bytes % (4 * run):
        raise InputError(
            f"B has {rows} rows of {row_bytes} bytes; a preshuffle needs a multiple of 16 rows "
            f"and of {4 * run} bytes"
        )
    return rows // 16, row_bytes // (4 * run)


def preshuffle_b(b: ArrayLike, element: Element | str) -> Bytes:
    """Packed B, with one row for each output column, as flat bytes in the order lanes load them."""
    array, run = _matrix(b, "B"), run_bytes(element)
    down, across = _b_tiles(array.shape[0], array.shape[1], run)
    lanes = array.reshape(down, 16, across, 4, run).transpose(0, 2, 3, 1, 4)
    planes = lanes[..., :16], lanes[..., 16:]
    return np.concatenate([plane.reshape(down, across, -1) for plane in planes], axis=-1).ravel()


def unshuffle_b(b_pre: ArrayLike, element: Element | str, *, rows: int) -> Bytes:
    """The inverse of `preshuffle_b`."""
    data, run = as_bytes(b_pre, "b_pre"), run_bytes(element)
    down, across = _b_tiles(rows, _row_length(data, rows, "b_pre"), run)
    planes = np.split(data.reshape(down, across, -1), [1024], axis=-1)
    lanes = np.concatenate([plane.reshape(down, across, 4, 16, -1) for plane in planes], axis=-1)
    return lanes.transpose(0, 3, 1, 2, 4).reshape(rows, -1)


def padded_scale_rows(rows: int) -> int:
    """Round a row count up to a multiple of 32, the size of a pack of preshuffled scales."""
    return -(-rows // 32) * 32


def _scale_shape(rows: int, blocks: int) -> tuple[int, ...]:
    if blocks % 8:
        raise InputError(f"a row has {blocks} scales; a preshuffle needs a multiple of 8")
    return rows // 32, 2, 16, blocks // 8, 2, 4


def preshuffle_scales(scales: ArrayLike) -> Bytes:
    """The scales of A or B as flat bytes in lane order, padded with zeros to 32 rows."""
    array = _matrix(scales, "scales")
    padded = np.pad(array, ((0, padded_scale_rows(len(array)) - len(array)), (0, 0)))
    return padded.reshape(_scale_shape(len(padded), array.shape[1])).transpose(_SCALE_AXES).ravel()


def unshuffle_scales(shuffled: ArrayLike, *, rows: int) -> Bytes:
    """The inverse of `preshuffle_scales`, without the padding."""
    data, padded = as_bytes(shuffled, "scales"), padded_scale_rows(rows)
    shape = _scale_shape(padded, _row_length(data, padded, "scales"))
    packs = data.reshape([shape[axis] for axis in _SCALE_AXES])
    return packs.transpose(np.argsort(_SCALE_AXES)).reshape(padded, -1)[:rows]

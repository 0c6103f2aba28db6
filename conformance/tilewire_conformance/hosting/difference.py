"""Finds the first element at which another device's memory differs from the model's."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tilewire.formats.words import Bytes
from tilewire.staging import Buffer, Endpoint, Memory
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.device import Device
from tilewire_conformance.device.runs import Runs
from tilewire_conformance.models.comparison import scaled_errors

_WINDOW_BYTES = 1 << 22


def first_difference(
    model: Device, other: Memory, endpoint: Endpoint, runs: Runs, tolerance: float | None
) -> tuple[int, str] | None:
    """The address of the first difference within these runs, and a description of it.

    With a tolerance, tiles of a declared format are compared by value, and all else by byte.
    """
    for window, buffer, is_compared in _windows(model, endpoint, runs):
        ours = window.read_bytes(model.banks)
        theirs = np.where(is_compared, window.read_bytes(other), ours)
        if (differing := np.flatnonzero(ours != theirs)).size == 0:
            continue
        if buffer and window.shape:
            if found := _first_differing_element(window, buffer, theirs, ours, tolerance):
                return found
            if tolerance is not None:
                continue
        first = int(differing[0])
        what = (
            f"byte {window.address + first - buffer.address} of {buffer.name}"
            if buffer
            else "a byte"
        )
        values = f"the device has {theirs[first]:#04x}, and the model {ours[first]:#04x}"
        return window.address + first, f"{what}: {values}"
    return None


def _windows(
    model: Device, endpoint: Endpoint, runs: Runs
) -> Iterator[tuple[Buffer, Buffer | None, NDArray[np.bool_]]]:
    """Split runs into windows, each of whole tiles within one buffer, that one read fetches.

    With each window come its buffer, if it has one, and a mask of the bytes that are in the runs.
    """
    pending = runs[::-1]
    while pending:
        start = pending[-1][0]
        buffer = model.sanitizer.buffer_at(endpoint, start)
        tile_format = buffer.tile_format if buffer else None
        unit_bytes = tile_format.size_bytes if tile_format else 1
        if buffer:
            start -= (start - buffer.address) % unit_bytes  # back to the start of its tile
        most_bytes = _WINDOW_BYTES // unit_bytes * unit_bytes
        limit = min(start + most_bytes, buffer.end if buffer else pending[-1][1])
        is_compared, end = np.zeros(limit - start + unit_bytes, bool), start
        while pending and pending[-1][0] < limit:
            low, high = pending.pop()
            end = min(high, limit)
            is_compared[low - start : end - start] = True
            if high > limit:
                pending.append((limit, high))
        count = -(-(end - start) // unit_bytes)
        shape = (count, TILE_ROWS, TILE_ROWS) if tile_format else None
        window = Buffer("", *endpoint, start, count * unit_bytes, tile_format, shape)
        yield window, buffer, is_compared[: window.size_bytes]


def _first_differing_element(
    window: Buffer, buffer: Buffer, theirs: Bytes, ours: Bytes, tolerance: float | None
) -> tuple[int, str] | None:
    got, expected = window.unpack(theirs), window.unpack(ours)
    is_wrong = got.view(np.uint32) != expected.view(np.uint32)
    if tolerance is not None:
        is_wrong &= scaled_errors(got, expected, None) > tolerance
    if not is_wrong.any():
        return None
    index = tuple(map(int, np.unravel_index(is_wrong.argmax(), got.shape)))
    tile, row, column = index
    tile_bytes = window.size_bytes // len(got)
    tile += (window.address - buffer.address) // tile_bytes
    values = f"the device has {got[index]:.9g}, and the model {expected[index]:.9g}"
    return window.address_of(index), f"{_element_name(buffer, tile, row, column)}: {values}"


def _element_name(buffer: Buffer, tile: int, row: int, column: int) -> str:
    if not buffer.shape:
        return f"{buffer.name}[tile {tile}, row {row}, column {column}]"
    down, across = buffer.tile_grid[-2:]
    matrix, tile = divmod(tile, down * across)
    if buffer.column_major:
        tile_column, tile_row = divmod(tile, down)
    else:
        tile_row, tile_column = divmod(tile, across)
    which = f"matrix {matrix}, " if len(buffer.shape) > 2 else ""
    row, column = TILE_ROWS * tile_row + row, TILE_ROWS * tile_column + column
    return f"{buffer.name}[{which}row {row}, column {column}]"

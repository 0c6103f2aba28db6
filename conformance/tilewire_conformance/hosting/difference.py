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
    for window, home, is_compared in _windows(model, endpoint, runs):
        ours = window.read_bytes(model.banks)
        theirs = np.where(is_compared, window.read_bytes(other), ours)
        if (differing := np.flatnonzero(ours != theirs)).size == 0:
            continue
        if home and window.shape:
            if found := _first_element(window, home, theirs, ours, tolerance):
                return found
            if tolerance is not None:
                continue
        first = int(differing[0])
        what = f"byte {window.address + first - home.address} of {home.name}" if home else "a byte"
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
        home = model.sanitizer.buffer_at(endpoint, start)
        tiles = home.tile_format if home else None
        unit = tiles.size_bytes if tiles else 1
        start -= (start - home.address) % unit if home else 0
        limit = min(start + _WINDOW_BYTES // unit * unit, home.end if home else pending[-1][1])
        is_compared, end = np.zeros(limit - start + unit, bool), start
        while pending and pending[-1][0] < limit:
            low, high = pending.pop()
            end = min(high, limit)
            is_compared[low - start : end - start] = True
            if high > limit:
                pending.append((limit, high))
        count = -(-(end - start) // unit)
        shape = (count, TILE_ROWS, TILE_ROWS) if tiles else None
        window = Buffer("", *endpoint, start, count * unit, tiles, shape)
        yield window, home, is_compared[: window.size_bytes]


def _first_element(
    window: Buffer, home: Buffer, theirs: Bytes, ours: Bytes, tolerance: float | None
) -> tuple[int, str] | None:
    got, expected = window.unpack(theirs), window.unpack(ours)
    is_wrong = got.view(np.uint32) != expected.view(np.uint32)
    if tolerance is not None:
        is_wrong &= scaled_errors(got, expected, None) > tolerance
    if not is_wrong.any():
        return None
    index = tile, row, column = tuple(map(int, np.unravel_index(is_wrong.argmax(), got.shape)))
    tile += (window.address - home.address) // (window.size_bytes // len(got))
    values = f"the device has {got[index]:.9g}, and the model {expected[index]:.9g}"
    return window.address_of(index), f"{_element_name(home, tile, row, column)}: {values}"


def _element_name(home: Buffer, tile: int, row: int, column: int) -> str:
    if not home.shape:
        return f"{home.name}[tile {tile}, row {row}, column {column}]"
    down, across = home.tile_grid[-2:]
    matrix, tile = divmod(tile, down * across)
    tile_row, tile_column = divmod(tile, down)[::-1] if home.column_major else divmod(tile, across)
    which = f"matrix {matrix}, " if len(home.shape) > 2 else ""
    row, column = TILE_ROWS * tile_row + row, TILE_ROWS * tile_column + column
    return f"{home.name}[{which}row {row}, column {column}]"

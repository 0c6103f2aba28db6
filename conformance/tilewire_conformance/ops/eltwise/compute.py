"""The elementwise functions on stacks of tiles, [tiles, 32, 32]."""

import numpy as np

from tilewire.families.eltwise import ROW0_ROWS, Function
from tilewire.tiles import TileFormat
from tilewire_conformance.device.arithmetic import Arithmetic, Array


def eltwise(unit: Arithmetic, function: int, a: Array, b: Array, *, row0: bool = False) -> Array:
    """The function's values, before they are rounded for storing. An unknown function gives 0."""
    match function:
        case Function.SILU | Function.SIGMOID:
            return activation(unit, function, a, row0=row0)
        case Function.ADD:
            return unit.add(a, b)
        case Function.MUL:
            return unit.multiply(a, b)
        case Function.SUB:
            return unit.subtract(a, b)
        case Function.SILU_MUL:
            gate = activation(unit, Function.SILU, a, row0=row0)
            return unit.multiply(unit.store(gate, TileFormat.BF16), b)
    return np.zeros_like(a)


def activation(unit: Arithmetic, function: int, a: Array, *, row0: bool) -> Array:
    """SiLU or the sigmoid. Under `row0` the other rows pass through as they are."""
    apply = unit.silu if function == Function.SILU else unit.sigmoid
    dst = unit.copy(a)
    if not row0:
        return apply(dst)
    return np.concatenate([apply(dst[..., :ROW0_ROWS, :]), dst[..., ROW0_ROWS:, :]], axis=-2)

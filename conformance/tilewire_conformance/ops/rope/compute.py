"""The rotation of heads, [..., 32, head_dim], by a table's cosines and signed sines."""

import numpy as np

from tilewire.tiles import TileFormat
from tilewire_conformance.device.arithmetic import Arithmetic, Array


def rope(unit: Arithmetic, heads: Array, cosines: Array, sines: Array) -> Array:
    """The rotated heads, before the last rounding. Features past the table's width pass through."""
    width = cosines.shape[-1]
    rotating = heads[..., :width]
    straight = unit.store(unit.multiply(rotating, cosines), TileFormat.BF16)
    crossed = unit.store(unit.multiply(partners(rotating), sines), TileFormat.BF16)
    return np.concatenate([unit.add(straight, crossed), unit.copy(heads[..., width:])], axis=-1)


def partners(rotating: Array) -> Array:
    """The features with their halves exchanged."""
    return np.roll(rotating, rotating.shape[-1] // 2, axis=-1)

"""The sizes of a tile and the order of its elements. Schemas need these without NumPy."""

from enum import StrEnum
from typing import Any

TILE_ROWS = 32
"""A tile is square, with this many rows and columns."""
FACE_ROWS = 16
"""A tile is stored as four square faces of this many rows."""
HALF_TF32_STEP = 0x1000
"""Adding this to an fp32 word makes a later truncation to Tf32 round to the nearest value."""
_BF16_EXPONENT = 0x7F80


class TileFormat(StrEnum):
    """How a tile's 1024 values are stored."""

    FP32 = "fp32"
    BF16 = "bf16"
    BFP8 = "bfp8"
    BFP6 = "bfp6"
    BFP4 = "bfp4"

    @property
    def size_bytes(self) -> int:
        """The size of one tile."""
        return _SIZE_BYTES[self]


_SIZE_BYTES = {"fp32": 4096, "bf16": 2048, "bfp8": 1088, "bfp6": 832, "bfp4": 576}


def element_index(row: Any, column: Any) -> Any:
    """The position of an element among a tile's 1024, for integers or integer arrays.

    The four faces follow each other, and each is stored row by row.
    """
    face = 2 * (row // FACE_ROWS) + column // FACE_ROWS
    return (face * FACE_ROWS + row % FACE_ROWS) * FACE_ROWS + column % FACE_ROWS


def widen_bf16(bits: Any) -> Any:
    """The fp32 word that a reader makes of a bf16 value, for an integer or a 32-bit array.

    Both zeros and all subnormal values become +0.
    """
    return (bits << 16) * (bits & _BF16_EXPONENT != 0)

"""The sizes of a tile. Schemas need these, and must load without NumPy."""

from enum import StrEnum

TILE_ROWS = 32
"""A tile is square, with this many rows and columns."""
FACE_ROWS = 16
"""A tile is stored as four square faces of this many rows."""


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

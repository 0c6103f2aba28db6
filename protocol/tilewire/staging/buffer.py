"""A named range of device memory, and the tensor that it may hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.formats import pack_tiles, unpack_tiles
from tilewire.formats.faces import TILE_ELEMENTS, tile_count
from tilewire.formats.words import Bytes
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat, element_index

Endpoint = tuple[int, int]
"""The NoC coordinates (x, y) of a DRAM bank or of a core."""

_EXPONENT_BYTES = TILE_ELEMENTS // FACE_ROWS


class Memory(Protocol):
    """Whatever results can be read back from: the device model, or a card."""

    def read(self, endpoint: Endpoint, address: int, size_bytes: int) -> Bytes:
        """A copy of some bytes."""


@dataclass(frozen=True)
class Buffer:
    """An allocation, or a part of one. With a `shape` it holds a tensor of tiles."""

    name: str
    x: int
    y: int
    address: int
    size_bytes: int
    tile_format: TileFormat | None = None
    shape: tuple[int, ...] | None = None
    """[..., rows, columns], before padding to whole tiles."""
    column_major: bool = False
    """Whether a matrix's tiles run down its columns. No tile is transposed."""

    @property
    def endpoint(self) -> Endpoint:
        """The bank or core that holds the buffer."""
        return self.x, self.y

    @property
    def end(self) -> int:
        """The address after its last byte."""
        return self.address + self.size_bytes

    @property
    def tile_grid(self) -> tuple[int, ...]:
        """The tensor's shape in tiles: [..., tile rows, tile columns]."""
        return tile_grid(self._tensor()[0])

    def view(self, shape: Sequence[int], *, first_tile: int = 0) -> "Buffer":
        """A buffer over the tiles from `first_tile` on, as a row-major tensor of this shape."""
        if self.tile_format is None:
            raise InputError(f"{self.name} holds plain bytes, not tiles")
        tile_bytes = self.tile_format.size_bytes
        part = self.part(first_tile * tile_bytes, prod(tile_grid(shape)) * tile_bytes)
        return replace(part, shape=tuple(shape))

    def part(self, offset: int, size_bytes: int) -> "Buffer":
        """A buffer over `size_bytes` of this one's bytes, from `offset` on."""
        if not 0 <= offset <= offset + size_bytes <= self.size_bytes:
            raise InputError(
                f"{self.name} has {self.size_bytes} bytes; {size_bytes} from {offset} do not fit"
            )
        return Buffer(
            self.name, *self.endpoint, self.address + offset, size_bytes, self.tile_format
        )

    def pack(self, values: ArrayLike) -> Bytes:
        """The bytes that store `values` in this buffer, rounded as a host rounds."""
        shape, tile_format = self._tensor()
        if np.shape(values) != shape:
            raise InputError(f"{self.name} has shape {shape}, got {np.shape(values)}")
        tiles = pack_tiles(values, tile_format)
        return (tiles.swapaxes(-3, -2) if self.column_major else tiles).reshape(-1)

    def unpack(self, data: Bytes) -> NDArray[np.float32]:
        """The values that its bytes hold."""
        shape, tile_format = self._tensor()
        *stack, down, across = self.tile_grid
        if self.column_major:
            tiles = data.reshape(*stack, across, down, -1).swapaxes(-3, -2)
        else:
            tiles = data.reshape(*stack, down, across, -1)
        return unpack_tiles(tiles, tile_format)[..., : shape[-2], : shape[-1]]

    def read_bytes(self, memory: Memory) -> Bytes:
        """Read its bytes back."""
        return memory.read(self.endpoint, self.address, self.size_bytes)

    def read(self, memory: Memory) -> NDArray[np.float32]:
        """Read its values back."""
        return self.unpack(self.read_bytes(memory))

    def address_of(self, index: Sequence[int]) -> int:
        """The address of an element, or of the byte in which it starts."""
        tile_format = self._tensor()[1]
        *stack, down, across = self.tile_grid
        (tile_row, row), (tile_column, column) = (divmod(int(i), TILE_ROWS) for i in index[-2:])
        matrix = int(np.ravel_multi_index(tuple(index[:-2]), stack)) if stack else 0
        tile = (
            tile_column * down + tile_row if self.column_major else tile_row * across + tile_column
        )
        element: int = element_index(row, column)
        start = 0 if tile_format in (TileFormat.FP32, TileFormat.BF16) else _EXPONENT_BYTES
        within = start + element * (tile_format.size_bytes - start) // TILE_ELEMENTS
        return self.address + (matrix * down * across + tile) * tile_format.size_bytes + within

    def _tensor(self) -> tuple[tuple[int, ...], TileFormat]:
        if self.shape is None or self.tile_format is None:
            raise InputError(f"{self.name} has no shape and tile format; take a view of it")
        return self.shape, self.tile_format


def tile_grid(shape: Sequence[int]) -> tuple[int, ...]:
    """Convert a shape [..., rows, columns] to [..., tile rows, tile columns], rounding up."""
    if len(shape) < 2 or min(shape) < 1:
        raise InputError(f"shape {tuple(shape)} is not that of a matrix or a stack of them")
    return (*shape[:-2], tile_count(shape[-2]), tile_count(shape[-1]))


def as_bytes(data: bytes | bytearray | memoryview | NDArray[Any]) -> Bytes:
    """View any buffer or array as flat bytes. Only an array that is not contiguous is copied."""
    if isinstance(data, np.ndarray):
        return np.ascontiguousarray(data).reshape(-1).view(np.uint8)
    return np.frombuffer(data, np.uint8)

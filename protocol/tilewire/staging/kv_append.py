"""A KV cache in one to four banks, and the descriptors that append to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.families import kv_append
from tilewire.families.memory.blocks import MAX_BANKS
from tilewire.formats.faces import tile_count
from tilewire.formats.tiles import as_format
from tilewire.staging import memory_program
from tilewire.staging.allocator import BANKS
from tilewire.staging.buffer import Buffer, Endpoint, Memory
from tilewire.staging.image import Image
from tilewire.staging.operands import (
    format_of,
    matrix_shape,
    pointing,
    require_within,
    whole_tiles,
)
from tilewire.tiles import TILE_ROWS, TileFormat

_MIB = 1 << 20
_WIRE_FORMATS = {
    TileFormat.BF16: kv_append.Format.SAME,
    TileFormat.FP32: kv_append.Format.SAME,
    TileFormat.BFP8: kv_append.Format.BFP8,
    TileFormat.BFP4: kv_append.Format.BFP4,
}


class Cache(NamedTuple):
    """The keys, or the values, of one layer. Each bank holds an equal run of the heads."""

    banks: tuple[Buffer, ...]
    heads: int
    head_dim: int
    capacity: int
    """In positions, and a multiple of 32."""

    @property
    def tile_format(self) -> TileFormat:
        """The tile format in which the cache is stored."""
        return format_of(self.banks[0])

    def head(self, head: int, *, positions: int | None = None) -> Buffer:
        """One head as a matrix [positions, head_dim], by default with all its capacity."""
        bank, slot = divmod(head, self.heads // len(self.banks))
        first_tile = slot * tile_count(self.capacity) * tile_count(self.head_dim)
        shape = positions or self.capacity, self.head_dim
        return self.banks[bank].view(shape, first_tile=first_tile)

    def read(self, source: Memory, *, positions: int | None = None) -> NDArray[np.float32]:
        """Read [positions, heads, head_dim] back."""
        heads = [self.head(head, positions=positions) for head in range(self.heads)]
        return np.stack([head.read(source) for head in heads], axis=1)


def allocate_cache(
    image: Image,
    name: str,
    *,
    heads: int,
    head_dim: int,
    capacity: int,
    tile_format: TileFormat | str = TileFormat.BF16,
    banks: Sequence[Endpoint] = BANKS[:1],
) -> Cache:
    """Allocate a cache and clear it, since attention reads past the live positions."""
    whole_tiles("kv-append", "head_dim", head_dim)
    require_within("kv-append", "heads", heads, 1)
    require_within("kv-append", "capacity", capacity, 1)
    require_within("kv-append", "the number of banks", len(banks), 1, MAX_BANKS)
    if heads % len(banks):
        raise InputError(f"kv-append: {len(banks)} banks cannot share {heads} heads equally")
    if as_format(tile_format) not in _WIRE_FORMATS:
        raise InputError(f"kv-append: a cache is {', '.join(_WIRE_FORMATS)}; got {tile_format}")
    shape = heads // len(banks), tile_count(capacity) * TILE_ROWS, head_dim
    # A block has one address for all its banks, so it must be free in each.
    ends = [buffer.end for buffer in image.buffers.values() if buffer.endpoint in banks]
    address = None if len(banks) == 1 else (max(ends, default=0) // _MIB + 2) * _MIB
    buffers = [
        image.allocate(name, shape, tile_format, at=bank, address=address, zero=True)
        for bank in banks
    ]
    return Cache(tuple(buffers), heads, head_dim, shape[1])


def write_cache(image: Image, cache: Cache, values: ArrayLike) -> None:
    """Have the host write the first positions, from [positions, heads, head_dim]."""
    values = np.asarray(values)
    if values.shape[1:] != (cache.heads, cache.head_dim) or not 0 < len(values) <= cache.capacity:
        held = cache.capacity, cache.heads, cache.head_dim
        raise InputError(f"kv-append: a cache of {held} cannot take {values.shape}")
    for head in range(cache.heads):
        image.write(cache.head(head, positions=len(values)), values[:, head])


def stage(
    image: Image,
    source: Buffer,
    cache: Cache,
    *,
    position: int,
    source_row: int = 0,
    tokens: int | None = None,
) -> Cache:
    """Enqueue and await the append of any number of rows, and return the cache.

    Args:
        image: Where it all goes.
        source: [rows, at least heads x head_dim], bf16; fp32 for an fp32 cache.
        cache: From `allocate_cache`.
        position: Where the first row goes.
        source_row: The first row to append.
        tokens: How many, by default all from there on.
    """
    tile_format = TileFormat.FP32 if cache.tile_format == TileFormat.FP32 else TileFormat.BF16
    rows, width = matrix_shape("kv-append", source, [tile_format])
    if width < cache.heads * cache.head_dim:
        heads = f"{cache.heads} heads of {cache.head_dim}"
        raise InputError(f"kv-append: {source.name} is {width} wide, too narrow for {heads}")
    require_within("kv-append", "source_row", source_row, 0, rows - 1)
    tokens = rows - source_row if tokens is None else tokens
    require_within("kv-append", "tokens", tokens, 1, min(rows - source_row, cache.capacity))
    require_within("kv-append", "position", position, 0, cache.capacity - tokens)
    head_tiles = tile_count(cache.head_dim)
    (core,) = image.cores_for(memory_program.program(tile_format, head_tiles=head_tiles))
    for piece in memory_program.row_runs(tokens, position, source_row):
        band, row = divmod(source_row + piece.start, TILE_ROWS)
        block = kv_append.block(
            rows=len(piece),
            group_tiles=head_tiles,
            **pointing("source", source, first_tile=band * tile_count(width)),
            source_row=row,
            source_group_stride=head_tiles * tile_format.size_bytes,
            **_destination(cache),
            destination_row=position + piece.start,
        )
        image.enqueue(core, kv_append.FAMILY, block)
    image.wait()
    return cache


def _destination(cache: Cache) -> dict[str, int]:
    """The block's fields for a cache. The x and y words hold one byte for each bank."""
    is_banked = len(cache.banks) > 1
    return {
        "format": _WIRE_FORMATS[cache.tile_format],
        "groups": cache.heads,
        "banked": is_banked,
        "bank_groups": cache.heads // len(cache.banks) if is_banked else 0,
        "destination_x": int.from_bytes([bank.x for bank in cache.banks], "little"),
        "destination_y": int.from_bytes([bank.y for bank in cache.banks], "little"),
        "destination_address": cache.banks[0].address,
        "destination_group_stride": cache.head(0).size_bytes,
    }

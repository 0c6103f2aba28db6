"""The kernel of the embedding and of the KV append. It moves bytes, so precision plays no part."""

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.expr.nodes import WORD_MAX
from tilewire.families import embedding
from tilewire.families.memory import addresses, rules
from tilewire.families.memory.blocks import Block, Format
from tilewire.formats.bfp import encode_bfp
from tilewire.formats.words import Bytes, decode_bf16
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.rows import PIECES_IN_TILE, piece_numbers

Offsets = NDArray[np.int64]

_BLOCK_FLOATS: dict[int, TileFormat] = {Format.BFP8: TileFormat.BFP8, Format.BFP4: TileFormat.BFP4}


def run(job: Job) -> None:
    """Execute one descriptor of either opcode."""
    block: Block = job.block
    build, own_format = job.build, job.build.format
    pages = build.embedding_pages if job.family is embedding.FAMILY else build.kv_pages
    job.push(job.trace.name, pages=pages, span=block.group_tiles, count=block.groups)
    tile_format = _BLOCK_FLOATS.get(block.format, own_format)
    if tile_format != own_format != TileFormat.BF16:
        job.not_modelled("packing fp32 as block floats")
    job.spend(size_bytes=2 * block.groups * block.group_tiles * own_format.size_bytes)
    numbers = piece_numbers(destination_rows(block))
    shape = block.groups, block.group_tiles, PIECES_IN_TILE, own_format.size_bytes // PIECES_IN_TILE
    tiles = np.zeros(shape, np.uint8)
    tiles[:, :, numbers] = _read_tiled(job) if block.source_tiled else _read_table(job)
    packed = tiles.reshape(*shape[:2], -1)
    if tile_format != own_format:
        packed = block_floats(packed, tile_format)
    starts = addresses.destination_offset.many(block, build.tile_bytes, np.arange(block.groups))
    offsets = starts[:, None] + np.arange(block.group_tiles) * tile_format.size_bytes
    for bank, first in enumerate(range(0, block.groups, block.groups_in_bank)):
        port, own = _bank(job, bank), slice(first, first + block.groups_in_bank)
        if block.whole_tiles:
            port.write_pieces(offsets[own], packed[own], tile_format=tile_format)
        else:
            _write_rows(port, offsets[own], packed[own], numbers.reshape(-1), tile_format)


def destination_rows(block: Block) -> Offsets:
    """The rows of the destination tiles that are written."""
    return block.destination_row % TILE_ROWS + np.arange(block.rows)


def block_floats(tiles: Bytes, tile_format: TileFormat) -> Bytes:
    """bf16 tiles, packed in software by the host's rule and not by the hardware packer's."""
    words = decode_bf16(tiles.reshape(-1, tiles.shape[-1]))
    return encode_bfp(words, tile_format).reshape(*tiles.shape[:-1], -1)


def _bank(job: Job, number: int) -> Port:
    return job.operand(f"bank{number}" if number else "destination")


def _read_tiled(job: Job) -> Bytes:
    """Read the source rows out of tiles, as [groups, tiles, rows, halves, bytes]."""
    block, tile_format = job.block, job.build.format
    piece_bytes = tile_format.size_bytes // PIECES_IN_TILE
    groups = np.arange(block.groups) * block.source_group_stride
    tiles = np.add.outer(groups, np.arange(block.group_tiles) * tile_format.size_bytes)
    pieces = piece_numbers(block.source_row + np.arange(block.rows)) * piece_bytes
    offsets = np.add.outer(tiles, pieces)
    return job.operand("source").read_pieces(offsets, piece_bytes, tile_format=tile_format)


def _read_table(job: Job) -> Bytes:
    """Read the source rows from a row-major table, in the shape that `_read_tiled` gives."""
    block: Block = job.block
    rows = _gathered_rows(job) if block.gathers else block.source_row + np.arange(block.rows)
    offsets = addresses.source_offset.many(block, np.arange(block.groups)[:, None], rows)
    size_bytes = addresses.row_bytes(block, job.build.tile_bytes)
    data = job.operand("source").read_pieces(offsets, size_bytes)
    return data.reshape(block.groups, block.rows, block.group_tiles, 2, -1).swapaxes(1, 2)


def _gathered_rows(job: Job) -> Offsets:
    block: Block = job.block
    if job.build.index_address is None:
        raise InputError(f"{job.trace}: the build needs embedding_tiles and head_tiles to find ids")
    ids = job.local("ids", job.build.index_address).read_words(block.rows).astype(np.int64)
    largest = int(ids.max())
    if largest >= block.source_row_limit:
        cause = f"token id {largest} is outside the table's {block.source_row_limit} rows"
        job.refuse(cause, field="source_row_limit", rule="rows-are-in-table")
    last_group = block.source_address + (block.groups - 1) * block.source_group_stride
    if last_group + largest * block.source_row_stride > WORD_MAX:
        cause = f"the address of row {largest} passes 32 bits"
        job.refuse(cause, field="source_row_stride", rule="row-addresses-fit")
    return ids


def _write_rows(
    port: Port, offsets: Offsets, tiles: Bytes, numbers: Offsets, tile_format: TileFormat
) -> None:
    """Write some pieces of each tile. In a block float each also has its exponent byte."""
    exponents = PIECES_IN_TILE if tile_format in _BLOCK_FLOATS.values() else 0
    for start, end in ((0, exponents), (exponents, tile_format.size_bytes)):
        if piece_bytes := (end - start) // PIECES_IN_TILE:
            pieces = tiles[..., start:end].reshape(*offsets.shape, PIECES_IN_TILE, piece_bytes)
            places = offsets[..., None] + start + numbers * piece_bytes
            port.write_pieces(places, pieces[:, :, numbers], tile_format=tile_format)


KERNEL = Kernel(run, pulls=True, writer_only={rule.name for rule in rules.WRITER})

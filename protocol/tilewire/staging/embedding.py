"""Stage an embedding lookup: a row-major table in DRAM, and token ids in the core's L1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.families import embedding
from tilewire.formats.words import encode_bf16
from tilewire.staging import memory_program
from tilewire.staging.allocator import BANKS
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.image import Image
from tilewire.staging.operands import (
    FLOAT_FORMATS,
    matrix_shape,
    pointing,
    require_within,
    whole_tiles,
)
from tilewire.tiles import TILE_ROWS, TileFormat


class Table(NamedTuple):
    """An embedding table in an image, with the core that reads it."""

    buffer: Buffer
    rows: int
    width: int
    tile_format: TileFormat
    ids: Buffer
    """The token ids to look up, in that core's L1. A sampler can write its token here."""


def upload_table(
    image: Image,
    values: ArrayLike,
    tile_format: TileFormat | str = TileFormat.BF16,
    *,
    at: Endpoint = BANKS[0],
) -> Table:
    """Store [vocabulary, width] as rows of bf16 or fp32, and load a program for it."""
    values = np.ascontiguousarray(values, "<f4")
    if values.ndim != 2 or not values.size or tile_format not in FLOAT_FORMATS:
        got = f"{values.shape} in {tile_format}"
        raise InputError(f"embedding: a table is [vocabulary, width] in bf16 or fp32, got {got}")
    (rows, width), tile_format = values.shape, TileFormat(tile_format)
    tiles = whole_tiles("embedding", "the width", width)
    program = memory_program.program(tile_format, embedding_tiles=tiles)
    core, address = image.load(program), program.builds[embedding.FAMILY].index_address
    ids = image.allocate_bytes("ids", memory_program.INDEX_BYTES, at=core, address=address)
    data = encode_bf16(values.view("<u4")) if tile_format == TileFormat.BF16 else values
    return Table(image.upload_bytes("table", data, at=at), rows, width, tile_format, ids)


def stage(
    image: Image,
    table: Table,
    ids: ArrayLike | None,
    *,
    out: Buffer | None = None,
    first_row: int = 0,
    zero_fill: bool = True,
) -> Buffer:
    """Enqueue and await the lookup of any number of tokens, and return the output.

    Args:
        image: Where it all goes.
        table: From `upload_table`.
        ids: The tokens. None stands for the one that a sampler has left in `table.ids`.
        out: [rows, width] in the table's format. By default a new tensor beside the table.
        first_row: The row of `out` that gets the first token.
        zero_fill: Clear the other rows of each tile that is written, or else keep them.
    """
    tokens = None if ids is None else _checked_ids(table, ids)
    count = 1 if tokens is None else len(tokens)
    require_within("embedding", "first_row", first_row, 0)
    shape, home = (first_row + count, table.width), table.buffer.endpoint
    out = out or image.allocate("embedding", shape, table.tile_format, at=home, zero=True)
    rows, width = matrix_shape("embedding", out, [table.tile_format])
    if rows < shape[0] or width != table.width:
        raise InputError(f"embedding: {out.name} is {out.shape}, and must hold {shape}")
    for piece in memory_program.row_runs(count, first_row):
        if tokens is not None:
            image.write_bytes(table.ids, tokens[piece.start : piece.stop])
        block = embedding.block(
            whole_tiles=int(zero_fill),
            rows=len(piece),
            group_tiles=width // TILE_ROWS,
            **pointing("source", table.buffer),
            source_row_stride=table.buffer.size_bytes // table.rows,
            source_row_limit=table.rows,
            **pointing("destination", out),
            destination_group_stride=out.size_bytes,
            destination_row=first_row + piece.start,
        )
        image.enqueue(table.ids.endpoint, embedding.FAMILY, block)
        image.wait()  # there is one index array, so the next ids must wait for these
    return out


def _checked_ids(table: Table, ids: ArrayLike) -> NDArray[np.uint32]:
    ids = np.asarray(ids)
    if ids.ndim != 1 or not ids.size or ids.dtype.kind not in "iu":
        raise InputError(f"embedding: ids must be some integers, got {ids.dtype} {ids.shape}")
    if (outside := np.flatnonzero((ids < 0) | (ids >= table.rows))).size:
        at = outside[0]
        raise InputError(f"embedding: ids[{at}] is {ids[at]}, and the table has {table.rows} rows")
    return ids.astype("<u4")

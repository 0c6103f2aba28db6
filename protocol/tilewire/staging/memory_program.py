"""Foundry's `memory` program, which runs both the embedding lookup and the KV append."""

from collections.abc import Iterator

from tilewire.families import embedding, kv_append
from tilewire.staging.allocator import place_circular_buffers
from tilewire.staging.program import Program
from tilewire.tiles import TILE_ROWS, TileFormat

INDEX_BYTES = 4 * TILE_ROWS


def program(tile_format: TileFormat, *, embedding_tiles: int = 1, head_tiles: int = 1) -> Program:
    """The memory program for these widths."""
    tile_bytes = tile_format.size_bytes
    place_circular_buffers(
        {
            "stage": max(embedding_tiles, head_tiles) * tile_bytes,
            "index": INDEX_BYTES,
            "pack": 2 * TileFormat.BFP8.size_bytes,
            "embedding": 2 * embedding_tiles * tile_bytes,
            "kv": 2 * head_tiles * tile_bytes,
        }
    )
    build = embedding.Build(tile_format, embedding_tiles, head_tiles)
    return Program("memory", {embedding.FAMILY: build, kv_append.FAMILY: build})


def row_runs(rows: int, *firsts: int) -> Iterator[range]:
    """Split `range(rows)` into one run for each descriptor, which cannot cross a tile's edge.

    `firsts` are the rows at which the source and the destination start. For example, 10 rows from
    row 28 give `range(0, 4)` and `range(4, 10)`.
    """
    done = 0
    while done < rows:
        step = min(rows - done, *(TILE_ROWS - (first + done) % TILE_ROWS for first in firsts))
        yield range(done, done + step)
        done += step

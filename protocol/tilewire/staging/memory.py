"""What the embedding's and the KV append's stagers share: one program, and 32-row pieces."""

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


def pieces(rows: int, *firsts: int) -> Iterator[range]:
    """Split `range(rows)` so that no piece crosses a tile edge when offset by any of `firsts`."""
    done = 0
    while done < rows:
        step = min(rows - done, *(TILE_ROWS - (first + done) % TILE_ROWS for first in firsts))
        yield range(done, done + step)
        done += step

"""The counterparts that several headers share: parts of a tile, fetch depths and word copies."""

from typing import Any

from tilewire.families.streaming import run_depth
from tilewire.tiles import FACE_ROWS
from tilewire_headers.foundry.bindings.counterparts import item, takes

FACES = 4
FACE_ROW_WORDS = FACE_ROWS
"""The words in a face's row of fp32, the widest format."""
ONE_FACE_ROW = f"the run is at most {FACE_ROW_WORDS} words, a face's row of fp32"


def face_bytes(tile_bytes: int) -> int:
    """The size of one of a tile's four faces."""
    return tile_bytes // FACES


def face_row_bytes(tile_bytes: int) -> int:
    """The size of one of a face's sixteen rows."""
    return tile_bytes // (FACES * FACE_ROWS)


def face_row_offset(row: int, side: int, tile_bytes: int) -> int:
    """Where the left (0) or the right (1) half of a tile's row starts, in bytes.

    A proof through `tiles.element_index` is too slow for the solver. A test compares the two
    instead, for every row and side of a tile.
    """
    face = row // FACE_ROWS * 2 + side
    return face * face_bytes(tile_bytes) + row % FACE_ROWS * face_row_bytes(tile_bytes)


def is_not_empty(size_bytes: int) -> bool:
    """Whether a transfer may be issued."""
    return size_bytes > 0


def fetch_depth(tiles: int, depth: int) -> int:
    """The depth at which a run of tiles is fetched."""
    return run_depth(depth, tiles) if tiles else 1


@takes(
    lambda target, source, count: count <= FACE_ROW_WORDS,
    ONE_FACE_ROW,
    target=FACE_ROW_WORDS,
    source=FACE_ROW_WORDS,
)
def copy_words(target: list[Any], source: list[Any], count: int) -> None:
    """The first `count` words are copied, and the others stay."""
    for index in range(FACE_ROW_WORDS):
        target[index] = item([target[index], source[index]], index < count)

"""The functions of resident_gdngate_protocol.h."""

from tilewire.families import gdn_gate
from tilewire.families.gdn_gate.addresses import FLOAT_BYTES, block_bytes
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_headers.foundry.bindings.counterparts import bound

_SOFT_FLOATS = "it fills a block of no fixed size with the software floats of ft_det_math.h"


def _element(row: int, column: int) -> int:
    """An element's place in a tile, whose four faces each lie row by row."""
    face = 2 * (row >= FACE_ROWS) + (column >= FACE_ROWS)
    return (face * FACE_ROWS + row % FACE_ROWS) * FACE_ROWS + column % FACE_ROWS


def _live_rows(band_rows: int, chunk_rows: int, chunk: int) -> int:
    """A band is one chunk, or a full chunk and then the rest."""
    first = chunk_rows if 0 < chunk_rows < band_rows else band_rows
    return band_rows - first if chunk else first


def _flat_bytes(rows: int, heads: int, stride: int) -> int:
    """The last row ends after its decays and its betas."""
    return (rows - 1) * stride + 2 * FLOAT_BYTES * heads


BINDINGS = [
    bound(
        gdn_gate.FAMILY,
        "resident_gdngate_protocol.h",
        {
            "ftgg_face_index": _element,
            "ftgg_sub_live_rows": _live_rows,
            "ftgg_block_bytes": lambda heads: block_bytes(heads),
            "ftgg_flat_bytes": _flat_bytes,
            "ftgg_tiles": lambda heads: (heads + TILE_ROWS - 1) // TILE_ROWS,
            "ftgg_element": lambda row, head: (
                head // TILE_ROWS * TILE_ROWS**2 + _element(row, head % TILE_ROWS)
            ),
        },
        {"ftgg_build_block": _SOFT_FLOATS, "ftgg_build_flat": _SOFT_FLOATS},
    )
]

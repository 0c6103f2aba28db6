"""The functions of resident_gdngate_protocol.h."""

from typing import Any

from tilewire.families import gdn_gate
from tilewire.families.gdn_gate import addresses as at
from tilewire.tiles import FACE_ROWS, TILE_ROWS, element_index
from tilewire_headers.foundry.bindings.counterparts import bound, on_fields

_SOFT_FLOATS = "it fills a block of no fixed size with the software floats of ft_det_math.h"


def _element(row: int, column: int) -> Any:
    """The header takes any row or column past the first face to lie in the second."""
    return element_index(_within_tile(row), _within_tile(column))


def _within_tile(index: int) -> int:
    return index if index < TILE_ROWS else FACE_ROWS + index % FACE_ROWS


def _live_rows(band_rows: int, chunk_rows: int, chunk: int) -> int:
    """The rows of a band's first or second chunk. The first is full if there is a second."""
    first = chunk_rows if 0 < chunk_rows < band_rows else band_rows
    return band_rows - first if chunk else first


def _flat_bytes(rows: int, heads: int, stride: int) -> Any:
    fields = {"rows": rows, "v_heads": heads, "row_stride": stride}
    return on_fields(at.flat_bytes, gdn_gate.Flat, fields)


BINDINGS = [
    bound(
        gdn_gate.FAMILY,
        "resident_gdngate_protocol.h",
        {
            "ftgg_face_index": _element,
            "ftgg_sub_live_rows": _live_rows,
            "ftgg_block_bytes": at.block_bytes,
            "ftgg_flat_bytes": _flat_bytes,
            "ftgg_tiles": at.band_tiles,
            "ftgg_element": lambda row, head: (
                head // TILE_ROWS * TILE_ROWS**2 + _element(row, head % TILE_ROWS)
            ),
        },
        {"ftgg_build_block": _SOFT_FLOATS, "ftgg_build_flat": _SOFT_FLOATS},
    )
]

"""The functions of resident_attention_protocol.h."""

from enum import IntEnum
from functools import partial
from typing import Any

from tilewire.families import attention
from tilewire.families.attention import Block
from tilewire.families.attention import addresses as at
from tilewire.layout import Getter, no_wrap
from tilewire.tiles import TILE_ROWS
from tilewire_headers.check.contracts import Alias
from tilewire_headers.foundry.bindings import faces
from tilewire_headers.foundry.bindings.counterparts import (
    Struct,
    bound,
    byte,
    on_fields,
    read,
    rules_hold,
    takes,
)

_read = partial(read, attention.FAMILY, Block)
_FLAGS = ("chunk", "rows", "partial", "merge", "unknown_flags")
_COPIED_FIELDS = (
    "q_rows",
    "query_row",
    "dim_tiles",
    "kv_positions",
    "block_tiles",
    "capacity_tiles",
)
_SHAPE_MEMBERS = (
    *_COPIED_FIELDS,
    "flags",
    "positions",
    "live_tiles",
    "tail",
    "padded_tiles",
    "blocks",
)
_PREDICATE_RULES = (
    "queries-fit-a-tile query-row-is-in-tile has-tiles flags-are-known chunk-stands-alone "
    "merge-is-final merge-has-partials has-positions chunk-starts-at-row-0 chunk-starts-a-tile "
    "rows-have-positions rows-fit-a-tile rows-end-in-tile rows-share-last-tile"
)


class _MaskPage(IntEnum):
    """The pages of the constants' buffer that hold masks."""

    TAIL = 2
    DEAD = 3
    NONE = 4


def _flag(shape: Struct, name: str) -> Any:
    return _read(name, {0: shape["flags"] << 16})


def _round_up(value: int, step: int) -> int:
    return (value + step - 1) // step * step


@takes(words=16)
def _decode(words: list[int]) -> Struct:
    """The header's tile counts are the block's effective values, unless its sums wrap."""
    shape = {name: _read(name, words) for name in _COPIED_FIELDS}
    size, positions = shape["block_tiles"], shape["kv_positions"]
    live = _read("live_tiles", words) if no_wrap(positions + (TILE_ROWS - 1)) else 0
    # To prove this equal to the block's `padded_tiles` is too slow, so a test compares the two.
    padded = _round_up(live, 2 * size) if size else 0
    return shape | {
        "flags": byte(words[0], 2),
        "positions": _read("query_positions", words),
        "live_tiles": live,
        "tail": shape["kv_positions"] % TILE_ROWS,
        "padded_tiles": padded,
        "blocks": padded // size if size else 0,
    }


def _is_decoded(shape: Struct) -> Any:
    are_bytes = all(shape[name] <= 0xFF for name in ("q_rows", "query_row", "flags", "positions"))
    return are_bytes and (_flag(shape, "rows") or shape["positions"] == 1)


def _is_valid_when_split(shape: Struct) -> bool:
    fields = {name: shape[name] for name in _COPIED_FIELDS} | {
        "query_positions": shape["positions"]
    }
    fields |= {name: _flag(shape, name) for name in _FLAGS}
    if not rules_hold(attention.FAMILY, Block, _PREDICATE_RULES, fields):
        return False
    has_window = shape["live_tiles"] and shape["blocks"]
    return bool(
        fields["merge"] or (has_window and shape["padded_tiles"] <= shape["capacity_tiles"])
    )


def _is_valid(shape: Struct) -> bool:
    return not (_flag(shape, "partial") or _flag(shape, "merge")) and _is_valid_when_split(shape)


@takes(shape=("flags", "live_tiles", "tail"))
def _mask_page(shape: Struct, tile: int) -> int:
    """Only the last live tile is masked in part, and not if it is full and no query comes early."""
    if tile + 1 > shape["live_tiles"]:
        return _MaskPage.DEAD
    is_ragged = shape["tail"] or _flag(shape, "chunk") or _flag(shape, "rows")
    return _MaskPage.TAIL if tile + 1 == shape["live_tiles"] and is_ragged else _MaskPage.NONE


@takes(
    lambda shape: shape["tail"] < TILE_ROWS,
    "the tail is below 32, as decoded",
    shape=("flags", "q_rows", "tail"),
)
def _tail_mask_tile(shape: Struct) -> Any:
    fields = {
        "chunk": _flag(shape, "chunk"),
        "q_rows": shape["q_rows"],
        "kv_positions": shape["tail"],
    }
    return on_fields(at.tail_mask_tile, Block, fields)


_on_shape = takes(
    _is_decoded, "the fields of word 0 are as fta_decode gives them", shape=_SHAPE_MEMBERS
)
_on_flags = takes(shape=("flags",))

BINDINGS = [
    bound(
        attention.FAMILY,
        "resident_attention_protocol.h",
        {
            "fta_is_chunk": _on_flags(lambda shape: _flag(shape, "chunk")),
            "fta_is_partial": _on_flags(lambda shape: _flag(shape, "partial")),
            "fta_is_merge": _on_flags(lambda shape: _flag(shape, "merge")),
            "fta_byte": byte,
            "fta_coord_x": Getter("q_x", from_word=True),
            "fta_coord_y": Getter("q_y", from_word=True),
            "fta_round_up": _round_up,
            "fta_decode": _decode,
            "fta_shape_is_valid": _on_shape(_is_valid),
            "fta_split_shape_is_valid": _on_shape(_is_valid_when_split),
            "fta_mask_for_global_tile": _mask_page,
            "fta_tail_slot_source_tile": _tail_mask_tile,
            "fta_chunk_bytes": faces.face_row_bytes,
            "fta_face_bytes": faces.face_bytes,
            "fta_chunk_offset": faces.face_row_offset,
            "fta_length_is_issuable": faces.is_not_empty,
            "fta_copy_words": faces.copy_words,
            "fta_partial_tiles": lambda tiles: on_fields(
                at.partial_tiles, Block, {"dim_tiles": tiles}
            ),
        },
        aliases={
            "fta_shape_valid": Alias(
                "fta_shape_is_valid", {"ATTN_SPLITK": "fta_split_shape_is_valid"}
            ),
            "fta_mask_for_tile": Alias("fta_mask_for_global_tile"),
        },
    )
]

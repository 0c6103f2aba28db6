"""The functions of resident_memory_protocol.h."""

from typing import Any

from tilewire.expr.nodes import WORD_MAX
from tilewire.families import embedding
from tilewire.families.memory import addresses as at
from tilewire.families.memory.blocks import MAX_BANKS
from tilewire.families.queue import DRAM_ALIGNMENT
from tilewire.layout import no_wrap
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_headers.foundry.bindings import faces
from tilewire_headers.foundry.bindings.counterparts import (
    Struct,
    bound,
    item,
    on_fields,
    read,
    rules_hold,
    takes,
)
from tilewire_headers.foundry.bindings.faces import FACE_ROW_WORDS, FACES, ONE_FACE_ROW

_TABLE_RULES = "rows-are-in-table table-is-aligned"
_UNBOUNDED = "its loop runs once for each tile of a group, over memory of no fixed size"


def _row_is_readable(table: int, stride: int, rows: int, row: int, size_bytes: int) -> bool:
    """The family's rules for a block that reads one row of one table."""
    fields = {"source_address": table, "source_row_stride": stride, "source_row_limit": rows}
    fields |= {"source_row": row, "rows": 1, "groups": 1, "source_group_stride": 0}
    fields |= {"source_tiled": 0, "gather": 0}
    holds = rules_hold(embedding.FAMILY, embedding.Block, _TABLE_RULES, fields)
    # The rule row-addresses-fit in the header's form, with a division. A test compares them.
    has_address = not stride or (row <= WORD_MAX // stride and row * stride <= ~table)
    return holds and size_bytes > 0 and size_bytes % DRAM_ALIGNMENT == 0 and has_address


def _group_row_bytes(tiles: int, tile_bytes: int) -> Any:
    """The header drops what is left of `tile_bytes` after its 64 face rows. No format has any."""
    rounded = faces.face_row_bytes(tile_bytes) * (FACES * FACE_ROWS)
    return on_fields(at.row_bytes, embedding.Block, {"group_tiles": tiles}, rounded)


def _span_fits(group_bytes: int, start: int, size_bytes: int) -> bool:
    return size_bytes > 0 and no_wrap(start + size_bytes) and start + size_bytes <= group_bytes


@takes(x=1, y=1, slot=1)
def _bank_of(
    flags: int, xs: int, ys: int, group: int, x: list[int], y: list[int], slot: list[int]
) -> bool:
    """Groups fill the banks in turn, and each bank has one byte of each coordinate word."""
    in_bank = read(embedding.FAMILY, embedding.Block, "bank_groups", {0: flags})
    if not in_bank or group // in_bank >= MAX_BANKS:
        return False
    fields = {"banked": 1, "bank_groups": in_bank, "destination_row": 0, "format": 0}
    fields |= {"groups": 0, "group_tiles": 0, "destination_group_stride": 1}
    x[0] = on_fields(at.bank_coordinate, embedding.Block, fields, xs, group // in_bank)
    y[0] = on_fields(at.bank_coordinate, embedding.Block, fields, ys, group // in_bank)
    # With a stride of 1, a group's offset in its bank is its slot there.
    slot[0] = on_fields(at.destination_offset, embedding.Block, fields, 0, group)
    return True


@takes(lambda target, count: count <= FACE_ROW_WORDS, ONE_FACE_ROW, target=FACE_ROW_WORDS)
def _zero_words(target: list[Any], count: int) -> None:
    for index in range(FACE_ROW_WORDS):
        target[index] = item([target[index], 0], index < count)


@takes(
    lambda first_row, rows, tile_bytes, runs: tile_bytes in (2048, 4096),
    "a tile is bf16 or fp32",
    runs={FACES: ("offset", "bytes")},
)
def _runs(first_row: int, rows: int, tile_bytes: int, runs: Struct) -> int:
    """One run of bytes for each face that the rows reach."""
    end, count = first_row + rows, 0
    if rows == 0 or end > TILE_ROWS:
        return 0
    for face in range(FACES):
        top = face // 2 * FACE_ROWS
        start, stop = max(first_row, top), min(end, top + FACE_ROWS)
        if start < stop:
            runs[f"[{count}].offset"] = faces.face_row_offset(start, face % 2, tile_bytes)
            runs[f"[{count}].bytes"] = (stop - start) * faces.face_row_bytes(tile_bytes)
            count += 1
    return count


BINDINGS = [
    bound(
        embedding.FAMILY,
        "resident_memory_protocol.h",
        {
            "ftm_length_is_issuable": faces.is_not_empty,
            "ftm_row_major_source_is_readable": _row_is_readable,
            "ftm_destination_span_fits": _span_fits,
            "ftm_banked_destination": _bank_of,
            "ftm_chunk_bytes": faces.face_row_bytes,
            "ftm_face_bytes": faces.face_bytes,
            "ftm_chunk_offset": faces.face_row_offset,
            "ftm_group_row_bytes": _group_row_bytes,
            "ftm_copy_words": faces.copy_words,
            "ftm_zero_words": _zero_words,
            "ftm_destination_runs": _runs,
        },
        {"ftm_place_row_from_row_major": _UNBOUNDED, "ftm_place_row_from_tiles": _UNBOUNDED},
    )
]

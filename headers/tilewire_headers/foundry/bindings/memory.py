"""The functions of resident_memory_protocol.h."""

from typing import Any

from tilewire.expr.nodes import WORD_MAX
from tilewire.families import embedding
from tilewire.families.memory.blocks import MAX_BANKS
from tilewire.families.queue import DRAM_ALIGNMENT
from tilewire.layout import no_wrap
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_headers.foundry.bindings import faces
from tilewire_headers.foundry.bindings.counterparts import Struct, bound, byte, item, read, takes
from tilewire_headers.foundry.bindings.faces import FACE_ROW_WORDS, FACES, ONE_FACE_ROW

_UNBOUNDED = "its loop runs once for each tile of a group, over memory of no fixed size"


def _row_is_readable(table: int, stride: int, rows: int, row: int, size_bytes: int) -> bool:
    is_aligned = (table | stride | size_bytes) % DRAM_ALIGNMENT == 0
    has_address = not stride or (row <= WORD_MAX // stride and row * stride <= ~table)
    return row < rows and size_bytes > 0 and is_aligned and has_address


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
    x[0], y[0], slot[0] = byte(xs, group // in_bank), byte(ys, group // in_bank), group % in_bank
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
            "ftm_group_row_bytes": lambda tiles, size: 2 * tiles * faces.face_row_bytes(size),
            "ftm_copy_words": faces.copy_words,
            "ftm_zero_words": _zero_words,
            "ftm_destination_runs": _runs,
        },
        {"ftm_place_row_from_row_major": _UNBOUNDED, "ftm_place_row_from_tiles": _UNBOUNDED},
    )
]

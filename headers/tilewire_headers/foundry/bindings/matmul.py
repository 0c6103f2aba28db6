"""The functions of the headers of matmul's fused, cooperative and expert modes."""

from functools import partial
from typing import Any

from tilewire.families import matmul
from tilewire.families.matmul.experts import ListRun, route_word
from tilewire.families.queue import COORDINATE_LIMIT, pack_xy
from tilewire.layout import int32
from tilewire_headers.foundry.bindings.counterparts import (
    bound,
    byte,
    high_half,
    low_half,
    read,
    word_with,
)

_read = partial(read, matmul.FAMILY, matmul.Block)
_FLAGS_WORD = 13
_MOST_RECEIVERS = 4


def _block_count(columns: int, width: int) -> int:
    return (columns + width - 1) // width if width else 0


def _block_columns(block: int, columns: int, width: int) -> int:
    """The columns in one block of `width`. Only the last block may be narrower."""
    return min(columns - block * width, width)


def _rectangle(left: int, top: int, right: int, bottom: int, receivers: int) -> int:
    """Four coordinates of six bits and then a count, or 0 if they name no legal multicast."""
    is_legal = left <= right < COORDINATE_LIMIT and top <= bottom < COORDINATE_LIMIT
    if not (is_legal and 1 <= receivers <= _MOST_RECEIVERS):
        return 0
    return left | top << 6 | right << 12 | bottom << 18 | receivers << 24


def _coordinate(position: int) -> Any:
    return lambda word: word // COORDINATE_LIMIT**position % COORDINATE_LIMIT


def _rank(flags: int) -> int:
    """The routing slot's entry, or -1 for a block that is not indirect."""
    return int32(
        _read("moe_rank", {_FLAGS_WORD: flags})
        if _read("moe_indirect", {_FLAGS_WORD: flags})
        else 0xFFFFFFFF
    )


def _list_word(entry: int, column: int, expert_columns: int) -> int:
    return ListRun(byte(entry, 0), byte(column, 0), byte(expert_columns, 0)).a1


def _flags_for_rank(rank: int) -> Any:
    return word_with(matmul.FAMILY, matmul.Block, _FLAGS_WORD, moe_rank=rank, moe_indirect=1)


BINDINGS = [
    # A fused SwiGLU takes two passes for each block of columns: the gate's, then the up matrix's.
    bound(
        matmul.FAMILY,
        "resident_matmul_swiglu_protocol.h",
        {
            "ftsw_up_xy": pack_xy,
            "ftsw_up_x": low_half,
            "ftsw_up_y": high_half,
            "ftsw_panel_pages": lambda width: 2 * width,
            "ftsw_passes": lambda columns, width: 2 * _block_count(columns, width),
            "ftsw_pass_panel": lambda number: number % 2,
            "ftsw_pass_column": lambda number, width: number // 2 * width,
            "ftsw_pass_columns": lambda number, columns, width: _block_columns(
                number // 2, columns, width
            ),
            "ftsw_panel_pass_pages": lambda width: width,
            "ftsw_panel_gate_index": lambda column: column,
            "ftsw_panel_up_index": lambda column, width: width + column,
        },
    ),
    bound(
        matmul.FAMILY,
        "resident_matmul_resadd_protocol.h",
        {
            "ftra_residual_xy": pack_xy,
            "ftra_residual_x": low_half,
            "ftra_residual_y": high_half,
            "ftra_blocks": _block_count,
            "ftra_block_columns": _block_columns,
            "ftra_panel_block_pages": lambda width: 2 * width,
            "ftra_residual_block_pages": lambda width: width,
            "ftra_residual_cb_pages": lambda width: 2 * width,
            "ftra_residual_offset": lambda column, size_bytes: column * size_bytes,
        },
    ),
    bound(
        matmul.FAMILY,
        "resident_matmul_multicast_protocol.h",
        {
            "ftcoop_pack_rectangle": _rectangle,
            "ftcoop_rectangle_x_low": _coordinate(0),
            "ftcoop_rectangle_y_low": _coordinate(1),
            "ftcoop_rectangle_x_high": _coordinate(2),
            "ftcoop_rectangle_y_high": _coordinate(3),
            "ftcoop_rectangle_destinations": lambda word: byte(word, 3),
            "ftcoop_next_counter": lambda counter: max(counter + 1, 1),
        },
    ),
    bound(
        matmul.FAMILY,
        "resident_matmul_moe_protocol.h",
        {
            "ftmoe_route_a4": route_word,
            "ftmoe_list_a1": _list_word,
            "ftmoe_rank": _rank,
            "ftmoe_flags": _flags_for_rank,
        },
    ),
]

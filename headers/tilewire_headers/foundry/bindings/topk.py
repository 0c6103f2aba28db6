"""The functions of resident_topk_protocol.h."""

from typing import Any

from tilewire.families import topk
from tilewire.families.selection.records import MAX_SELECT, next_rng_state, rank_keys
from tilewire.layout import Configuration
from tilewire_headers.foundry.bindings.counterparts import (
    Struct,
    bound,
    item,
    low_half,
    read,
    takes,
)

_SIGN, _PATTERNS = 1 << 15, 1 << 16
_LIMITS = ("count", "capacity", "accept_low", "accept_span")
_KEPT = [f"entries[{index}].bf16_bits" for index in range(MAX_SELECT)]
_FLOATS = "it computes with floats"
# Kernels include the queue's header first, which defines these two.
_FROM_QUEUE_HEADER = {"FTQ_L1_PTR": "", "FTQ_STATIC_ASSERT": "_Static_assert"}


def _better_than(worst: int) -> tuple[int, int]:
    """The first and the count of the bf16 patterns that outrank `worst`. They are one range."""
    return (0, worst) if worst >= _SIGN else (worst + 1, _SIGN - 1 - worst)


@takes(first=1, count=1)
def _accept_range(worst: int, has_room: int, first: list[int], count: list[int]) -> None:
    first[0], count[0] = (0, _PATTERNS) if has_room else _better_than(worst)


@takes(selection=_LIMITS)
def _start(selection: Struct, wanted: int) -> None:
    selection.update(count=0, capacity=min(wanted, MAX_SELECT), accept_low=0, accept_span=_PATTERNS)


@takes(
    lambda selection: 1 <= selection["capacity"] <= MAX_SELECT,
    f"the capacity is 1 to {MAX_SELECT}; with 0, it reads before its array",
    selection=(*_LIMITS, *_KEPT),
)
def _refresh(selection: Struct) -> None:
    worst = item([selection[member] for member in _KEPT], selection["capacity"] - 1)
    has_room = selection["count"] < selection["capacity"]
    first, count = (0, _PATTERNS) if has_room else _better_than(worst)
    selection.update(accept_low=first, accept_span=count)


@takes(selection=("accept_low", "accept_span"))
def _admits(selection: Struct, bits: int) -> bool:
    return bool(selection["accept_span"] > bits - selection["accept_low"])


@takes(words=16)
def _uses_helpers(words: list[int]) -> Any:
    return read(topk.FAMILY, topk.Block, "uses_helper", words)


@takes(state=1)
def _next_random(state: list[int]) -> int:
    state[0] = next_rng_state(state[0])
    return state[0]


BINDINGS = [
    bound(
        topk.FAMILY,
        "resident_topk_protocol.h",
        {
            "ftk_key_from_bf16": lambda bits: rank_keys(low_half(bits)),
            "ftk_fp32_bits_from_bf16": lambda bits: bits << 16,
            "ftk_accept_range": _accept_range,
            "ftk_select_init": _start,
            "ftk_select_refresh_range": _refresh,
            "ftk_select_admits": _admits,
            "ftk_stamp": lambda cursor, block: cursor << 16 | low_half(block),
            "ftk_helpers_wanted": _uses_helpers,
            "ftk_rng_next": _next_random,
        },
        {
            "ftk_select_offer": "it sorts an array of 64 structs, which is too much for the solver",
            "ftk_offer_face_row": "it sorts sixteen values into an array, by ftk_select_offer",
            "ftk_offer_tile_row": "it reads the core's memory at an address that it is given",
            "ftk_tail_bin": "it bisects an array, which is too slow for the solver",
            "ftk_rng_next_unit_float": _FLOATS,
            "ftk_exp_nonpositive": _FLOATS,
        },
        configurations=[Configuration(defines=_FROM_QUEUE_HEADER)],
    )
]

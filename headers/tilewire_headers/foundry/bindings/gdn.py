"""The functions of resident_gdn_protocol.h."""

from functools import partial
from typing import Any

from tilewire.families import gdn
from tilewire.families.gdn import Conv, Delta, Phase
from tilewire.families.gdn import addresses as at
from tilewire.families.gdnc import addresses as shared
from tilewire.families.gdnc.addresses import Stream
from tilewire.families.gdnc.rules import depth_agrees
from tilewire.families.queue import DRAM_ALIGNMENT
from tilewire.layout import Getter, formula
from tilewire.layout.header import Counterpart
from tilewire.tiles import FACE_ROWS, HALF_TF32_STEP, TILE_ROWS, widen_bf16
from tilewire_headers.foundry.bindings.counterparts import (
    PythonFunction,
    Struct,
    bound,
    byte,
    high_half,
    low_half,
    on_fields,
    read,
    rules_hold,
    takes,
)

_conv, _delta = partial(read, gdn.FAMILY, Conv), partial(read, gdn.FAMILY, Delta)
_FLAGS_WORD = 14
_SIZES = ("state_tiles", "v_heads", "k_heads", "conv_tile_cols")
_FIELDS = {
    **{name: name for name in ("phase", *_SIZES, "conv_taps", "tile_bytes", "tile_count")},
    "declared_conv_depth": "conv_depth",
    "row_first": "row",
    "row_count": "passes",
}
"""For each member of the header's struct that does not depend on the phase, CONV's value."""
_SLICES = {
    "head_first": "first_owned_head",
    "head_count": "owned_heads",
    "col_first": "first_col",
    "col_count": "owned_cols",
}
_RULES_OF_BOTH_PHASES = (
    "state-tiles-in-range has-heads key-heads-divide row-count-in-range rows-within-tile"
)
_BATCH_RULES = "rows-need-strip batch-is-one-pass batch-is-fp32 batch-within-upper-faces"
_DECODED = "the struct is one that ftg_decode can give"
_MOST_PAGES_AT_ONE_BARRIER = 20


@takes(words=16)
def _decode(words: list[int]) -> Struct:
    shape = {member: _conv(name, words) for member, name in _FIELDS.items()}
    shape |= {"head_first": 0, "head_count": shape["v_heads"]}
    shape |= {"col_first": 0, "col_count": shape["conv_tile_cols"]}
    if shape["phase"] == Phase.CONV:
        return shape | {
            member: _conv(_SLICES[member], words) for member in ("col_first", "col_count")
        }
    return shape | {
        member: _delta(_SLICES[member], words) for member in ("head_first", "head_count")
    }


def _has_decoded_rows(shape: Struct) -> Any:
    return (shape["row_first"] < TILE_ROWS) & (shape["row_count"] - 1 < TILE_ROWS - 1)


def _is_decoded(shape: Struct) -> Any:
    small = ("phase", "state_tiles", "v_heads", "k_heads", "conv_taps", "head_first", "head_count")
    fits = all(shape[member] <= 0xFF for member in small)
    fits = fits and all(shape[m] <= 0xFFFF for m in ("conv_tile_cols", "col_first", "col_count"))
    if shape["phase"] == Phase.CONV:
        owns_all = shape["head_first"] == 0 and shape["head_count"] == shape["v_heads"]
        fits = fits and owns_all and (shape["col_count"] or not shape["conv_tile_cols"])
    return fits and _has_decoded_rows(shape) and (shape["head_count"] or not shape["v_heads"])


@takes(_is_decoded, _DECODED, shape=(*_FIELDS, *_SLICES))
def _is_supported(shape: Struct) -> bool:
    fields = {name: shape[member] for member, name in (_FIELDS | _SLICES).items()}
    fields["row_count"] = shape["row_count"]
    # The kernels go on to ask more of tile_count, as the rule tile-count-covers-state does.
    if shape["tile_count"] == 0:
        return False
    if shape["phase"] == Phase.CONV:
        names = f"{_RULES_OF_BOTH_PHASES} has-columns slice-within-columns taps-in-range"
        return bool(rules_hold(gdn.FAMILY, Conv, names, fields))
    holds = rules_hold(gdn.FAMILY, Delta, f"{_RULES_OF_BOTH_PHASES} slice-within-heads", fields)
    return bool(shape["phase"] == Phase.DELTA and holds)


@takes(
    lambda shape, flags: _has_decoded_rows(shape),
    _DECODED,
    shape=("phase", "row_first", "row_count"),
)
def _batch_is_supported(shape: Struct, flags: int) -> bool:
    fields = {
        name: _conv(name, {_FLAGS_WORD: flags})
        for name in ("batch_rows", "conv_strip", "bf16_input")
    }
    fields |= {"row": shape["row_first"], "passes": shape["row_count"]}
    if fields["batch_rows"] == 0:
        return True
    return bool(shape["phase"] == Phase.CONV and rules_hold(gdn.FAMILY, Conv, _BATCH_RULES, fields))


def _address(function: PythonFunction) -> Counterpart:
    return takes(shape=_SIZES)(function)


def _stream_tiles(shape: Struct, stream: int) -> Any:
    return shape["state_tiles"] * shape["v_heads" if stream == Stream.V else "k_heads"]


@formula
def _widened(bits: int) -> Any:
    return widen_bf16(bits)


@takes(row=FACE_ROWS)
def _widen_row(row: list[Any], is_upper: int) -> None:
    """Sixteen bf16 values in one half of a row become the whole row, as fp32."""
    pairs = row[FACE_ROWS // 2 :] if is_upper else row[: FACE_ROWS // 2]
    row[:] = [_widened(half(pair)) for pair in pairs for half in (low_half, high_half)]


def _pages_at_one_barrier(tiles: int, rung: int) -> int:
    """The pages between two write barriers. By `rung`: one, a state row and its y, or a head."""
    if not (tiles and rung):
        return 1
    return min((tiles + 1) * tiles if rung > 1 else tiles + 1, _MOST_PAGES_AT_ONE_BARRIER)


BINDINGS = [
    bound(
        gdn.FAMILY,
        "resident_gdn_protocol.h",
        {
            "ftg_gate_stride": at.gate_stride,
            "ftg_conv_depth_agrees": depth_agrees,
            "ftg_byte": byte,
            "ftg_xy_x": Getter("activation_x", from_word=True),
            "ftg_xy_y": Getter("activation_y", from_word=True),
            "ftg_decode": _decode,
            "ftg_shape_is_supported": _is_supported,
            "ftg_delta_stream_tiles": _address(_stream_tiles),
            "ftg_delta_stream_base": _address(
                lambda shape, stream: on_fields(shared.stream_base_tile, Delta, shape, stream)
            ),
            "ftg_delta_head_tile": _address(
                lambda shape, stream, head: on_fields(at.head_tile, Delta, shape, stream, head)
            ),
            "ftg_delta_input_tiles": _address(
                lambda shape: on_fields(at.input_tiles, Delta, shape)
            ),
            "ftg_conv_plane_tile": _address(
                lambda shape, tap, column: on_fields(at.plane_tile, Conv, shape, tap, column)
            ),
            "ftg_state_tile": _address(
                lambda shape, head, down, across: on_fields(
                    at.state_tile, Delta, shape, head, down, across
                )
            ),
            "ftg_y_tile": _address(
                lambda shape, head, tile: on_fields(at.y_tile, Delta, shape, head, tile)
            ),
            "ftg_k_head_for": lambda head, count: on_fields(
                at.key_head, Delta, {"k_heads": count}, head
            ),
            "ftg_state_tiles_per_head": _address(
                lambda shape: on_fields(at.state_tile, Delta, shape, 1, 0, 0)
            ),
            "ftg_writer_block": _pages_at_one_barrier,
            "ftg_widen_bf16": _widened,
            "ftg_bf16_half_lane": lambda address: (
                address % DRAM_ALIGNMENT // (2 * FACE_ROWS) * (2 * FACE_ROWS)
            ),
            "ftg_widen_face_row_at": _widen_row,
            "ftg_conv_batch_rows": lambda flags: _conv("batch_rows", {_FLAGS_WORD: flags}),
            "ftg_conv_batch_is_supported": _batch_is_supported,
            "ftg_state_round_stored_bits": lambda bits: bits + HALF_TF32_STEP,
        },
        {"ftg_dst_batch": "it divides by a variable in a loop, which is too slow for the solver"},
    )
]

"""Where each gdn operand lies.

The strips, the window and the state are gdnc's, byte for byte, and so are their formulas. That is
what lets a prompt be prefilled by one family and continued by the other.
"""

import math
import struct
from typing import Any

from tilewire.families.gdn.blocks import Conv, Delta
from tilewire.families.gdnc import addresses as shared
from tilewire.families.gdnc.blocks import TILE_BYTES
from tilewire.families.queue import DRAM_ALIGNMENT
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Span, formula, operand
from tilewire.layout.formulas import Formula
from tilewire.tiles import TILE_ROWS

# A formula takes any block class that has the fields it reads.
plane_tile: Formula[..., Any] = shared.plane_tile
window_tiles: Formula[..., Any] = shared.window_tiles
key_head: Formula[..., Any] = shared.key_head
input_tiles: Formula[..., Any] = shared.input_tiles
y_tile: Formula[..., Any] = shared.y_tile
y_tiles: Formula[..., Any] = shared.y_tiles
state_tile: Formula[..., Any] = shared.state_tile
all_state_tiles: Formula[..., Any] = shared.all_state_tiles


def scale_bits(state_tiles: int) -> int:
    """The fp32 bits of 1/sqrt(S), with the root and the division each rounded. 0 for no width."""
    if state_tiles == 0:
        return 0
    (root,) = struct.unpack("<f", struct.pack("<f", math.sqrt(TILE_ROWS * state_tiles)))
    return int.from_bytes(struct.pack("<f", 1 / root), "little")


@formula
def head_tile(b: Delta, stream: int, v_head: int) -> int:
    """The first tile of one head of q, k or v. Unlike gdnc's, it does not apply `key_head`."""
    base_tile: Formula[..., int] = shared.stream_base_tile
    return base_tile(b, stream) + v_head * b.state_tiles


@formula
def weight_tiles(b: Conv) -> int:
    """The size of the weight planes. Only row 0 of each tile holds weights."""
    return b.conv_taps * b.conv_tile_cols


@formula
def gate_stride(v_heads: int) -> int:
    """The bytes of one row's gates: every decay, every beta, and padding to a DRAM transfer."""
    return (8 * v_heads + DRAM_ALIGNMENT - 1) // DRAM_ALIGNMENT * DRAM_ALIGNMENT


@formula
def gate_bytes(b: Delta) -> int:
    """The size of the gates of all rows. The first are those of `row`."""
    return b.rows * gate_stride(b.v_heads)


@formula
def state_bytes(b: Conv | Delta) -> int:
    """The size of the window or the state, and so of each place that it is written to."""
    tiles: int = window_tiles(b) if isinstance(b, Conv) else all_state_tiles(b)
    return tiles * TILE_BYTES


@formula
def out_tiles(b: Conv | Delta) -> int:
    """What the host writes to `tile_count`. In CONV it takes no notice of the slice."""
    if isinstance(b, Conv):
        return weight_tiles(b) * b.passes
    return b.owned_heads * b.state_tiles * (b.state_tiles + 1) * b.passes


@operand("input", "read")
def _input(b: Conv | Delta) -> Span:
    if isinstance(b, Conv) and b.bf16_input:
        return Span(b.bf16_x, b.bf16_y, b.input_address, b.conv_tile_cols * BF16_BYTES)
    tiles = b.conv_tile_cols if isinstance(b, Conv) else input_tiles(b)
    return Span(b.activation_x, b.activation_y, b.input_address, tiles * TILE_BYTES)


@operand("output", "write")
def _output(b: Conv | Delta) -> Span:
    tiles = b.conv_tile_cols if isinstance(b, Conv) else y_tiles(b)
    return Span(b.activation_x, b.activation_y, b.output_address, tiles * TILE_BYTES)


@operand("weights", "read")
def _weights(b: Conv) -> Span:
    return Span(b.constant_x, b.constant_y, b.weight_address, weight_tiles(b) * TILE_BYTES)


@operand("gates", "read")
def _gates(b: Delta) -> Span:
    size_bytes = shared.LOOKUP_BYTES if b.table else gate_bytes(b)
    return Span(b.constant_x, b.constant_y, b.gate_address, size_bytes)


@operand("state", "update")
def _state(b: Conv | Delta) -> Span:
    return Span(b.state_x, b.state_y, b.state_address, state_bytes(b))


@operand("state-out", "write")
def _state_out(b: Conv | Delta) -> Span:
    used = b.state_out == 1 and not b.has_extension
    return Span(b.state_x, b.state_y, b.state_out_address, state_bytes(b), used)


OPERANDS = (_input, _output, _weights, _gates, _state, _state_out)

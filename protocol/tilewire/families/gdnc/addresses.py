"""Where each gdnc operand's tiles lie, as indices from the start of its buffer.

`check` proves each formula here equal to the header's function of the same purpose.
"""

from enum import IntEnum

from tilewire.families.gdnc.blocks import TILE_BYTES, Conv, Delta
from tilewire.layout import Span, formula, operand
from tilewire.tiles import FACE_ROWS, TILE_ROWS


class Stream(IntEnum):
    """The parts of DELTA's input strip, in order."""

    Q = 0
    K = 1
    V = 2


class ConstantTile(IntEnum):
    """The tiles at the head of DELTA's constants. One decay tile for each head follows."""

    IDENTITY = 0
    TWO_I = 1
    STRICT = 2
    SCALE = 3


class GateRun(IntEnum):
    """The runs of 32 floats that each head has in the full gate block."""

    P = 0
    PS = 1
    B = 2
    F = 3
    G = 4


GATE_STRIDE_FLOATS = len(GateRun) * TILE_ROWS
COMPACT_HEADER_FLOATS = 16
COMPACT_HEAD_FLOATS = 2 * TILE_ROWS
LOOKUP_BYTES = 48 * 4
"""The size of the block that TABLE reads in place of gates."""
WINDOW_ROW = 0
"""The row of a window plane's tiles that holds its values."""


@formula
def band_tiles(b: Conv) -> int:
    """Each tap has one band tile that selects from the chunk and one from the window."""
    return 2 * b.conv_taps


@formula
def band_base_tile(b: Conv) -> int:
    """The first band tile. They follow the weight planes."""
    return b.conv_taps * b.conv_tile_cols


@formula
def plane_tile(b: Conv, plane: int, column: int) -> int:
    """A tile of a weight plane or of a window plane."""
    return plane * b.conv_tile_cols + column


@formula
def conv_constant_tiles(b: Conv) -> int:
    """The size of the weights with their band tiles."""
    return band_base_tile(b) + band_tiles(b)


@formula
def window_tiles(b: Conv) -> int:
    """The size of the window: one plane fewer than there are taps."""
    return (max(b.conv_taps, 1) - 1) * b.conv_tile_cols


@formula
def roll_source_row(b: Conv, plane: int) -> int:
    """The row of the chunk that becomes a window plane. Plane 0 is the oldest."""
    return b.chunk_rows - (b.conv_taps - 1) + plane


@formula
def stream_base_tile(b: Delta, stream: int) -> int:
    """The first tile of q, k or v. There is one q and one k for each key head."""
    return stream * (b.k_heads * b.state_tiles)


@formula
def key_head(b: Delta, v_head: int) -> int:
    """The key head that a value head reads. Heads interleave; they do not come in blocks."""
    return v_head % b.k_heads


@formula
def head_tile(b: Delta, stream: int, v_head: int) -> int:
    """The first tile of the q, k or v that a value head reads."""
    head = v_head if stream == Stream.V else key_head(b, v_head)
    return stream_base_tile(b, stream) + head * b.state_tiles


@formula
def input_tiles(b: Delta) -> int:
    """The size of the q, k and v strip."""
    return (2 * b.k_heads + b.v_heads) * b.state_tiles


@formula
def y_tiles(b: Delta) -> int:
    """The size of the output strip."""
    return b.v_heads * b.state_tiles


@formula
def y_tile(b: Delta, head: int, tile: int) -> int:
    """One of a head's output tiles."""
    return head * b.state_tiles + tile


@formula
def y_write_offset(b: Delta) -> int:
    """The byte of an output tile at which the write starts. It runs to the tile's end."""
    return b.first_row // FACE_ROWS * (b.tile_bytes // 2)


@formula
def state_tile(b: Delta, head: int, tile_row: int, tile_col: int) -> int:
    """A tile of a head's state. Rows are indexed by value and columns by key."""
    return head * b.state_tiles * b.state_tiles + tile_row * b.state_tiles + tile_col


@formula
def all_state_tiles(b: Delta) -> int:
    """The size of the state of all heads."""
    return y_tiles(b) * b.state_tiles


@formula
def decay_tile(head: int) -> int:
    """A head's tile of decay ratios, among the constants."""
    return len(ConstantTile) + head


@formula
def delta_constant_tiles(b: Delta) -> int:
    """The size of the constant tiles with the decay tiles."""
    return decay_tile(b.v_heads)


@formula
def gate_offset(head: int, run: int) -> int:
    """Where a run starts in the full gate block, in floats."""
    return head * GATE_STRIDE_FLOATS + run * TILE_ROWS


@formula
def compact_gate_offset(head: int) -> int:
    """Where a head's decays start in the COMPACT gate block, in floats. Its betas follow."""
    return COMPACT_HEADER_FLOATS + head * COMPACT_HEAD_FLOATS


@formula
def out_tiles(b: Conv | Delta) -> int:
    """What `tile_count` must be: each column's result and raw input, or each head's y and state."""
    if isinstance(b, Conv):
        return 2 * b.owned_cols
    return b.owned_heads * b.state_tiles * (b.state_tiles + 1)


@operand("input", "read")
def _input(b: Conv | Delta) -> Span:
    tiles = b.conv_tile_cols if isinstance(b, Conv) else input_tiles(b)
    return Span(b.activation_x, b.activation_y, b.input_address, tiles * TILE_BYTES)


@operand("output", "write")
def _output(b: Conv | Delta) -> Span:
    tiles = b.conv_tile_cols if isinstance(b, Conv) else y_tiles(b)
    return Span(b.activation_x, b.activation_y, b.output_address, tiles * TILE_BYTES)


@operand("state", "update")
def _state(b: Conv | Delta) -> Span:
    tiles = window_tiles(b) if isinstance(b, Conv) else all_state_tiles(b)
    return Span(b.state_x, b.state_y, b.state_address, tiles * TILE_BYTES)


@formula
def _constant_tiles_read(b: Delta) -> int:
    return delta_constant_tiles(b) if b.reads_decay_tiles else len(ConstantTile)


@operand("constants", "read")
def _constants(b: Conv | Delta) -> Span:
    tiles = conv_constant_tiles(b) if isinstance(b, Conv) else _constant_tiles_read(b)
    return Span(b.constant_x, b.constant_y, b.constant_address, tiles * TILE_BYTES)


@formula
def gate_bytes(b: Delta) -> int:
    """The size of the gate block."""
    return 4 * (compact_gate_offset(b.v_heads) if b.compact else gate_offset(b.v_heads, 0))


@operand("gates", "read")
def _gates(b: Delta) -> Span:
    return Span(b.constant_x, b.constant_y, b.gate_address, gate_bytes(b))


TILED_OPERANDS = (_input, _output, _constants, _state)
OPERANDS = (*TILED_OPERANDS, _gates)

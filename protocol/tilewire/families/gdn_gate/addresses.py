"""Where the operands of a gate block lie."""

from tilewire.families.gdn_gate.blocks import Compact, Flat
from tilewire.families.gdnc.addresses import compact_gate_offset
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Span, formula, operand
from tilewire.layout.operands import Operand
from tilewire.tiles import TILE_ROWS

FLOAT_BYTES = 4


def band_tiles(v_heads: int) -> int:
    """The tiles in one band of a projection, which has a column for each head."""
    return (v_heads + TILE_ROWS - 1) // TILE_ROWS


@formula
def band_bytes(v_heads: int) -> int:
    """The size of one band of a projection, which has a column for each head."""
    return band_tiles(v_heads) * BF16_BYTES


@formula
def block_bytes(v_heads: int) -> int:
    """The size of one COMPACT block."""
    return FLOAT_BYTES * compact_gate_offset(v_heads)


@formula
def flat_bytes(b: Flat) -> int:
    """From the start of the first row to the end of the last one's betas."""
    return (b.rows - 1) * b.row_stride + 2 * FLOAT_BYTES * b.v_heads


@formula
def bands(b: Compact | Flat) -> int:
    """The bands that hold the block's positions."""
    return (b.rows + TILE_ROWS - 1) // TILE_ROWS


def _projection_bytes(b: Compact | Flat) -> int:
    if isinstance(b, Flat):
        return band_bytes(b.v_heads)
    return (b.band_count - 1) * b.band_stride + band_bytes(b.v_heads)


@operand("alpha", "read")
def _alpha(b: Compact | Flat) -> Span:
    return Span(b.alpha_x, b.alpha_y, b.alpha_address, _projection_bytes(b))


@operand("beta", "read")
def _beta(b: Compact | Flat) -> Span:
    return Span(b.beta_x, b.beta_y, b.beta_address, _projection_bytes(b))


@operand("output", "write")
def _output(b: Compact | Flat) -> Span:
    if isinstance(b, Flat):
        size_bytes = flat_bytes(b)
    else:
        size_bytes = b.last_slot * b.slot_stride + block_bytes(b.v_heads)
    return Span(b.output_x, b.output_y, b.output_address, size_bytes)


def operands(max_heads: int) -> tuple[Operand, ...]:
    """The operands of a kernel whose constants have room for this many heads."""

    @operand("constants", "read")
    def constants(b: Compact | Flat) -> Span:
        return Span(b.constant_x, b.constant_y, b.constant_address, 2 * FLOAT_BYTES * max_heads)

    return _alpha, _beta, constants, _output

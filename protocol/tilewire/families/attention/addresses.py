"""Where each attention operand's tiles lie, as indices from the start of its buffer."""

from enum import IntEnum

from tilewire.families.attention.blocks import Block
from tilewire.families.attention.build import Build
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Span, formula, known, operand
from tilewire.tiles import TILE_ROWS

STATISTIC_TILES = 2
"""A partial ends with a tile of row maxima and one of row sums."""


class ConstantTile(IntEnum):
    """The constants: ones, the scale, then 32 masks by live columns and 32 causal masks."""

    SCALER = 0
    SCALE = 1
    MASK = 2
    CAUSAL = 34


CONSTANT_TILES = ConstantTile.CAUSAL + TILE_ROWS


@formula
def tail_mask_tile(b: Block) -> int:
    """The constant that masks the last live tile, unless `rows` brings its own."""
    if b.chunk:
        return ConstantTile.CAUSAL - 1 + b.q_rows
    return ConstantTile.MASK + b.kv_positions % TILE_ROWS


@formula
def head_tiles(b: Block) -> int:
    """The size of the query heads, and of their output."""
    return b.dim_tiles if b.chunk else b.q_rows * b.dim_tiles


@formula
def partial_tiles(b: Block) -> int:
    """The size of one partial."""
    return b.dim_tiles + STATISTIC_TILES


@operand("q", "read")
def _q(b: Block) -> Span:
    tiles = b.kv_positions * partial_tiles(b) if b.merge else head_tiles(b)
    return Span(b.q_x, b.q_y, b.q_address, tiles * BF16_BYTES)


@operand("k", "read")
def _k(b: Block, build: Build) -> Span:
    size_bytes = b.padded_tiles * b.dim_tiles * known(build.key_tile_bytes)
    return Span(b.k_x, b.k_y, b.k_address, size_bytes, not b.merge)


@operand("v", "read")
def _v(b: Block, build: Build) -> Span:
    size_bytes = b.padded_tiles * b.dim_tiles * known(build.value_tile_bytes)
    return Span(b.v_x, b.v_y, b.v_address, size_bytes, not b.merge)


@operand("constants", "read")
def _constants(b: Block) -> Span:
    size_bytes = CONSTANT_TILES * BF16_BYTES
    return Span(b.constant_x, b.constant_y, b.constant_address, size_bytes, not b.merge)


@operand("mask", "read")
def _mask(b: Block) -> Span:
    return Span(b.constant_x, b.constant_y, b.mask_address, BF16_BYTES, b.rows > b.merge)


@operand("output", "write")
def _output(b: Block) -> Span:
    tiles = partial_tiles(b) if b.partial else head_tiles(b)
    return Span(b.output_x, b.output_y, b.output_address, tiles * BF16_BYTES)


OPERANDS = (_q, _k, _v, _constants, _mask, _output)

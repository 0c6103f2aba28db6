"""Where each matmul tile lies, as an index from the start of its operand."""

from tilewire.families.descriptor import Descriptor
from tilewire.families.matmul.blocks import Block
from tilewire.families.matmul.build import Build
from tilewire.layout import Span, formula, known, operand
from tilewire.tiles import TileFormat

A_TILE_BYTES = TileFormat.BF16.size_bytes


@formula
def a_tile(b: Block, row: int, inner: int) -> int:
    """A tile of A, which is row-major."""
    return row * b.tile_inner + inner


@formula
def b_tile(b: Block, inner: int, column: int) -> int:
    """A tile of B. The order moves whole tiles; it transposes none."""
    return column * b.tile_inner + inner if b.n_major else inner * b.tile_cols + column


@formula
def row_pitch(b: Block, descriptor: Descriptor) -> int:
    """The tiles from one row of C to the next: a2, where 0 means Nt. Fused modes reuse a2."""
    return b.tile_cols if b.is_fused else descriptor.a2 or b.tile_cols


@formula
def c_tile(b: Block, descriptor: Descriptor, row: int, column: int) -> int:
    """A tile of C."""
    return row * row_pitch(b, descriptor) + column


@formula
def b_tile_bytes(b: Block, build: Build) -> int:
    """The size of a tile of B."""
    if b.weight_bfp4 and build.mixed_weights:
        return TileFormat.BFP4.size_bytes
    return known(build.weight_tile_bytes)


@operand("a", "read")
def _a(b: Block) -> Span:
    return Span(b.a_x, b.a_y, b.a_address, b.tile_rows * b.tile_inner * A_TILE_BYTES)


@operand("b", "read")
def _b(b: Block, build: Build) -> Span:
    # Bfp6_b weights are a stack of experts, and only the routing slot knows how far it is read.
    tile_bytes = b_tile_bytes(b, build)
    tiles = 1 if tile_bytes == TileFormat.BFP6.size_bytes else b.tile_inner * b.tile_cols
    return Span(b.b_x, b.b_y, b.b_address, tiles * tile_bytes)


@operand("c", "write")
def _c(b: Block, build: Build, descriptor: Descriptor) -> Span:
    tiles = c_tile(b, descriptor, max(b.tile_rows, 1) - 1, b.tile_cols)
    return Span(b.c_x, b.c_y, b.c_address, tiles * known(build.output_tile_bytes))


OPERANDS = (_a, _b, _c)

"""Where each reduce operand lies."""

from tilewire.families.reduce.blocks import Block, ConstantTile
from tilewire.families.reduce.build import Build
from tilewire.layout import Span, formula, known, operand


@formula
def gamma_tile(column: int) -> int:
    """A tile of gamma, among the constants."""
    return ConstantTile.STREAM + column


@formula
def beta_tile(b: Block, column: int) -> int:
    """A tile of beta, which lies past gamma's place even if there is no gamma."""
    return gamma_tile(b.tile_cols) + column


@formula
def constant_tiles(b: Block) -> int:
    """The size of the constants."""
    return beta_tile(b, b.tile_cols) if b.beta else gamma_tile(b.gamma * b.tile_cols)


@operand("input", "read")
def _input(b: Block, build: Build) -> Span:
    return Span(b.input_x, b.input_y, b.input_address, b.tile_count * known(build.tile_bytes))


@operand("constants", "read")
def _constants(b: Block, build: Build) -> Span:
    size_bytes = constant_tiles(b) * known(build.tile_bytes)
    return Span(b.constant_x, b.constant_y, b.constant_address, size_bytes)


@operand("output", "write")
def _output(b: Block, build: Build) -> Span:
    return Span(b.output_x, b.output_y, b.output_address, b.tile_count * known(build.tile_bytes))


OPERANDS = (_input, _constants, _output)

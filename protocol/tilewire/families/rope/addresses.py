"""Where the operands of a rope block lie."""

from tilewire.families.rope.blocks import Block
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Span, formula, operand


@formula
def table_offset(rot_tiles: int, row_block: int) -> int:
    """Where the angles of 32 positions start in a table, in bytes."""
    return row_block * 2 * rot_tiles * BF16_BYTES


@operand("input", "read")
def _input(b: Block) -> Span:
    return Span(b.input_x, b.input_y, b.input_address, b.tile_count * BF16_BYTES)


@operand("table", "read")
def _table(b: Block) -> Span:
    return Span(b.table_x, b.table_y, b.table_address, table_offset(b.rot_tiles, b.row_blocks))


@operand("output", "write")
def _output(b: Block) -> Span:
    return Span(b.output_x, b.output_y, b.output_address, b.tile_count * BF16_BYTES)


OPERANDS = (_input, _table, _output)

"""Where the operands of the puller's data movers lie."""

from tilewire.families.puller.blocks import Copy, Fill, RowCopy
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Span, operand


@operand("source", "read")
def _source_tiles(b: RowCopy) -> Span:
    size_bytes = b.tile_count * BF16_BYTES
    return Span(b.source_x, b.source_y, b.source_address, size_bytes, b.tile_count != 0)


@operand("destination", "write")
def _destination_tiles(b: RowCopy) -> Span:
    place = b.destination_x, b.destination_y, b.destination_address
    return Span(*place, b.tile_count * BF16_BYTES, b.tile_count != 0)


@operand("source", "read")
def _source(b: Copy) -> Span:
    return Span(b.source_x, b.source_y, b.source_address, b.size_bytes)


@operand("destination", "write")
def _copied(b: Copy) -> Span:
    return Span(b.destination_x, b.destination_y, b.destination_address, b.size_bytes)


@operand("destination", "write")
def _filled(b: Fill) -> Span:
    return Span(b.destination_x, b.destination_y, b.destination_address, b.size_bytes)


ROW_COPY = (_source_tiles, _destination_tiles)
COPY = (_source, _copied)
FILL = (_filled,)

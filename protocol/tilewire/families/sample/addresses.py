"""Where the operand of a sample block lies."""

from tilewire.families.selection import records
from tilewire.families.selection.blocks import Block
from tilewire.layout import Span, operand


@operand("token", "write")
def _token(b: Block) -> Span:
    size_bytes = records.TOKEN_SLOT_BYTES
    return Span(b.token_x, b.token_y, b.token_address, size_bytes, b.token_address != 0)


OPERANDS = (_token,)

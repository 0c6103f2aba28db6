"""Where the operand of a topk block lies."""

from tilewire.families.selection.blocks import Block
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Span, operand


@operand("logits", "read")
def _logits(b: Block) -> Span:
    return Span(b.logits_x, b.logits_y, b.logits_address, b.tile_count * BF16_BYTES)


OPERANDS = (_logits,)

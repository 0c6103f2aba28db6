"""Draw a token from a top-k result (opcode 0x10). The settings lie in the core's L1."""

from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.families.selection import HEADER, records, wire_rows
from tilewire.families.selection.blocks import BUILDS, Block, Build
from tilewire.families.selection.rules import SAMPLE_RULES
from tilewire.layout import Family, Rules, Span, operand

__all__ = [
    "BUILDS",
    "FAMILY",
    "Block",
    "Build",
    "accepts_many",
    "block",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "problems",
    "records",
    "schema",
]


@operand("token", "write")
def _token(b: Block) -> Span:
    size_bytes = records.TOKEN_SLOT_BYTES
    return Span(b.token_x, b.token_y, b.token_address, size_bytes, b.token_address != 0)


FAMILY = Family(
    "sample",
    Block,
    summary="Draw a token from the selected logits",
    opcode=Opcode.SAMPLE,
    # The slot is only written, for which the 16 bytes that the device checks are enough.
    rules=Rules(SAMPLE_RULES, placement_rules([_token]).without("token-aligned")),
    operands=[_token],
    canonical={"rows": wire_rows},
    build=Build,
    builds=BUILDS,
    headers=[HEADER],
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

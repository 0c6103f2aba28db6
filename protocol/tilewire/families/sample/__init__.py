"""Draw a token from a top-k result (opcode 0x10). The settings lie in the core's L1."""

from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.families.sample.addresses import OPERANDS
from tilewire.families.selection import HEADER, records, wire_rows
from tilewire.families.selection.blocks import BUILDS, Block, Build
from tilewire.families.selection.rules import SAMPLE_RULES
from tilewire.layout import Family, Rules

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


FAMILY = Family(
    "sample",
    Block,
    summary="Draw a token from the selected logits",
    opcode=Opcode.SAMPLE,
    # The slot is only written, for which the 16 bytes that the device checks are enough.
    rules=Rules(SAMPLE_RULES, placement_rules(OPERANDS).without("token-aligned")),
    operands=OPERANDS,
    canonical={"rows": wire_rows},
    build=Build,
    builds=BUILDS,
    headers=[HEADER],
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

"""Select the largest logits of a row (opcode 0x0F) into a result block in the core's L1."""

from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.families.selection import HEADER, records, wire_rows
from tilewire.families.selection.blocks import BUILDS, Block, Build
from tilewire.families.selection.rules import TOPK_RULES
from tilewire.families.topk.addresses import OPERANDS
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
    "topk",
    Block,
    summary="Select the largest logits",
    opcode=Opcode.TOPK,
    rules=Rules(TOPK_RULES, placement_rules(OPERANDS)),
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

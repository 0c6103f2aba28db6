"""A block-scaled product (opcode 0x81). A tilewire extension: no card reads it."""

from tilewire.extensions.block_scaled.blocks import (
    OPERANDS,
    Block,
    CacheOperation,
    CDNA4F8F6F4MatrixFormat,
    OutputType,
)
from tilewire.extensions.block_scaled.rules import RULES
from tilewire.families.opcodes import FIRST_EXTENSION
from tilewire.families.placement import placement_rules
from tilewire.layout import Family, Rules

__all__ = [
    "FAMILY",
    "Block",
    "CDNA4F8F6F4MatrixFormat",
    "CacheOperation",
    "OutputType",
    "accepts_many",
    "block",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "problems",
    "schema",
]

FAMILY = Family(
    "block-scaled",
    Block,
    summary="An MX product with preshuffled B (a tilewire extension that no card reads)",
    opcode=FIRST_EXTENSION + 1,
    rules=Rules(RULES, placement_rules(OPERANDS)),
    operands=OPERANDS,
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

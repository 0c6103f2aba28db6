"""The resident matmul (opcode 0x08). C's row pitch travels in descriptor word a2."""

from tilewire.families.descriptor import Descriptor
from tilewire.families.matmul import addresses
from tilewire.families.matmul.blocks import Block, wire_row_block
from tilewire.families.matmul.build import BUILDS, Build, DstSync
from tilewire.families.matmul.header import HEADERS
from tilewire.families.matmul.rules import RULES
from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.layout import Family, Rules

__all__ = [
    "BUILDS",
    "FAMILY",
    "Block",
    "Build",
    "DstSync",
    "accepts_many",
    "addresses",
    "block",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "problems",
    "schema",
]

FAMILY = Family(
    "matmul",
    Block,
    summary="A tiled matrix product",
    opcode=Opcode.MATMUL,
    rules=Rules(RULES, placement_rules(addresses.OPERANDS)),
    operands=addresses.OPERANDS,
    canonical={"row_block": wire_row_block},
    build=Build,
    builds=BUILDS,
    descriptor=Descriptor,
    headers=HEADERS,
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

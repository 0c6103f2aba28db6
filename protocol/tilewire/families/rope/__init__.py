"""The partial NeoX rotary embedding (opcode 0x0E). Positions and angles are in a table."""

from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.families.queue import BLOCK_BYTES
from tilewire.families.rope.addresses import OPERANDS
from tilewire.families.rope.addresses import table_offset as table_offset
from tilewire.families.rope.blocks import Block
from tilewire.families.rope.build import BUILDS, Build
from tilewire.families.rope.rules import RULES
from tilewire.families.transcribed import transcribed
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
    "schema",
]

FAMILY = Family(
    "rope",
    Block,
    summary="The rotary embedding",
    opcode=Opcode.ROPE,
    rules=Rules(RULES, placement_rules(OPERANDS)),
    operands=OPERANDS,
    build=Build,
    builds=BUILDS,
    headers=[transcribed("resident_rope_protocol.h", "kRope", kRopeWords=BLOCK_BYTES // 4)],
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

"""Gather rows of a table into tiles (opcode 0x0C). The token ids lie in the core's L1."""

from tilewire.families.embedding.rules import RULES
from tilewire.families.memory import addresses, memory_family
from tilewire.families.memory.blocks import Block
from tilewire.families.memory.build import BUILDS, Build
from tilewire.families.opcodes import Opcode
from tilewire.layout import formula

__all__ = [
    "BUILDS",
    "FAMILY",
    "Block",
    "Build",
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


@formula
def _unless_tiled(b: Block) -> int:
    return b.source_tiled ^ 1


FAMILY = memory_family(
    "embedding",
    "Gather rows of a table",
    Opcode.EMBEDDING,
    RULES,
    derive={"gather": _unless_tiled},
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

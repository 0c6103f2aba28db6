"""Append rows to a KV cache (opcode 0x0D), packing them as block floats if asked."""

from tilewire.families.kv_append.rules import RULES
from tilewire.families.memory import addresses, memory_family
from tilewire.families.memory.blocks import Block, Format
from tilewire.families.memory.build import BUILDS, Build
from tilewire.families.opcodes import Opcode
from tilewire.layout import formula

__all__ = [
    "BUILDS",
    "FAMILY",
    "Block",
    "Build",
    "Format",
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
def _unless_gathered(b: Block) -> int:
    return b.gather ^ 1


FAMILY = memory_family(
    "kv-append",
    "Append rows to a KV cache",
    Opcode.KV_APPEND,
    RULES,
    derive={"source_tiled": _unless_gathered},
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

"""Copy DRAM to DRAM (opcode 0x17 of the puller)."""

from tilewire.families.opcodes import Opcode
from tilewire.families.puller import addresses, rules
from tilewire.families.puller.blocks import Copy
from tilewire.layout import Family

__all__ = [
    "FAMILY",
    "Copy",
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
    "copy",
    Copy,
    summary="Copy DRAM to DRAM",
    opcode=Opcode.COPY,
    rules=rules.COPY,
    operands=addresses.COPY,
)
block = FAMILY.builder(Copy)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

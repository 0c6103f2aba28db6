"""Replay queue traffic into other cores (opcode 0x14 of the puller)."""

from tilewire.families.opcodes import Opcode
from tilewire.families.puller import rules
from tilewire.families.puller.blocks import Pull
from tilewire.layout import Family

__all__ = [
    "FAMILY",
    "Pull",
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
    "pull",
    Pull,
    summary="Replay queue traffic into other cores",
    opcode=Opcode.PULL,
    rules=rules.PULL,
)
block = FAMILY.builder(Pull)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

"""Fill DRAM with one word (opcode 0x16 of the puller, where it is not the gate op)."""

from tilewire.families.opcodes import Opcode
from tilewire.families.puller import addresses, rules
from tilewire.families.puller.blocks import Fill
from tilewire.layout import Family

__all__ = [
    "FAMILY",
    "Fill",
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
    "fill",
    Fill,
    summary="Fill DRAM with one word",
    opcode=Opcode.GDN_GATE,
    rules=rules.FILL,
    operands=addresses.FILL,
)
block = FAMILY.builder(Fill)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

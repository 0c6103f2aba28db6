"""Copy one row of each of a run of bf16 tiles (opcode 0x15 of the puller)."""

from tilewire.families.opcodes import Opcode
from tilewire.families.puller import addresses, rules
from tilewire.families.puller.blocks import RowCopy
from tilewire.layout import Family

__all__ = [
    "FAMILY",
    "RowCopy",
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
    "row-copy",
    RowCopy,
    summary="Copy one row of each bf16 tile",
    opcode=Opcode.ROW_COPY,
    rules=rules.ROW_COPY,
    operands=addresses.ROW_COPY,
)
block = FAMILY.builder(RowCopy)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

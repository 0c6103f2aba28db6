"""The norm role (opcode 0x0B in its own program): residual adds and RMS norms on several cores.

The device model does not execute it.
"""

from tilewire.families.norm_role.blocks import Block, Kind
from tilewire.families.norm_role.rules import MAX_MEMBERS, MAX_STEPS, RULES
from tilewire.families.opcodes import NORM_ROLE_MAGIC, Opcode
from tilewire.families.queue import BLOCK_BYTES, NORM_ROLE_REASON_WORD, NormRoleRefusal
from tilewire.families.transcribed import transcribed, value_names
from tilewire.layout import Family

__all__ = [
    "FAMILY",
    "Block",
    "Kind",
    "accepts_many",
    "block",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "problems",
    "schema",
]

_HEADER = transcribed(
    "resident_norm_role_protocol.h",
    "kNr",
    kNrParamWords=BLOCK_BYTES // 4,
    kNrMagic=NORM_ROLE_MAGIC,
    kNrMaxSteps=MAX_STEPS,
    kNrMaxMembers=MAX_MEMBERS,
    kNrWordReason=NORM_ROLE_REASON_WORD,
    **value_names("kNrKind", Kind),
    **value_names("kNr", [reason for reason in NormRoleRefusal if reason]),
)

FAMILY = Family(
    "norm-role",
    Block,
    summary="A residual add and an RMS norm over several cores",
    opcode=Opcode.REDUCE,
    rules=RULES,
    derive={"kind": lambda block: Kind.ADD if block.step else Kind.LOAD},
    headers=[_HEADER],
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

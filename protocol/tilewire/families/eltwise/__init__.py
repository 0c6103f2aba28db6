"""Elementwise functions of one or two runs of tiles (opcode 0x09)."""

from tilewire.families import vector
from tilewire.families.eltwise.addresses import OPERANDS
from tilewire.families.eltwise.blocks import ROW0_ROWS as ROW0_ROWS
from tilewire.families.eltwise.blocks import Block, Function
from tilewire.families.eltwise.build import BUILDS, Build
from tilewire.families.eltwise.rules import RULES
from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.families.transcribed import flag_names, value_names
from tilewire.layout import Family, Rules

__all__ = [
    "BUILDS",
    "FAMILY",
    "Block",
    "Build",
    "Function",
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
    "eltwise",
    Block,
    summary="An elementwise function",
    opcode=Opcode.ELTWISE,
    rules=Rules(RULES, placement_rules(OPERANDS, in_place=[("a", "output"), ("b", "output")])),
    operands=OPERANDS,
    build=Build,
    builds=BUILDS,
    headers=[
        vector.vector_header(
            Block,
            **value_names("kVecFn", Function),
            **flag_names(Block, kVecProbeNoCompute="probe_no_compute"),
        )
    ],
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

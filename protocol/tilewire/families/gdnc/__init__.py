"""The gated delta net, a chunk of positions at a time (opcode 0x13).

The gated delta net is a kind of linear attention. A layer runs in two phases: CONV is a short
causal convolution, and DELTA updates a recurrent state and reads the output from it.
"""

from tilewire.families.gdnc import addresses
from tilewire.families.gdnc.blocks import Conv, Delta, Phase, Unknown
from tilewire.families.gdnc.build import BUILDS, Build
from tilewire.families.gdnc.header import HEADER
from tilewire.families.gdnc.rules import RULES
from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.layout import Family, Rules

__all__ = [
    "FAMILY",
    "Build",
    "Conv",
    "Delta",
    "Phase",
    "Unknown",
    "accepts_many",
    "addresses",
    "conv",
    "decode",
    "decode_many",
    "delta",
    "encode",
    "encode_many",
    "problems",
    "schema",
]

FAMILY: Family[Conv | Delta | Unknown] = Family(
    "gdnc",
    Unknown,
    summary="The gated delta net, a chunk at a time",
    opcode=Opcode.GDN_CHUNK,
    select="phase",
    variants={Phase.CONV: Conv, Phase.DELTA: Delta},
    rules=Rules(RULES, placement_rules(addresses.OPERANDS)),
    operands=addresses.OPERANDS,
    derive={"tile_count": addresses.out_tiles},
    build=Build,
    builds=BUILDS,
    headers=[HEADER],
)
conv, delta = FAMILY.builder(Conv), FAMILY.builder(Delta)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

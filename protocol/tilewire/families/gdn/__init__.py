"""The decode gated delta net (opcode 0x12): gdnc's two phases, a position at a time."""

from math import gcd, lcm

from tilewire.families.gdn import addresses
from tilewire.families.gdn.blocks import Conv, Delta, Unknown
from tilewire.families.gdn.build import BUILDS, Build
from tilewire.families.gdn.extension import decode_extension, encode_extension
from tilewire.families.gdn.header import HEADER
from tilewire.families.gdn.rules import RULES
from tilewire.families.gdnc.blocks import Phase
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
    "decode_extension",
    "decode_many",
    "delta",
    "encode",
    "encode_extension",
    "encode_many",
    "problems",
    "schema",
    "slice_granule",
]

FAMILY: Family[Conv | Delta | Unknown] = Family(
    "gdn",
    Unknown,
    summary="The gated delta net, a position at a time",
    opcode=Opcode.GDN,
    select="phase",
    variants={Phase.CONV: Conv, Phase.DELTA: Delta},
    rules=Rules(RULES, placement_rules(addresses.OPERANDS, in_place=[("state", "state-out")])),
    operands=addresses.OPERANDS,
    derive={
        "scale_bits": lambda block: addresses.scale_bits(block.state_tiles),
        "state_out": lambda block: block.state_out_address != 0,
        "tile_count": addresses.out_tiles,
    },
    canonical={"row_count": lambda count: 0 if count == 1 else count},
    split={
        "first_col": ("first_col_low", "first_col_high"),
        "col_count": ("col_count_low", "col_count_high"),
    },
    build=Build,
    builds=BUILDS,
    headers=[HEADER],
)
delta = FAMILY.builder(Delta)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many
_conv = FAMILY.builder(Conv)


def conv(**fields: int) -> Conv:
    """A `Conv` from its fields. Give the slice as `first_col` and `col_count`, as in gdnc."""
    return _conv(**fields)


def slice_granule(*, conv_taps: int, state_tiles: int, conv_depth: int) -> int:
    """What the count of a column slice must be a multiple of."""
    return lcm(conv_depth, state_tiles // gcd(2 * conv_taps - 3, state_tiles))

"""The gated delta net, one position at a time (opcode 0x12). It has gdnc's two phases."""

from math import gcd, lcm

from tilewire.families.gdn import addresses
from tilewire.families.gdn.blocks import Conv, Delta, Unknown
from tilewire.families.gdn.build import BUILDS as BUILDS
from tilewire.families.gdn.build import Build
from tilewire.families.gdn.extension import decode_extension, encode_extension
from tilewire.families.gdn.family import gdn_family
from tilewire.families.gdnc.blocks import Phase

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

FAMILY = gdn_family("gdn")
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

"""gdnc at upstream's revision 1f9084f, where DELTA gains TABLE, STATE_ROUND and word 15.

No older field moved. The three new constants are transcribed from that revision, not compiled.
"""

from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int32ul

from tilewire.families import gdnc
from tilewire.families.gdnc import addresses, blocks
from tilewire.families.gdnc.blocks import TILE_BYTES, Conv, Phase, Unknown, slice_first
from tilewire.families.gdnc.build import BUILDS, Build
from tilewire.families.gdnc.header import HEADER
from tilewire.families.gdnc.rules import RULES
from tilewire.families.placement import placement_rules
from tilewire.layout import Family, Field, Rules, Span, effective, operand

__all__ = [
    "FAMILY",
    "Delta",
    "accepts_many",
    "conv",
    "decode",
    "decode_many",
    "delta",
    "encode",
    "encode_many",
    "problems",
    "schema",
]


class Delta(NamedTuple):
    """The gated delta rule, with gates that may come from lookup tables."""

    phase: blocks.PhaseByte = Phase.DELTA.value
    chunk_rows: blocks.ChunkRows = 0
    conv_taps: blocks.ConvTaps = 0
    state_tiles: blocks.StateTiles = 0
    v_heads: blocks.VHeads = 0
    k_heads: blocks.KHeads = 0
    head_first: blocks.HeadFirst = 0
    head_count: blocks.HeadCount = 0
    activation_x: blocks.ActivationX = 0
    activation_y: blocks.ActivationY = 0
    input_address: blocks.InputAddress = 0
    output_address: blocks.OutputAddress = 0
    constant_x: blocks.ConstantX = 0
    constant_y: blocks.ConstantY = 0
    constant_address: blocks.ConstantAddress = 0
    state_x: blocks.StateX = 0
    state_y: blocks.StateY = 0
    state_address: blocks.StateAddress = 0
    tile_bytes: blocks.TileBytes = TILE_BYTES
    unused_depth: blocks.UnusedDepth = 0
    compact: blocks.Compact = 0
    serialize: blocks.Serialize = 0
    # fmt: off
    table: Annotated[int, Bit, Field(
        11, "gate_address is a lookup block, and the gates come from its tables", bit=10,
        c_word="kGdncFlags", c_bits="kGdncDeltaFlagTable")] = 0
    state_round: Annotated[int, Bit, Field(
        11, "Bias the stored state, so that its next truncation to Tf32 rounds", bit=11,
        c_word="kGdncFlags", c_bits="kGdncDeltaFlagStateRound")] = 0
    unknown_flags: Annotated[int, BitsInteger(20), Field(
        11, "Unassigned", bit=12, kind="reserved", c_word="kGdncFlags")] = 0
    tile_count: blocks.TileCount = 0
    gate_address: blocks.GateAddress = 0
    first_row: blocks.FirstRow = 0
    band: Annotated[int, Int32ul, Field(
        15, "With TABLE, the band of alpha and beta strips to look up",
        c_word="kGdncDeltaBand")] = 0
    # fmt: on

    @effective
    def first_owned_head(self) -> int:
        """The first value head that the block works on."""
        return slice_first(self.head_first, self.head_count)

    @effective
    def owned_heads(self) -> int:
        """How many value heads the block works on."""
        return self.head_count or self.v_heads

    @effective
    def reads_decay_tiles(self) -> bool:
        """Whether the decay ratios come from DRAM; if not, the device builds them."""
        return not (self.compact or self.table)


_rules = Rules(RULES)


@_rules.host("Set band to 0, or set table.")
def band_needs_table(b: Delta) -> bool:
    """Only TABLE reads a band."""
    return b.band == 0 or b.table == 1


@operand("gates", "read")
def _gates(b: blocks.Delta) -> Span:
    looks_up = isinstance(b, Delta) and b.table
    size_bytes = addresses.LOOKUP_BYTES if looks_up else addresses.gate_bytes(b)
    return Span(b.constant_x, b.constant_y, b.gate_address, size_bytes)


_OPERANDS = (*addresses.TILED_OPERANDS, _gates)


def with_tables(name: str, summary: str, *more_rules: Rules) -> Family[Conv | Delta | Unknown]:
    """A form of gdnc that has this module's `Delta`."""
    return Family(
        name,
        Unknown,
        summary=summary,
        opcode=gdnc.FAMILY.opcode,
        select="phase",
        variants={Phase.CONV: Conv, Phase.DELTA: Delta},
        revises={Delta: blocks.Delta},
        rules=Rules(_rules, *more_rules, placement_rules(_OPERANDS)),
        operands=_OPERANDS,
        derive=gdnc.FAMILY.derive,
        build=Build,
        builds=BUILDS,
        headers=[HEADER],
    )


FAMILY = with_tables("gdnc@1f9084f", "gdnc with upstream's later TABLE and STATE_ROUND flags")
conv, delta = FAMILY.builder(Conv), FAMILY.builder(Delta)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

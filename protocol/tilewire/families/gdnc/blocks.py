"""The sixteen words of a gdnc block, as each phase reads them."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int8ul, Int16ul, Int32ul

from tilewire.layout import Field, effective, formula
from tilewire.tiles import TileFormat

TILE_BYTES = TileFormat.FP32.size_bytes


class Phase(IntEnum):
    """Which half of the layer a block runs. 0 is none, so that a zeroed block is refused."""

    CONV = 1
    DELTA = 2


# fmt: off
PhaseByte = Annotated[int, Int8ul, Field(
    0, "Which half of the layer to run", names=Phase, c_word="kGdncShape", c_byte="kGdncBytePhase")]
ChunkRows = Annotated[int, Int8ul, Field(
    0, "Live positions in the chunk", bit=8, c_word="kGdncShape", c_byte="kGdncByteChunkRows")]
ConvTaps = Annotated[int, Int8ul, Field(
    0, "Length of the filter; only CONV reads it", bit=16,
    c_word="kGdncShape", c_byte="kGdncByteTaps")]
StateTiles = Annotated[int, Int8ul, Field(
    0, "A head's width S, in tiles; only DELTA reads it", bit=24,
    c_word="kGdncShape", c_byte="kGdncByteStateTiles")]
VHeads = Annotated[int, Int16ul, Field(1, "Value heads", c_word="kGdncConvTileCols")]
KHeads = Annotated[int, Int16ul, Field(
    1, "Key heads; value head h reads key head h mod k_heads", bit=16, c_word="kGdncConvTileCols")]
HeadFirst = Annotated[int, Int16ul, Field(
    2, "First value head of the slice", effective="first_owned_head", c_word="kGdncColSlice")]
HeadCount = Annotated[int, Int16ul, Field(
    2, "Value heads in the slice", bit=16, zero_means="all heads", effective="owned_heads",
    c_word="kGdncColSlice")]
ActivationX = Annotated[int, Int16ul, Field(
    3, "NoC x of the input and the output", c_word="kGdncActivationXy")]
ActivationY = Annotated[int, Int16ul, Field(
    3, "NoC y of the input and the output", bit=16, c_word="kGdncActivationXy")]
InputAddress = Annotated[int, Int32ul, Field(
    4, "The input strip: CONV's stream, or DELTA's q, k and v", kind="address",
    c_word="kGdncActivationIn")]
OutputAddress = Annotated[int, Int32ul, Field(
    5, "The output strip", kind="address", c_word="kGdncActivationOut")]
ConstantX = Annotated[int, Int16ul, Field(
    6, "NoC x of the constants and the gates", c_word="kGdncConstantXy")]
ConstantY = Annotated[int, Int16ul, Field(
    6, "NoC y of the constants and the gates", bit=16, c_word="kGdncConstantXy")]
ConstantAddress = Annotated[int, Int32ul, Field(
    7, "CONV's weight planes and band tiles, or DELTA's constant and decay tiles", kind="address",
    c_word="kGdncConstantWeight")]
StateX = Annotated[int, Int16ul, Field(8, "NoC x of the state", c_word="kGdncStateXy")]
StateY = Annotated[int, Int16ul, Field(8, "NoC y of the state", bit=16, c_word="kGdncStateXy")]
StateAddress = Annotated[int, Int32ul, Field(
    9, "CONV's window or DELTA's state, updated in place", kind="address", c_word="kGdncStateConv")]
TileBytes = Annotated[int, Int32ul, Field(10, "Size of every tile", c_word="kGdncTileBytes")]
UnusedDepth = Annotated[int, Int8ul, Field(
    11, "CONV's depth", kind="reserved", c_word="kGdncFlags")]
Compact = Annotated[int, Bit, Field(
    11, "The gate block holds bare decays and betas, which the device expands", bit=8,
    c_word="kGdncFlags", c_bits="kGdncDeltaFlagCompact")]
Serialize = Annotated[int, Bit, Field(
    11, "Read nothing until the previous descriptor has completed", bit=9,
    c_word="kGdncFlags", c_bits="kGdncFlagSerialize")]
UnknownFlags = Annotated[int, BitsInteger(22), Field(
    11, "Unknown here; in gdnc@1f9084f, DELTA has TABLE at bit 10 and STATE_ROUND at bit 11",
    bit=10, kind="reserved", c_word="kGdncFlags")]
TileCount = Annotated[int, Int32ul, Field(
    12, "Tiles that the writer drains", c_word="kGdncTileCount")]
GateAddress = Annotated[int, Int32ul, Field(
    13, "The gate block, in the constants' bank", kind="address", c_word="kGdncDeltaGate")]
FirstRow = Annotated[int, Int32ul, Field(
    14, "First row of the strip that a DELTA sub-chunk owns", c_word="kGdncFirstRow")]
# fmt: on


@formula
def slice_first(first: int, count: int) -> int:
    """Where a slice starts. A count of 0 means everything, whatever `first` says."""
    return first if count else 0


class Conv(NamedTuple):
    """A causal depthwise convolution and SiLU over one chunk, which also rolls the window."""

    phase: PhaseByte = Phase.CONV.value
    chunk_rows: ChunkRows = 0
    conv_taps: ConvTaps = 0
    state_tiles: StateTiles = 0
    # fmt: off
    conv_tile_cols: Annotated[int, Int32ul, Field(
        1, "Channels, in tile columns", c_word="kGdncConvTileCols")] = 0
    first_col: Annotated[int, Int16ul, Field(
        2, "First tile column of the slice", effective="first_owned_col",
        c_word="kGdncColSlice")] = 0
    col_count: Annotated[int, Int16ul, Field(
        2, "Tile columns in the slice", bit=16, zero_means="all columns", effective="owned_cols",
        c_word="kGdncColSlice")] = 0
    activation_x: ActivationX = 0
    activation_y: ActivationY = 0
    input_address: InputAddress = 0
    output_address: OutputAddress = 0
    constant_x: ConstantX = 0
    constant_y: ConstantY = 0
    constant_address: ConstantAddress = 0
    state_x: StateX = 0
    state_y: StateY = 0
    state_address: StateAddress = 0
    tile_bytes: TileBytes = TILE_BYTES
    conv_depth: Annotated[int, Int8ul, Field(
        11, "The depth that the host placed buffers for",
        c_word="kGdncFlags", c_byte="kGdncByteConvDepth")] = 1
    unused_compact: Annotated[int, Bit, Field(
        11, "DELTA's COMPACT flag", bit=8, kind="reserved", c_word="kGdncFlags")] = 0
    serialize: Serialize = 0
    unknown_flags: UnknownFlags = 0
    tile_count: TileCount = 0
    unused_gate: Annotated[int, Int32ul, Field(
        13, "DELTA's gate address", kind="reserved", c_word="kGdncDeltaGate")] = 0
    first_row: FirstRow = 0
    reserved: Annotated[int, Int32ul, Field(15, "Reserved", kind="reserved")] = 0
    # fmt: on

    @effective
    def first_owned_col(self) -> int:
        """The first tile column that the block works on."""
        return slice_first(self.first_col, self.col_count)

    @effective
    def owned_cols(self) -> int:
        """How many tile columns the block works on."""
        return self.col_count or self.conv_tile_cols


class Delta(NamedTuple):
    """The gated delta rule over one chunk or sub-chunk, which also advances the state."""

    phase: PhaseByte = Phase.DELTA.value
    chunk_rows: ChunkRows = 0
    conv_taps: ConvTaps = 0
    state_tiles: StateTiles = 0
    v_heads: VHeads = 0
    k_heads: KHeads = 0
    head_first: HeadFirst = 0
    head_count: HeadCount = 0
    activation_x: ActivationX = 0
    activation_y: ActivationY = 0
    input_address: InputAddress = 0
    output_address: OutputAddress = 0
    constant_x: ConstantX = 0
    constant_y: ConstantY = 0
    constant_address: ConstantAddress = 0
    state_x: StateX = 0
    state_y: StateY = 0
    state_address: StateAddress = 0
    tile_bytes: TileBytes = TILE_BYTES
    unused_depth: UnusedDepth = 0
    compact: Compact = 0
    serialize: Serialize = 0
    unknown_flags: UnknownFlags = 0
    tile_count: TileCount = 0
    gate_address: GateAddress = 0
    first_row: FirstRow = 0
    reserved: Annotated[
        int, Int32ul, Field(15, "Reserved", kind="reserved", c_word="kGdncReserved15")
    ] = 0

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
        return not self.compact


def _unread(word_index: int) -> Field:
    return Field(word_index, "Has no meaning without a phase", kind="address")


class Unknown(NamedTuple):
    """A block with any other phase byte. It keeps every bit, and every kernel refuses it."""

    phase: PhaseByte = 0
    chunk_rows: ChunkRows = 0
    conv_taps: ConvTaps = 0
    state_tiles: StateTiles = 0
    word1: Annotated[int, Int32ul, _unread(1)] = 0
    word2: Annotated[int, Int32ul, _unread(2)] = 0
    word3: Annotated[int, Int32ul, _unread(3)] = 0
    word4: Annotated[int, Int32ul, _unread(4)] = 0
    word5: Annotated[int, Int32ul, _unread(5)] = 0
    word6: Annotated[int, Int32ul, _unread(6)] = 0
    word7: Annotated[int, Int32ul, _unread(7)] = 0
    word8: Annotated[int, Int32ul, _unread(8)] = 0
    word9: Annotated[int, Int32ul, _unread(9)] = 0
    word10: Annotated[int, Int32ul, _unread(10)] = 0
    word11: Annotated[int, Int32ul, _unread(11)] = 0
    word12: Annotated[int, Int32ul, _unread(12)] = 0
    word13: Annotated[int, Int32ul, _unread(13)] = 0
    word14: Annotated[int, Int32ul, _unread(14)] = 0
    word15: Annotated[int, Int32ul, _unread(15)] = 0

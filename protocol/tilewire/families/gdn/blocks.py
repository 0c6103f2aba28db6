"""The sixteen words of a gdn block, as each phase reads them."""

from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int8ul, Int16ul, Int32ul

from tilewire.families.gdnc.blocks import TILE_BYTES, Phase, slice_first
from tilewire.layout import Field, effective

DEFAULT_DEPTH = 2
_FLAGS_WORD = 14


def _flag(bit: int, meaning: str, c_name: str) -> Field:
    return Field(_FLAGS_WORD, meaning, bit=bit, c_word="kGdnFlags", c_bits=f"kGdnFlag{c_name}")


def _unread_flag(bit: int, meaning: str = "Unassigned") -> Field:
    return Field(_FLAGS_WORD, meaning, bit=bit, kind="reserved", c_word="kGdnFlags")


# fmt: off
PhaseByte = Annotated[int, Int8ul, Field(
    0, "Which half of the layer to run", names=Phase, c_word="kGdnShape", c_byte="kGdnBytePhase")]
StateTiles = Annotated[int, Int8ul, Field(
    0, "A head's width S, in tiles; CONV checks it too", bit=8,
    c_word="kGdnShape", c_byte="kGdnByteStateTiles")]
VHeads = Annotated[int, Int8ul, Field(
    0, "Value heads", bit=16, c_word="kGdnShape", c_byte="kGdnByteVHeads")]
KHeads = Annotated[int, Int8ul, Field(
    0, "Key heads; value head h reads key head h mod k_heads", bit=24,
    c_word="kGdnShape", c_byte="kGdnByteKHeads")]
ActivationX = Annotated[int, Int16ul, Field(
    3, "NoC x of the input and the output", c_word="kGdnActivationXy")]
ActivationY = Annotated[int, Int16ul, Field(
    3, "NoC y of the input and the output", bit=16, c_word="kGdnActivationXy")]
InputAddress = Annotated[int, Int32ul, Field(
    4, "The input strip: CONV's stream, or DELTA's q, k and v", kind="address",
    c_word="kGdnActivationIn")]
OutputAddress = Annotated[int, Int32ul, Field(
    5, "The output strip", kind="address", c_word="kGdnActivationOut")]
ConstantX = Annotated[int, Int16ul, Field(
    6, "NoC x of the weights or the gates", c_word="kGdnConstantXy")]
ConstantY = Annotated[int, Int16ul, Field(
    6, "NoC y of the weights or the gates", bit=16, c_word="kGdnConstantXy")]
StateX = Annotated[int, Int16ul, Field(
    9, "NoC x of the state, and of every place it is written to", c_word="kGdnStateXy")]
StateY = Annotated[int, Int16ul, Field(
    9, "NoC y of the state, and of every place it is written to", bit=16, c_word="kGdnStateXy")]
ScaleBits = Annotated[int, Int32ul, Field(
    12, "What DELTA multiplies y by: 1/sqrt(S), as fp32 bits", kind="float",
    c_word="kGdnScaleBits")]
TileBytes = Annotated[int, Int32ul, Field(13, "Size of every fp32 tile", c_word="kGdnTileBytes")]
UnknownBits0 = Annotated[int, BitsInteger(3), _unread_flag(0)]
NocReplicate = Annotated[int, Bit, _flag(
    3, "Copy q and k within L1 by NoC; the result is the same", "NocReplicate")]
RedNoCopy = Annotated[int, Bit, _flag(
    4, "A deliberate fault: half of each copy of q and k is left out", "RedNoCopy")]
ConvStrip = Annotated[int, Bit, _flag(5, "CONV moves one row of each tile", "ConvStrip")]
RedStripHalf = Annotated[int, Bit, _flag(
    6, "A deliberate fault: half of each such row is not read", "RedStripHalf")]
StateOut = Annotated[int, Bit, _flag(
    7, "Write the new state to state_out_address, and keep the old one", "StateOut")]
UnknownBit8 = Annotated[int, Bit, _unread_flag(8)]
Table = Annotated[int, Bit, _flag(
    9, "DELTA: gate_address is a lookup block, and the gates come from its tables", "Table")]
BatchRows = Annotated[int, BitsInteger(5), Field(
    14, "CONV: rows to run in one pass, with an extension block", bit=10, zero_means="no batch",
    c_word="kGdnFlags", c_shift="kGdnConvBatchShift", c_mask="kGdnConvBatchMask")]
UnknownBit15 = Annotated[int, Bit, _unread_flag(15)]
Row = Annotated[int, BitsInteger(5), Field(
    14, "The first row of the strips that is read and written", bit=16,
    c_word="kGdnFlags", c_shift="kGdnRowShift", c_mask="kGdnRowMask")]
RowCount = Annotated[int, BitsInteger(5), Field(
    14, "Rows to run in turn; more than one takes an extension block", bit=21,
    zero_means="one row", effective="passes",
    c_word="kGdnFlags", c_shift="kGdnRowCountShift", c_mask="kGdnRowCountMask")]
RedRowsRow0 = Annotated[int, Bit, _flag(
    26, "A deliberate fault: every row takes the first row's input", "RedRowsRow0")]
StateRound = Annotated[int, Bit, _flag(
    28, "DELTA: bias the stored state, so that its next truncation to Tf32 rounds", "StateRound")]
DecaySwap = Annotated[int, Bit, _flag(
    29, "DELTA: exchange the factors of the decay, so that the state keeps a bit more",
    "DecaySwap")]
UnknownBits30 = Annotated[int, BitsInteger(2), _unread_flag(30)]
Bf16Input = Annotated[int, Bit, _flag(
    27, "CONV: the input is a bf16 strip at (bf16_x, bf16_y)", "ConvBf16In")]
TileCount = Annotated[int, Int32ul, Field(
    15, "Tiles that the writer drains; CONV counts the whole stream's", c_word="kGdnTileCount")]
# fmt: on


class Conv(NamedTuple):
    """A causal depthwise convolution and SiLU for one position, or for a few in turn."""

    phase: PhaseByte = Phase.CONV.value
    state_tiles: StateTiles = 0
    v_heads: VHeads = 0
    k_heads: KHeads = 0
    # fmt: off
    conv_tile_cols: Annotated[int, Int16ul, Field(
        1, "Channels, in tile columns",
        c_word="kGdnConvTileCols", c_mask="kGdnConvTileColsMask")] = 0
    first_col_high: Annotated[int, Int8ul, Field(
        1, "High byte of first_col", bit=16, effective="first_col",
        c_word="kGdnConvTileCols", c_byte="kGdnByteColFirstHigh")] = 0
    col_count_high: Annotated[int, Int8ul, Field(
        1, "High byte of col_count", bit=24, effective="col_count",
        c_word="kGdnConvTileCols", c_byte="kGdnByteColCountHigh")] = 0
    conv_taps: Annotated[int, Int8ul, Field(
        2, "Length of the filter", c_word="kGdnConvTaps", c_byte="kGdnByteTaps")] = 0
    first_col_low: Annotated[int, Int8ul, Field(
        2, "Low byte of first_col, the slice's first tile column", bit=8, effective="first_col",
        c_word="kGdnConvTaps", c_byte="kGdnByteHeadFirst")] = 0
    col_count_low: Annotated[int, Int8ul, Field(
        2, "Low byte of col_count, the slice's tile columns; a count of 0 means all", bit=16,
        effective="col_count", c_word="kGdnConvTaps", c_byte="kGdnByteHeadCount")] = 0
    conv_depth: Annotated[int, Int8ul, Field(
        2, "The depth that the host placed buffers for", bit=24,
        c_word="kGdnConvTaps", c_byte="kGdnByteConvDepth")] = DEFAULT_DEPTH
    activation_x: ActivationX = 0
    activation_y: ActivationY = 0
    input_address: InputAddress = 0
    output_address: OutputAddress = 0
    constant_x: ConstantX = 0
    constant_y: ConstantY = 0
    weight_address: Annotated[int, Int32ul, Field(
        7, "The weight planes", kind="address", c_word="kGdnConstantWeight")] = 0
    bf16_x: Annotated[int, Int16ul, Field(
        8, "With bf16_input, NoC x of the input", c_word="kGdnConstantGate")] = 0
    bf16_y: Annotated[int, Int16ul, Field(
        8, "With bf16_input, NoC y of the input", bit=16, c_word="kGdnConstantGate")] = 0
    state_x: StateX = 0
    state_y: StateY = 0
    state_address: Annotated[int, Int32ul, Field(
        10, "The window", kind="address", c_word="kGdnStateConv")] = 0
    state_out_address: Annotated[int, Int32ul, Field(
        11, "With state_out, where the new window goes", kind="address",
        c_word="kGdnStateRecurrent")] = 0
    # fmt: on
    scale_bits: ScaleBits = 0
    tile_bytes: TileBytes = TILE_BYTES
    unknown_bits_0: UnknownBits0 = 0
    noc_replicate: NocReplicate = 0
    red_no_copy: RedNoCopy = 0
    conv_strip: ConvStrip = 0
    red_strip_half: RedStripHalf = 0
    state_out: StateOut = 0
    unknown_bit_8: UnknownBit8 = 0
    table: Table = 0
    batch_rows: BatchRows = 0
    unknown_bit_15: UnknownBit15 = 0
    row: Row = 0
    row_count: RowCount = 0
    red_rows_row0: RedRowsRow0 = 0
    bf16_input: Bf16Input = 0
    state_round: StateRound = 0
    decay_swap: DecaySwap = 0
    unknown_bits_30: UnknownBits30 = 0
    tile_count: TileCount = 0

    @effective
    def first_col(self) -> int:
        """The first tile column that the block works on. A count of 0 does not reset it."""
        return self.first_col_high << 8 | self.first_col_low

    @effective
    def col_count(self) -> int:
        """The slice's count, put together from its two bytes."""
        return self.col_count_high << 8 | self.col_count_low

    @effective
    def owned_cols(self) -> int:
        """How many tile columns the block works on."""
        return self.col_count or self.conv_tile_cols

    @effective
    def passes(self) -> int:
        """How often the kernels walk the columns. A batch takes one pass."""
        return self.row_count or 1

    @effective
    def rows(self) -> int:
        """How many positions the block runs."""
        return self.batch_rows or self.passes

    @effective
    def has_extension(self) -> bool:
        """Whether the next parameter slot says where each row's window goes."""
        return self.batch_rows != 0 or self.passes > 1


class Delta(NamedTuple):
    """The gated delta rule for one position, or for a few in turn."""

    phase: PhaseByte = Phase.DELTA.value
    state_tiles: StateTiles = 0
    v_heads: VHeads = 0
    k_heads: KHeads = 0
    # fmt: off
    unused_cols: Annotated[int, Int32ul, Field(
        1, "CONV's columns", kind="reserved", c_word="kGdnConvTileCols")] = 0
    unused_taps: Annotated[int, Int8ul, Field(
        2, "CONV's taps", kind="reserved", c_word="kGdnConvTaps")] = 0
    head_first: Annotated[int, Int8ul, Field(
        2, "First value head of the slice", bit=8, effective="first_owned_head",
        c_word="kGdnConvTaps", c_byte="kGdnByteHeadFirst")] = 0
    head_count: Annotated[int, Int8ul, Field(
        2, "Value heads in the slice", bit=16, zero_means="all heads", effective="owned_heads",
        c_word="kGdnConvTaps", c_byte="kGdnByteHeadCount")] = 0
    unused_depth: Annotated[int, Int8ul, Field(
        2, "CONV's depth", bit=24, kind="reserved", c_word="kGdnConvTaps")] = 0
    activation_x: ActivationX = 0
    activation_y: ActivationY = 0
    input_address: InputAddress = 0
    output_address: OutputAddress = 0
    constant_x: ConstantX = 0
    constant_y: ConstantY = 0
    unused_weights: Annotated[int, Int32ul, Field(
        7, "CONV's weights", kind="reserved", c_word="kGdnConstantWeight")] = 0
    gate_address: Annotated[int, Int32ul, Field(
        8, "For each row, all decays and then all betas", kind="address",
        c_word="kGdnConstantGate")] = 0
    state_x: StateX = 0
    state_y: StateY = 0
    state_out_address: Annotated[int, Int32ul, Field(
        10, "With state_out, where the new state goes", kind="address",
        c_word="kGdnStateConv")] = 0
    state_address: Annotated[int, Int32ul, Field(
        11, "The state", kind="address", c_word="kGdnStateRecurrent")] = 0
    # fmt: on
    scale_bits: ScaleBits = 0
    tile_bytes: TileBytes = TILE_BYTES
    unknown_bits_0: UnknownBits0 = 0
    noc_replicate: NocReplicate = 0
    red_no_copy: RedNoCopy = 0
    conv_strip: ConvStrip = 0
    red_strip_half: RedStripHalf = 0
    state_out: StateOut = 0
    unknown_bit_8: UnknownBit8 = 0
    table: Table = 0
    batch_rows: BatchRows = 0
    unknown_bit_15: UnknownBit15 = 0
    row: Row = 0
    row_count: RowCount = 0
    red_rows_row0: RedRowsRow0 = 0
    bf16_input: Bf16Input = 0
    state_round: StateRound = 0
    decay_swap: DecaySwap = 0
    unknown_bits_30: UnknownBits30 = 0
    tile_count: TileCount = 0

    @effective
    def first_owned_head(self) -> int:
        """The first value head that the block works on."""
        return slice_first(self.head_first, self.head_count)

    @effective
    def owned_heads(self) -> int:
        """How many value heads the block works on."""
        return self.head_count or self.v_heads

    @effective
    def passes(self) -> int:
        """How often the kernels advance each head's state."""
        return self.row_count or 1

    @effective
    def rows(self) -> int:
        """How many positions the block runs."""
        return self.passes

    @effective
    def has_extension(self) -> bool:
        """Whether the next parameter slot says where each row's state goes."""
        return self.passes > 1


def _unread(word_index: int) -> Field:
    return Field(word_index, "Has no meaning without a phase", kind="address")


class Unknown(NamedTuple):
    """A block with any other phase byte. It keeps every bit, and every kernel refuses it."""

    phase: PhaseByte = 0
    state_tiles: StateTiles = 0
    v_heads: VHeads = 0
    k_heads: KHeads = 0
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

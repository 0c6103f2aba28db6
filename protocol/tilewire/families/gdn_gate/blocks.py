"""The sixteen words of a gate block, in the op's two forms."""

from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int16ul, Int32ul

from tilewire.layout import Field, effective
from tilewire.tiles import TILE_ROWS

MAX_HEADS = 64
MAX_BANDS = 64

# fmt: off
RedBetaAsDecay = Annotated[int, Bit, Field(
    0, "A deliberate fault that stores beta in place of the decay",
    c_word="kGgFlags", c_bits="kGgFlagRedBetaAsDecay")]
IsFlat = Annotated[int, Bit, Field(
    0, "Write rows of gates for gdn, and not COMPACT blocks for gdnc", bit=1,
    c_word="kGgFlags", c_bits="kGgFlagFlat")]
UnknownFlags = Annotated[int, BitsInteger(30), Field(
    0, "Unassigned", bit=2, kind="reserved", c_word="kGgFlags")]
Rows = Annotated[int, Int32ul, Field(1, "Positions", c_word="kGgRows")]
BandCount = Annotated[int, Int32ul, Field(2, "Bands of 32 positions", c_word="kGgBandCount")]
AlphaX = Annotated[int, Int16ul, Field(5, "NoC x of alpha", c_word="kGgAlphaXY")]
AlphaY = Annotated[int, Int16ul, Field(5, "NoC y of alpha", bit=16, c_word="kGgAlphaXY")]
AlphaAddress = Annotated[int, Int32ul, Field(
    6, "The first band of the decay's bf16 projection", kind="address", c_word="kGgAlphaBase")]
BetaX = Annotated[int, Int16ul, Field(7, "NoC x of beta", c_word="kGgBetaXY")]
BetaY = Annotated[int, Int16ul, Field(7, "NoC y of beta", bit=16, c_word="kGgBetaXY")]
BetaAddress = Annotated[int, Int32ul, Field(
    8, "The first band of beta's bf16 projection", kind="address", c_word="kGgBetaBase")]
ConstantX = Annotated[int, Int16ul, Field(10, "NoC x of the constants", c_word="kGgConstXY")]
ConstantY = Annotated[int, Int16ul, Field(
    10, "NoC y of the constants", bit=16, c_word="kGgConstXY")]
ConstantAddress = Annotated[int, Int32ul, Field(
    11, "Each head's A, and then each head's dt, in fp32", kind="address", c_word="kGgConstBase")]
OutputX = Annotated[int, Int16ul, Field(12, "NoC x of the output", c_word="kGgDstXY")]
OutputY = Annotated[int, Int16ul, Field(12, "NoC y of the output", bit=16, c_word="kGgDstXY")]
OutputAddress = Annotated[int, Int32ul, Field(
    13, "The first slot or row of the output", kind="address", c_word="kGgDstBase")]
# fmt: on


class Compact(NamedTuple):
    """The gates of many positions, as the COMPACT blocks that gdnc's DELTA expands."""

    # fmt: off
    red_beta_as_decay: RedBetaAsDecay = 0
    flat: IsFlat = 0
    unknown_flags: UnknownFlags = 0
    rows: Rows = 0
    band_count: BandCount = 0
    sub_rows: Annotated[int, Int32ul, Field(
        3, "Positions in one DELTA sub-chunk: 16 or 32", c_word="kGgSubRows")] = TILE_ROWS
    v_heads: Annotated[int, Int32ul, Field(4, "Value heads", c_word="kGgHeads")] = 0
    alpha_x: AlphaX = 0
    alpha_y: AlphaY = 0
    alpha_address: AlphaAddress = 0
    beta_x: BetaX = 0
    beta_y: BetaY = 0
    beta_address: BetaAddress = 0
    band_stride: Annotated[int, Int32ul, Field(
        9, "Bytes from band to band, in both projections", c_word="kGgBandStride")] = 0
    constant_x: ConstantX = 0
    constant_y: ConstantY = 0
    constant_address: ConstantAddress = 0
    output_x: OutputX = 0
    output_y: OutputY = 0
    output_address: OutputAddress = 0
    slot_stride: Annotated[int, Int32ul, Field(
        14, "Bytes from slot to slot; each band owns two", c_word="kGgBlockStride")] = 0
    scale_bits: Annotated[int, Int32ul, Field(
        15, "DELTA's scale, which starts each block", kind="float", c_word="kGgScaleBits")] = 0
    # fmt: on

    @effective
    def last_slot(self) -> int:
        """The last slot that is written. A band's second is skipped if it would have no rows."""
        if self.rows == 0:
            return 0
        last_row = self.rows - 1
        return 2 * (last_row // TILE_ROWS) + (1 if last_row % TILE_ROWS >= self.sub_rows else 0)


class Flat(NamedTuple):
    """Some heads' gates for the rows of one band, as gdn's DELTA reads them."""

    # fmt: off
    red_beta_as_decay: RedBetaAsDecay = 0
    flat: IsFlat = 1
    unknown_flags: UnknownFlags = 0
    rows: Rows = 0
    band_count: BandCount = 1
    head_first: Annotated[int, Int32ul, Field(
        3, "First head of the slice", c_word="kGgSubRows")] = 0
    head_count: Annotated[int, Int32ul, Field(4, "Heads in the slice", c_word="kGgHeads")] = 0
    alpha_x: AlphaX = 0
    alpha_y: AlphaY = 0
    alpha_address: AlphaAddress = 0
    beta_x: BetaX = 0
    beta_y: BetaY = 0
    beta_address: BetaAddress = 0
    v_heads: Annotated[int, Int32ul, Field(9, "Value heads", c_word="kGgBandStride")] = 0
    constant_x: ConstantX = 0
    constant_y: ConstantY = 0
    constant_address: ConstantAddress = 0
    output_x: OutputX = 0
    output_y: OutputY = 0
    output_address: OutputAddress = 0
    row_stride: Annotated[int, Int32ul, Field(
        14, "Bytes from row to row of the output", c_word="kGgBlockStride")] = 0
    scale_bits: Annotated[int, Int32ul, Field(
        15, "Unread in this form", kind="float", c_word="kGgScaleBits")] = 0
    # fmt: on

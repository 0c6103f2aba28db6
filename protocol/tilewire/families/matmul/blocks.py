"""The sixteen words of a matmul block."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int8ul, Int16ul, Int32ul

from tilewire.layout import Field, effective, formula


class Cooperation(IntEnum):
    """Whether A is shared by multicast. Any other value acts as COOPERATE."""

    SOLO = 0
    COOPERATE = 1
    RED_SKIP_PAYLOAD = 2


def _address(word_index: int, name: str) -> Field:
    return Field(word_index, f"Address of {name}", kind="address", c_word=f"kMatmul{name}Base")


def _flag(bit: int, meaning: str, c_bits: str = "") -> Field:
    return Field(13, meaning, bit=bit, c_word="kMatmulBNMajor", c_bits=c_bits)


def _fused(bit: int, meaning: str, c_bits: str) -> Field:
    return Field(15, meaning, bit=bit, c_bits=f"FT_TT_MATMUL_{c_bits}")


class Block(NamedTuple):
    """C = A B in tiles, where A is Mt x Kt and B is Kt x Nt. `red_` flags inject faults."""

    # fmt: off
    tile_rows: Annotated[int, Int32ul, Field(0, "Mt: tile rows of A", c_word="kMatmulTileRows")] = 0
    tile_inner: Annotated[int, Int32ul, Field(
        1, "Kt: tiles along the sum", c_word="kMatmulTileInner")] = 0
    tile_cols: Annotated[int, Int32ul, Field(
        2, "Nt: tile columns of B that this core owns", c_word="kMatmulTileCols")] = 0
    a_x: Annotated[int, Int32ul, Field(3, "NoC x of A", c_word="kMatmulAX")] = 0
    a_y: Annotated[int, Int32ul, Field(4, "NoC y of A", c_word="kMatmulAY")] = 0
    a_address: Annotated[int, Int32ul, _address(5, "A")] = 0
    b_x: Annotated[int, Int32ul, Field(6, "NoC x of B", c_word="kMatmulBX")] = 0
    b_y: Annotated[int, Int32ul, Field(7, "NoC y of B", c_word="kMatmulBY")] = 0
    b_address: Annotated[int, Int32ul, _address(8, "B")] = 0
    c_x: Annotated[int, Int32ul, Field(9, "NoC x of C", c_word="kMatmulCX")] = 0
    c_y: Annotated[int, Int32ul, Field(10, "NoC y of C", c_word="kMatmulCY")] = 0
    c_address: Annotated[int, Int32ul, _address(11, "C")] = 0
    depth: Annotated[int, Int32ul, Field(
        12, "K tiles in one fetch; the device takes 1 unless it divides Kt", zero_means="1",
        effective="fetch_depth", c_word="kMatmulDepth")] = 1
    n_major: Annotated[int, Bit, _flag(0, "B's tiles run down its columns, not along its rows")] = 0
    unused_flags: Annotated[int, BitsInteger(7), Field(
        13, "Unassigned", bit=1, kind="reserved", c_word="kMatmulBNMajor")] = 0
    pipelined: Annotated[int, Bit, _flag(8, "Overlap the reads; needs n_major and solo")] = 0
    red_no_wait: Annotated[int, Bit, _flag(9, "Fault: do not wait for reads")] = 0
    row0: Annotated[int, Bit, _flag(10, "Multiply only rows 0-15 of A", "kMatmulRow0")] = 0
    red_row0_short: Annotated[int, Bit, _flag(11, "Fault: row0 fetches only 512 bytes")] = 0
    probe_no_read: Annotated[int, Bit, _flag(12, "Timing: no reads", "kMatmulProbeNoRead")] = 0
    probe_no_compute: Annotated[int, Bit, _flag(
        13, "Timing: no arithmetic", "kMatmulProbeNoCompute")] = 0
    probe_no_write: Annotated[int, Bit, _flag(14, "Timing: no writes", "kMatmulProbeNoWrite")] = 0
    writer_flush: Annotated[int, Bit, _flag(
        15, "A cheaper write barrier", "kMatmulWriterFlush")] = 0
    inert_diagnostic: Annotated[int, Bit, _flag(16, "A diagnostic with no effect")] = 0
    full_height: Annotated[int, Bit, _flag(17, "Diagnostic: compute all rows under row0")] = 0
    a_reuse: Annotated[int, Bit, _flag(
        18, "Fetch A once a row, if its buffer has exactly Kt pages", "kMatmulAReuse")] = 0
    red_a_reuse: Annotated[int, Bit, _flag(
        19, "Fault: reuse A whatever its buffer", "kMatmulAReuseRed")] = 0
    moe_indirect: Annotated[int, Bit, _flag(
        20, "MoE: the routing slot picks the expert", "FT_TT_MOE_FLAG_INDIRECT")] = 0
    moe_rank: Annotated[int, BitsInteger(7), Field(
        13, "MoE: which of the routed experts", bit=21, c_word="kMatmulBNMajor",
        c_shift="FT_TT_MOE_FLAG_RANK_SHIFT", c_mask="FT_TT_MOE_FLAG_RANK_MASK")] = 0
    moe_k_experts: Annotated[int, Bit, _flag(
        28, "MoE: experts are concatenated along K", "FT_TT_MOE_FLAG_K_EXPERTS")] = 0
    moe_route_rows: Annotated[int, Bit, _flag(
        29, "MoE: route each row", "FT_TT_MOE_FLAG_ROUTE_ROWS")] = 0
    weight_bfp4: Annotated[int, Bit, _flag(
        30, "B is Bfp4_b; only the mixed-weight build reads this", "kMatmulWeightBfp4")] = 0
    top_flag: Annotated[int, Bit, Field(
        13, "Unassigned", bit=31, kind="reserved", c_word="kMatmulBNMajor")] = 0
    cooperative: Annotated[int, Int32ul, Field(
        14, "Whether A is shared by multicast", names=Cooperation,
        c_word="kMatmulCooperative")] = 0
    column_block: Annotated[int, Int16ul, Field(
        15, "NB: columns of C in one pass", zero_means="1", effective="pass_columns",
        c_word="kMatmulColumnBlock", c_shift="FT_TT_MATMUL_BLOCK_COLUMN_SHIFT",
        c_mask="FT_TT_MATMUL_BLOCK_COLUMN_MASK")] = 0
    row_block: Annotated[int, Int8ul, Field(
        15, "MB: rows of C in one pass", bit=16, zero_means="1", effective="pass_rows",
        c_word="kMatmulColumnBlock", c_shift="FT_TT_MATMUL_BLOCK_ROW_SHIFT",
        c_mask="FT_TT_MATMUL_BLOCK_ROW_MASK")] = 0
    swiglu: Annotated[int, Bit, _fused(
        24, "Fused: C = SiLU(A B) (A up), with up at descriptor a1 and a2", "SWIGLU_FLAG")] = 0
    silu_row0: Annotated[int, Bit, _fused(25, "Fused: SiLU on row 0 only", "SWIGLU_SILU_ROW0")] = 0
    red_no_stage: Annotated[int, Bit, _fused(
        26, "Fault: SwiGLU skips its staging", "SWIGLU_RED_NO_STAGE")] = 0
    residual_add: Annotated[int, Bit, _fused(
        27, "Fused: add the residual at descriptor a1 and a2", "RESADD_FLAG")] = 0
    red_skip_residual: Annotated[int, Bit, _fused(
        28, "Fault: leave the residual out", "RESADD_RED_SKIP")] = 0
    unused_modes: Annotated[int, BitsInteger(3), Field(
        15, "Unassigned", bit=29, kind="reserved")] = 0
    # fmt: on

    @effective
    def pass_rows(self) -> int:
        """MB: the tile rows that one pass accumulates."""
        return self.row_block or 1

    @effective
    def pass_columns(self) -> int:
        """NB: the tile columns that one pass accumulates."""
        return self.column_block or 1

    @effective
    def fetch_depth(self) -> int:
        """The depth that the device uses."""
        return self.depth if self.depth and self.tile_inner % self.depth == 0 else 1

    @effective
    def is_fused(self) -> bool:
        """Whether descriptor words a1 and a2 name a further operand."""
        return self.swiglu | self.residual_add != 0

    @effective
    def is_moe(self) -> bool:
        """Whether any mixture-of-experts bit is set."""
        return self.moe_indirect | self.moe_rank | self.moe_k_experts | self.moe_route_rows != 0

    @effective
    def can_pipeline(self) -> bool:
        """Whether the block asks for the pipelined reader and allows it."""
        return self.pipelined == 1 and self.n_major == 1 and self.cooperative == Cooperation.SOLO

    @effective
    def is_half_height(self) -> bool:
        """Whether row0 is in force, so that only rows 0-15 are multiplied."""
        return self.row0 & self.pipelined == 1 and self.tile_rows == 1 and self.pass_rows == 1


@formula
def wire_row_block(rows: int) -> int:
    """One row is written as 0, which is what hosts sent before the field existed."""
    return rows if rows > 1 else 0

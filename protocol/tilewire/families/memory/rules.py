"""What must hold for a memory block under either opcode.

The reader kernel checks `READER` first, and the writer then checks `WRITER`. Each family puts the
rule on its own buffer between them. `OTHERS` has the host's rules and the hazards.
"""

from tilewire.families.memory.addresses import band_bytes, row_bytes, source_offset
from tilewire.families.memory.blocks import MAX_BANKS, Block, Format
from tilewire.families.memory.build import Build
from tilewire.families.queue import DRAM_ALIGNMENT
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Rules, formula, known, no_wrap
from tilewire.tiles import TILE_ROWS

READER, WRITER, OTHERS = Rules(), Rules(), Rules()


@READER.device("Send 1 to 32 rows, and split a longer run.")
def rows_fit_a_tile(b: Block) -> bool:
    """There are 1 to 32 rows."""
    return 1 <= b.rows <= TILE_ROWS


@READER.device("Set groups and group_tiles.")
def has_tiles(b: Block) -> bool:
    """There is at least one group of at least one tile."""
    return b.groups != 0 and b.group_tiles != 0


@READER.device("Split the run where destination_row reaches a multiple of 32.")
def destination_rows_share_a_band(b: Block) -> bool:
    """The destination rows do not cross a multiple of 32."""
    return not rows_fit_a_tile(b) or b.destination_row % TILE_ROWS + b.rows <= TILE_ROWS


@READER.device("Split the run, and move source_address to the band that holds each piece.")
def source_rows_share_a_band(b: Block) -> bool:
    """The rows of a tiled source lie within its first 32."""
    return not (b.source_tiled and rows_fit_a_tile(b)) or b.source_row <= TILE_ROWS - b.rows


@READER.device("Set source_row_limit to the table's rows; 0 does not turn the check off.")
def rows_are_in_table(b: Block) -> bool:
    """A table has rows, and those that the block itself names are among them."""
    if b.source_tiled:
        return True
    end = 1 if b.gather else b.source_row + b.rows
    return no_wrap(end) and end <= b.source_row_limit


@READER.device(f"Pad the rows and place the table at multiples of {DRAM_ALIGNMENT} bytes.")
def table_is_aligned(b: Block) -> bool:
    """Every row of a table starts at a multiple of 64."""
    starts = b.source_address | b.source_row_stride | (b.source_group_stride if b.groups > 1 else 0)
    return b.source_tiled == 1 or starts % DRAM_ALIGNMENT == 0


@READER.device("Move the table down, or shorten its strides.")
def row_addresses_fit(b: Block) -> bool:
    """No address of a table's row that the block itself names passes 32 bits."""
    if b.source_tiled or not (rows_fit_a_tile(b) and has_tiles(b) and rows_are_in_table(b)):
        return True
    last_row = 0 if b.gather else b.source_row + b.rows - 1
    return no_wrap(b.source_address + source_offset(b, b.groups - 1, last_row))


@formula
def _holds_band(b: Block, tile_bytes: int) -> bool:
    end = (b.destination_row // TILE_ROWS + 1) * band_bytes(b, tile_bytes)
    return no_wrap(end) and end <= b.destination_group_stride


@WRITER.device("Use 0 for the program's format, 1 for Bfp8_b or 2 for Bfp4_b.")
def format_is_known(b: Block) -> bool:
    """The destination has one of the three formats."""
    return b.format <= Format.BFP4


@WRITER.device("Lower destination_row, or set destination_group_stride to a group's size.")
def destination_holds_rows(b: Block) -> bool:
    """The band that is written ends within its group, even if the program's tiles are bf16."""
    return _holds_band(b, BF16_BYTES)


@WRITER.device("Size destination_group_stride for the build's tiles.")
def destination_holds_rows_in_format(b: Block, build: Build) -> bool:
    """The band that is written ends within its group, in the build's format."""
    return not destination_holds_rows(b) or _holds_band(b, known(build.tile_bytes))


@WRITER.device(f"Set bank_groups to the groups divided by the banks, at most {MAX_BANKS}.")
def banks_hold_groups(b: Block) -> bool:
    """Four banks hold all the groups of a banked destination."""
    return not b.banked or b.groups <= MAX_BANKS * b.bank_groups


@WRITER.device("Move the destination down, or shorten its stride.")
def destination_offsets_fit(b: Block) -> bool:
    """The last group's address does not pass 32 bits."""
    last_slot = max(min(b.groups_in_bank, b.groups), 1) - 1
    return no_wrap(b.destination_address + last_slot * b.destination_group_stride)


@OTHERS.host("Pad the rows of the table, or lower group_tiles.")
def stride_covers_row(b: Block) -> bool:
    """A table's rows do not overlap, even if they are bf16."""
    return b.source_tiled == 1 or b.group_tiles <= b.source_row_stride // (BF16_BYTES // TILE_ROWS)


@OTHERS.host("Size source_row_stride for the build's elements.")
def stride_covers_row_in_format(b: Block, build: Build) -> bool:
    """A table's rows do not overlap in the build's format."""
    if b.source_tiled or not stride_covers_row(b):
        return True
    size_bytes = row_bytes(b, known(build.tile_bytes))
    return no_wrap(size_bytes) and size_bytes <= b.source_row_stride


@OTHERS.host(f"Place the source at a multiple of {DRAM_ALIGNMENT}.")
def source_aligned(b: Block) -> bool:
    """A tiled source starts at a multiple of 64."""
    return not b.source_tiled or b.source_address % DRAM_ALIGNMENT == 0


@OTHERS.host("Send it to the bf16 program.")
def block_float_needs_bf16(b: Block, build: Build) -> bool:
    """Block floats are packed from bf16 only."""
    return b.format not in (Format.BFP8, Format.BFP4) or known(build.tile_bytes) == BF16_BYTES


@OTHERS.host("Use a number of banks that divides the heads.")
def banks_are_equal(b: Block) -> bool:
    """Each bank holds the same number of groups."""
    return not (b.banked and banks_hold_groups(b)) or b.groups % b.bank_groups == 0


@OTHERS.host("Move the destination down, or shorten its stride.")
def region_fits_32_bits(b: Block) -> bool:
    """All groups, laid end to end from the destination's address, end within 32 bits."""
    end = b.destination_address + b.groups * b.destination_group_stride
    return not destination_offsets_fit(b) or no_wrap(end)


@OTHERS.hazard(f"Make both group strides multiples of {DRAM_ALIGNMENT}.")
def groups_are_aligned(b: Block) -> bool:
    """Each group's tiles start at a multiple of 64, as DRAM transfers need."""
    strides = b.destination_group_stride | (b.source_group_stride if b.source_tiled else 0)
    return b.groups <= 1 or strides % DRAM_ALIGNMENT == 0


@OTHERS.hazard("Clear gather or source_tiled.")
def gather_needs_table(b: Block) -> bool:
    """Only a table is gathered from. With a tiled source the device would ignore the indices."""
    return b.gather & b.source_tiled == 0


@OTHERS.hazard("Set banked, or clear bank_groups.")
def bank_groups_need_banks(b: Block) -> bool:
    """bank_groups is 0 unless the destination is banked. The device would ignore it."""
    return b.banked == 1 or b.bank_groups == 0

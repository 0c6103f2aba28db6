"""What must hold for each of the puller's blocks."""

from tilewire.families.placement import placement_rules
from tilewire.families.puller import addresses
from tilewire.families.puller.blocks import Copy, Fill, Pull, RowCopy
from tilewire.families.puller.program import HEADER_BYTES, SCRATCH_ADDRESS
from tilewire.families.queue import DRAM_ALIGNMENT, L1_WRITABLE_BASE
from tilewire.layout import Rules
from tilewire.tiles import TILE_ROWS

_FILL_ALIGNMENT = 32

PULL = Rules()
ROW_COPY = Rules(placement_rules(addresses.ROW_COPY, in_place=[("source", "destination")]))
FILL = Rules(placement_rules(addresses.FILL))
COPY = Rules(placement_rules(addresses.COPY))


@PULL.hazard("Upload the program to a word boundary in L1, below 0x160000.")
def program_is_below_scratch(b: Pull) -> bool:
    """The program's header lies in L1, below the scratch that every opcode overwrites."""
    is_within = L1_WRITABLE_BASE <= b.program_address <= SCRATCH_ADDRESS - HEADER_BYTES
    return is_within and b.program_address % 4 == 0


@PULL.hazard("Set last_segment, which is included.")
def segments_are_in_order(b: Pull) -> bool:
    """The first segment is not after the last. The kernel would succeed and do nothing."""
    return b.first_segment <= b.last_segment


@PULL.hazard("Clear the flags whose names start with red.")
def no_deliberate_fault(b: Pull) -> bool:
    """The flags that make the kernel wrong on purpose are clear."""
    return b.red_no_patches | b.red_token | b.red_no_await | b.red_short_group == 0


@ROW_COPY.device("Use rows 0 to 31.")
def rows_are_in_tile(b: RowCopy) -> bool:
    """Both rows are within a tile, even if there is no tile to copy."""
    return b.source_row < TILE_ROWS and b.destination_row < TILE_ROWS


@ROW_COPY.host("Set tile_count.")
def has_tiles(b: RowCopy) -> bool:
    """There is a tile to copy."""
    return b.tile_count != 0


@FILL.device("Use a size and an address that are multiples of 64.")
def fills_whole_pieces(b: Fill) -> bool:
    """The size is not 0, and it and the address are multiples of 32."""
    return b.size_bytes != 0 and (b.destination_address | b.size_bytes) % _FILL_ALIGNMENT == 0


@FILL.host("Use a size that is a multiple of 64.")
def size_is_aligned(b: Fill) -> bool:
    """The size is a multiple of 64."""
    return b.size_bytes % DRAM_ALIGNMENT == 0


@COPY.device("Use a size and addresses that are multiples of 64.")
def copies_whole_pieces(b: Copy) -> bool:
    """The size is not 0, and it and both addresses are multiples of 64."""
    bits = b.source_address | b.destination_address | b.size_bytes
    return b.size_bytes != 0 and bits % DRAM_ALIGNMENT == 0

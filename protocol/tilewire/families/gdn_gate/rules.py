"""What must hold for a gate block."""

from tilewire.families.gdn_gate import addresses as at
from tilewire.families.gdn_gate.blocks import MAX_BANDS, Compact, Flat
from tilewire.families.gdn_gate.build import Build
from tilewire.layout import Rules, no_wrap
from tilewire.tiles import FACE_ROWS, TILE_ROWS

_READ_ALIGNMENT = 64
WRITE_ALIGNMENT = 16

RULES = Rules()


@RULES.device("Set rows.")
def has_rows(b: Compact | Flat) -> bool:
    """There is at least one position."""
    return b.rows != 0


@RULES.device("Send at most 2,048 positions, and leave band_count to be derived.")
def bands_hold_rows(b: Compact) -> bool:
    """band_count is 1..64, and is just enough for the rows."""
    return 1 <= b.band_count <= MAX_BANDS and b.band_count == at.bands(b)


@RULES.device("Set sub_rows to the chunk_rows of the DELTA that reads the blocks.")
def sub_rows_are_whole_faces(b: Compact) -> bool:
    """sub_rows is 16 or 32."""
    return b.sub_rows == FACE_ROWS or b.sub_rows == TILE_ROWS


@RULES.device("Set slot_stride to at least 64 + 256 x v_heads.")
def slots_hold_blocks(b: Compact) -> bool:
    """A slot is as large as a COMPACT block."""
    return b.slot_stride >= at.block_bytes(b.v_heads)


@RULES.device("Align output_address and slot_stride.")
def slots_are_aligned(b: Compact) -> bool:
    """Every slot starts at a multiple of 64."""
    return b.output_address % _READ_ALIGNMENT == 0 and b.slot_stride % _READ_ALIGNMENT == 0


@RULES.device("Set band_stride to the width of the projections, even for a single band.")
def band_stride_holds_band(b: Compact) -> bool:
    """band_stride covers a band's tiles, and is a multiple of 64."""
    return b.band_stride >= at.band_bytes(b.v_heads) and b.band_stride % _READ_ALIGNMENT == 0


@RULES.device("Send each band as a descriptor of its own.")
def flat_is_one_band(b: Flat) -> bool:
    """band_count is 1, and there are at most 32 rows."""
    return b.band_count == 1 and b.rows <= TILE_ROWS


@RULES.device("Set head_first and head_count to some of the heads.")
def slice_is_within_heads(b: Flat) -> bool:
    """The slice has a head, and ends by v_heads."""
    return b.head_count != 0 and b.head_first + b.head_count <= b.v_heads


@RULES.device("Set row_stride to at least 8 x v_heads.")
def rows_hold_gates(b: Flat) -> bool:
    """A row has room for every head's decay and beta."""
    return b.row_stride >= 2 * at.FLOAT_BYTES * b.v_heads


@RULES.device("Align output_address and row_stride.")
def rows_are_aligned(b: Flat) -> bool:
    """Every row starts at a multiple of 16."""
    return b.output_address % WRITE_ALIGNMENT == 0 and b.row_stride % WRITE_ALIGNMENT == 0


@RULES.hazard("Lower head_first.")
def slice_does_not_wrap(b: Flat) -> bool:
    """The slice's end does not pass 32 bits, which would get it past the device's test."""
    return no_wrap(b.head_first + b.head_count)


@RULES.hazard("Lower row_stride.")
def rows_do_not_wrap(b: Flat) -> bool:
    """The rows' span does not pass 32 bits, which would get it past the device's test."""
    return b.rows == 0 or no_wrap(at.flat_bytes(b))


@RULES.hazard("Place the program for more heads, or send fewer rows or heads.")
def output_fits_page(b: Compact | Flat, build: Build) -> bool:
    """What is built in L1 fits the placed page. The device only compares with the largest page."""
    size_bytes = at.flat_bytes(b) if isinstance(b, Flat) else at.block_bytes(b.v_heads)
    return size_bytes <= at.block_bytes(build.page_heads)


@RULES.hazard("Clear red_beta_as_decay.")
def no_deliberate_fault(b: Compact | Flat) -> bool:
    """The flag that makes the kernel wrong on purpose is clear."""
    return b.red_beta_as_decay == 0


def limits(max_heads: int) -> Rules:
    """The rules of a kernel that is compiled for this many heads."""
    rules = Rules()

    @rules.device(f"Use 1 to {max_heads} heads.")
    def heads_fit_kernel(b: Compact | Flat) -> bool:
        """There is a head, and no more than the kernel has constants for."""
        is_slice_small = b.head_count <= max_heads if isinstance(b, Flat) else True
        return 1 <= b.v_heads <= max_heads and is_slice_small

    @rules.device("Lower row_stride, or send fewer rows.")
    def rows_fit_largest_page(b: Flat) -> bool:
        """The rows span no more than the kernel's largest COMPACT block."""
        return at.flat_bytes(b) <= at.block_bytes(max_heads)

    return rules

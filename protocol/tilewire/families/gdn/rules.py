"""What must hold for a gdn block.

Where one mistake would break two rules, the later rule holds, so that a report names it once.
"""

from tilewire.families.gdn import addresses as at
from tilewire.families.gdn.blocks import Conv, Delta, Unknown
from tilewire.families.gdn.build import DST_TILES, GATE_PAGES, MAX_CARRIED_TILES, Build
from tilewire.families.gdnc.blocks import TILE_BYTES, Phase
from tilewire.families.gdnc.build import block_depth
from tilewire.families.gdnc.rules import MAX_STATE_TILES, MAX_TAPS
from tilewire.families.placement import holds_spans, holds_two_spans
from tilewire.families.queue import ARENA_BYTES
from tilewire.layout import Rules, formula, known
from tilewire.tiles import FACE_ROWS, TILE_ROWS

MAX_ROWS = 16
"""The words of an extension block, and so the rows of one descriptor."""

RULES = Rules()


@RULES.device("Set phase to 1 for CONV or 2 for DELTA.")
def phase_is_known(b: Unknown) -> bool:
    """The phase is CONV or DELTA."""
    return b.phase in (Phase.CONV, Phase.DELTA)


@RULES.device("Set state_tiles to S / 32, for an S from 32 to 256.")
def state_tiles_in_range(b: Conv | Delta) -> bool:
    """A head is 1 to 8 tiles wide, in CONV too."""
    return 1 <= b.state_tiles <= MAX_STATE_TILES


@RULES.device("Set v_heads and k_heads.")
def has_heads(b: Conv | Delta) -> bool:
    """There is at least one value head and one key head, in CONV too."""
    return b.v_heads != 0 and b.k_heads != 0


@RULES.device("Check that v_heads and k_heads are not swapped.")
def key_heads_divide(b: Conv | Delta) -> bool:
    """k_heads divides v_heads."""
    return b.k_heads == 0 or b.v_heads % b.k_heads == 0


@RULES.device("Lower head_first or head_count.")
def slice_within_heads(b: Delta) -> bool:
    """The head slice ends within the value heads."""
    return b.v_heads == 0 or b.first_owned_head + b.owned_heads <= b.v_heads


@RULES.device("Split the rows over more descriptors.")
def row_count_in_range(b: Conv | Delta) -> bool:
    """A descriptor runs at most 16 rows."""
    return b.row_count <= MAX_ROWS


@RULES.device("Lower row or row_count.")
def rows_within_tile(b: Conv | Delta) -> bool:
    """row + row_count is at most 32."""
    return b.row_count > MAX_ROWS or b.row + b.passes <= TILE_ROWS


@RULES.device("Set conv_tile_cols to conv_dim / 32.")
def has_columns(b: Conv) -> bool:
    """The stream has at least one tile column."""
    return b.conv_tile_cols != 0


@RULES.device("Lower first_col or col_count. With a count of 0, set first_col to 0.")
def slice_within_columns(b: Conv) -> bool:
    """The column slice ends within the stream."""
    return b.conv_tile_cols == 0 or b.first_col + b.owned_cols <= b.conv_tile_cols


@RULES.device("Use a filter of 2 to 8 taps.")
def taps_in_range(b: Conv) -> bool:
    """A convolution has 2 to 8 taps."""
    return 2 <= b.conv_taps <= MAX_TAPS


@RULES.device("Leave tile_count out, and it is derived.")
def tile_count_covers_state(b: Conv | Delta) -> bool:
    """tile_count is at least the tiles of the whole window, or of the owned heads' state."""
    if isinstance(b, Conv):
        return not taps_in_range(b) or b.tile_count >= at.window_tiles(b)
    owned = b.owned_heads * b.state_tiles * b.state_tiles
    return not state_tiles_in_range(b) or b.tile_count >= owned


@RULES.device("Stage every operand as fp32, and set tile_bytes to 4096.")
def tiles_are_fp32(b: Conv | Delta) -> bool:
    """tile_bytes is 4096, even with a bf16 input."""
    return b.tile_bytes == TILE_BYTES


@RULES.device("Set conv_depth to the depth that the kernels were compiled with.")
def depth_matches_build(b: Conv, build: Build) -> bool:
    """The declared conv depth equals the build's."""
    return b.conv_depth == build.conv_depth


@RULES.device("Place the buffers for this filter length, at a depth that divides the columns.")
def conv_fits_buffers(b: Conv, build: Build) -> bool:
    """The input, window and weight buffers each hold two or more whole blocks of columns."""
    if not taps_in_range(b) or b.conv_tile_cols == 0:
        return True
    depth = block_depth(b.owned_cols, build.conv_depth)
    return (
        holds_two_spans(build.in_pages, depth)
        & holds_two_spans(build.state_pages, depth * (b.conv_taps - 1))
        & holds_two_spans(build.vector_pages, depth * b.conv_taps)
    )


@formula
def _dst_batch(state_tiles: int) -> int:
    return next((tiles for tiles in range(DST_TILES, 1, -1) if state_tiles % tiles == 0), 1)


@RULES.device("Place the buffers for this head width.")
def delta_fits_buffers(b: Delta, build: Build) -> bool:
    """Each buffer holds a whole number of the spans in which DELTA reads a head."""
    tiles = b.state_tiles
    return not state_tiles_in_range(b) or (
        holds_spans(build.state_pages, tiles)
        and holds_spans(build.scaler_pages, 2 * tiles)
        and holds_spans(build.vector_pages, tiles + GATE_PAGES)
        and holds_two_spans(build.work_pages, tiles)
        and holds_two_spans(build.prod_pages, _dst_batch(tiles))
        and known(build.stage_pages) > tiles
    )


@RULES.device("Send one row in each descriptor.")
def rows_can_be_carried(b: Delta) -> bool:
    """With several rows, a head is at most 4 tiles wide. The host encodes wider ones."""
    return b.passes == 1 or not MAX_CARRIED_TILES < b.state_tiles <= MAX_STATE_TILES


@RULES.device("Send one row in each descriptor, or place the buffers for this head width.")
def rows_fit_buffers(b: Delta, build: Build) -> bool:
    """With several rows, the buffers hold a head's q, k and v, and its whole state."""
    tiles = b.state_tiles
    if b.passes == 1 or not 1 <= tiles <= MAX_CARRIED_TILES:
        return True
    carries = known(build.carry_pages) >= tiles * tiles and holds_spans(build.carry_pages, tiles)
    return carries and known(build.stage_pages) > 3 * tiles


@RULES.device("Send fewer rows in each descriptor.")
def gates_fit_one_page(b: Delta) -> bool:
    """The gates of all rows together take at most 4096 bytes."""
    return b.row_count > MAX_ROWS or at.gate_bytes(b) <= TILE_BYTES


@RULES.device("Set conv_strip.")
def rows_need_strip(b: Conv) -> bool:
    """Only CONV_STRIP can choose a row, run several, or read bf16."""
    return b.conv_strip == 1 or (b.row == 0 and not b.has_extension and b.bf16_input == 0)


@RULES.device("Use row_count for DELTA.")
def batch_is_conv(b: Delta) -> bool:
    """DELTA has no row batch."""
    return b.batch_rows == 0


@RULES.device("Give the rows in batch_rows or in row_count, not in both.")
def batch_is_one_pass(b: Conv) -> bool:
    """A row batch has no row count."""
    return b.batch_rows == 0 or b.passes == 1


@RULES.device("Widen the input first, or use row_count.")
def batch_is_fp32(b: Conv) -> bool:
    """A row batch does not read bf16."""
    return b.batch_rows == 0 or b.bf16_input == 0


@RULES.device("Use row_count for rows from 16 on.")
def batch_within_upper_faces(b: Conv) -> bool:
    """A row batch ends by row 16."""
    return b.batch_rows == 0 or b.row + b.batch_rows <= FACE_ROWS


@RULES.host("Place for a narrower head, fewer taps or a smaller depth.")
def buffers_fit_arena(b: Conv | Delta, build: Build) -> bool:
    """The build's circular buffers fit the 330 pages of L1 that there are for them."""
    return known(build.total_pages) <= ARENA_BYTES // TILE_BYTES


@RULES.host("Set conv_depth; upstream builds with 2.")
def depth_is_declared(b: Conv) -> bool:
    """The conv depth is not 0, which no build has."""
    return b.conv_depth != 0


@RULES.host("Give the slice a count, or set head_first to 0.")
def whole_starts_at_zero(b: Delta) -> bool:
    """A slice with a count of 0 starts at 0. The device would ignore its start and run it all."""
    return b.head_count != 0 or b.head_first == 0


@RULES.host("Make col_count a multiple of gdn.slice_granule(...), which is 4 for build ornith.")
def slice_is_granular(b: Conv) -> bool:
    """A column slice is whole blocks, and leaves the state buffer on DELTA's grid of pages.

    Upstream saw the DELTA after an 18-column slice hang its core.
    """
    if not (taps_in_range(b) and state_tiles_in_range(b)) or b.conv_depth == 0:
        return True
    window_pages = b.col_count * (2 * b.conv_taps - 3)
    return b.col_count % b.conv_depth == 0 and window_pages % b.state_tiles == 0


@RULES.host("Clear table, state_round and decay_swap.")
def conv_has_no_delta_flags(b: Conv) -> bool:
    """TABLE, STATE_ROUND and DECAY_SWAP are for DELTA."""
    return b.table == 0 and b.state_round == 0 and b.decay_swap == 0


@RULES.host("Widen q, k and v to fp32, and clear bf16_input.")
def delta_input_is_fp32(b: Delta) -> bool:
    """DELTA does not read bf16. The device would ignore the flag."""
    return b.bf16_input == 0


@RULES.host("Set batch_rows to 0 for one row.")
def batch_has_several_rows(b: Conv) -> bool:
    """A row batch has at least two rows."""
    return b.batch_rows != 1


@RULES.hazard("Set state_out, or set state_out_address to 0.")
def state_target_is_used(b: Conv | Delta) -> bool:
    """A target for the state comes with STATE_OUT. Without it the old state is overwritten."""
    return b.state_out == 1 or b.state_out_address == 0


@RULES.hazard("Set bf16_input, or set bf16_x and bf16_y to 0.")
def bf16_bank_is_used(b: Conv) -> bool:
    """A bank for a bf16 input comes with its flag. Without it the input is read as fp32."""
    return b.bf16_input == 1 or (b.bf16_x == 0 and b.bf16_y == 0)


@RULES.hazard("Leave scale_bits out, and it is derived.")
def scale_matches_width(b: Delta) -> bool:
    """scale_bits is 1/sqrt(S) in fp32. The device multiplies y by whatever it is."""
    for tiles in range(1, MAX_STATE_TILES + 1):
        if b.state_tiles == tiles:
            return b.scale_bits == at.scale_bits(tiles)
    return True


@RULES.hazard("Clear red_no_copy, red_strip_half and red_rows_row0.")
def no_deliberate_fault(b: Conv | Delta) -> bool:
    """No flag asks for a wrong answer, as upstream's tests do to show that they can fail."""
    return b.red_no_copy == 0 and b.red_strip_half == 0 and b.red_rows_row0 == 0

"""What must hold for a gdnc block.

The header-level rules together equal the header's predicate on every input. Where one mistake would
break two of them, the later rule holds, so that a report names the mistake once.
"""

from tilewire.families.gdnc.addresses import band_tiles, out_tiles
from tilewire.families.gdnc.blocks import TILE_BYTES, Conv, Delta, Phase, Unknown
from tilewire.families.gdnc.build import WORK_GROUPS, Build, block_depth
from tilewire.families.placement import holds_spans, holds_two_spans
from tilewire.families.queue import ARENA_BYTES
from tilewire.layout import Rules, formula, known, no_wrap
from tilewire.tiles import FACE_ROWS, TILE_ROWS

MAX_TAPS = 8
MAX_STATE_TILES = 8

RULES = Rules()


@formula
def depth_agrees(declared: int, built: int) -> bool:
    """A depth of 0 is no wildcard: a host that forgets to declare one is refused."""
    return declared == built


@RULES.header("Set phase to 1 for CONV or 2 for DELTA.")
def phase_is_known(b: Unknown) -> bool:
    """The phase is CONV or DELTA."""
    return b.phase in (Phase.CONV, Phase.DELTA)


@RULES.header("Cut the sequence into chunks of at most 32 positions.")
def chunk_rows_in_range(b: Conv | Delta) -> bool:
    """A chunk has 1 to 32 rows."""
    return 1 <= b.chunk_rows <= TILE_ROWS


@RULES.header("Leave tile_count out, and it is derived.")
def tile_count_matches(b: Conv | Delta) -> bool:
    """tile_count is 2 for each owned column, or T(T+1) for each owned head of T tiles."""
    return b.tile_count == out_tiles(b)


@RULES.header("Set first_row to 0, and run CONV once over the whole strip.")
def conv_starts_at_row_zero(b: Conv) -> bool:
    """CONV has no sub-chunks, since the window rolls from rows counted from 0."""
    return b.first_row == 0


@RULES.header("Use a filter of 2 to 8 taps.")
def taps_in_range(b: Conv) -> bool:
    """A convolution has 2 to 8 taps."""
    return 2 <= b.conv_taps <= MAX_TAPS


@RULES.header("Send a shorter tail through the gdn family, or cut the chunks more evenly.")
def chunk_refills_window(b: Conv) -> bool:
    """A CONV chunk has at least conv_taps - 1 rows, as it replaces the whole window."""
    if not taps_in_range(b) or b.chunk_rows == 0:
        return True
    return b.chunk_rows >= b.conv_taps - 1


@RULES.header("Set conv_tile_cols to conv_dim / 32.")
def has_columns(b: Conv) -> bool:
    """The stream has at least one tile column."""
    return b.conv_tile_cols != 0


@RULES.header("Lower first_col or col_count.")
def slice_within_columns(b: Conv) -> bool:
    """The column slice ends within the stream."""
    if b.conv_tile_cols == 0:
        return True
    return b.owned_cols != 0 and b.first_owned_col + b.owned_cols <= b.conv_tile_cols


@RULES.header("Set state_tiles to S / 32, for an S from 32 to 256.")
def state_tiles_in_range(b: Delta) -> bool:
    """A head is 1 to 8 tiles wide."""
    return 1 <= b.state_tiles <= MAX_STATE_TILES


@RULES.header("Set v_heads and k_heads.")
def has_heads(b: Delta) -> bool:
    """There is at least one value head and one key head."""
    return b.v_heads != 0 and b.k_heads != 0


@RULES.header("Check that v_heads and k_heads are not swapped.")
def key_heads_divide(b: Delta) -> bool:
    """k_heads divides v_heads."""
    return b.k_heads == 0 or b.v_heads % b.k_heads == 0


@RULES.header("Lower head_first or head_count.")
def slice_within_heads(b: Delta) -> bool:
    """The head slice ends within the value heads."""
    if b.v_heads == 0:
        return True
    return b.owned_heads != 0 and b.first_owned_head + b.owned_heads <= b.v_heads


@RULES.header("Set first_row to 0 or 16.")
def first_row_on_face(b: Delta) -> bool:
    """A sub-chunk starts on a multiple of 16 rows, so that its write is one run of bytes."""
    return b.first_row % FACE_ROWS == 0


@RULES.header("Lower chunk_rows or first_row.")
def rows_within_tile(b: Delta) -> bool:
    """first_row + chunk_rows is at most 32."""
    return b.chunk_rows > TILE_ROWS or b.first_row + b.chunk_rows <= TILE_ROWS


@RULES.device("Stage every operand as fp32, and set tile_bytes to 4096.")
def tiles_are_fp32(b: Conv | Delta) -> bool:
    """Every tile is 4096 bytes."""
    return b.tile_bytes == TILE_BYTES


@RULES.device("Set conv_depth to the depth that the kernels were compiled with.")
def depth_matches_build(b: Conv, build: Build) -> bool:
    """The declared conv depth equals the build's."""
    return depth_agrees(b.conv_depth, build.conv_depth)


@RULES.device("Place the buffers for this filter length.")
def conv_fits_buffers(b: Conv, build: Build) -> bool:
    """The band buffer has whole sets of 2 x conv_taps tiles, and the product buffer two or more."""
    if not taps_in_range(b):
        return True
    span = band_tiles(b)
    return holds_spans(build.band_pages, span) and holds_two_spans(build.prod_pages, span)


@RULES.device("Give the descriptor a number of columns that the depth divides.")
def columns_fit_buffers(b: Conv, build: Build) -> bool:
    """The input, window and weight buffers each hold two or more whole blocks of columns."""
    if b.conv_tile_cols == 0 or not taps_in_range(b) or not conv_fits_buffers(b, build):
        return True
    depth = block_depth(b.owned_cols, build.conv_depth)
    return (
        holds_two_spans(build.in_pages, depth)
        & holds_two_spans(build.state_pages, depth)
        & holds_two_spans(build.vector_pages, depth * b.conv_taps)
    )


@RULES.device("Place the buffers for this head width.")
def delta_fits_buffers(b: Delta, build: Build) -> bool:
    """The input, state and work buffers each hold a whole number of heads."""
    tiles = b.state_tiles
    return not state_tiles_in_range(b) or (
        holds_spans(build.in_pages, 3 * tiles)
        and holds_spans(build.state_pages, tiles * tiles)
        and holds_spans(build.work_pages, WORK_GROUPS * tiles)
    )


@RULES.host("Place for a narrower head, fewer taps or a smaller depth.")
def buffers_fit_arena(b: Conv | Delta, build: Build) -> bool:
    """The build's circular buffers fit the 330 pages of L1 that there are for them."""
    return known(build.total_pages) <= ARENA_BYTES // TILE_BYTES


@RULES.host("Set conv_depth; upstream builds with 1.")
def depth_is_declared(b: Conv) -> bool:
    """The conv depth is not 0, which no build has."""
    return b.conv_depth != 0


@RULES.host("Give the slice a count, or set its first to 0.")
def whole_starts_at_zero(b: Conv | Delta) -> bool:
    """A slice with a count of 0 starts at 0. The device would ignore its start and run it all."""
    if isinstance(b, Conv):
        return b.col_count != 0 or b.first_col == 0
    return b.head_count != 0 or b.head_first == 0


@RULES.host("Set gate_address to the gate block, in the constants' bank.")
def gates_are_given(b: Delta) -> bool:
    """The gate address is not 0."""
    return b.gate_address != 0


@RULES.hazard("Set first_row to 0 or 16.")
def rows_do_not_wrap(b: Delta) -> bool:
    """first_row + chunk_rows does not wrap. The header accepts it, and y lands outside its tile."""
    return no_wrap(b.first_row + b.chunk_rows)


@RULES.hazard("Use fewer than 2^31 tile columns.")
def tile_count_does_not_wrap(b: Conv) -> bool:
    """Twice the owned columns does not wrap. The header accepts it, and too little is written."""
    return no_wrap(out_tiles(b))

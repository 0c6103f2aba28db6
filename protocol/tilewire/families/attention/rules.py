"""What must hold for an attention block."""

from tilewire.families.attention.blocks import MAX_PARTIALS, Block
from tilewire.families.attention.build import Build
from tilewire.families.placement import holds_spans
from tilewire.families.queue import ARENA_BYTES, DRAM_BANK_BYTES
from tilewire.layout import Rules, known, no_wrap
from tilewire.tiles import TILE_ROWS, TileFormat

_SMALLEST_TILE_BYTES = TileFormat.BFP4.size_bytes
_MOST_POSITIONS = (1 << 32) - TILE_ROWS

RULES = Rules()


@RULES.device("Set q_rows to 1..32.")
def queries_fit_a_tile(b: Block) -> bool:
    """q_rows is 1 to 32."""
    return 1 <= b.q_rows <= TILE_ROWS


@RULES.device("Set query_row to 0..31.")
def query_row_is_in_tile(b: Block) -> bool:
    """query_row is one of a tile's 32 rows."""
    return b.query_row < TILE_ROWS


@RULES.device("Set dim_tiles.")
def has_tiles(b: Block) -> bool:
    """A head is at least one tile wide."""
    return b.dim_tiles != 0


@RULES.device("Clear unknown_flags.")
def flags_are_known(b: Block) -> bool:
    """No flag is set but chunk, rows, partial and merge."""
    return b.unknown_flags == 0


@RULES.device("Send it to a _split program.")
def split_is_built(b: Block, build: Build) -> bool:
    """partial and merge go to a build that has them."""
    return b.partial | b.merge == 0 or known(build.split) != 0


@RULES.device("Clear chunk, or clear rows and partial.")
def chunk_stands_alone(b: Block) -> bool:
    """A chunk has neither rows nor partial. Upstream's host does encode it with rows."""
    return b.chunk & (b.rows | b.partial) == 0


@RULES.device("Clear merge, or clear chunk and partial.")
def merge_is_final(b: Block) -> bool:
    """A merge has neither chunk nor partial."""
    return b.merge & (b.chunk | b.partial) == 0


@RULES.device(f"Set kv_positions to 1..{MAX_PARTIALS} partials.")
def merge_has_partials(b: Block) -> bool:
    """A merge takes 1 to 64 partials."""
    return not b.merge or 1 <= b.kv_positions <= MAX_PARTIALS


@RULES.device("Set kv_positions and block_tiles.")
def has_positions(b: Block) -> bool:
    """kv_positions and block_tiles are each at least 1, except in a merge."""
    return b.merge == 1 or (b.kv_positions != 0 and b.block_tiles != 0)


@RULES.device("Round the cache up to a multiple of 64 x block_tiles positions, or lower that.")
def padding_fits_cache(b: Block) -> bool:
    """capacity_tiles covers the live tiles, rounded up to pairs of blocks, as all are read."""
    return b.merge == 1 or (no_wrap(b.padded_tiles) and b.padded_tiles <= b.capacity_tiles)


@RULES.device("Lower kv_positions or block_tiles.")
def rounding_does_not_wrap(b: Block) -> bool:
    """kv_positions rounds up to whole tiles, and to pairs of blocks, within 32 bits.

    The header refuses a sum that wraps, and divides by zero where block_tiles is 2^31.
    """
    if b.merge or not has_positions(b):
        return True
    most_pair = (1 << 32) - 1 - (b.kv_positions - 1) // TILE_ROWS
    return b.kv_positions <= _MOST_POSITIONS and b.block_tiles <= most_pair // 2


@RULES.device("Set query_row to 0.")
def chunk_starts_at_row_0(b: Block) -> bool:
    """A chunk's first query is row 0."""
    return not (b.chunk and query_row_is_in_tile(b)) or b.query_row == 0


@RULES.device("Start the chunk at a multiple of 32, and count its own positions in kv_positions.")
def chunk_starts_a_tile(b: Block) -> bool:
    """The chunk's first position, kv_positions - q_rows, is a multiple of 32 and not negative."""
    if not b.chunk or b.merge or not (queries_fit_a_tile(b) and has_positions(b)):
        return True
    return b.kv_positions >= b.q_rows and (b.kv_positions - b.q_rows) % TILE_ROWS == 0


@RULES.device("Set positions, or clear rows.")
def rows_have_positions(b: Block) -> bool:
    """With rows, positions is at least 1."""
    return b.query_positions != 0


@RULES.device("Lower positions.")
def rows_fit_a_tile(b: Block) -> bool:
    """All q_rows x positions queries fit one tile's rows."""
    return not queries_fit_a_tile(b) or b.q_rows * b.query_positions <= TILE_ROWS


@RULES.device("Lower positions or query_row.")
def rows_end_in_tile(b: Block) -> bool:
    """query_row + positions is at most 32, so that the queries lie in one tile."""
    return not query_row_is_in_tile(b) or b.query_row + b.query_positions <= TILE_ROWS


@RULES.device("Split the positions at the multiple of 32.")
def rows_share_last_tile(b: Block) -> bool:
    """The queried positions are live and all lie in the last live tile, which one mask covers."""
    if b.merge or b.kv_positions == 0:
        return True
    return b.query_positions <= (b.kv_positions - 1) % TILE_ROWS + 1


@RULES.device("Load the program for this head width.")
def head_fits_buffers(b: Block, build: Build) -> bool:
    """dim_tiles is at most what the buffers were placed for, and in a merge it divides that."""
    if b.merge:
        return b.dim_tiles == 0 or holds_spans(build.dim_tiles, b.dim_tiles)
    return b.dim_tiles <= known(build.dim_tiles)


@RULES.device("Use the block_tiles and dim_tiles that the buffers were placed for.")
def blocks_fill_buffers(b: Block, build: Build) -> bool:
    """A block's tiles divide the pages of K's buffer, and all that are read fill it evenly."""
    if b.merge or not (has_tiles(b) and has_positions(b)):
        return True
    fits = holds_spans(build.kv_pages, b.block_tiles * b.dim_tiles)
    return fits and b.padded_tiles * b.dim_tiles % known(build.kv_pages) == 0


@RULES.device("Load the program for this many query heads.")
def queries_fit_buffer(b: Block, build: Build) -> bool:
    """q_rows x dim_tiles fits the query buffer, except in a chunk or a merge."""
    return b.chunk | b.merge == 1 or b.q_rows * b.dim_tiles <= known(build.q_pages)


@RULES.host("Set block_tiles as for the partials.")
def merge_has_block_tiles(b: Block) -> bool:
    """block_tiles is at least 1 in a merge too."""
    return not b.merge or b.block_tiles != 0


@RULES.host("Stage a mask tile in the constants' bank.")
def rows_have_mask(b: Block) -> bool:
    """With rows, the mask's address is not 0, except in a merge."""
    return b.rows <= b.merge or b.mask_address != 0


@RULES.host("Lower block_tiles or dim_tiles.")
def block_fits_arena(b: Block) -> bool:
    """One block of K and one of V fit L1 even as Bfp4_b. No placement holds more."""
    tiles = b.block_tiles * b.dim_tiles
    return b.merge == 1 or (no_wrap(tiles) and tiles <= ARENA_BYTES // (2 * _SMALLEST_TILE_BYTES))


@RULES.hazard("Check the shape: no format makes it fit.")
def cache_fits_a_bank(b: Block) -> bool:
    """The keys that are read fit a DRAM bank in their smallest format."""
    if b.merge or not padding_fits_cache(b):
        return True
    tiles = b.padded_tiles * b.dim_tiles
    return no_wrap(tiles) and tiles <= DRAM_BANK_BYTES // _SMALLEST_TILE_BYTES


@RULES.hazard("Set rows, or clear positions and mask_address.")
def positions_need_rows(b: Block) -> bool:
    """Without rows there is one position and no mask of its own. The device would ignore both."""
    return b.rows == 1 or (b.positions <= 1 and b.mask_address == 0)

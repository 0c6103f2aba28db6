"""What must hold for a top-k block, and for a sample block.

One host encoder serves both opcodes, so what top-k's kernels refuse is a host rule for sampling.
"""

from tilewire.families.placement import holds_spans
from tilewire.families.queue import L1_BYTES, L1_WRITABLE_BASE, QUEUE_BASE
from tilewire.families.selection.blocks import Block, Build
from tilewire.families.selection.records import (
    HELPER_BYTES,
    MAX_ROWS,
    MAX_SELECT,
    MAX_TAIL_BINS,
    RESULT_BYTES,
    STATE_BYTES,
    TOKEN_SLOT_BYTES,
)
from tilewire.layout import Level, Rules, formula, known
from tilewire.tiles import TILE_ROWS

_ALIGN_TOKEN = "Align token_address, or set it to 0 for no slot."
_IN_L1 = f"Use a multiple of 4 from {L1_WRITABLE_BASE:#x} up, with room below {QUEUE_BASE:#x}."

# The rules are grouped by who checks them, and are joined for each family at the end.
_has_logits, _reader = Rules(), Rules()  # top-k's reader
_selects, _writes = Rules(), Rules()  # top-k's writer
_draws = Rules()  # the sampling kernel
_encoder = Rules()  # the host, for both opcodes
_topk, _sample = Rules(), Rules()  # the other host rules and hazards of each family


@formula
def _is_writable(address: int, size_bytes: int) -> bool:
    return address % 4 == 0 and L1_WRITABLE_BASE <= address <= L1_BYTES - size_bytes


@formula
def _are_apart(first: int, first_bytes: int, second: int, second_bytes: int) -> bool:
    return second - first >= first_bytes if first < second else first - second >= second_bytes


@formula
def _spares_queue(address: int, size_bytes: int) -> bool:
    return not _is_writable(address, size_bytes) or address <= QUEUE_BASE - size_bytes


@formula
def _results_bytes(b: Block) -> int:
    return min(b.result_rows, MAX_ROWS) * RESULT_BYTES


@_has_logits.device("Set tile_count.")
def has_tiles(b: Block) -> bool:
    """There is at least one tile of logits."""
    return b.tile_count != 0


@_reader.device("Pad the vocabulary to a multiple of 64.")
def tiles_come_in_pairs(b: Block) -> bool:
    """tile_count is even. It must fill a buffer of two fetches, whatever the build."""
    return b.tile_count % 2 == 0


@_reader.device("Use the depth that the buffer was placed for.")
def depth_fits_buffer(b: Block, build: Build) -> bool:
    """The depth divides the pages of the logits' buffer."""
    return holds_spans(build.logits_pages, b.fetch_depth)


@_reader.device("Load the program at a depth that divides half of tile_count.")
def tiles_fill_buffer(b: Block, build: Build) -> bool:
    """tile_count is a multiple of the buffer's pages. Upstream's host does not check this."""
    return not tiles_come_in_pairs(b) or b.tile_count % known(build.logits_pages) == 0


@_selects.device(f"Set select_count to 1..{MAX_SELECT}.")
def selection_fits_result(b: Block) -> bool:
    """select_count is 1 to 64."""
    return 1 <= b.select_count <= MAX_SELECT


@_selects.device(f"Lower rows to {MAX_ROWS} or fewer.")
def four_rows_at_most(b: Block) -> bool:
    """There are at most four rows."""
    return b.rows <= MAX_ROWS


@_selects.device("Lower row or rows.")
def rows_fit_a_tile(b: Block) -> bool:
    """Every row is one of the tile's 32."""
    return b.row <= TILE_ROWS - (b.result_rows if four_rows_at_most(b) else 1)


@_selects.device("Send one block for each row.")
def tail_needs_one_row(b: Block) -> bool:
    """Tail statistics are kept for a single row only."""
    return not b.tail_stats or b.rows <= 1


@_writes.device(_IN_L1)
def results_are_writable(b: Block) -> bool:
    """Each row's result block is word-aligned and lies in writable L1."""
    return _is_writable(b.result_address, _results_bytes(b))


@_writes.device(_IN_L1)
def helper_is_writable(b: Block) -> bool:
    """A helper area that is in use is word-aligned and lies in writable L1."""
    return not b.uses_helper or _is_writable(b.helper_address, HELPER_BYTES)


@_topk.host("Place the sampler's state; upstream's encoder wants it for top-k too.")
def has_state(b: Block) -> bool:
    """The state's address is not 0."""
    return b.state_address != 0


@_topk.host(_ALIGN_TOKEN)
@_draws.device(_ALIGN_TOKEN)
def token_slot_is_aligned(b: Block) -> bool:
    """The token slot lies at a multiple of 16."""
    return b.token_address % TOKEN_SLOT_BYTES == 0


@_draws.device("Align result_address, or set token_address to 0.")
def sent_result_is_aligned(b: Block) -> bool:
    """A result block whose token is sent on lies at a multiple of 16."""
    return b.token_address == 0 or b.result_address % TOKEN_SLOT_BYTES == 0


@_draws.device(_IN_L1)
def result_is_writable(b: Block) -> bool:
    """The result block is word-aligned and lies in writable L1."""
    return _is_writable(b.result_address, RESULT_BYTES)


@_draws.device(_IN_L1)
def state_is_writable(b: Block) -> bool:
    """The state is word-aligned and lies in writable L1."""
    return _is_writable(b.state_address, STATE_BYTES)


@_encoder.host(f"Set tail_bins to 1..{MAX_TAIL_BINS}, or clear tail_stats.")
def tail_has_bins(b: Block) -> bool:
    """Tail statistics have 1 to 32 keys. The device would complete with no counts."""
    return not b.tail_stats or 1 <= b.tail_bins <= MAX_TAIL_BINS


@_topk.hazard("Give each a range of its own.")
def l1_areas_are_apart(b: Block) -> bool:
    """The result blocks, the state and a helper area that is in use do not overlap."""
    results, state = (b.result_address, _results_bytes(b)), (b.state_address, STATE_BYTES)
    helper = (b.helper_address, HELPER_BYTES)
    helper_is_apart = _are_apart(*helper, *results) and _are_apart(*helper, *state)
    return _are_apart(*results, *state) and (not b.uses_helper or helper_is_apart)


@_topk.hazard(f"End them by {QUEUE_BASE:#x}.")
def l1_areas_spare_queue(b: Block) -> bool:
    """The result blocks and the helper area end below the queue region."""
    helper_is_clear = not b.uses_helper or _spares_queue(b.helper_address, HELPER_BYTES)
    return helper_is_clear and _spares_queue(b.result_address, _results_bytes(b))


@_topk.hazard("Clear red_drop_helper.")
def no_fault_injection(b: Block) -> bool:
    """The fault-injection bit is clear. It completes with a wrong answer."""
    return b.red_drop_helper == 0


@_sample.hazard("Give each a range of its own.")
def result_apart_from_state(b: Block) -> bool:
    """The result block and the state do not overlap."""
    return _are_apart(b.result_address, RESULT_BYTES, b.state_address, STATE_BYTES)


@_sample.hazard(f"End them by {QUEUE_BASE:#x}.")
def records_spare_queue(b: Block) -> bool:
    """The result block and the state end below the queue region."""
    result_is_clear = _spares_queue(b.result_address, RESULT_BYTES)
    return result_is_clear and _spares_queue(b.state_address, STATE_BYTES)


TOPK_WRITER = Rules(_selects, _writes)
"""The device rules that only top-k's writer checks. It alone checks those of sampling."""
TOPK_RULES = Rules(_has_logits, _reader, TOPK_WRITER, _encoder, _topk)
SAMPLE_RULES = Rules(_draws, Rules(_has_logits, _selects).at_level(Level.HOST), _encoder, _sample)

"""What must hold for a reduce block."""

from tilewire.families.opcodes import NORM_ROLE_MAGIC
from tilewire.families.placement import holds_spans
from tilewire.families.queue import ARENA_BYTES, DRAM_BANK_BYTES
from tilewire.families.reduce.blocks import Block, Map, Pool, Source, Verb
from tilewire.families.reduce.build import Build
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Rules, formula, known

RULES = Rules()


@formula
def widest_row(b: Block, tile_bytes: int) -> int:
    """The most tiles in a row for which the host can place the buffers."""
    streams = b.gamma + b.beta
    return (ARENA_BYTES // tile_bytes - (10 - streams)) // (2 + streams)


@RULES.device("Set pass_count, or start from one of reduce.PROGRAMS.")
def one_or_two_passes(b: Block) -> bool:
    """There are one or two passes."""
    return b.pass_count in (1, 2)


@RULES.device("Set center, gamma, scale or beta, and clear unknown_steps.")
def chain_is_known(b: Block) -> bool:
    """At least one of center, gamma, scale and beta is set, and no other step is."""
    return b.center | b.gamma | b.scale | b.beta != 0 and b.unknown_steps == 0


@RULES.device("Use 0 for IN or 1 for MID.")
def source_is_known(b: Block) -> bool:
    """The chain starts from the input or from the mapped values."""
    return b.source <= Source.MID


@RULES.device("Use 1 for SUM or 2 for MAX.")
def pools_are_known(b: Block) -> bool:
    """Each pass in use sums or takes the maximum."""
    pools = (Pool.SUM, Pool.MAX)
    return b.pool0 in pools and (b.pass_count != 2 or b.pool1 in pools)


@RULES.device("Use 0 to 3: NONE, SQUARE_SELF, SUB_EXP or SUB_SQUARE.")
def maps_are_known(b: Block) -> bool:
    """Each pass in use has one of the four maps."""
    return b.map0 <= Map.SUB_SQUARE and b.last_map <= Map.SUB_SQUARE


@RULES.device("Use 0 to 2: NONE, RECIP or RSQRT.")
def verbs_are_known(b: Block) -> bool:
    """Each pass in use has one of the three verbs."""
    return b.verb0 <= Verb.RSQRT and (b.pass_count != 2 or b.verb1 <= Verb.RSQRT)


@RULES.device("Clear add_eps in the pass that takes the maximum.")
def epsilon_needs_sum(b: Block) -> bool:
    """Only a sum takes in the epsilon tile."""
    second = b.pass_count == 2 and b.pool1 == Pool.MAX and b.add_eps1 != 0
    return not (second or (b.pool0 == Pool.MAX and b.add_eps0))


@RULES.device("Move that map to pass 1.")
def first_map_subtracts_nothing(b: Block) -> bool:
    """The map of pass 0 does not need the result of pass 0."""
    return b.map0 not in (Map.SUB_EXP, Map.SUB_SQUARE)


@RULES.device("Set tile_cols and tile_count.")
def has_tiles(b: Block) -> bool:
    """There is at least one row of at least one tile."""
    return b.tile_cols != 0 and b.tile_count != 0


@RULES.device("Set tile_count to the row blocks times tile_cols.")
def rows_are_whole(b: Block) -> bool:
    """tile_count is a multiple of tile_cols."""
    return b.tile_cols == 0 or b.tile_count % b.tile_cols == 0


@RULES.device("Lower chunk, or load the program with more scratch pages.")
def chunk_fits_scratch(b: Block, build: Build) -> bool:
    """The chain's chunk fits the scratch pages."""
    return b.chain_tiles <= known(build.scratch_pages)


@RULES.device("Use a depth that divides the width that the buffers were placed for.")
def depth_fits_buffer(b: Block, build: Build) -> bool:
    """The depth divides the pages of the input buffer."""
    return holds_spans(build.input_pages, b.fetch_depth)


@RULES.device("Load the program with room for gamma, at a multiple of this width.")
def gamma_fits_buffer(b: Block, build: Build) -> bool:
    """The slice of gamma divides the pages of its buffer."""
    return not b.gamma or b.tile_cols == 0 or holds_spans(build.gamma_pages, b.owned_cols)


@RULES.device("Load the program with room for beta, at a multiple of this width.")
def beta_fits_buffer(b: Block, build: Build) -> bool:
    """The slice of beta divides the pages of its buffer."""
    return not b.beta or b.tile_cols == 0 or holds_spans(build.beta_pages, b.owned_cols)


@RULES.host("Lower tile_cols: 325 fit, 217 with gamma and 163 with beta too.")
def row_fits_arena(b: Block) -> bool:
    """The buffers for one row fit L1 in bf16, the smaller format."""
    return b.tile_cols <= widest_row(b, BF16_BYTES)


@RULES.host("Use bf16, or lower tile_cols: in fp32 160 fit, 107 with gamma and 80 with beta too.")
def row_fits_arena_in_format(b: Block, build: Build) -> bool:
    """The buffers for one row fit L1 in the build's format."""
    return not row_fits_arena(b) or b.tile_cols <= widest_row(b, known(build.tile_bytes))


@RULES.hazard("Send it to a core that runs the norm role.")
def is_not_norm_role(b: Block) -> bool:
    """Word 0 is not the norm role's magic. That block shares the opcode and nothing else."""
    flags = b.stream << 8 | b.half_read << 9 | b.red_face0 << 10 | b.unused_schedule << 11
    return b.chunk | flags != NORM_ROLE_MAGIC


@RULES.hazard("Load the program for at least this width.")
def row_fits_buffers(b: Block, build: Build) -> bool:
    """The row is no wider than the buffers were placed for. We assume that a wider one stalls."""
    return b.tile_cols <= known(build.tile_cols)


@RULES.hazard("Check tile_count: no format makes it fit.")
def tiles_fit_a_bank(b: Block) -> bool:
    """The input fits a DRAM bank in its smallest format."""
    return b.tile_count <= DRAM_BANK_BYTES // BF16_BYTES


@RULES.hazard("Use the source IN, or give the last pass a map.")
def mid_was_written(b: Block) -> bool:
    """The source MID follows a pass that maps. Otherwise the chain reads stale tiles."""
    return b.source != Source.MID or b.last_map != Map.NONE


@RULES.hazard("Set pass_count to 2, or clear word 14.")
def second_pass_is_counted(b: Block) -> bool:
    """With one pass, word 14 is clear. The device would ignore it."""
    return b.pass_count != 1 or b.pool1 | b.map1 | b.verb1 | b.add_eps1 == 0


@RULES.hazard("Use a divisor of tile_cols for members, and a member below it.")
def slice_is_in_force(b: Block) -> bool:
    """A slice is valid or absent. The device would take any other for the whole row."""
    return b.is_sliced or (b.members <= 1 and b.member == 0)


@RULES.hazard("Give the output a range of its own.")
def slice_is_not_in_place(b: Block) -> bool:
    """A slice does not overwrite its input, all of which the other members read."""
    same_bank = b.input_x == b.output_x and b.input_y == b.output_y
    return not (b.is_sliced and same_bank and b.input_address == b.output_address)


@RULES.hazard("Clear red_face0.")
def no_fault_injection(b: Block) -> bool:
    """The fault-injection bit is clear. It completes with a wrong answer."""
    return b.red_face0 == 0


@RULES.hazard("Clear the probe_no_ flags.")
def no_timing_probe(b: Block) -> bool:
    """No probe leaves out a stage. Each completes without computing the output."""
    return b.probe_no_read | b.probe_no_write == 0

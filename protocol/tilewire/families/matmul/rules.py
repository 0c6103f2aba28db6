"""What must hold for a matmul block.

MB and NB are the tile rows and columns of C that one pass accumulates (`row_block` and
`column_block`). DST is the accumulator that holds them.
"""

from tilewire.families.descriptor import Descriptor
from tilewire.families.matmul.addresses import A_TILE_BYTES, b_tile_bytes, row_pitch
from tilewire.families.matmul.blocks import Block, Cooperation
from tilewire.families.matmul.build import FULL_DST_TILES, Build
from tilewire.families.matmul.experts import LIST_ENTRIES, LIST_MODE, ListRun
from tilewire.families.placement import holds_spans
from tilewire.families.queue import ARENA_BYTES, DRAM_BANK_BYTES, ErrorCode
from tilewire.layout import Rules, formula, known, no_wrap
from tilewire.tiles import TileFormat

_MOE_STAGE_TILES = 16
_MOST_CONCATENATED = 16
_MAX_STRIDE_BYTES = 0xFFFF * 16

RULES = Rules()


@formula
def fits_section(rows: int, columns: int, tiles: int) -> bool:
    """Whether a pass of rows x columns fits a DST section, with the header's wrapping product."""
    return rows != 0 and columns != 0 and rows * columns <= tiles


@formula
def fits_dst(rows: int, columns: int, build: Build) -> bool:
    """Whether a pass fits a build's DST section."""
    return fits_section(rows, columns, build.dst_tiles)


@RULES.device("Clear top_flag.")
def mixed_build_has_no_top_flag(b: Block, build: Build) -> bool:
    """The mixed-weight build refuses bit 31 of the flags."""
    return not (b.top_flag and build.mixed_weights)


@RULES.device("Set tile_rows, tile_inner and tile_cols.")
def has_tiles(b: Block) -> bool:
    """tile_rows, tile_inner and tile_cols are each at least 1."""
    return b.tile_rows != 0 and b.tile_inner != 0 and b.tile_cols != 0


@RULES.header("Lower row_block or column_block.")
def pass_fits_largest_dst(b: Block) -> bool:
    """MB x NB is at most 8, which is all of DST."""
    return fits_section(b.pass_rows, b.pass_columns, FULL_DST_TILES)


@RULES.header("Lower row_block or column_block, or send it to a FULL build.")
def pass_fits_dst(b: Block, build: Build) -> bool:
    """MB x NB fits the build's DST section, even if the matrix is smaller."""
    return not pass_fits_largest_dst(b) or fits_dst(b.pass_rows, b.pass_columns, build)


@RULES.device("Use the depth and the blocking that the buffers were placed for.")
def chunks_fit_buffers(b: Block, build: Build) -> bool:
    """depth x MB divides the pages of A's buffer, and depth x NB those of B's."""
    a_fits = holds_spans(build.a_pages, b.fetch_depth * b.pass_rows)
    return a_fits and holds_spans(build.b_pages, b.fetch_depth * b.pass_columns)


@RULES.device("Set row_block and column_block to 1, or cooperative to 0.")
def cooperation_is_unblocked(b: Block) -> bool:
    """A cooperative matmul takes one tile of C in a pass."""
    return b.cooperative == Cooperation.SOLO or b.pass_rows * b.pass_columns == 1


@RULES.device("Match cooperative to the launch role.", error_code=ErrorCode.COOP_ROLE_MISMATCH)
def cooperation_matches_role(b: Block, build: Build) -> bool:
    """A block cooperates exactly if its core was launched to."""
    return (b.cooperative != Cooperation.SOLO) == (known(build.cooperative) != 0)


@RULES.device("Set pipelined and n_major, and send one tile row at a time.")
def fusion_is_pipelined(b: Block) -> bool:
    """A fused matmul is pipelined, N-major and solo, with Mt and MB of 1."""
    return not b.is_fused or (b.can_pipeline and b.tile_rows == 1 and b.pass_rows == 1)


@RULES.device("Set pipelined and n_major, and set cooperative to 0.")
def moe_build_is_pipelined(b: Block, build: Build) -> bool:
    """The MoE build runs only pipelined blocks."""
    return not build.moe or b.can_pipeline


@RULES.device("Set a1 to 0, or set its bit 31 for the list mode.")
def moe_a1_is_a_list(b: Block, build: Build, descriptor: Descriptor) -> bool:
    """In the MoE build a1 is 0, or has bit 31 set."""
    return not build.moe or descriptor.a1 == 0 or descriptor.a1 >= LIST_MODE


@RULES.device(
    "Use fewer experts, or start at a lower entry.", error_code=ErrorCode.MOE_EXPERT_INDEX
)
def moe_entries_exist(b: Block, build: Build, descriptor: Descriptor) -> bool:
    """A list of experts has a width and ends by entry 255. With no list, K spans at most 16."""
    if not build.moe or b.probe_no_read or not has_tiles(b):
        return True
    a1, k_blocks = descriptor.a1, b.tile_inner // b.fetch_depth
    if not a1 & LIST_MODE:
        return not b.moe_indirect & b.moe_k_experts or k_blocks <= _MOST_CONCATENATED
    first_entry, first_column, width = ListRun.of(a1)
    room = LIST_ENTRIES - first_entry
    if b.moe_k_experts:
        return k_blocks <= room
    return b.tile_cols <= room * width and first_column + b.tile_cols <= room * width


@RULES.device("Lower depth or column_block.")
def moe_fetch_fits_stage(b: Block, build: Build) -> bool:
    """In the MoE build, depth x NB is at most 16."""
    return not build.moe or b.fetch_depth * b.pass_columns <= _MOE_STAGE_TILES


@RULES.device("Set column_block to 1, or clear bit 31 of a1.")
def moe_list_is_unblocked(b: Block, build: Build, descriptor: Descriptor) -> bool:
    """The MoE build's list mode takes one column in a pass."""
    return not (build.moe and descriptor.a1 & LIST_MODE) or b.pass_columns == 1


@RULES.host("Use a divisor of tile_inner.")
def depth_divides_inner(b: Block) -> bool:
    """depth divides tile_inner. The device would fall back to 1 and run several times slower."""
    return b.depth != 0 and b.tile_inner % b.depth == 0


@RULES.host("Send it to the mixed-weight build, or clear weight_bfp4.")
def bfp4_needs_mixed_build(b: Block, build: Build) -> bool:
    """Only the mixed-weight build reads weight_bfp4. Another would misread the tiles."""
    return not b.weight_bfp4 or known(build.mixed_weights) != 0


@RULES.host("Lower depth or column_block.")
def column_stride_fits(b: Block, build: Build) -> bool:
    """With NB above 1, a fetch of B is at most 65535 units of 16 bytes."""
    size_bytes = b.fetch_depth * b.pass_columns * b_tile_bytes(b, build)
    return b.pass_columns == 1 or (no_wrap(size_bytes) and size_bytes <= _MAX_STRIDE_BYTES)


@RULES.host("Lower depth, row_block or column_block.")
def fetch_fits_arena(b: Block) -> bool:
    """One fetch of A and B fits L1 even with the smallest weights. No placement holds more."""
    tile_bytes = b.pass_rows * A_TILE_BYTES + b.pass_columns * TileFormat.BFP4.size_bytes
    return not pass_fits_largest_dst(b) or b.fetch_depth <= ARENA_BYTES // tile_bytes


@RULES.hazard("Check the shape: no format makes it fit.")
def shape_fits_a_bank(b: Block) -> bool:
    """B and C each fit a DRAM bank in their smallest format, so that no tile index wraps."""
    b_bytes = b.tile_inner * b.tile_cols * TileFormat.BFP4.size_bytes
    c_bytes = b.tile_rows * b.tile_cols * TileFormat.BF16.size_bytes
    return no_wrap(b_bytes) and no_wrap(c_bytes) and max(b_bytes, c_bytes) <= DRAM_BANK_BYTES


@RULES.hazard("Set a2 to the full width of C in tiles, or to 0 if this core owns all of it.")
def pitch_covers_row(b: Block, descriptor: Descriptor) -> bool:
    """C's row pitch is at least tile_cols, or each row would overwrite part of the last."""
    return b.tile_rows <= 1 or row_pitch(b, descriptor) >= b.tile_cols


@RULES.hazard("Set a1 to 0.")
def reader_is_not_starved(b: Block, descriptor: Descriptor) -> bool:
    """a1 is no count of fetches to skip, which would make the reader exit and nothing complete."""
    return b.is_fused or not 1 <= descriptor.a1 <= b.tile_inner // b.fetch_depth


@RULES.hazard("Clear the red_ flags, and use 0 or 1 for cooperative.")
def no_fault_injection(b: Block) -> bool:
    """No fault-injection bit is set. Each completes with a wrong answer."""
    red = b.red_no_wait | b.red_row0_short | b.red_a_reuse | b.red_no_stage | b.red_skip_residual
    return red == 0 and b.cooperative != Cooperation.RED_SKIP_PAYLOAD


@RULES.hazard("Clear the probe_ flags.")
def no_timing_probe(b: Block) -> bool:
    """No timing probe is set. Each completes without computing C."""
    return b.probe_no_read | b.probe_no_compute | b.probe_no_write == 0


@RULES.hazard("Clear one of them.")
def one_fusion_at_most(b: Block) -> bool:
    """swiglu and residual_add are not both set. The device would drop the residual."""
    return b.swiglu & b.residual_add == 0


@RULES.hazard("Send it to a build with the fused modes.")
def fusion_is_built(b: Block, build: Build) -> bool:
    """A fused block goes to a build that has the mode. Another would run a plain matmul."""
    return not b.is_fused or known(build.fused) != 0


@RULES.hazard("Send an expert's block to the MoE build.")
def moe_is_built(b: Block, build: Build) -> bool:
    """The expert bits go to the MoE build. Another would ignore them."""
    is_expert = b.moe_indirect | b.moe_rank | b.moe_k_experts != 0
    return not is_expert or known(build.moe) != 0


@RULES.hazard("Clear moe_route_rows, or load the router build.")
def router_is_built(b: Block, build: Build) -> bool:
    """moe_route_rows goes to the router build. Another would ignore it."""
    return not b.moe_route_rows or build.router

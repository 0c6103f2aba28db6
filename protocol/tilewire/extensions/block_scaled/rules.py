"""The constraints of the block-scaled kernel, for both its CPU model and its blocks.

The kernel is an AMD GPU matmul whose B is preshuffled ("PreB"); LDS is that GPU's shared memory.
Each check by which its source refuses to compile is a device rule here, in the same order. A
configuration that compiles to a wrong or unusable kernel breaks a hazard rule. The hazards were
found by reading the source, and have not been confirmed on a GPU.
"""

from tilewire.extensions.block_scaled.blocks import (
    WARP_SIZE,
    Block,
    CDNA4F8F6F4MatrixFormat,
    OutputType,
)
from tilewire.layout import Rules, no_wrap

LDS_BYTES = 163840
MAX_THREADS = 1024
MAX_ROW_BYTES = 1024

CONSTRAINTS = Rules()
"""The rules for a configuration of the kernel, given N and K."""


def _fills_scale_packs(rows: int) -> bool:
    """Scales are stored in packs of 32 rows. A tile may take whole packs, or half of one."""
    return rows == 16 or (rows != 0 and rows % 32 == 0)


@CONSTRAINTS.device("Pad K, or choose a BK_ELEMS that divides it.")
def k_multiple(b: Block) -> bool:
    """K is a positive multiple of BK_ELEMS, and so of 256."""
    return b.k != 0 and (b.bk_elems == 0 or b.k % b.bk_elems == 0)


@CONSTRAINTS.device("Choose another BM.")
def bm(b: Block) -> bool:
    """BM is 16 or a multiple of 32."""
    return _fills_scale_packs(b.bm)


@CONSTRAINTS.device("Choose another WN.")
def wn(b: Block) -> bool:
    """WN is 16 or a multiple of 32."""
    return _fills_scale_packs(b.wn)


@CONSTRAINTS.device("Choose another BK_ELEMS.")
def bk(b: Block) -> bool:
    """BK_ELEMS is a multiple of 256, since a word of scales serves two K steps."""
    return b.bk_elems != 0 and b.bk_elems % 256 == 0


@CONSTRAINTS.device("Pad B with rows.")
def n_multiple(b: Block) -> bool:
    """N is a positive multiple of 32."""
    return b.n != 0 and b.n % 32 == 0


@CONSTRAINTS.device("Use 1 to load each tile's scales by themselves.")
def scale_group_value(b: Block) -> bool:
    """scale_group is 1 or 4."""
    return b.scale_group in (1, 4)


@CONSTRAINTS.device("Meet all four, or set scale_group to 1.")
def scale_group_preconditions(b: Block) -> bool:
    """Scale groups need b_prefetch, a depth of 2, BK_ELEMS of 256 and a multiple of 4 tiles."""
    if b.scale_group != 4:
        return True
    return b.b_prefetch == 1 and b.pipeline_depth == 2 and b.bk_elems == 256 and b.k_tiles % 4 == 0


@CONSTRAINTS.device("Lower BM or BK_ELEMS, or turn b_prefetch off.")
def lds(b: Block) -> bool:
    """A's ring and the scale strips fit the 163840 bytes of LDS."""
    return no_wrap(b.lds_bytes) and b.lds_bytes <= LDS_BYTES


@CONSTRAINTS.device("Raise BN or lower WN.")
def no_warps(b: Block) -> bool:
    """BN is at least WN, or a workgroup would have no warp."""
    return b.bn >= b.wn


@CONSTRAINTS.device("Lower BK_ELEMS.")
def row_too_wide(b: Block) -> bool:
    """A row of an outer K tile is at most 1024 bytes."""
    return b.bk_bytes <= MAX_ROW_BYTES


@CONSTRAINTS.device("Raise pipeline_depth, or turn b_prefetch off.")
def ring_slot(b: Block) -> bool:
    """With b_prefetch, B's ring has a slot for the tile in use and one for any next tile."""
    return not b.b_prefetch or b.pipeline_depth >= min(b.k_tiles, 2)


@CONSTRAINTS.hazard("Make BN a multiple of WN.")
def wn_divides_bn(b: Block) -> bool:
    """WN divides BN. No warp would compute the columns left over."""
    return b.wn == 0 or b.bn % b.wn == 0


@CONSTRAINTS.hazard("Choose a BN that divides N.")
def bn_divides_n(b: Block) -> bool:
    """BN divides N. Columns past the end of a row would be stored into the next."""
    return b.bn == 0 or b.n % b.bn == 0


@CONSTRAINTS.hazard("Lower BN or raise WN.")
def threads_can_launch(b: Block) -> bool:
    """A workgroup has at most 1024 threads, the most that a GPU launches."""
    return b.warps * WARP_SIZE <= MAX_THREADS


@CONSTRAINTS.hazard("Set mfma_cluster to 1 or more.")
def cluster_is_not_empty(b: Block) -> bool:
    """cluster_drain_sched has an mfma_cluster above 0. The last tile would be dropped."""
    return not b.cluster_drain_sched or b.mfma_cluster != 0


RULES = Rules(CONSTRAINTS)
"""The constraints, and the rules for fields that exist only in the block."""


@RULES.device("Use 0 to 4.")
def known_format(b: Block) -> bool:
    """matrix_format is one of the five element formats."""
    return b.matrix_format <= max(CDNA4F8F6F4MatrixFormat)


@RULES.device("Use 0 for float32, 1 for bfloat16 or 2 for float16.")
def known_out_type(b: Block) -> bool:
    """out_type is one of the three output types."""
    return b.out_type <= max(OutputType)


@RULES.device("Use 0, or one of the named hints.")
def known_cache_policy(b: Block) -> bool:
    """b_cache_policy is 0 or a single bit below 128."""
    return b.b_cache_policy < 128 and b.b_cache_policy & (b.b_cache_policy - 1) == 0


@RULES.device("Lower first_workgroup or workgroup_count; zeros run the whole grid.")
def slice_in_grid(b: Block) -> bool:
    """The workgroups to run lie within the grid, which is empty if m is 0."""
    end = b.first_workgroup + b.workgroup_count
    return no_wrap(b.grid_workgroups) and end <= b.grid_workgroups

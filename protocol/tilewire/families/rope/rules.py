"""What must hold for a rope block."""

from tilewire.families.placement import holds_spans
from tilewire.families.rope.blocks import Block
from tilewire.families.rope.build import Build
from tilewire.layout import Rules

RULES = Rules()


@RULES.device("Set tile_count, head_tiles, rot_tiles and heads.")
def has_tiles(b: Block) -> bool:
    """tile_count, head_tiles, rot_tiles and heads are each at least 1."""
    return b.tile_count != 0 and b.head_tiles != 0 and b.rot_tiles != 0 and b.heads != 0


@RULES.device("Lower rot_tiles.")
def rotation_fits_head(b: Block) -> bool:
    """rot_tiles is at most head_tiles."""
    return b.head_tiles == 0 or b.rot_tiles <= b.head_tiles


@RULES.device("Rotate a multiple of 64 features.")
def halves_are_whole_tiles(b: Block) -> bool:
    """rot_tiles is even, so that the halves which change places are whole tiles."""
    return b.rot_tiles % 2 == 0


@RULES.device("Set tile_count to row blocks x heads x head_tiles.")
def heads_are_whole(b: Block) -> bool:
    """tile_count is a multiple of head_tiles."""
    return b.head_tiles == 0 or b.tile_count % b.head_tiles == 0


@RULES.device("Use the depth that the buffers were placed for.")
def depth_fits_buffers(b: Block, build: Build) -> bool:
    """The depth divides the pages of the input buffers."""
    return holds_spans(build.input_pages, b.fetch_depth)

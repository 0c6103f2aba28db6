"""What a loaded matmul program fixes: its use of the accumulators (DST), formats and buffers."""

from enum import IntEnum
from typing import NamedTuple

from tilewire.families.streaming import tile_bytes
from tilewire.layout import formula
from tilewire.tiles import TileFormat

HALF_DST_TILES = 4
FULL_DST_TILES = 8


class DstSync(IntEnum):
    """How arithmetic and packing share the accumulators."""

    HALF = 0
    FULL = 1
    HALF_SERIAL = 2


@formula
def section_tiles(full: int) -> int:
    """The fp32 tiles that one pass may accumulate."""
    return FULL_DST_TILES if full else HALF_DST_TILES


class Build(NamedTuple):
    """A matmul program on a core. A rule that reads a value left as None is not evaluated."""

    dst_sync: DstSync = DstSync.HALF
    weights: TileFormat | None = None
    output: TileFormat | None = None
    mixed_weights: bool | None = None
    """Whether a block's `weight_bfp4` may select Bfp4_b."""
    fused: bool | None = None
    moe: bool | None = None
    cooperative: bool | None = None
    """Whether the core was launched as a multicast leader or receiver."""
    a_pages: int | None = None
    b_pages: int | None = None
    router: bool = False
    """Whether every descriptor also writes a routing slot and a strip of scales."""
    panel_pages: int = 2 * FULL_DST_TILES
    """The fused build's buffer for packed products."""
    residual_pages: int = 2 * FULL_DST_TILES
    slot_x: int = 0
    """This and the rest are the runtime arguments of the expert and router builds."""
    slot_y: int = 0
    slot_address: int = 0
    expert_stride: int = 0
    """The bytes from one expert to the next, in every stack."""
    expert_count: int = 0
    candidates: int = 0
    """How many of C's first columns are the logits of routed experts."""
    shared_column: int = 0
    top_k: int = 0
    scale_x: int = 0
    scale_y: int = 0
    scale_address: int = 0
    expert_tiles: int = 0
    """The tiles that one routed expert's scale fills."""
    shared_tiles: int = 0
    router_red: int = 0
    """Bits that inject faults."""
    scratch_address: int | None = None
    """The expert build's scratch in L1. None stands for any address that it accepts."""

    @property
    def dst_tiles(self) -> int:
        """The most that MB x NB may be."""
        return section_tiles(self.dst_sync == DstSync.FULL)

    @property
    def weight_tile_bytes(self) -> int | None:
        """The size of a tile of B, unless a block selects Bfp4_b."""
        return tile_bytes(self.weights)

    @property
    def output_tile_bytes(self) -> int | None:
        """The size of a tile of C."""
        return tile_bytes(self.output)


_PLAIN = Build(
    DstSync.HALF,
    TileFormat.BF16,
    TileFormat.BF16,
    mixed_weights=False,
    fused=False,
    moe=False,
    cooperative=False,
)
_SHIPPED = _PLAIN._replace(dst_sync=DstSync.FULL, weights=TileFormat.BFP8)

BUILDS = {
    **{mode.name.lower(): Build(mode) for mode in DstSync},
    "rtriad": _PLAIN,
    "rtriad_bfp8": _SHIPPED,
    "rtriad_mixw": _SHIPPED._replace(mixed_weights=True),
    "rtriad_bfp8_swiglu": _SHIPPED._replace(fused=True),
    "rtriad_bfp6": _PLAIN._replace(weights=TileFormat.BFP6, moe=True),
    "rtriad_router": _PLAIN._replace(output=TileFormat.FP32, router=True),
}
"""The three DST sync modes, and upstream's programs under its own names, `rtriad...`."""

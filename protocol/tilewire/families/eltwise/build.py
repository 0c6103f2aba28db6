"""What a loaded eltwise program fixes: its tile formats and the depth of its buffers."""

from typing import NamedTuple

from tilewire.families.streaming import double_buffered, tile_bytes
from tilewire.tiles import TileFormat


class Build(NamedTuple):
    """An eltwise program on a core. A rule that reads a value left as None is not evaluated."""

    a: TileFormat | None = None
    b: TileFormat | None = None
    output: TileFormat | None = None
    depth: int | None = None
    """The depth that the input buffers were placed for."""

    @property
    def a_tile_bytes(self) -> int | None:
        """The size of a tile of the first input."""
        return tile_bytes(self.a)

    @property
    def b_tile_bytes(self) -> int | None:
        """The size of a tile of the second input."""
        return tile_bytes(self.b)

    @property
    def output_tile_bytes(self) -> int | None:
        """The size of a tile of the output."""
        return tile_bytes(self.output)

    @property
    def input_pages(self) -> int | None:
        """The pages of each input buffer."""
        return double_buffered(self.depth)


BUILDS = {
    "eltwise": Build(TileFormat.BF16, TileFormat.BF16, TileFormat.BF16),
    "gate_narrow": Build(TileFormat.BF16, TileFormat.FP32, TileFormat.BF16),
    "render_widen": Build(TileFormat.BF16, TileFormat.BF16, TileFormat.FP32),
    "render_narrow": Build(TileFormat.FP32, TileFormat.FP32, TileFormat.BF16),
}

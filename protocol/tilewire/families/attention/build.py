"""What a loaded attention program fixes: the cache's formats, its modes and its buffers."""

from typing import NamedTuple

from tilewire.families.streaming import tile_bytes
from tilewire.tiles import TileFormat


class Build(NamedTuple):
    """An attention program on a core. A rule that reads a value left as None is not evaluated."""

    keys: TileFormat | None = None
    values: TileFormat | None = None
    split: bool | None = None
    """Whether it has the modes `partial` and `merge`."""
    q_rows: int | None = None
    """With the next two: the shape that the buffers were placed for."""
    dim_tiles: int | None = None
    block_tiles: int | None = None
    coarse: bool = False
    """Whether it is one of the `_fexp`, `_lofi` and `_fast` programs, which approximate more."""

    @property
    def key_tile_bytes(self) -> int | None:
        """The size of a tile of K."""
        return tile_bytes(self.keys)

    @property
    def value_tile_bytes(self) -> int | None:
        """The size of a tile of V."""
        return tile_bytes(self.values)

    @property
    def kv_pages(self) -> int | None:
        """The pages of K's buffer, and of V's."""
        if self.block_tiles is None or self.dim_tiles is None:
            return None
        return 2 * self.block_tiles * self.dim_tiles

    @property
    def q_pages(self) -> int | None:
        """The pages in which the query heads are gathered."""
        if self.q_rows is None or self.dim_tiles is None:
            return None
        return self.q_rows * self.dim_tiles


_FORMATS = {16: TileFormat.BF16, 8: TileFormat.BFP8, 4: TileFormat.BFP4}
BUILDS = {
    f"k{keys}v{values}{suffix}": Build(_FORMATS[keys], _FORMATS[values], split=bool(suffix))
    for keys, values in ((16, 16), (8, 8), (4, 4), (8, 4), (16, 4), (4, 16), (16, 8))
    for suffix in ("", "_split")
}
"""By the bits of a key and of a value: `k8v4` has Bfp8_b keys and Bfp4_b values."""

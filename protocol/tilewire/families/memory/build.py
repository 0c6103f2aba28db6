"""What a loaded memory program fixes: its format, and the width of each opcode's buffer."""

from typing import NamedTuple

from tilewire.families import streaming
from tilewire.families.queue import ARENA_BASE
from tilewire.tiles import TileFormat


class Build(NamedTuple):
    """A memory program on a core. A rule that reads a value left as None is not evaluated."""

    format: TileFormat | None = None
    embedding_tiles: int | None = None
    """The width that the embedding's buffer was placed for."""
    head_tiles: int | None = None
    """The width that the KV append's buffer was placed for."""

    @property
    def tile_bytes(self) -> int | None:
        """The size of a tile of the source."""
        return streaming.tile_bytes(self.format)

    @property
    def embedding_pages(self) -> int | None:
        """The pages of the embedding's buffer."""
        return streaming.double_buffered(self.embedding_tiles)

    @property
    def kv_pages(self) -> int | None:
        """The pages of the KV append's buffer."""
        return streaming.double_buffered(self.head_tiles)

    @property
    def index_address(self) -> int | None:
        """Where in L1 the host writes token ids, as we derive it from the order of placement."""
        if self.tile_bytes is None or self.embedding_tiles is None or self.head_tiles is None:
            return None
        return ARENA_BASE + max(self.embedding_tiles, self.head_tiles) * self.tile_bytes


BUILDS = {"bf16": Build(TileFormat.BF16), "fp32": Build(TileFormat.FP32)}

"""What a loaded reduce program fixes: one format for all operands, and the buffers' sizes."""

from typing import NamedTuple

from tilewire.families import streaming
from tilewire.tiles import TileFormat


class Build(NamedTuple):
    """A reduce program on a core. A rule that reads a value left as None is not evaluated."""

    format: TileFormat | None = None
    tile_cols: int | None = None
    """The row width that the buffers were placed for."""
    input_rows: int = 1
    """How many such rows the input buffer holds."""
    scratch_pages: int | None = None
    gamma: bool | None = None
    """Whether a row of pages was set aside for gamma. Otherwise it has one."""
    beta: bool | None = None

    @property
    def tile_bytes(self) -> int | None:
        """The size of every tile."""
        return streaming.tile_bytes(self.format)

    @property
    def input_pages(self) -> int | None:
        """The pages of the input buffer."""
        return None if self.tile_cols is None else self.tile_cols * self.input_rows

    @property
    def gamma_pages(self) -> int | None:
        """The pages of gamma's buffer."""
        return self._row_or_one(self.gamma)

    @property
    def beta_pages(self) -> int | None:
        """The pages of beta's buffer."""
        return self._row_or_one(self.beta)

    def _row_or_one(self, provided: bool | None) -> int | None:
        if provided is None:
            return None
        return self.tile_cols if provided else 1


BUILDS = {"bf16": Build(TileFormat.BF16), "fp32": Build(TileFormat.FP32)}

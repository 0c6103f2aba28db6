"""What a loaded gdn program fixes: its conv depth and the sizes of its circular buffers."""

from functools import lru_cache
from typing import NamedTuple

from tilewire.families.gdn.blocks import DEFAULT_DEPTH
from tilewire.families.gdnc.build import block_depth, double_buffered

GATE_PAGES = 3
"""Decay, beta and scale follow a head's v in the vector buffer."""
DST_TILES = 4
MAX_CARRIED_TILES = 4
"""Buffers for running several DELTA rows at once are placed only up to this head width."""


@lru_cache(maxsize=64)  # rules read it several times for each descriptor
def _placement(depth: int, taps: int | None, tiles: int | None) -> dict[str, int]:
    """The pages that upstream's host gives each circular buffer. Empty if a size is not known."""
    if taps is None or tiles is None:
        return {}
    carries = tiles <= MAX_CARRIED_TILES
    return {
        "in": 2 * depth,
        "state": double_buffered(tiles, depth * max(taps - 1, 0)),
        "scaler": (4 if carries else 2) * tiles,
        "vector": double_buffered(tiles + GATE_PAGES, depth * taps),
        "stage": (3 if carries else 1) * tiles + 1,
        "pred": 2,
        "delta": 2,
        "prod": 2 * block_depth(tiles, DST_TILES),
        "work": 2 * tiles,
        "carry": tiles * tiles if carries else 2,
        "out": 2 * (tiles + 1),
    }


class Build(NamedTuple):
    """A gdn program on a core. A rule that reads a value left as None is not evaluated."""

    conv_depth: int = DEFAULT_DEPTH
    """Tile columns that CONV takes at a time, fixed when the kernels are compiled."""
    conv_taps: int | None = None
    """The filter length that the buffers were placed for."""
    state_tiles: int | None = None
    """The head width that the buffers were placed for."""

    @property
    def pages(self) -> dict[str, int]:
        """The fp32 pages of each circular buffer, in order. Empty if the placement is not known."""
        return dict(_placement(*self))

    @property
    def total_pages(self) -> int | None:
        """The pages of all buffers together."""
        return sum(self.pages.values()) or None

    @property
    def in_pages(self) -> int | None:
        """The pages for CONV's input."""
        return self.pages.get("in")

    @property
    def state_pages(self) -> int | None:
        """The pages for the state or the window."""
        return self.pages.get("state")

    @property
    def scaler_pages(self) -> int | None:
        """The pages for the copies of q and k."""
        return self.pages.get("scaler")

    @property
    def vector_pages(self) -> int | None:
        """The pages for the weights, or for v and the gates."""
        return self.pages.get("vector")

    @property
    def stage_pages(self) -> int | None:
        """The pages for the reader's own use."""
        return self.pages.get("stage")

    @property
    def prod_pages(self) -> int | None:
        """The pages for products."""
        return self.pages.get("prod")

    @property
    def work_pages(self) -> int | None:
        """The pages for rows of the state that are being updated."""
        return self.pages.get("work")

    @property
    def carry_pages(self) -> int | None:
        """The pages for the state between the rows of one descriptor."""
        return self.pages.get("carry")


BUILDS = {"ornith": Build(conv_taps=4, state_tiles=4)}
"""`ornith` has the shapes of Ornith, the language model that upstream ships."""

"""What a loaded gdnc program fixes: its conv depth and the sizes of its circular buffers."""

from functools import lru_cache
from math import lcm
from typing import NamedTuple

from tilewire.layout import formula

GATE_SPAN = 5
"""The pages that DELTA takes at once from the `vector` buffer: one for each run of gates."""
CC_SPAN = 24
"""The pages of the `cc` buffer, whatever the shape."""
WORK_GROUPS = 9
"""The pages that the `work` buffer needs for each tile of a head's width."""
_DEEPEST = 41
"""Each step of depth takes eight pages or more, so no deeper build fits the 330 of L1."""


def double_buffered(first: int, second: int) -> int:
    """Two of the larger span, rounded up so that both spans divide it."""
    grid = max(lcm(first, second), 1)
    return -(-2 * max(first, second) // grid) * grid


@formula
def _if_usable(depth: int, columns: int, conv_depth: int, otherwise: int) -> int:
    # A formula of its own, as branching within the loop would trace the loop once for each depth.
    return depth if (conv_depth >= depth) & (columns % depth == 0) else otherwise


@formula
def block_depth(columns: int, conv_depth: int) -> int:
    """The tile columns that CONV takes at a time: the most, up to the depth, that divide them."""
    best = 1
    for depth in range(2, _DEEPEST + 1):
        best = _if_usable(depth, columns, conv_depth, best)
    return best


@lru_cache(maxsize=64)  # rules read it several times for each descriptor
def _placement(depth: int, taps: int | None, tiles: int | None) -> dict[str, int]:
    """The pages that upstream's host gives each circular buffer. Empty if a size is not known."""
    if taps is None or tiles is None:
        return {}
    return {
        "in": double_buffered(3 * tiles, depth),
        "state": double_buffered(tiles * tiles, depth),
        "band": (8 if taps % 2 else 2) * taps,
        "vector": double_buffered(GATE_SPAN, depth * taps),
        "prod": 4 * taps,
        "work": WORK_GROUPS * tiles,
        "scratch": 1,
        "decay": 2,
        "cc": CC_SPAN,
        "out": max(8, 2 * tiles),
    }


class Build(NamedTuple):
    """A gdnc program on a core. A rule that reads a value left as None is not evaluated."""

    conv_depth: int = 1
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
        """The pages for input tiles."""
        return self.pages.get("in")

    @property
    def state_pages(self) -> int | None:
        """The pages for the state or the window."""
        return self.pages.get("state")

    @property
    def band_pages(self) -> int | None:
        """The pages for band tiles."""
        return self.pages.get("band")

    @property
    def vector_pages(self) -> int | None:
        """The pages for weights or gates."""
        return self.pages.get("vector")

    @property
    def prod_pages(self) -> int | None:
        """The pages for CONV's products."""
        return self.pages.get("prod")

    @property
    def work_pages(self) -> int | None:
        """The pages for DELTA's intermediate strips."""
        return self.pages.get("work")


BUILDS = {"ornith": Build(conv_depth=1, conv_taps=4, state_tiles=4)}
"""`ornith` has the shapes of Ornith, the language model that upstream ships."""

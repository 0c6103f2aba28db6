"""Where a mixture-of-experts (MoE) matmul finds its experts, weights and scales.

The *router* build writes the chosen experts' numbers into a *routing slot*, and the *expert* build
reads that slot to pick each matrix B from a stack.
"""

from typing import Any, NamedTuple

from tilewire.families.matmul.blocks import Block
from tilewire.families.queue import QUEUE_BASE

LIST_MODE = 1 << 31
"""The bit of a1 that makes the slot a list."""
LIST_ENTRIES = 256
"""The most entries of a list. The slot's word of this number holds its length."""
SLOT_WORDS = 512
LIST_BYTES = 1088
"""How much of the slot a list takes."""
MOST_CHOSEN = 8
MOST_BANDS = 4
MOST_EXPERT_TILES = 16
BAND_SCALE_TILES = LIST_ENTRIES * MOST_EXPERT_TILES
"""The tiles from one band's routed scales to the next band's."""
SHARED_SCALE_TILE = MOST_BANDS * BAND_SCALE_TILES
"""Where the shared expert's scales start, when each row is routed."""
SHARED_BANDS = 64
MAILBOX_REASON = QUEUE_BASE + 0x1020
"""Where the expert build leaves a refusal's reason, two values, and its count of refusals."""


class ListRun(NamedTuple):
    """What a1 says in the list mode."""

    first_entry: int = 0
    first_column: int = 0
    width: int = 0
    """An expert's tile columns."""

    @classmethod
    def of(cls, a1: int) -> "ListRun":
        """The run that a descriptor word names."""
        return cls(a1 & 0xFF, a1 >> 8 & 0xFF, a1 >> 16 & 0xFF)

    @property
    def a1(self) -> int:
        """The descriptor word."""
        return LIST_MODE | self.width << 16 | self.first_column << 8 | self.first_entry


def route_word(first_band: int, rows: int) -> int:
    """Descriptor word a4 when each row is routed: the first band of scales, and the row count."""
    return first_band & 0xFFFF | rows << 16


def reads_slot(block: Block, a1: int) -> bool:
    """Whether the slot picks the experts. Otherwise B is one plain matrix."""
    return bool(a1 & LIST_MODE or block.moe_indirect)


def place(block: Block, a1: int, inner: Any, column: Any) -> tuple[Any, Any]:
    """For tiles of B (ints or arrays): the routing slot's entry, and the tile in that expert."""
    run = ListRun.of(a1)
    first = run.first_entry if a1 & LIST_MODE else block.moe_rank
    if block.moe_k_experts:
        return (
            first + inner // block.fetch_depth,
            column * block.fetch_depth + inner % block.fetch_depth,
        )
    further = 0 * column  # zero, as an array if `column` is one
    if a1 & LIST_MODE:
        further, column = divmod(run.first_column + column, run.width)
    return first + further, column * block.tile_inner + inner

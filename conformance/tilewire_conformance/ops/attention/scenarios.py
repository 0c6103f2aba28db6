"""A hand-written vector for attention, which fixes the layout of a partial.

The other vectors only merge what the same kernel wrote, so any layout would pass them.
"""

from typing import Any

import numpy as np

from tilewire.families import attention
from tilewire.staging import BANKS, Image, Program
from tilewire.staging.operands import pointing
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.scenario import Expected, Scenario

_PARTS = 9


def _merge(image: Image) -> list[Expected]:
    """Head 0 has equal maxima. Head 1's differ by 11/16, so its first part counts about half.

    That head's mean is 64.05, which is stored as 64 whichever steps before it are rounded.
    """
    partials = np.zeros((_PARTS, 2, 3 * TILE_ROWS))  # [part, head, values then maximum then total]
    partials[..., TILE_ROWS] = -256  # all but the first part and the last have no weight
    partials[[0, -1], 0, ::TILE_ROWS] = (8, 5, 1), (4, 5, 3)
    partials[[0, -1], 1, ::TILE_ROWS] = (256, -2.6875, 2), (-0.75, -2, 127 / 128)
    sums = image.upload("partials", partials, "bf16")
    y = image.allocate("y", (2, 1, TILE_ROWS), "bf16", at=BANKS[6], zero=True)
    shape: dict[str, Any] = {"q_rows": 2, "dim_tiles": 1, "block_tiles": 1}
    build = attention.Build(TileFormat.BF16, TileFormat.BF16, split=True)._replace(**shape)
    core = image.load(Program("attention", {attention.FAMILY: build}))
    places = pointing("q", sums) | pointing("output", y)
    block = attention.block(merge=1, kv_positions=_PARTS, capacity_tiles=2, **shape, **places)
    image.enqueue(core, attention.FAMILY, block)
    image.wait()
    means = [(8 + 4) / (1 + 3), 64]
    return [Expected(y.view((2, 1, 1)), np.reshape(means, (2, 1, 1)))]


SCENARIOS = (Scenario("merge-of-given-partials", _merge),)

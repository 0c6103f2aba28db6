"""Hand-written vectors for RoPE, whose tables hold small integers in place of a rotation."""

import numpy as np

from tilewire.staging import BANKS, Image
from tilewire.staging import rope as stager
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models.scenario import Expected, Scenario
from tilewire_conformance.ops.sparse_tensors import element


def _products_are_stored(image: Image) -> list[Expected]:
    """The table holds no rotation: 17 x 17 is stored as 290, and 18 x -16 takes 288 from it."""
    x, factors = np.zeros((1, 64)), np.zeros((1, 128))
    x[0, [0, 32]], factors[0, [0, 64]] = (17, 18), (17, -16)
    x[0, [1, 33]], factors[0, [1, 65]] = (18, 17), (-16, 17)
    x[0, [2, 34]], factors[0, [2, 66]] = (16, 7), (16, 0.5)  # 259.5 is rounded up, not cut
    table = stager.upload_table(image, range(1), rope_dim=64, theta=10000)
    image.steps.clear()
    image.write(image.buffers["rope-table"], factors)
    y = stager.stage(image, image.upload("x", x, "bf16"), table, head_dim=64, position=0)
    return [Expected(y.view((1, 3)), np.array([[2.0, 2.0, 260.0]]))]


def _prefill(image: Image) -> list[Expected]:
    """Three row blocks of 24 heads of 128. Each block has its own factors, in another row."""
    blocks, heads, head_dim, half = 3, 24, 128, 64
    x = np.zeros((blocks, TILE_ROWS, heads, head_dim))
    factors = np.zeros((blocks, TILE_ROWS, 2 * head_dim))
    cosines, sines, checked = [2, 3, 5], [1, -2, 4], (0, 17, heads - 1)
    live = range(blocks), [0, 15, 31]
    factors[*live, 0], factors[*live, head_dim] = cosines, sines
    for head in checked:
        x[*live, head, 0], x[*live, head, half] = 1 + head, 7
    rows = blocks * TILE_ROWS
    table = image.upload("table", factors.reshape(rows, -1), "bf16", at=BANKS[1])
    source = image.upload("x", x.reshape(rows, -1), "bf16")
    y = stager.stage(
        image, source, stager.Table(table, head_dim, range(rows)), head_dim=head_dim, position=0
    )
    return [
        element(
            y,
            (block * TILE_ROWS + row, head * head_dim),
            (1 + head) * cosines[block] + 7 * sines[block],
        )
        for block, row in zip(*live, strict=True)
        for head in checked
    ]


SCENARIOS = (Scenario("products-are-stored", _products_are_stored), Scenario("prefill", _prefill))

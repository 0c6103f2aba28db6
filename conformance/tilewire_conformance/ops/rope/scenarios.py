"""A hand-written vector for RoPE, which shows that both products are stored as bf16."""

import numpy as np

from tilewire.staging import Image
from tilewire.staging import rope as stager
from tilewire_conformance.models.scenario import Expected, Scenario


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


SCENARIOS = (Scenario("products-are-stored", _products_are_stored),)

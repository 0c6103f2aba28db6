"""Whether a sequence's keys are too alike for chunks of more than 16 rows."""

import numpy as np
from numpy.typing import ArrayLike

from tilewire.staging.deltanet.plan import chunks
from tilewire.tiles import FACE_ROWS, TILE_ROWS


@np.errstate(all="ignore")
def needs_sub_chunks(k: ArrayLike, beta: ArrayLike, *, chunk_rows: int = TILE_ROWS) -> bool:
    """Whether keys [positions, k_heads, S] with betas [positions, v_heads] need 16-row chunks.

    Newton's iteration passes through the powers of L, the part of beta K K^T below the diagonal.
    With correlated keys they grow before they vanish, and their rounding errors stay. The test is
    whether L^8 exceeds 1 anywhere, at each row's largest beta and with no decay.
    """
    keys, betas = np.asarray(k, np.float32), np.abs(np.asarray(beta, np.float32)).max(axis=1)
    for held in chunks(len(keys), chunk_rows):
        if len(held) > FACE_ROWS:
            own = keys[held.start : held.stop].swapaxes(0, 1)
            weights = np.tri(len(held), k=-1, dtype=np.float32) * betas[held, None]
            if np.abs(np.linalg.matrix_power(own @ own.swapaxes(1, 2) * weights, 8)).max() > 1:
                return True
    return False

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
    for chunk in chunks(len(keys), chunk_rows):
        if len(chunk) > FACE_ROWS:
            head_keys = keys[chunk.start : chunk.stop].swapaxes(0, 1)
            weights = np.tri(len(chunk), k=-1, dtype=np.float32) * betas[chunk, None]
            lower = head_keys @ head_keys.swapaxes(1, 2) * weights
            largest = np.abs(np.linalg.matrix_power(lower, 8)).max()
            # A power that overflows meets the zeros above the diagonal, which makes NaN.
            overflows = (
                np.isnan(largest) and np.isfinite(head_keys).all() and np.isfinite(weights).all()
            )
            if largest > 1 or overflows:
                return True
    return False

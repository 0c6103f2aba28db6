"""An embedding lookup."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def embedding(table: ArrayLike, ids: ArrayLike) -> NDArray[np.float64]:
    """The rows of `table` that `ids` names."""
    return np.asarray(np.asarray(table)[np.asarray(ids)], np.float64)

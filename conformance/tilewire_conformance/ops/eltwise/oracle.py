"""The elementwise functions."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


@np.errstate(all="ignore")
def eltwise(function: str, a: ArrayLike, b: ArrayLike = 0) -> NDArray[np.float64]:
    """`silu`, `sigmoid`, `add`, `mul`, `sub` or `silu-mul`, in float64."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    sigmoid = np.exp(-np.logaddexp(0, -a))
    results = {
        "silu": lambda: a * sigmoid,
        "sigmoid": lambda: sigmoid,
        "add": lambda: a + b,
        "mul": lambda: a * b,
        "sub": lambda: a - b,
        "silu-mul": lambda: a * sigmoid * b,
    }
    return np.asarray(results[function]())

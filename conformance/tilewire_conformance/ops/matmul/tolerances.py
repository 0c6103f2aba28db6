"""How far a product may be from the oracle's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire_conformance.models.comparison import Tolerance
from tilewire_conformance.models.model import Trial
from tilewire_conformance.models.parts import BF16_ROUNDING, FLUSHED
from tilewire_conformance.ops.matmul import oracle
from tilewire_conformance.precision import Precision

_PACKING = {"bf16": (2.0**-8, "half a bf16 step"), "fp32": (2.0**-24, "half an fp32 step")}
_SUMMING = {
    "fp64": (2.0**-40, "fp64 sums"),
    "fp32": (2.0**-17, "fp32 sums of exact products"),
    "tf32": (2.0**-17, "fp32 sums of exact products (Tf32 holds these operands)"),
    "hifi4": (2.0**-8, "products rounded to 10 bits in groups of 8"),
    "hifi3": (2.0**-8, "products rounded to 10 bits in groups of 8"),
    "hifi2": (2.0**-5, "a's last bit dropped, and products rounded to 10 bits"),
    "lofi": (2.0**-3, "b cut to 5 bits and a to 7"),
}


@np.errstate(all="ignore")
def root_sum_square(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """For each element of c, the size of the products that it sums."""
    largest = [float(max(m.max(), -m.min())) for m in (a, b)]
    # fp32 is twice as fast, and serves unless the squares leave its range.
    dtype = np.float32 if all(2.0**-8 < value < 2.0**20 for value in largest) else np.float64
    squares = np.square(a, dtype=dtype) @ np.square(b, dtype=dtype)
    if dtype is np.float32 and squares.min() < 2.0**-80:
        squares = np.square(a, dtype=np.float64) @ np.square(b, dtype=np.float64)
    return np.asarray(np.sqrt(squares), np.float64)


def product_tolerance(
    trial: Trial, a: NDArray[Any], b: NDArray[Any], fidelity: str, c_format: str
) -> Tolerance:
    """Each element is judged by its own size and that of its products, which may cancel."""
    summing, how = _SUMMING[fidelity if trial.precision == Precision.TENSIX else trial.precision]
    packing, step = _PACKING[c_format]
    # The device flushes what is below the smallest normal number.
    flushed = a.shape[1] * 2.0**-126 / (summing + packing)
    scale = np.abs(trial.expected) + root_sum_square(a, b) + flushed
    return Tolerance(summing + packing, f"{how}, and {step}", scale)


def product_scale(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """What the error of each element of a b is in proportion to."""
    return np.asarray(np.abs(oracle.matmul(a, b)) + root_sum_square(a, b) + FLUSHED)


@np.errstate(all="ignore")
def swiglu_scale(a: NDArray[Any], gate: NDArray[Any], up: NDArray[Any]) -> NDArray[np.float64]:
    """SwiGLU's error scale: each factor's error times the other factor, and the two together."""
    gated, of_gate, of_up = oracle.matmul(a, gate), product_scale(a, gate), product_scale(a, up)
    silu = np.abs(gated * oracle.sigmoid(gated))
    both = of_gate * (np.abs(oracle.matmul(a, up)) + BF16_ROUNDING * of_up)
    return np.asarray(both + silu * of_up + FLUSHED)

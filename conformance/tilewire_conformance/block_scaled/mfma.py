"""One scaled MFMA: 128 products and the accumulator, summed exactly and rounded once.

That rounding is an assumption, since the hardware's is not established. Being exact, it does not
depend on the order in which BLAS adds, so every tiling gives the same bits.
"""

from math import fsum

import numpy as np
from numpy.typing import NDArray

Float32 = NDArray[np.float32]
Float64 = NDArray[np.float64]

# A float64 dot product of two rows is exact if their dynamic ranges multiply to at most this. Of
# its 53 bits, a sum of 128 terms takes 7, and each factor's significand takes up to 4.
_EXACT_RANGE = 2.0 ** (53 - 7 - 2 * 4)
# More than the relative error of 129 float64 additions in any order.
_FLOAT64_SLACK = 2.0**-44


def _dynamic_ranges(magnitudes: Float64) -> Float64:
    """Each row's largest magnitude over its smallest one that is not zero."""
    smallest = np.where(magnitudes > 0, magnitudes, np.inf).min(axis=1)
    spans: Float64 = magnitudes.max(axis=1) / smallest
    return spans


def _round_to_float32(total: Float64, remainder: Float64) -> Float32:
    """`total + remainder` in float32. It is first rounded to odd, to avoid double rounding."""
    inexact = np.abs(remainder) > 0
    if inexact.any():
        even = total.view(np.int64) & 1 == 0
        total = np.where(inexact & even, np.nextafter(total, remainder * np.inf), total)
    return total.astype(np.float32)


def multiply_accumulate(accumulators: Float32, a: Float64, b: Float64) -> Float32:
    """`accumulators + a @ b.T`, for rows of 128 MX elements that are already scaled."""
    with np.errstate(all="ignore"):
        before = accumulators.astype(np.float64)
        dot = a @ b.T + 0.0  # adding +0 turns -0 into +0
        total = before + dot
        added = total - before
        remainder = (before - (total - added)) + (dot - added)  # Knuth's two-sum

        size_a, size_b = np.abs(a), np.abs(b)
        range_a, range_b = _dynamic_ranges(size_a), _dynamic_ranges(size_b)
        is_exact = range_a.max() * range_b.max() <= _EXACT_RANGE  # False if there is a NaN
        if not is_exact:
            # `dot` may have been rounded. Redo the few entries where that could show in float32.
            slack = _FLOAT64_SLACK * (size_a @ size_b.T + np.abs(before))
            close = (total - slack).astype(np.float32) != (total + slack).astype(np.float32)
            doubtful = close & np.isfinite(total) & (np.outer(range_a, range_b) > _EXACT_RANGE)
            for row, column in np.argwhere(doubtful):
                terms = [before[row, column], *(a[row] * b[column]).tolist()]
                total[row, column] = fsum(terms) + 0.0
                remainder[row, column] = fsum([*terms, -total[row, column]])
        return _round_to_float32(total, remainder)

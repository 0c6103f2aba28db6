"""One scaled MFMA: 128 products and the accumulator, summed exactly and rounded once.

That rounding is an assumption, since the hardware's is not established. Being exact, it does not
depend on the order in which BLAS adds, so every tiling gives the same bits.
"""

from math import fsum

import numpy as np
from numpy.typing import NDArray

Float32 = NDArray[np.float32]
Float64 = NDArray[np.float64]

# An element has at most 4 significant bits, so it is a multiple of a power of two above 2**-4 of
# itself. 128 products then add without rounding while the two rows' spans multiply to this.
_EXACT_SPAN = 2.0 ** (53 - 7 - 2 * 4)
# More than the relative error of 129 float64 additions in any order.
_FLOAT64_SLACK = 2.0**-44


def _spans(magnitudes: Float64) -> Float64:
    """Each row's largest magnitude over its smallest one that is not zero."""
    smallest = np.where(magnitudes > 0, magnitudes, np.inf).min(axis=1)
    spans: Float64 = magnitudes.max(axis=1) / smallest
    return spans


def _narrow(total: Float64, remainder: Float64) -> Float32:
    """`total + remainder` in float32. It is first rounded to odd, to avoid double rounding."""
    inexact = np.abs(remainder) > 0
    if inexact.any():
        even = total.view(np.int64) & 1 == 0
        total = np.where(inexact & even, np.nextafter(total, remainder * np.inf), total)
    return total.astype(np.float32)


def multiply_accumulate(accumulators: Float32, a: Float64, b: Float64) -> Float32:
    """`accumulators + a @ b.T`, for rows of 128 MX elements that are already scaled."""
    with np.errstate(all="ignore"):
        before, dot = accumulators.astype(np.float64), a @ b.T + 0.0
        total = before + dot
        added = total - before
        remainder = (before - (total - added)) + (dot - added)  # Knuth's two-sum

        size_a, size_b = np.abs(a), np.abs(b)
        span_a, span_b = _spans(size_a), _spans(size_b)
        if not span_a.max() * span_b.max() <= _EXACT_SPAN:
            # `dot` may have been rounded. Redo the few entries where that could show in float32.
            slack = _FLOAT64_SLACK * (size_a @ size_b.T + np.abs(before))
            close = (total - slack).astype(np.float32) != (total + slack).astype(np.float32)
            doubtful = close & np.isfinite(total) & (np.outer(span_a, span_b) > _EXACT_SPAN)
            for row, column in np.argwhere(doubtful):
                terms = [before[row, column], *(a[row] * b[column]).tolist()]
                total[row, column] = fsum(terms) + 0.0
                remainder[row, column] = fsum([*terms, -total[row, column]])
        return _narrow(total, remainder)

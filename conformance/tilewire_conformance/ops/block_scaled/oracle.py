"""An MX product from the definitions: decode each bit pattern, scale it, multiply in float64."""

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Matrix = NDArray[np.float64]

_FIELD_BITS = {"e2m1": (2, 1), "e2m3": (2, 3), "e3m2": (3, 2), "e4m3": (4, 3), "e5m2": (5, 2)}


def code_values(elements: str) -> Matrix:
    """The value of every code of a format."""
    exponent_bits, mantissa_bits = _FIELD_BITS[elements]
    exponent, fraction = np.divmod(
        np.arange(2 ** (exponent_bits + mantissa_bits)), 2**mantissa_bits
    )
    bias = 2 ** (exponent_bits - 1) - 1
    significand = (exponent > 0) + fraction / 2**mantissa_bits
    magnitude = significand * 2.0 ** (np.maximum(exponent, 1) - bias)
    if elements == "e4m3":
        magnitude[-1] = np.nan
    if elements == "e5m2":
        magnitude[-4:] = np.inf, np.nan, np.nan, np.nan
    return np.concatenate([magnitude, -magnitude])


def dequantize(packed: Bytes, scales: Bytes, elements: str) -> Matrix:
    """Rows of packed elements, each run of 32 multiplied by its power of two."""
    width = 1 + sum(_FIELD_BITS[elements])
    bits = np.unpackbits(packed, axis=1, bitorder="little").reshape(len(packed), -1, width)
    codes = sum(bits[..., place] << place for place in range(width))
    factors = np.where(scales == 255, np.nan, 2.0 ** (scales.astype(int) - 127))
    values: Matrix = code_values(elements)[codes] * np.repeat(factors, 32, axis=1)
    return values


@np.errstate(invalid="ignore")
def product(a: Bytes, b: Bytes, sfa: Bytes, sfb: Bytes, elements: str) -> Matrix:
    """C = A B', where B has a row for each column of C."""
    return dequantize(a, sfa, elements) @ dequantize(b, sfb, elements).T


@np.errstate(invalid="ignore")
def term_sizes(a: Bytes, b: Bytes, sfa: Bytes, sfb: Bytes, elements: str) -> Matrix:
    """Each entry's sum of |terms|, to which its rounding error is proportional."""
    return np.abs(dequantize(a, sfa, elements)) @ np.abs(dequantize(b, sfb, elements)).T

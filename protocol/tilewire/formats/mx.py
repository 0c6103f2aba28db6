"""OCP microscaling (MX) formats: small float elements, with an E8M0 scale for every 32.

A packed row is a little-endian bit stream. Each 32 elements share a scale byte s, which is worth
2**(s - 127). The byte 255 is NaN, and no byte means zero.

- `e4m3` has 8 bits, reaches 448 and has a NaN.
- `e5m2` has 8 bits, reaches 57344 and has infinities and NaNs.
- `e2m3` and `e3m2` have 6 bits, and reach 7.5 and 28.
- `e2m1` has 4 bits and reaches 6.
"""

from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError, unknown_name
from tilewire.formats.words import Bytes

BLOCK_ELEMENTS = 32
"""How many consecutive elements of a row share a scale."""
SCALE_BIAS = 127


class Element(StrEnum):
    """An element format, named by its exponent and mantissa bits."""

    E4M3 = "e4m3"
    E5M2 = "e5m2"
    E2M3 = "e2m3"
    E3M2 = "e3m2"
    E2M1 = "e2m1"

    @classmethod
    def _missing_(cls, value: object) -> "Element":
        raise unknown_name("element format", str(value), map(str, cls))

    @property
    def dtype(self) -> Any:
        """The ml_dtypes type, which keeps one code in each byte."""
        return _DTYPES[self]

    @property
    def mantissa_bits(self) -> int:
        """The stored bits of the fraction."""
        return int(self.value.partition("m")[2])

    @property
    def bits(self) -> int:
        """The size of one code."""
        exponent_bits = int(self.value.removeprefix("e").partition("m")[0])
        return 1 + exponent_bits + self.mantissa_bits

    @property
    def largest(self) -> float:
        """The largest finite value."""
        return float(ml_dtypes.finfo(self.dtype).max)


_DTYPES = {
    Element.E4M3: ml_dtypes.float8_e4m3fn,
    Element.E5M2: ml_dtypes.float8_e5m2,
    Element.E2M3: ml_dtypes.float6_e2m3fn,
    Element.E3M2: ml_dtypes.float6_e3m2fn,
    Element.E2M1: ml_dtypes.float4_e2m1fn,
}


class ScaleRule(StrEnum):
    """How a block's largest magnitude chooses its scale."""

    FLOOR = "floor"
    """OCP MX v1.0: by its exponent, so the top of a binade may saturate."""
    EVEN = "even"
    """By its exponent after rounding to the element's precision."""
    RCEIL = "rceil"
    """The least scale at which nothing saturates."""

    @classmethod
    def _missing_(cls, value: object) -> "ScaleRule":
        raise unknown_name("scale rule", str(value), map(str, cls))


class Quantized(NamedTuple):
    """Rows of packed elements, and one scale byte for every 32 elements."""

    packed: Bytes
    scales: Bytes


def as_bytes(values: ArrayLike, name: str) -> Bytes:
    """Raw bytes as uint8. Wider types are refused, since casting would silently change them."""
    if isinstance(values, bytes | bytearray):
        return np.frombuffer(values, np.uint8)
    array = np.asarray(values)
    # A list has no type of its own, so only its values can show that it is not bytes.
    is_list = isinstance(values, list | tuple) and array.dtype.kind == "i"
    if is_list and ((array >= 0) & (array <= 0xFF)).all():
        return array.astype(np.uint8)
    if array.dtype not in (np.uint8, ml_dtypes.float8_e8m0fnu):
        raise InputError(f"{name} must hold raw bytes (uint8), not {array.dtype}")
    return array.view(np.uint8)


@cache
def _decoding_table(dtype: Any, count: int) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.arange(count, dtype=np.uint8).view(dtype), np.float64)


def _checked_codes(codes: ArrayLike, element: Element) -> Bytes:
    array = as_bytes(codes, "codes")
    if int(array.max(initial=0)) >> element.bits:
        raise InputError(f"code {array.max():#x} does not fit the {element.bits} bits of {element}")
    return array


def _split_rows(array: NDArray[Any], size: int, what: str) -> NDArray[Any]:
    """The last axis cut into groups of `size`."""
    if array.ndim == 0 or array.shape[-1] % size:
        raise InputError(f"rows must hold a multiple of {size} {what}; the shape is {array.shape}")
    return array.reshape(*array.shape[:-1], array.shape[-1] // size, size)


def _join_rows(groups: NDArray[Any]) -> NDArray[Any]:
    return groups.reshape(*groups.shape[:-2], groups.shape[-2] * groups.shape[-1])


def _finite_values(values: ArrayLike) -> NDArray[np.float64]:
    if np.iscomplexobj(values):
        raise InputError("complex values have no MX encoding")
    array = np.asarray(values, np.float64)
    if not np.isfinite(array).all():
        # Producers disagree here (a NaN scale, a zeroed block, an error), so none is guessed.
        place = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise InputError(f"element {list(place)} is {array[place]}; only finite values quantise")
    return array


def decode_elements(codes: ArrayLike, element: Element | str) -> NDArray[np.float64]:
    """The values of codes that are stored one to a byte."""
    element = Element(element)
    return _decoding_table(element.dtype, 1 << element.bits).take(_checked_codes(codes, element))


def encode_elements(values: ArrayLike, element: Element | str) -> Bytes:
    """The nearest codes, one to a byte: ties go to the even code, and large values saturate."""
    element = Element(element)
    clipped = np.clip(_finite_values(values), -element.largest, element.largest)
    # Rounding here makes the cast exact; ml_dtypes would round twice, by way of float32.
    exponent = np.maximum(np.frexp(clipped)[1] - 1, ml_dtypes.finfo(element.dtype).minexp)
    step = np.ldexp(1.0, exponent - element.mantissa_bits)
    return np.asarray(np.rint(clipped / step) * step).astype(element.dtype).view(np.uint8)


def decode_scales(scales: ArrayLike) -> NDArray[np.float64]:
    """The values of E8M0 bytes: 2**(s - 127), with 255 for NaN. There is no zero."""
    return _decoding_table(ml_dtypes.float8_e8m0fnu, 256).take(as_bytes(scales, "scales"))


def pack(codes: ArrayLike, element: Element | str) -> Bytes:
    """Each row of codes as a little-endian bit stream."""
    element = Element(element)
    array = _checked_codes(codes, element)
    if element.bits == 4:
        low, high = np.moveaxis(_split_rows(array, 2, "codes"), -1, 0)
        return np.asarray(low | high << 4, np.uint8)
    if element.bits == 6:
        c0, c1, c2, c3 = np.moveaxis(_split_rows(array, 4, "codes"), -1, 0)
        return _join_rows(np.stack([c0 | c1 << 6, c1 >> 2 | c2 << 4, c2 >> 4 | c3 << 2], axis=-1))
    return array.copy()


def unpack(packed: ArrayLike, element: Element | str) -> Bytes:
    """The inverse of `pack`."""
    bits, array = Element(element).bits, as_bytes(packed, "packed elements")
    if bits == 4:
        return _join_rows(np.stack([array & 15, array >> 4], axis=-1))
    if bits == 6:
        b0, b1, b2 = np.moveaxis(_split_rows(array, 3, "bytes"), -1, 0)
        return _join_rows(
            np.stack([b0, b0 >> 6 | b1 << 2, b1 >> 4 | b2 << 4, b2 >> 2], axis=-1) & 63
        )
    return array.copy()


def _choose_scales(peaks: NDArray[np.float64], element: Element, rule: ScaleRule) -> Bytes:
    fraction, exponent = np.frexp(peaks)  # the fraction is in [0.5, 1)
    top_fraction, top_exponent = np.frexp(element.largest)
    power = exponent - top_exponent
    if rule is ScaleRule.EVEN:  # one more if the peak rounds up to the next power of two
        power += fraction >= 1 - 2.0 ** -(element.mantissa_bits + 2)
    elif rule is ScaleRule.RCEIL:  # one more if the peak would saturate
        power += fraction > top_fraction
    return np.where(peaks == 0, 0, np.clip(power + SCALE_BIAS, 0, 254)).astype(np.uint8)


def quantize(
    values: ArrayLike, element: Element | str, *, rule: ScaleRule | str = ScaleRule.FLOOR
) -> Quantized:
    """Quantise finite values along their last axis, whose length is a multiple of 32.

    Elements round to even and saturate. Values that are not finite are refused, because producers
    disagree on them. `rule` picks each block's scale from its largest magnitude:

    - `floor` takes its exponent, as OCP MX v1.0 does.
    - `even` takes its exponent after rounding to the element's precision, as Modular does for FP4
      and FP6.
    - `rceil` takes the least scale at which nothing saturates, as Modular does for E4M3. It is
      computed exactly, so a producer that divides in float32 may differ within a few ulps of a
      boundary.
    """
    element = Element(element)
    blocks = _split_rows(_finite_values(values), BLOCK_ELEMENTS, "values")
    scales = _choose_scales(np.abs(blocks).max(axis=-1), element, ScaleRule(rule))
    codes = encode_elements(blocks / decode_scales(scales)[..., None], element)
    return Quantized(pack(_join_rows(codes), element), scales)


def dequantize(packed: ArrayLike, scales: ArrayLike, element: Element | str) -> NDArray[np.float64]:
    """The exact values of packed rows under their scales."""
    blocks = _split_rows(
        decode_elements(unpack(packed, element), element), BLOCK_ELEMENTS, "elements"
    )
    factors = decode_scales(scales)
    if factors.shape != blocks.shape[:-1]:
        raise InputError(f"expected scales of shape {blocks.shape[:-1]}, not {factors.shape}")
    return _join_rows(blocks * factors[..., None])

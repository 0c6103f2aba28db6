"""The unpacker and the packer. They round differently from the host's conversions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.formats.bfp import BLOCKS, MAGNITUDE_BITS, assemble, block_maxima, decode_bfp
from tilewire.formats.words import (
    FRACTION_BITS,
    INFINITY,
    MAGNITUDE,
    SIGN,
    Bytes,
    Words,
    decode_bf16,
)
from tilewire.tiles import FACE_ROWS, HALF_TF32_STEP, TileFormat

Floats = NDArray[np.float32]

_TF32_MASK = 0xFFFF_E000
_BF16_MASK = 0xFFFF_0000


def fp32_words(values: NDArray[Any]) -> Words:
    """The fp32 bit patterns of an array."""
    if values.dtype != np.float32:
        with np.errstate(all="ignore"):
            values = values.astype(np.float32)
    return values.view(np.uint32)


def unpack_words(data: Bytes, tile_format: TileFormat) -> Words:
    """Narrow tiles as a source register holds them. A Bfp sign with no magnitude is -inf."""
    if tile_format == TileFormat.BF16:
        return decode_bf16(data)
    return decode_bfp(data, tile_format, as_card=True)


def truncate_to_tf32(values: NDArray[Any]) -> Floats:
    """fp32 on its way to a source register, when DST is fp32."""
    return (fp32_words(values) & _TF32_MASK).view(np.float32)


def truncate_to_bf16(values: NDArray[Any]) -> Floats:
    """fp32 on its way to a source register, when DST is 16 bits wide. Denormals keep their sign."""
    words = fp32_words(values)
    return np.where(words & INFINITY, words & _BF16_MASK, words & SIGN).view(np.float32)


def add_rounding_bias(values: NDArray[Any]) -> Floats:
    """An integer addition to each word, which wraps."""
    return (fp32_words(values) + np.uint32(HALF_TF32_STEP)).view(np.float32)


def round_to_bf16(values: NDArray[Any]) -> Floats:
    """The values that the packer's bf16 tiles hold."""
    return _round_away(fp32_words(values), 16).view(np.float32)


def pack_words(words: Words, tile_format: TileFormat) -> Bytes:
    """[tiles, 1024] DST words to narrow tiles. A block float is rounded twice."""
    if tile_format == TileFormat.BF16:
        return (_round_away(words, 16) >> 16).astype("<u2").view(np.uint8)
    return _share_exponents(_round_away(words, 17), tile_format)


def pack_words_precisely(words: Words, tile_format: TileFormat) -> Bytes:
    """`pack_words` in tt-metal's precise mode, where a block float's first rounding truncates."""
    if tile_format == TileFormat.BF16:
        return pack_words(words, tile_format)
    return _share_exponents(words, tile_format)


def _round_away(words: Words, bits: int) -> Words:
    """Clear the low bits, with ties away from zero. NaN becomes inf, and a denormal +0."""
    magnitudes = (np.minimum(words & MAGNITUDE, INFINITY) + (1 << (bits - 1))) >> bits << bits
    return np.where(magnitudes & INFINITY, magnitudes | (words & SIGN), np.uint32(0))


def _share_exponents(words: Words, tile_format: TileFormat) -> Bytes:
    """Round the top halves of the words to Bfp8_b, and cut that down to a narrower format."""
    blocks = words.reshape(-1, BLOCKS, FACE_ROWS)
    exponents = (blocks >> FRACTION_BITS).astype(np.uint8)
    shared = block_maxima(exponents)
    significands = ((blocks >> 16) & 0x7F | 0x80) * (exponents > 0)
    magnitudes = np.minimum(((significands >> np.minimum(shared - exponents, 31)) + 1) >> 1, 127)
    kept = magnitudes.astype(np.uint8) >> (7 - MAGNITUDE_BITS[tile_format])
    return assemble(shared, blocks >= SIGN, kept, tile_format)

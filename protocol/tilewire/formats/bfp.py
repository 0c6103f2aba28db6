"""Block floats: sixteen signed magnitudes that share one exponent byte.

A tile stores the exponents of its 64 blocks, and then its 1024 *datums*. A datum is one element's
sign bit and magnitude, 8, 6 or 4 bits in all.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from tilewire.formats.faces import TILE_ELEMENTS
from tilewire.formats.words import (
    FRACTION,
    FRACTION_BITS,
    HIDDEN_ONE,
    INFINITY,
    SIGN,
    Bytes,
    Words,
    round_to_even,
)
from tilewire.tiles import FACE_ROWS, TileFormat

MAGNITUDE_BITS = {TileFormat.BFP8: 7, TileFormat.BFP6: 5, TileFormat.BFP4: 3}
BLOCKS = TILE_ELEMENTS // FACE_ROWS
_FOLD_SHIFTS = np.array([[6], [4], [2]], np.uint8)


def encode_bfp(words: Words, tile_format: TileFormat) -> Bytes:
    """Encode [tiles, 1024] fp32 words as tile bytes, rounding as tt-metal's host does."""
    width = MAGNITUDE_BITS[tile_format]
    blocks = words.reshape(-1, BLOCKS, FACE_ROWS)
    exponents = (blocks >> FRACTION_BITS).astype(np.uint8)
    shared = block_maxima(exponents)
    # This shift keeps no sticky bit, so a value just above a tie rounds as the tie does.
    aligned = ((blocks & FRACTION) | HIDDEN_ONE) >> np.minimum(shared - exponents, 31)
    magnitudes = round_to_even(aligned, FRACTION_BITS + 1 - width).astype(np.uint8)
    # Saturate, and clear the zeros and denormals, which were given a hidden one above.
    magnitudes = np.minimum(magnitudes, (1 << width) - 1) * (exponents > 0)
    return assemble(shared, blocks >= SIGN, magnitudes, tile_format)


def block_maxima(exponents: Bytes) -> Bytes:
    """The largest exponent of each block: [..., 16] gives [..., 1]."""
    # Halving is several times faster than NumPy's reduction over so short an axis.
    flat = exponents.reshape(-1)
    while flat.size * FACE_ROWS > exponents.size:
        flat = np.maximum(flat[0::2], flat[1::2])
    return flat.reshape(*exponents.shape[:-1], 1)


def assemble(
    shared: Bytes, negative: NDArray[np.bool_], magnitudes: Bytes, tile_format: TileFormat
) -> Bytes:
    """Tile bytes from [tiles, 64, 1] exponents and [tiles, 64, 16] signs and magnitudes."""
    signs = (negative & (magnitudes > 0)) * np.uint8(1 << MAGNITUDE_BITS[tile_format])
    datums = (signs | magnitudes).reshape(-1, TILE_ELEMENTS)
    return np.concatenate([shared[..., 0], _pack_datums(datums, tile_format)], axis=-1)


def decode_bfp(data: Bytes, tile_format: TileFormat, *, as_card: bool = False) -> Words:
    """Tile bytes to [tiles, 1024] words, as the host reads them or as the card's unpacker does."""
    datums = _unpack_datums(data[:, BLOCKS:], tile_format).reshape(-1, BLOCKS, FACE_ROWS)
    index = (data[:, :BLOCKS, None].astype(np.uint16) << 8) | datums
    return _decoding_table(as_card).take(index).reshape(-1, TILE_ELEMENTS)


def fold_bfp6(tiles: Bytes) -> Bytes:
    """Repack Bfp6_b tiles [..., 832] from a bit stream to the layout that the MoE kernel reads.

    In that layout a block has twelve bytes. Their top six bits hold its first twelve datums, and
    the other four datums are spread over their low two bits.
    """
    flat = tiles.reshape(-1, tiles.shape[-1])
    datums = _unpack_datums(flat[:, BLOCKS:], TileFormat.BFP6).reshape(-1, BLOCKS, 4, 4)
    folded = datums[:, :, :3] | (datums[:, :, 3:] >> _FOLD_SHIFTS) & np.uint8(3)
    return np.hstack([flat[:, :BLOCKS], folded.reshape(len(flat), -1)]).reshape(tiles.shape)


def unfold_bfp6(tiles: Bytes) -> Bytes:
    """The reverse of `fold_bfp6`."""
    flat = tiles.reshape(-1, tiles.shape[-1])
    folded = flat[:, BLOCKS:].reshape(-1, BLOCKS, 3, 4)
    last = ((folded & np.uint8(3)) << _FOLD_SHIFTS).sum(axis=2, keepdims=True, dtype=np.uint8)
    datums = np.concatenate([folded, last], axis=2).reshape(len(flat), -1) >> np.uint8(2)
    return np.hstack([flat[:, :BLOCKS], _pack_datums(datums, TileFormat.BFP6)]).reshape(tiles.shape)


def _pack_datums(datums: Bytes, tile_format: TileFormat) -> Bytes:
    """Pack datums, given one to a byte, into a little-endian bit stream."""
    if tile_format == TileFormat.BFP4:
        return datums[:, 0::2] | (datums[:, 1::2] << np.uint8(4))
    if tile_format == TileFormat.BFP6:
        a, b, c, d = (datums[:, start::4] for start in range(4))
        triples = np.stack([a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2], axis=-1)
        return triples.reshape(len(datums), -1)
    return datums


def _unpack_datums(stream: Bytes, tile_format: TileFormat) -> Bytes:
    """Unpack a bit stream, and widen each datum to the Bfp8_b datum of the same value."""
    if tile_format == TileFormat.BFP4:
        return np.stack([stream << 4, stream & 0xF0], axis=-1)
    if tile_format == TileFormat.BFP6:
        a, b, c = (stream[:, start::3] for start in range(3))
        return np.stack([a, a >> 6 | b << 2, b >> 4 | c << 4, c >> 2], axis=-1) << np.uint8(2)
    return stream


@cache
def _decoding_table(as_card: bool) -> Words:
    """The fp32 word of each Bfp8_b datum, at index 256 * exponent + datum.

    The host reads a value below the least normal float as 0. On the card its exponent wraps round,
    and a sign with no magnitude is minus infinity.
    """
    shared = np.arange(256, dtype=np.uint32)[:, None] << FRACTION_BITS
    # As an fp32, magnitude/64 is already normalised: it lacks only the shared exponent.
    unscaled = (np.arange(128, dtype=np.float32) / 64).view(np.uint32)
    positive = (unscaled + shared - (127 << FRACTION_BITS)) & (SIGN - 1)
    if not as_card:
        positive[unscaled + shared < (128 << FRACTION_BITS)] = 0
    table = np.concatenate([positive, positive | SIGN], axis=1).astype(np.uint32)
    table[:, 0] = 0
    table[:, 128] = (SIGN | INFINITY) if as_card else SIGN
    return table.reshape(-1)

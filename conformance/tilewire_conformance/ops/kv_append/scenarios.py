"""A hand-written vector for the KV append, into caches of a real model's size."""

import numpy as np

from tilewire.staging import BANKS, Image
from tilewire.staging import kv_append as stager
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat, element_index
from tilewire_conformance.models.scenario import Expected, Scenario
from tilewire_conformance.ops.high_addresses import allocate_high

_HEADS, _HEAD_DIM, _CAPACITY, _POSITION = 2, 256, 2**18, 2**17 + 2**16 + 49
_EXPONENT_BYTES = 64
_EXPONENT_OF_ONE = 0x7F


def _keys_then_values(image: Image) -> list[Expected]:
    """One core appends a row in Bfp8_b and then in Bfp4_b, at a position of 18 bits.

    Each head ends in sixteen numbers from 1 to 1.75. They share the exponent of 1, so a Bfp4_b
    datum counts quarters, and a Bfp8_b datum counts sixty-fourths.
    """
    allocate_high(image)
    quarters = np.random.default_rng(0).integers(4, 8, (_HEADS, FACE_ROWS), np.uint8)
    x = np.zeros((_HEADS, _HEAD_DIM))
    x[:, -FACE_ROWS:] = quarters / 4
    source = image.upload("x", x.reshape(1, -1), TileFormat.BF16)
    piece = element_index(_POSITION % TILE_ROWS, FACE_ROWS) // FACE_ROWS
    last_tile = (_POSITION // TILE_ROWS + 1) * (_HEAD_DIM // TILE_ROWS) - 1
    expected = []
    for tile_format, data in (
        (TileFormat.BFP8, 16 * quarters),
        (TileFormat.BFP4, quarters[:, ::2] | quarters[:, 1::2] << 4),
    ):
        bank = image.allocate("cache", (_HEADS, _CAPACITY, _HEAD_DIM), tile_format, at=BANKS[3])
        cache = stager.Cache((bank,), _HEADS, _HEAD_DIM, _CAPACITY)
        stager.stage(image, source, cache, position=_POSITION)
        for head, own in enumerate(data):
            tile = cache.head(head).view((TILE_ROWS, TILE_ROWS), first_tile=last_tile)
            expected += [
                Expected(tile.part(piece, 1), np.array([_EXPONENT_OF_ONE], np.uint8)),
                Expected(tile.part(_EXPONENT_BYTES + piece * own.size, own.size), own),
            ]
    return expected


SCENARIOS = (Scenario("keys-then-values", _keys_then_values),)

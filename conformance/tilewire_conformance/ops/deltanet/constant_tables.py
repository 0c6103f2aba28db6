"""The smallest TABLE gates, for scenarios: every head of a stripe has one constant decay."""

import numpy as np

from tilewire.families.gdnc.addresses import LOOKUP_BYTES
from tilewire.families.gdnc.tables import (
    HEADER_WORDS,
    MAX_STRIPES,
    SLOT_ALIGNMENT,
    LookupWord,
    TableWord,
)
from tilewire.families.queue import pack_xy
from tilewire.staging import BANKS, Buffer, Image
from tilewire.tiles import TILE_ROWS

MALFORMED_LOOKUPS = {
    "table-with-no-stripes": {"stripes": 0},
    "table-with-9-stripes": {"stripes": MAX_STRIPES + 1},
    "table-with-unaligned-slots": {"slot_bytes": SLOT_ALIGNMENT // 2},
}
"""For each scenario's name, keywords of `upload_constant_tables` that gdnc and gdn both refuse."""


def stripe_decay(stripe: int) -> float:
    """The decay of every head of a stripe, whatever alpha is."""
    return 0.5 ** (stripe + 1)


def upload_constant_tables(
    image: Image, v_heads: int, *, stripes: int = 1, slot_bytes: int = SLOT_ALIGNMENT
) -> Buffer:
    """Upload the tables and projections of zeros, and return the lookup block. Beta is 0."""
    zeros = image.allocate("projections", (TILE_ROWS, v_heads), "bf16", at=BANKS[2], zero=True)
    betas = image.allocate_bytes("beta table", 4 * HEADER_WORDS, at=BANKS[3], zero=True)
    places = {LookupWord.ALPHA.value: zeros, LookupWord.BETA.value: zeros}
    for stripe in range(min(stripes, MAX_STRIPES)):
        slots = np.zeros((-(-v_heads // stripes), HEADER_WORDS), "<f4")
        # With bounds of 0, every positive code gets the constant that lies above them.
        slots[:, TableWord.CONSTANTS + 1] = stripe_decay(stripe)
        word = LookupWord.STRIPES + 4 * stripe
        places[word] = image.upload_bytes("decay tables", slots, at=BANKS[4])
        places[word + 2] = betas
    words = np.zeros(LOOKUP_BYTES // 4, "<u4")
    words[LookupWord.STRIPE_COUNT], words[LookupWord.SLOT_BYTES] = stripes, slot_bytes
    for word, buffer in places.items():
        words[word : word + 2] = pack_xy(buffer.x, buffer.y), buffer.address
    return image.upload_bytes("gate lookup", words, at=BANKS[1])

"""The lookup block and tables from which DELTA gets its gates when the TABLE flag is set."""

from enum import IntEnum

MAX_STRIPES = 8
MAX_DECODE_HEADS = 56
"""The most heads that one gdn descriptor can look up."""
MAX_HEADS = 64
SLOT_ALIGNMENT = 64
HEADER_WORDS = 16
INFINITY_CODE = 0x7F80
"""The largest magnitude that a table covers. Any larger code is a NaN."""


class LookupWord(IntEnum):
    """The words of a lookup block. A place is two words: x + 65536 y, and then an address."""

    SCALE = 0
    ALPHA = 1
    BETA = 3
    BAND_BYTES = 5
    STRIPE_COUNT = 6
    SLOT_BYTES = 7
    """From one decay table to the next within a stripe."""
    BETA_TABLE_BYTES = 8
    STRIPES = 16
    """For each stripe, the place of its decay tables and the place of its copy of beta's."""


class TableWord(IntEnum):
    """A table's header. Each pair is there for positive codes, and then for negative ones."""

    BOUNDS = 0
    """The first magnitude that has an entry, and the first after those."""
    CONSTANTS = 4
    """The value below those bounds, and the value above them."""
    FIRST_NEGATIVE_ENTRY = 8
    ENTRY_COUNT = 9

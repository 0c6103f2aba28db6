"""Buffers high in their banks, to fail a kernel that keeps too few bits of an address."""

from tilewire.families.queue import DRAM_ALIGNMENT
from tilewire.staging import BANKS, Image

_FLOOR = 0xD0000000


def allocate_high(image: Image) -> None:
    """Make the image's later buffers lie above 3 GiB, and at the same addresses in every bank."""
    for bank in BANKS:
        image.allocate_bytes("floor", DRAM_ALIGNMENT, at=bank, address=_FLOOR)

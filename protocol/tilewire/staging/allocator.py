"""Where buffers go in DRAM and in L1."""

from collections.abc import Mapping

from tilewire.errors import InputError
from tilewire.families.queue import (
    ARENA_BASE,
    ARENA_BYTES,
    COORDINATE_LIMIT,
    DRAM_ALIGNMENT,
    DRAM_BANK_BYTES,
    L1_WRITABLE_BASE,
    QUEUE_BASE,
)
from tilewire.staging.buffer import Buffer, Endpoint

BANKS: tuple[Endpoint, ...] = tuple((x, y) for x in (17, 18) for y in (12, 15, 18, 21))
"""The DRAM banks that stagers choose from. Any endpoint that runs no program is a bank."""
CORES: tuple[Endpoint, ...] = tuple(
    (x, y) for y in range(2, 12) for x in (*range(1, 8), *range(10, 17))
)
"""The cores that stagers choose from."""

_DRAM_BASE = 0x100000
# Banks start apart and buffers keep a gap, so that a wrong bank or an overrun hits nothing
# that looks right.
_BANK_STAGGER = 0x1000000
_GAP_BYTES = 4096


def _aligned(size_bytes: int) -> int:
    return -(-size_bytes // DRAM_ALIGNMENT) * DRAM_ALIGNMENT


def place_circular_buffers(sizes_bytes: Mapping[str, int]) -> dict[str, int]:
    """The L1 address of each circular buffer, placed upward from the start of the arena."""
    addresses, address = {}, ARENA_BASE
    for name, size_bytes in sizes_bytes.items():
        if size_bytes <= 0:
            raise InputError(f"circular buffer {name} is empty")
        addresses[name] = address
        address += _aligned(size_bytes)
    if address > QUEUE_BASE:
        listed = ", ".join(f"{name} {size}" for name, size in sizes_bytes.items())
        raise InputError(f"circular buffers ({listed}) exceed the arena's {ARENA_BYTES} bytes")
    return addresses


class Allocator:
    """Hands out one endpoint's memory: upward in a bank, downward from the queue in L1."""

    def __init__(self, endpoint: Endpoint, *, is_core: bool):
        if not all(0 <= coordinate < COORDINATE_LIMIT for coordinate in endpoint):
            raise InputError(f"endpoint {endpoint}: coordinates are 0..{COORDINATE_LIMIT - 1}")
        self._is_core = is_core
        self._taken: list[Buffer] = []
        stagger = BANKS.index(endpoint) * _BANK_STAGGER if endpoint in BANKS else 0
        self._lowest = QUEUE_BASE
        """In L1, the next buffer goes below this address."""
        self._highest = _DRAM_BASE + stagger - _GAP_BYTES
        """In a bank, the next buffer goes a gap above this address."""

    def next_address(self, size_bytes: int) -> int:
        """An aligned address at which this many bytes are free."""
        if self._is_core:
            address = self._lowest - DRAM_ALIGNMENT - size_bytes
            return address - address % DRAM_ALIGNMENT
        return _aligned(self._highest + _GAP_BYTES)

    def take(self, buffer: Buffer) -> None:
        """Reserve a buffer's range. Raises `InputError` if it is out of bounds or in use."""
        low, high = (L1_WRITABLE_BASE, QUEUE_BASE) if self._is_core else (0, DRAM_BANK_BYTES)
        what = f"{buffer.name} ({buffer.size_bytes} bytes at {buffer.address:#x})"
        if not low <= buffer.address < buffer.end <= high:
            raise InputError(f"{what} does not fit {low:#x}..{high:#x} of {buffer.endpoint}")
        if buffer.address < self._highest or self._is_core:
            for other in self._taken:
                if buffer.address < other.end and other.address < buffer.end:
                    raise InputError(f"{what} overlaps {other.name}")
        self._taken.append(buffer)
        self._highest = max(self._highest, buffer.end)
        # What sits in the lower half of L1 is a circular buffer at its fixed place.
        if buffer.address > QUEUE_BASE // 2:
            self._lowest = min(self._lowest, buffer.address)

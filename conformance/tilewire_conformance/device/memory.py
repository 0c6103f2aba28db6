"""Sparse memory. Each endpoint has 32-bit addresses, and only ranges in use are allocated."""

from bisect import bisect_right
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from tilewire.families.queue import COORDINATE_LIMIT, unpack_xy
from tilewire.formats.words import Bytes
from tilewire.staging import Endpoint
from tilewire_conformance.device.budget import Budget
from tilewire_conformance.device.runs import Runs

ADDRESS_SPACE = 1 << 32
_LONGEST_SPAN_BYTES = 1 << 22


def on_noc(x: int, y: int) -> Endpoint:
    """The endpoint that coordinates reach, given that the NoC reads six bits of each."""
    return x % COORDINATE_LIMIT, y % COORDINATE_LIMIT


def on_noc_packed(word: int) -> Endpoint:
    """The endpoint that a word reaches, which holds x in its low half and y in its high half."""
    return on_noc(*unpack_xy(word))


class Bank:
    """The memory of one DRAM bank or one core's L1. Bytes that were never written read as zero."""

    def __init__(self, charge: Callable[[int], None]):
        self._charge = charge
        self._starts: list[int] = []
        self._extents: list[Bytes] = []

    def reserve(self, address: int, size_bytes: int) -> None:
        """Allocate the parts of a range that have no array yet. A range in one array is fastest."""
        for start, length, extent in list(self._pieces(address, size_bytes)):
            if extent is None:
                self._charge(length)
                at = bisect_right(self._starts, start)
                self._starts.insert(at, start)
                self._extents.insert(at, np.zeros(length, np.uint8))

    def pin(self, address: int, size_bytes: int) -> Bytes:
        """Merge a range into one array, and return a writable view of it."""
        if (found := self.view(address, size_bytes)) is not None:
            return found
        self.reserve(address, size_bytes)
        first = bisect_right(self._starts, address) - 1
        last = bisect_right(self._starts, address + size_bytes - 1)
        self._extents[first:last] = [np.concatenate(self._extents[first:last])]
        del self._starts[first + 1 : last]
        return self.read(address, size_bytes)

    def view(self, address: int, size_bytes: int) -> Bytes | None:
        """A writable view of a range, or None if the range is not within one array."""
        at = bisect_right(self._starts, address) - 1
        if at < 0:
            return None
        offset = address - self._starts[at]
        found = self._extents[at][offset : offset + size_bytes]
        return found if found.size == size_bytes else None

    def read(self, address: int, size_bytes: int) -> Bytes:
        """The bytes of a range. The result may be a view, so copy it before keeping it."""
        found = self.view(address, size_bytes)
        if found is not None:
            return found
        data, done = np.zeros(size_bytes, np.uint8), 0
        for _, length, extent in self._pieces(address, size_bytes):
            if extent is not None:
                data[done : done + length] = extent
            done += length
        return data

    def write(self, address: int, data: Bytes) -> None:
        """Store a one-dimensional array of bytes."""
        found = self.view(address, data.size)
        if found is not None:
            found[...] = data
            return
        self.reserve(address, data.size)
        done = 0
        for _, length, extent in self._pieces(address, data.size):
            if extent is not None:
                extent[...] = data[done : done + length]
            done += length

    def clear(self, address: int, size_bytes: int) -> None:
        """Store zeros. Arrays that are all zeros are left alone, so their pages stay unused."""
        for _, _, extent in self._pieces(address, size_bytes):
            if extent is not None and extent.any():
                extent[...] = 0

    def gather(self, starts: NDArray[np.int64], size_bytes: int) -> Bytes:
        """A copy of the pieces at these addresses, as [pieces, size_bytes]."""
        low = int(starts.min())
        if (windows := self._windows(low, int(starts.max()), size_bytes)) is not None:
            return windows[starts - low]
        return np.stack([self.read(start, size_bytes) for start in starts.tolist()])

    def scatter(self, starts: NDArray[np.int64], pieces: Bytes) -> None:
        """Store [pieces, size_bytes] at these addresses, in order."""
        low = int(starts.min())
        if (windows := self._windows(low, int(starts.max()), pieces.shape[1])) is not None:
            windows[starts - low] = pieces
            return
        for start, piece in zip(starts.tolist(), pieces, strict=True):
            self.write(start, piece)

    def _windows(self, low: int, high: int, size_bytes: int) -> Bytes | None:
        """A view whose row i is the `size_bytes` bytes at `low + i`; None across two arrays."""
        found = self.view(low, high - low + size_bytes)
        if found is None:
            return None
        return np.ndarray((high - low + 1, size_bytes), np.uint8, found, strides=(1, 1))

    def _pieces(self, address: int, size_bytes: int) -> Iterator[tuple[int, int, Bytes | None]]:
        """Split a range into (address, length, its array or None). Addresses wrap at 2**32."""
        while size_bytes:
            address %= ADDRESS_SPACE
            at = bisect_right(self._starts, address)
            extent = self._extents[at - 1][address - self._starts[at - 1] :] if at else None
            if extent is not None and extent.size:
                length = min(size_bytes, extent.size)
                yield address, length, extent[:length]
            else:
                limit = self._starts[at] if at < len(self._starts) else ADDRESS_SPACE
                length = min(size_bytes, limit - address)
                yield address, length, None
            address, size_bytes = address + length, size_bytes - length


class Banks(dict[Endpoint, Bank]):
    """The memory of every endpoint. Allocating it is charged to the budget."""

    def __init__(self, budget: Budget):
        self._budget = budget
        self._used_bytes = 0

    def __missing__(self, endpoint: Endpoint) -> Bank:
        bank = self[endpoint] = Bank(self._charge)
        return bank

    def read(self, endpoint: Endpoint, address: int, size_bytes: int) -> Bytes:
        """A copy of some bytes, for the model's own use. The sanitizer does not see this read."""
        return self[endpoint].read(address, size_bytes).copy()

    def _charge(self, size_bytes: int) -> None:
        self._budget.require("memory_bytes", self._used_bytes + size_bytes, "the device's memory")
        self._used_bytes += size_bytes


class EarlierMemory:
    """Memory as it was before a descriptor ran, rebuilt from the bytes that it overwrote."""

    def __init__(self, banks: Banks):
        self._banks = banks
        self._saved: list[tuple[Endpoint, int, Bytes]] = []

    def save(self, endpoint: Endpoint, runs: Runs) -> None:
        """Keep the bytes that are about to be overwritten."""
        low, high = runs[0][0], runs[-1][1]
        # Rows of tiles come as thousands of short runs, and one copy of their span is quicker.
        for start, end in [(low, high)] if high - low <= _LONGEST_SPAN_BYTES else runs:
            self._saved.append((endpoint, start, self._banks.read(endpoint, start, end - start)))

    def read(self, endpoint: Endpoint, address: int, size_bytes: int) -> Bytes:
        """A copy of some bytes as they were before the saved writes."""
        data = self._banks.read(endpoint, address, size_bytes)
        for at, start, old in reversed(self._saved):
            low, high = max(start, address), min(start + old.size, address + size_bytes)
            if at == endpoint and low < high:
                data[low - address : high - address] = old[low - start : high - start]
        return data

"""Sparse memory: each endpoint's 32-bit address space holds only the extents that are in use."""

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
    """One endpoint's bytes. What was never written reads as zero."""

    def __init__(self, charge: Callable[[int], None]):
        self._charge = charge
        self._starts: list[int] = []
        self._extents: list[Bytes] = []

    def reserve(self, address: int, size_bytes: int) -> None:
        """Back a range with memory, in one piece if none of it is yet: that makes it fast."""
        for start, length, extent in list(self._pieces(address, size_bytes)):
            if extent is None:
                self._charge(length)
                at = bisect_right(self._starts, start)
                self._starts.insert(at, start)
                self._extents.insert(at, np.zeros(length, np.uint8))

    def pin(self, address: int, size_bytes: int) -> Bytes:
        """Make a range one extent, and give the memory itself."""
        if (found := self.view(address, size_bytes)) is not None:
            return found
        self.reserve(address, size_bytes)
        first = bisect_right(self._starts, address) - 1
        last = bisect_right(self._starts, address + size_bytes - 1)
        self._extents[first:last] = [np.concatenate(self._extents[first:last])]
        del self._starts[first + 1 : last]
        return self.read(address, size_bytes)

    def view(self, address: int, size_bytes: int) -> Bytes | None:
        """The memory itself, if the range lies in one extent."""
        at = bisect_right(self._starts, address) - 1
        if at < 0:
            return None
        offset = address - self._starts[at]
        found = self._extents[at][offset : offset + size_bytes]
        return found if found.size == size_bytes else None

    def read(self, address: int, size_bytes: int) -> Bytes:
        """A range's bytes, which may be the memory itself."""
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
        """Store flat bytes."""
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
        """Store zeros, without touching pages that hold none but zeros."""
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
        """A row for each address from `low` to `high`, holding the bytes that start there."""
        found = self.view(low, high - low + size_bytes)
        if found is None:
            return None
        return np.ndarray((high - low + 1, size_bytes), np.uint8, found, strides=(1, 1))

    def _pieces(self, address: int, size_bytes: int) -> Iterator[tuple[int, int, Bytes | None]]:
        """Cut a range at the edges of extents. Addresses wrap, as the kernels' do."""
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
    """All memory, by endpoint, within a budget."""

    def __init__(self, budget: Budget):
        self._budget = budget
        self._used_bytes = 0

    def __missing__(self, endpoint: Endpoint) -> Bank:
        bank = self[endpoint] = Bank(self._charge)
        return bank

    def read(self, endpoint: Endpoint, address: int, size_bytes: int) -> Bytes:
        """A copy of some bytes. No check sees this read, and it orders nothing."""
        return self[endpoint].read(address, size_bytes).copy()

    def _charge(self, size_bytes: int) -> None:
        self._budget.require("memory_bytes", self._used_bytes + size_bytes, "the device's memory")
        self._used_bytes += size_bytes


class EarlierMemory:
    """Memory as it was before some writes, whose old bytes are saved as the writes happen."""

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
        """A copy of some bytes, as they were."""
        data = self._banks.read(endpoint, address, size_bytes)
        for at, start, old in reversed(self._saved):
            low, high = max(start, address), min(start + old.size, address + size_bytes)
            if at == endpoint and low < high:
                data[low - address : high - address] = old[low - start : high - start]
        return data

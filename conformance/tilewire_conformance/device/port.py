"""`Port`, through which a kernel reads and writes an operand, many tiles or rows at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.formats.tiles import TileData
from tilewire.formats.words import Bytes
from tilewire.staging import Endpoint
from tilewire.staging.buffer import as_bytes
from tilewire.tiles import TileFormat
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.memory import ADDRESS_SPACE
from tilewire_conformance.device.monitor import Monitor
from tilewire_conformance.device.runs import Runs, runs_of
from tilewire_conformance.device.trace import Access


class Port:
    """An operand's memory. Offsets and tile indices count from its address, and wrap at 2**32.

    Every access is traced, sanitized and charged to the budget. Reads return copies.
    """

    def __init__(
        self, job: Monitor, name: str, endpoint: Endpoint, address: int, *, is_local: bool = False
    ):
        self.name, self.endpoint, self.address, self.is_local = name, endpoint, address, is_local
        self._monitor, self._unit, self._bank = job, job.core.unit, job.core.chip.banks[endpoint]

    def read(self, size_bytes: int, *, offset: int = 0) -> Bytes:
        """Read one range of bytes."""
        return self._read_range(offset, size_bytes, None).copy()

    def read_words(self, count: int, *, offset: int = 0) -> NDArray[np.uint32]:
        """Read 32-bit words, starting at a byte offset."""
        return self.read(4 * count, offset=offset).view("<u4")

    def read_pieces(
        self, offsets: ArrayLike, size_bytes: int, *, tile_format: TileFormat | None = None
    ) -> Bytes:
        """Read equally sized pieces at these offsets, as [*offsets.shape, size_bytes].

        If the pieces are parts of tiles, give `tile_format`, so that the sanitizer can check it.
        """
        pieces = self._read_pieces(offsets, size_bytes, tile_format)
        return pieces if pieces.flags.writeable else pieces.copy()

    def load(self, tiles: ArrayLike, tile_format: TileFormat, *, to_bf16: bool = False) -> Array:
        """Unpack tiles [..., tile rows, tile columns] into matrices [..., rows, columns]."""
        size_bytes = tile_format.size_bytes
        data = self._read_pieces(np.asarray(tiles, np.int64) * size_bytes, size_bytes, tile_format)
        return self._unit.unpack(data, tile_format, to_bf16=to_bf16)

    def write(self, data: TileData, *, offset: int = 0) -> None:
        """Write one range of bytes. An array of any type is written as its raw bytes."""
        self._write_range(offset, as_bytes(data), None)

    def write_pieces(
        self, offsets: ArrayLike, pieces: NDArray[Any], *, tile_format: TileFormat | None = None
    ) -> None:
        """Write uint8 [*offsets.shape, size_bytes], in order."""
        starts, size_bytes = np.asarray(offsets, np.int64).reshape(-1), pieces.shape[-1]
        if pieces.dtype != np.uint8 or pieces.size != starts.size * size_bytes:
            raise ValueError(f"{starts.size} offsets for {pieces.dtype} pieces {pieces.shape}")
        if not pieces.size:
            return
        if _adjoin(starts, size_bytes):
            self._write_range(int(starts[0]), pieces.reshape(-1), tile_format)
            return
        addresses = (starts + self.address) % ADDRESS_SPACE
        self._observe(runs_of(addresses, size_bytes), pieces.size, True, tile_format)
        self._bank.scatter(addresses, pieces.reshape(-1, size_bytes))

    def write_tiles(self, tiles: ArrayLike, data: Bytes, tile_format: TileFormat) -> None:
        """Write whole tiles [*tiles.shape, size_bytes]."""
        offsets = np.asarray(tiles, np.int64) * tile_format.size_bytes
        self.write_pieces(offsets, data, tile_format=tile_format)

    def store(self, tiles: ArrayLike, matrices: Array, tile_format: TileFormat) -> None:
        """Pack matrices [..., rows, columns] into tiles [..., tile rows, tile columns]."""
        self.write_tiles(tiles, self._unit.pack(matrices, tile_format), tile_format)

    def is_from_host(self, offset: int, size_bytes: int = 1) -> bool:
        """Whether the host, and no descriptor since, wrote all of these bytes."""
        from_host = self._monitor.sanitizer.from_host[self.endpoint]
        return from_host.first_missing(self._range(offset, size_bytes)) is None

    def _observe(self, runs: Runs, size_bytes: int, is_write: bool, fmt: TileFormat | None) -> None:
        access = Access(self.name, is_write, self.endpoint, runs)
        self._monitor.observe(access, self.address, size_bytes, fmt, self.is_local)

    def _range(self, offset: int, size_bytes: int) -> Runs:
        start = (self.address + int(offset)) % ADDRESS_SPACE
        return [(start, start + int(size_bytes))]

    def _read_range(self, offset: int, size_bytes: int, tile_format: TileFormat | None) -> Bytes:
        runs = self._range(offset, size_bytes)
        if size_bytes:
            self._observe(runs, size_bytes, False, tile_format)
        return self._bank.read(runs[0][0], size_bytes)

    def _write_range(self, offset: int, data: Bytes, tile_format: TileFormat | None) -> None:
        if data.size:
            runs = self._range(offset, data.size)
            self._observe(runs, data.size, True, tile_format)
            self._bank.write(runs[0][0], data)

    def _read_pieces(
        self, offsets: ArrayLike, size_bytes: int, tile_format: TileFormat | None
    ) -> Bytes:
        """Read pieces. If the result is a view of the memory, it is marked read-only."""
        given = np.asarray(offsets, np.int64)
        starts, shape = given.reshape(-1), (*given.shape, size_bytes)
        if not starts.size * size_bytes:
            return np.zeros(shape, np.uint8)
        if _adjoin(starts, size_bytes):
            whole = self._read_range(int(starts[0]), starts.size * size_bytes, tile_format)
            pieces = whole.reshape(shape)
            pieces.flags.writeable = False
            return pieces
        addresses = (starts + self.address) % ADDRESS_SPACE
        runs = runs_of(addresses, size_bytes)
        self._observe(runs, starts.size * size_bytes, False, tile_format)
        return self._bank.gather(addresses, size_bytes).reshape(shape)


def _adjoin(starts: NDArray[np.int64], size_bytes: int) -> bool:
    """Whether each piece starts where the one before ends."""
    if starts[-1] - starts[0] != (starts.size - 1) * size_bytes:
        return False
    return bool((starts[1:] - starts[:-1] == size_bytes).all())

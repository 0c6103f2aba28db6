"""The two ways to run the arithmetic units over large arrays: the NumPy model and the C kernel."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.formats.faces import tile_count
from tilewire.formats.words import Words
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.device.arithmetic import matrix_unit, vector_unit

Pairs = NDArray[np.int64]
"""[results, 2]: for each result, which left and which right matrix it is the product of."""

# Both engines are fastest on pieces that stay in the cache.
_PIECE_ELEMENTS = 8192
# A call of about this many tile products is worth a thread, and lets an interrupt through soon.
_CALL_PRODUCTS = 1024
# The C kernel takes a multiplication in no phases to mean an addition.
_ADDITION = 0


class Mode(NamedTuple):
    """How the matrix unit is set up."""

    phases: int
    bf16_dst: bool


class Engine(Protocol):
    """Runs the units on fp32 words. Each operation updates `dst`, and all arrays are contiguous."""

    def matmul(self, left: Words, right: Words, dst: Words, pairs: Pairs, mode: Mode) -> None:
        """dst[i] += left[pairs[i, 0]] @ right[pairs[i, 1]], on stacks that are not empty."""

    def multiply(self, left: Words, right: Words, dst: Words, mode: Mode) -> None:
        """dst += left * right, on three flat arrays of one length."""

    def add(self, left: Words, right: Words, dst: Words, mode: Mode) -> None:
        """dst += left + right, on three flat arrays of one length."""

    def multiply_add(self, left: Words, right: Words, dst: Words) -> None:
        """The vector unit's multiply-add, on three flat arrays of one length."""

    def function(self, name: str, dst: Words) -> None:
        """Replace each word of a flat array by one of `vector_unit.FUNCTIONS` of it."""


class NumpyEngine:
    """The reference model, a piece at a time."""

    def matmul(self, left: Words, right: Words, dst: Words, pairs: Pairs, mode: Mode) -> None:
        missing = -left.shape[2] % TILE_ROWS
        if missing:
            left = np.pad(left, [(0, 0), (0, 0), (0, missing)])
            right = np.pad(right, [(0, 0), (0, missing), (0, 0)])
        count, rows, columns = dst.shape
        across = min(columns, _PIECE_ELEMENTS // min(rows, TILE_ROWS))
        down = min(rows, _PIECE_ELEMENTS // across)
        for some in _slices(count, _PIECE_ELEMENTS // (down * across)):
            for row in _slices(rows, down):
                for column in _slices(columns, across):
                    a, b = left[pairs[some, 0], row], right[pairs[some, 1], :, column]
                    piece = dst[some, row, column]
                    piece[...] = matrix_unit.matmul(a, b, piece, **mode._asdict())

    def multiply(self, left: Words, right: Words, dst: Words, mode: Mode) -> None:
        for some in _slices(dst.size, _PIECE_ELEMENTS):
            dst[some] = matrix_unit.multiply(left[some], right[some], dst[some], **mode._asdict())

    def add(self, left: Words, right: Words, dst: Words, mode: Mode) -> None:
        for some in _slices(dst.size, _PIECE_ELEMENTS):
            dst[some] = matrix_unit.add(left[some], right[some], dst[some], bf16_dst=mode.bf16_dst)

    def multiply_add(self, left: Words, right: Words, dst: Words) -> None:
        for some in _slices(dst.size, _PIECE_ELEMENTS):
            dst[some] = vector_unit.mad(left[some], right[some], dst[some])

    def function(self, name: str, dst: Words) -> None:
        for some in _slices(dst.size, _PIECE_ELEMENTS):
            dst[some] = vector_unit.apply(name, dst[some])


class NativeEngine:
    """The compiled C kernel. ctypes lets go of the GIL, so matmuls run on threads."""

    def __init__(self, library: ctypes.CDLL) -> None:
        def bind(name: str, arrays: int, integers: int) -> Callable[..., int]:
            function = library[f"tilewire_{name}"]
            function.argtypes = [ctypes.c_void_p] * arrays + [ctypes.c_int64] * integers
            function.restype = ctypes.c_int64
            return function

        self._matmul = bind("matmul", 5, 2)
        self._elementwise = bind("elementwise", 3, 3)
        self._multiply_add = bind("multiply_add", 3, 1)
        self._function = bind("function", 1, 2)
        self._block_size = bind("block_size", 0, 0)()

    def matmul(self, left: Words, right: Words, dst: Words, pairs: Pairs, mode: Mode) -> None:
        (count, rows, columns), inner = dst.shape, left.shape[2]
        # The kernel has a lane for each column, so it computes a single column as a single row.
        transposed = columns == 1 and rows > 1
        if transposed:
            left, right = right, np.ascontiguousarray(left.swapaxes(1, 2))
            rows, columns, pairs = columns, rows, pairs[:, ::-1].copy()
        shape = np.array([rows, inner, columns, *mode, transposed], np.int64)
        blocks = count * -(-rows // self._block_size) * -(-columns // self._block_size)
        products = count * tile_count(rows) * tile_count(inner) * tile_count(columns)
        calls = _slices(blocks, max(1, _CALL_PRODUCTS * blocks // products))
        run = partial(self._run_blocks, (left, right, dst, pairs, shape))
        threads = min(thread_count(), len(calls))
        if threads == 1:
            for blocks_of_call in calls:
                run(blocks_of_call)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(run, calls))

    def _run_blocks(self, arrays: tuple[Words | Pairs, ...], blocks: slice) -> None:
        if not self._matmul(*(array.ctypes.data for array in arrays), blocks.start, blocks.stop):
            raise MemoryError

    def multiply(self, left: Words, right: Words, dst: Words, mode: Mode) -> None:
        self._elementwise(left.ctypes.data, right.ctypes.data, dst.ctypes.data, dst.size, *mode)

    def add(self, left: Words, right: Words, dst: Words, mode: Mode) -> None:
        self.multiply(left, right, dst, mode._replace(phases=_ADDITION))

    def multiply_add(self, left: Words, right: Words, dst: Words) -> None:
        self._multiply_add(left.ctypes.data, right.ctypes.data, dst.ctypes.data, dst.size)

    def function(self, name: str, dst: Words) -> None:
        self._function(dst.ctypes.data, dst.size, list(vector_unit.FUNCTIONS).index(name))


def thread_count() -> int:
    """TILEWIRE_THREADS, or else the processors that this process may use."""
    if given := os.environ.get("TILEWIRE_THREADS"):
        if not given.isdecimal() or int(given) < 1:
            raise InputError(f"TILEWIRE_THREADS={given!r} is not a positive integer")
        return int(given)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]

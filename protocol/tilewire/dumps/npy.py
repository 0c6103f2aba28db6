"""Blocks in a NumPy `.npy` file."""

import io

import numpy as np

from tilewire.errors import InputError


def npy_bytes(name: str, content: bytes, word_count: int | None, unit_bytes: int | None) -> bytes:
    """The array's integers or records in row order, as little-endian bytes.

    Args:
        unit_bytes: The size that each integer stands for, if not that of its type.
    """
    stream = io.BytesIO(content)
    try:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    except Exception as error:  # a damaged header can fail in NumPy's tokenizer or allocator too
        raise InputError(f"{name}: not a readable .npy file: {error}") from error
    if stream.read(1):
        raise InputError(f"{name}: more data follows its array; save one array to a file")
    if not array.size:
        raise InputError(f"{name}: its array is empty")
    if array.dtype.kind in "VS":
        return array.tobytes()
    if array.dtype.kind not in "iu":
        raise InputError(f"{name}: holds {array.dtype.name}, not integers or records")
    size = unit_bytes or _unit_bytes(name, array, word_count)
    if int(array.min()) < -(1 << 8 * size - 1) or int(array.max()) >> 8 * size > 0:
        raise InputError(f"{name}: some of its numbers do not fit in {8 * size} bits")
    data = array.astype(f"<u{size}")
    row_bytes, block_bytes = size * data.shape[-1] if data.ndim > 1 else 0, 4 * (word_count or 1)
    if word_count and row_bytes % block_bytes and block_bytes % row_bytes:
        raise InputError(f"{name}: its rows are {row_bytes} bytes, but a block is {block_bytes}")
    return data.tobytes()


def _unit_bytes(name: str, array: np.ndarray, word_count: int | None) -> int:
    """`np.array(words)` is int64, whatever size the words are."""
    if array.itemsize < 8 or int(array.max()) >> 32 > 0:
        return array.itemsize
    if array.shape[-1:] == (word_count,):
        return 4
    raise InputError(f"{name}: these may be words or pairs of words; pass --unit 4 or --unit 8")

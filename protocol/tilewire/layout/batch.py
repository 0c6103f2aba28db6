"""Many blocks at once, as NumPy columns."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tilewire.errors import InputError, unknown_name
from tilewire.expr import nodes as e
from tilewire.expr.arrays import Array, evaluate_arrays, unsigned
from tilewire.expr.nodes import Expr, Input
from tilewire.layout.fields import WORD_BYTES
from tilewire.layout.variant import Variant

# Enough blocks to hide the cost of a NumPy call, few enough for the temporaries to stay in cache.
_CHUNK_BLOCKS = 32768


def as_words(label: str, buffer: Any, word_count: int) -> Array:
    """Bytes, or an array of bytes or of 32-bit words, as one row of words for each block."""
    if isinstance(buffer, np.ndarray):
        if buffer.dtype.kind == "u" and buffer.dtype.itemsize in (1, WORD_BYTES):
            buffer = np.ascontiguousarray(buffer, buffer.dtype.newbyteorder("<"))
        elif buffer.dtype.kind not in "V":
            raise InputError(f"{label}: expected an array of uint8 or uint32, got {buffer.dtype}")
    try:
        data = np.frombuffer(buffer, np.uint8)
    except (TypeError, ValueError, BufferError) as error:
        raise InputError(f"{label}: expected bytes, got {type(buffer).__name__}") from error
    size_bytes = word_count * WORD_BYTES
    if data.size % size_bytes:
        raise InputError(
            f"{label}: {data.size} bytes is not a whole number of {size_bytes}-byte blocks"
        )
    return data.view("<u4").reshape(-1, word_count)


def word_reader(words: Array) -> Callable[[Input], Array]:
    """A function that gives the column of each word that is asked for, copying it only once."""
    return cache(lambda name: np.ascontiguousarray(words[:, name.position]))


def evaluate_on_words(root: Expr, words: Array) -> Array:
    """An expression on `words[0]`, `words[1]` and so on, for every row, in bounded memory."""
    result: Array = np.empty(len(words), np.bool_ if root.is_bool else np.uint32)
    for start in range(0, len(words), _CHUNK_BLOCKS):
        rows = slice(start, start + _CHUNK_BLOCKS)
        result[rows] = evaluate_arrays(root, word_reader(words[rows]))
    return result


def _maxima(variants: Sequence[Variant]) -> dict[str, int]:
    slots = [slot for variant in variants for slot in variant.slots.values()]
    return {s.name: max(other.maximum for other in slots if other.name == s.name) for s in slots}


def decode_columns(variants: Sequence[Variant], words: Array) -> dict[str, Array]:
    """One uint32 column for each field name, with 0 where a block's class lacks the field."""
    inputs = [e.word(index) for index in range(words.shape[1])]
    values = dict.fromkeys(_maxima(variants), e.ZERO)
    for variant in variants:
        selected = variant.on_words(variant.selected, inputs)
        for name, slot in variant.slots.items():
            values[name] = e.choose(selected, slot.read(inputs[slot.word_index]), values[name])
    columns = {name: np.empty(len(words), np.uint32) for name in values}
    for start in range(0, len(words), _CHUNK_BLOCKS):
        rows = slice(start, start + _CHUNK_BLOCKS)
        reader = word_reader(words[rows])
        shared: dict[Expr, Any] = {}
        for name, value in values.items():
            columns[name][rows] = evaluate_arrays(value, reader, shared)
    return columns


def encode_columns(
    label: str, variants: Sequence[Variant], columns: Mapping[str, Any], word_count: int
) -> Array:
    """The inverse of `decode_columns`. A scalar stands for a whole column."""
    known = _maxima(variants)
    for name in columns:
        if name not in known:
            raise unknown_name(f"{label} field", name, known)
    given = {name: unsigned(f"{label}: {name}", v, known[name]) for name, v in columns.items()}
    shapes = {column.shape for column in given.values() if column.ndim} or {(1,)}
    if len(shapes) > 1 or len(next(iter(shapes))) > 1:
        raise InputError(f"{label}: columns must be flat and of one length, got {sorted(shapes)}")
    (shape,) = shapes
    words = np.zeros((word_count, *shape), "<u4")
    for variant in variants:
        for selector in e.variables(variant.selected):
            if selector.name not in given:
                raise InputError(f"{label}: the column {selector.name} is needed")
        rows = np.broadcast_to(evaluate_arrays(variant.selected, given.__getitem__), shape)
        if rows.any():
            _pack_rows(label, variant, given, rows, words)
    return np.ascontiguousarray(words.T)


def _pack_rows(
    label: str, variant: Variant, given: Mapping[str, Array], rows: Array, words: Array
) -> None:
    for name in variant.slots.keys() - given.keys():
        raise InputError(f"{label}: the column {name} is needed for {variant.name} blocks")
    for name, column in given.items():
        own, slot = column * rows, variant.slots.get(name)
        if slot:
            words[slot.word_index] |= (
                unsigned(f"{label}: {name}", own, slot.maximum) << slot.bit_offset
            )
        elif own.any():
            at = int(np.flatnonzero(own)[0])
            raise InputError(
                f"{label}: {name}[{at}] is set, but a {variant.name} has no such field"
            )

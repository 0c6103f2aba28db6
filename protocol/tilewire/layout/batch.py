"""Encode, decode and judge many blocks of one size at once, as NumPy columns.

Blocks are taken a chunk at a time, which keeps every buffer small enough for the processor's cache.
Each chunk is transposed, so that the values of one word lie together.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tilewire.errors import InputError, unknown_name
from tilewire.expr import nodes as e
from tilewire.expr.array_program import ArrayProgram
from tilewire.expr.arrays import Array, as_array, dtype_of, evaluate_arrays, integers
from tilewire.expr.nodes import Expr, Operator
from tilewire.layout.fields import WORD_BYTES, Slot
from tilewire.layout.values import not_given
from tilewire.layout.variant import Variant

# Enough blocks to hide the cost of a NumPy call, few enough for the buffers to stay in cache.
_CHUNK_BLOCKS = 16384
_MOST_CHUNK_BYTES = 1 << 23
_TRANSPOSE_BYTES = 1 << 16
"""How much is transposed at a time. Each row of the result reads all of it."""


def as_words(label: str, buffer: Any, size_bytes: int) -> Array:
    """View bytes, or an array of bytes or 32-bit words, as one row of words for each block."""
    if isinstance(buffer, np.ndarray):
        if buffer.dtype.kind == "u" and buffer.dtype.itemsize in (1, WORD_BYTES):
            buffer = np.ascontiguousarray(buffer, buffer.dtype.newbyteorder("<"))
        elif buffer.dtype.kind not in "V":
            raise InputError(f"{label}: expected an array of uint8 or uint32, got {buffer.dtype}")
        row_bytes = buffer.itemsize * buffer.shape[-1] if buffer.ndim > 1 else 0
        if row_bytes % size_bytes and size_bytes % row_bytes:
            raise InputError(
                f"{label}: the rows are {row_bytes} bytes, but a block is {size_bytes}"
            )
    try:
        data = np.frombuffer(buffer, np.uint8)
    except (TypeError, ValueError, BufferError) as error:
        raise InputError(f"{label}: expected bytes, got {type(buffer).__name__}") from error
    if data.size % size_bytes:
        raise InputError(
            f"{label}: {data.size} bytes is not a whole number of {size_bytes}-byte blocks"
        )
    rows = data.reshape(-1, size_bytes)
    if spare := -size_bytes % WORD_BYTES:
        rows = np.pad(rows, ((0, 0), (0, spare)))
    return rows.view("<u4")


def _chunk_length(count: int, columns: int) -> int:
    return max(1, min(count, _CHUNK_BLOCKS, _MOST_CHUNK_BYTES // (WORD_BYTES * max(columns, 1))))


def on_chunks(roots: Sequence[Expr], words: Array) -> Iterator[tuple[slice, list[Array]]]:
    """Evaluate expressions on `words` a chunk at a time, and yield (the chunk's rows, the results).

    The result arrays are reused, so the next chunk overwrites them.
    """
    read = {variable.name: variable.name.position or 0 for variable in e.variables(*roots)}
    length = _chunk_length(len(words), len(read) + len(roots))
    # If most words are read, one transposition is quicker than a strided copy for each of them.
    is_dense = 2 * len(read) > words.shape[1]
    transposed = np.empty((words.shape[1] if is_dense else len(read), length), np.uint32)
    inputs = {name: transposed[at if is_dense else n] for n, (name, at) in enumerate(read.items())}
    program = ArrayProgram(roots, inputs, length)
    step = max(1, _TRANSPOSE_BYTES // (WORD_BYTES * words.shape[1]))
    for start in range(0, len(words), length):
        chunk = words[start : start + length]
        if is_dense:
            for at in range(0, len(chunk), step):
                part = chunk[at : at + step]
                transposed[:, at : at + len(part)] = part.T
        else:
            for name, index in read.items():
                inputs[name][: len(chunk)] = chunk[:, index]
        program.run()
        yield slice(start, start + len(chunk)), [values[: len(chunk)] for values in program.results]


class Batch:
    """The batch calls of one family. There is one column for each leaf name."""

    def __init__(self, name: str, variants: Sequence[Variant], size_bytes: int):
        self._name, self._variants, self._size_bytes = name, variants, size_bytes
        self._words = [e.word(index) for index in range(-(-size_bytes // WORD_BYTES))]

    def words_of(self, buffer: Any) -> Array:
        """One row of words for each block."""
        return as_words(self._name, buffer, self._size_bytes)

    def evaluate(self, condition: Expr, words: Array) -> Array:
        """Evaluate a condition on the words for every row, in bounded memory."""
        result: Array = np.empty(len(words), np.bool_)
        for rows, (values,) in on_chunks([condition], words):
            result[rows] = values
        return result

    def first_wrong_constant(self, words: Array) -> int | None:
        """The index of the first block in which a Const has the wrong value, or None."""
        wrong = [
            variant.on_words(e.both(variant.selected, e.negate(rule.expr)), self._words)
            for variant in self._variants
            for rule in variant.constant_rules
        ]
        found = self.evaluate(e.any_of(wrong), words) if wrong else None
        return int(found.argmax()) if found is not None and found.any() else None

    @cached_property
    def _columns(self) -> dict[str, "_Column"]:
        slots: dict[str, list[Slot]] = {}
        for slot in (slot for variant in self._variants for slot in variant.slots.values()):
            slots.setdefault(slot.name, []).append(slot)
        return {name: _Column(self._name, found) for name, found in slots.items()}

    @cached_property
    def _values(self) -> dict[str, Expr]:
        """For each column, the expression that reads it from the words."""
        values = dict.fromkeys(self._columns, e.ZERO)
        selected = {v: v.on_words(v.selected, self._words) for v in self._variants}
        for name, column in self._columns.items():
            own = {v: v.slots[name].value(self._words) for v in self._variants if name in v.slots}
            if len(own) == len(selected) and len(set(own.values())) == 1:
                values[name] = own[self._variants[0]]
            else:
                for variant, value in own.items():
                    values[name] = e.choose(selected[variant], value, values[name])
            values[name] = e.cast(values[name], column.variable.type)
        return values

    def decode(self, words: Array) -> dict[str, Array]:
        """One column for each leaf's name, with 0 where a block's class lacks the leaf."""
        stores: dict[str, Array] = {}
        for dtype in {column.storage for column in self._columns.values()}:
            # One large array gets huge pages from the system, where many smaller ones would not.
            names = [name for name, column in self._columns.items() if column.storage == dtype]
            stores |= zip(names, np.empty((len(names), len(words)), dtype), strict=True)
        for rows, results in on_chunks(list(self._values.values()), words):
            for name, values in zip(self._values, results, strict=True):
                stores[name][rows] = values
        return {name: stores[name].view(column.dtype) for name, column in self._columns.items()}

    def encode(
        self, columns: Mapping[str, Any], judged: Mapping[Variant, Expr]
    ) -> tuple[bytes, int | None]:
        """Encode columns, in which a scalar stands for the same value in every block.

        `judged` has the condition that each class's blocks must meet. Return the bytes, and the
        index of the first block that does not meet it, or None.
        """
        for name in columns:
            if name not in self._columns:
                raise unknown_name(f"{self._name} field", name, self._columns)
        given = {name: self._columns[name].checked(values) for name, values in columns.items()}
        shapes = {column.shape for column in given.values() if column.ndim} or {(1,)}
        if len(shapes) > 1 or len(next(iter(shapes))) > 1:
            raise InputError(
                f"{self._name}: columns must be flat and of one length, got {sorted(shapes)}"
            )
        count = shapes.pop()[0]
        variables = {name: self._columns[name].variable for name in given}
        judged = {v: holds for v, holds in judged.items() if self._occurs(v, given)}
        words, fits, holds = _Packing(len(self._words), variables).of(judged)
        length = _chunk_length(count, len(given) + len(words))
        inputs = {name: np.empty(length, dtype_of(v)) for name, v in variables.items()}
        program = ArrayProgram([fits, holds, *words], inputs, length)
        transposed, stream = np.empty((len(words), length), "<u4"), io.BytesIO()
        packed = np.empty((length, len(words)), "<u4")
        step = max(1, _TRANSPOSE_BYTES // (WORD_BYTES * len(words)))
        refused = None
        for start in range(0, count, length):
            size = min(length, count - start)
            for name, column in given.items():
                inputs[name][:size] = column[start : start + size] if column.ndim else column
            program.run()
            does_fit, does_hold, *values = (result[:size] for result in program.results)
            if not does_fit.all():
                self._refuse(given, start + int(does_fit.argmin()))
            if refused is None and not does_hold.all():
                refused = start + int(does_hold.argmin())
            for row, word in zip(transposed, values, strict=True):
                row[:size] = word
            for at in range(0, size, step):
                packed[at : at + step] = transposed[:, at : at + step].T
            stream.write(
                np.ascontiguousarray(packed[:size].view(np.uint8)[:, : self._size_bytes]).data
            )
        return stream.getvalue(), refused

    def _occurs(self, variant: Variant, given: Mapping[str, Array]) -> bool:
        """Whether any of the given rows is of this class."""
        if absent := set(e.inputs_of("", variant.selected)) - given.keys():
            raise InputError(f"{self._name}: the column {min(absent)} is needed")
        return bool(evaluate_arrays(variant.selected, given.__getitem__).any())

    def _refuse(self, given: Mapping[str, Array], at: int) -> None:
        """Raise the error that says why row `at` cannot be encoded."""
        row = {name: int(column[at] if column.ndim else column) for name, column in given.items()}
        variant = next(v for v in self._variants if e.evaluate(v.selected, row))
        if missing := _missing(variant, row):
            raise InputError(
                f"{self._name}: the column {missing[0].name} is needed for {variant.name} blocks"
            )
        for name, value in row.items():
            place, own = f"{self._name}: {name}[{at}]", variant.slots.get(name)
            if own is None and value:
                raise InputError(f"{place} is set, but a {variant.name} has no such field")
            if own and not own.minimum <= value <= own.maximum:
                raise InputError(f"{place} = {value} is outside {own.minimum}..{own.maximum}")
        raise InputError(f"{self._name}: in block {at}, the arms of a union disagree")


def _missing(variant: Variant, given: Mapping[str, Any]) -> list[Slot]:
    """The leaves that a class needs and that have no column."""
    values = {slot: 0 for name, slot in variant.slots.items() if name in given}
    return [slot for slot in not_given(variant.slots.values(), values) if not slot.is_optional]


class _Column:
    """The type of one column, which must suit the leaf of that name in every class that has one."""

    def __init__(self, family: str, slots: Sequence[Slot]):
        first, self._label = slots[0], f"{family}: {slots[0].name}"
        low, high = min(slot.minimum for slot in slots), max(slot.maximum for slot in slots)
        kind = next((k for k in (e.U32, e.I32, e.U64, e.I64) if k.holds(low, high)), None)
        floats = {slot.width_bits if slot.kind == "float" else 0 for slot in slots}
        if kind is None or len(floats) > 1:
            raise InputError(f"{self._label} has types in two classes that no one column can hold")
        self.variable, self._limits = e.var(first.name, type=kind), (low, high)
        self.dtype = self.storage = np.dtype(dtype_of(self.variable))
        """What the caller sees, and the same bits as an integer."""
        if first.kind == "float":
            self.dtype, self.storage = (np.dtype(f"{k}{first.width_bits // 8}") for k in "fu")
        elif all(slot.kind == "flag" for slot in slots):
            self.dtype = self.storage = np.dtype(np.bool_)

    def checked(self, values: Any) -> Array:
        """Convert a caller's column to integer values, and refuse any that is out of range."""
        if getattr(values, "dtype", None) == self.dtype:
            own: Array = np.asarray(values).view(self.storage)
            return own
        if self.dtype.kind != "f":
            return integers(self._label, values, *self._limits)
        array = as_array(self._label, values)
        if array.dtype.kind not in "biuf":
            raise InputError(f"{self._label} must hold numbers, not {array.dtype}")
        with np.errstate(all="ignore"):
            narrowed = array.astype(self.dtype, copy=False)
        if (overflows := np.flatnonzero(np.isinf(narrowed) & ~np.isinf(array))).size:
            raise InputError(f"{self._label}[{overflows[0]}] is too large for a {self.dtype}")
        bits: Array = narrowed.view(self.storage)
        return bits


class _Packing:
    """Builds the expressions that pack the given columns into words."""

    def __init__(self, word_count: int, columns: Mapping[str, Expr]):
        self._word_count, self._columns = word_count, columns

    def of(self, judged: Mapping[Variant, Expr]) -> tuple[list[Expr], Expr, Expr]:
        """Return the words, whether a row's values fit its class, and whether it meets `judged`."""
        words, fits, holds = [e.ZERO] * self._word_count, e.FALSE, e.FALSE
        for variant, condition in judged.items():
            selected = e.substitute(variant.selected, self._columns)
            if _missing(variant, self._columns):
                continue
            own = self._words(variant)
            pairs = zip(own, words, strict=True)
            words = own if fits is e.FALSE else [e.choose(selected, new, old) for new, old in pairs]
            fits = e.either(fits, e.both(selected, e.negate(self._misfits(variant, own))))
            read = {n: self._value(variant.slots[n], own) for n in e.inputs_of("", condition)}
            holds = e.either(holds, e.both(selected, e.substitute(e.simplified(condition), read)))
        return words, fits, holds

    def _value(self, slot: Slot, words: Sequence[Expr]) -> Expr:
        return self._columns.get(slot.name) or slot.value(words)

    def _words(self, variant: Variant) -> list[Expr]:
        words = [e.ZERO] * self._word_count
        given = {slot: 0 for name, slot in variant.slots.items() if name in self._columns}
        values = {slot: self._columns[slot.name] for slot in given}
        values |= {s: e.const(s.default) for s in not_given(variant.slots.values(), given)}
        for slot in sorted(values, key=lambda slot: slot.kind == "flag"):
            value = values[slot]
            if slot.kind == "flag" and slot.arms:  # another arm may have set it with other bits
                value = e.choose(e.truth(slot.value(words)), e.ZERO, value)
            # A value that does not fit is refused, so a plain leaf needs no mask.
            shifted = e.binary(Operator.SHL, e.cast(value, e.U32), e.const(slot.bit_offset))
            parts = {slot.word_index: shifted} if slot.is_plain else slot.stored(value)
            for index, part in parts.items():
                words[index] = e.binary(Operator.OR, words[index], part)
        return words

    def _misfits(self, variant: Variant, words: Sequence[Expr]) -> Expr:
        """The condition that a value is out of range, or that the arms of a union disagree."""
        tests = []
        for name, column in self._columns.items():
            slot = variant.slots.get(name)
            low, high = (slot.minimum, slot.maximum) if slot else (0, 0)
            if column.low < low:
                tests.append(e.binary(Operator.LT, column, e.const(low, column.type)))
            if column.bound > high:
                tests.append(e.binary(Operator.GT, column, e.const(high, column.type)))
            if slot and slot.arms:
                tests.append(e.binary(Operator.NE, column, e.cast(slot.value(words), column.type)))
        return e.any_of(tests)

"""Checks on the arrays and options that an op is given."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from tilewire.errors import InputError, unknown_name
from tilewire_conformance.models.model import Arrays, Input, Op, Option, Options

_DTYPE_KINDS = {"float": "fiu", "integer": "iu", "bytes": "u"}


def checked_options(op: Op, given: Options) -> dict[str, Any]:
    """Check the given options, and return every option of the op with defaults filled in."""
    declared = {option.name: option for option in op.options}
    for name, value in given.items():
        if name not in declared:
            raise unknown_name(f"{op.name} option", name, declared)
        if value is not None:
            _check_option(op, declared[name], value)
    return {
        name: option.default if given.get(name) is None else given[name]
        for name, option in declared.items()
    }


def _check_option(op: Op, option: Option, value: Any) -> None:
    if not isinstance(option.kind, type):
        if value not in option.kind:
            raise unknown_name(f"{op.name} {option.name}", str(value), option.kind)
        return
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, (int, float) if option.kind is float else option.kind):
        raise InputError(f"{op.name}: {option.name} must be {option.kind.__name__}, got {value!r}")


def checked_arrays(op: Op, given: Mapping[str, Any]) -> Arrays:
    """Pick out the arrays that an op takes, and check their types and that their shapes agree."""
    arrays, lengths = {}, dict[str, tuple[int, str]]()
    for item in op.inputs:
        if item.name not in given:
            if item.optional:
                continue
            present = ", ".join(given) or "none"
            raise InputError(f"{op.name} needs an array called {item.name}; there are: {present}")
        array = arrays[item.name] = np.asarray(given[item.name])
        _check_array(f"{op.name}: {item.name}", item, array)
        for axis, length in zip(item.axes or (), array.shape, strict=False):
            first, source = lengths.setdefault(axis, (length, item.name))
            if length != first:
                raise InputError(
                    f"{op.name}: {item.name} has shape {array.shape}, so {axis} is {length}; "
                    f"but in {source} it is {first}"
                )
    return arrays


def notes_on_arrays(op: Op, given: Mapping[str, Any]) -> list[str]:
    """Warnings about inputs that are likely mistakes: integers for floats, and misnamed arrays."""
    notes = []
    for item in op.inputs:
        dtype = np.asarray(given.get(item.name, 0.0)).dtype
        if item.kind == "float" and dtype.kind in "iu":
            notes.append(
                f"{item.name} holds {dtype}, and its integers are taken as the values; if they "
                "are the bits of floats, view them as that type first, such as ml_dtypes.bfloat16"
            )
    absent = [item.name for item in op.inputs if item.name not in given]
    unused = [name for name in given if all(item.name != name for item in op.inputs)]
    if not unused:
        return notes
    for name in absent:
        nearest = get_close_matches(name, unused, n=3, cutoff=0)
        others = f" and {len(unused) - 3} more" if len(unused) > 3 else ""
        notes.append(
            f"{op.name} ran without {name} and ignored {', '.join(nearest)}{others}; "
            f"if {nearest[0]} is meant for it, rename it {name}"
        )
    return notes


def require_finite(op: Op, given: Mapping[str, Any]) -> None:
    """Refuse a NaN, an inf, or a value that fp32 cannot hold."""
    for item in op.inputs:
        if item.kind == "float" and item.name in given:
            array = np.asarray(given[item.name])
            with np.errstate(over="ignore"):
                places = np.argwhere(~np.isfinite(array.astype(np.float32)))
            if len(places):
                raise InputError(
                    f"{op.name}: {item.name}{places[0].tolist()} is {array[tuple(places[0])]}, "
                    "which is not finite in fp32, so the result cannot be judged"
                )


def _check_array(label: str, item: Input, array: Any) -> None:
    is_wide = item.kind == "bytes" and array.itemsize != 1
    is_narrow_float = item.kind == "float" and "float" in array.dtype.name  # as bfloat16 is
    if is_wide or not (array.dtype.kind in _DTYPE_KINDS[item.kind] or is_narrow_float):
        raise InputError(f"{label} must hold {item.kind} values, got {array.dtype}")
    if item.axes is not None and array.ndim != len(item.axes):
        raise InputError(f"{label} must be [{', '.join(item.axes)}], got shape {array.shape}")
    if not array.size:
        raise InputError(f"{label} is empty: its shape is {array.shape}")

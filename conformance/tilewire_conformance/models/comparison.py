"""Comparing what the device wrote with what the oracle expects."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import SchemaError
from tilewire.staging import Buffer, Endpoint, Memory

Index = tuple[int, ...]


class Output(NamedTuple):
    """One result of an op: how to read it back, and how to name the place of a wrong element.

    Args:
        read: Reads it back.
        axes: A name for each axis, such as head, row and column.
        locate: The endpoint and the address of an element.
    """

    read: Callable[[Memory], NDArray[Any]]
    axes: Sequence[str]
    locate: Callable[[Index], tuple[Endpoint, int]]

    @staticmethod
    def of(buffer: Buffer, *, axes: Sequence[str] = ("row", "column")) -> "Output":
        """The output that is the whole tensor in a buffer."""
        return Output(buffer.read, axes, lambda index: (buffer.endpoint, buffer.address_of(index)))


class Tolerance(NamedTuple):
    """The most that |got - expected| / scale may be, and why.

    `scale` is by default the largest |expected|. It may be an array that broadcasts to the output.
    """

    limit: float
    reason: str
    scale: ArrayLike | None = None


class Comparison(NamedTuple):
    """The result of comparing one output with its oracle's."""

    output: str
    error: float
    """The largest scaled error; inf if anything is not finite."""
    tolerance: float
    reason: str
    quantisation_error: float
    """How far storing the inputs moved the oracle's result. It is not the device's doing."""
    mismatch: str
    """Where the worst element is, if it is out of tolerance."""
    drift: str = ""
    """If the card's arithmetic alone puts the error out of tolerance, the evidence for that."""


@np.errstate(all="ignore")
def scaled_errors(got: ArrayLike, expected: ArrayLike, scale: ArrayLike | None) -> NDArray[Any]:
    """Each element's |got - expected| / scale. It is inf where either side is not finite."""
    got, expected = np.asarray(got, np.float64), np.asarray(expected, np.float64)
    if scale is None:
        scale = np.abs(expected).max(initial=0, where=np.isfinite(expected))
    difference = np.abs(got - expected)
    # A scale that has overflowed must not turn every error into zero.
    scale = np.asarray(scale)
    errors = np.where(np.isfinite(scale) & (scale > 0), difference / scale, np.inf)
    return np.where(difference == 0, 0, np.where(np.isnan(errors), np.inf, errors))


def compare(
    name: str,
    output: Output,
    got: NDArray[Any],
    expected: NDArray[Any],
    tolerance: Tolerance,
    *,
    unquantised: NDArray[Any] | None = None,
) -> Comparison:
    """Judge an output. `unquantised` is the oracle's result for the inputs as they were given."""
    if np.shape(got) != np.shape(expected) or not np.size(got):
        raise SchemaError(f"{name}: read back {np.shape(got)}, oracle gave {np.shape(expected)}")
    errors = scaled_errors(got, expected, tolerance.scale)
    worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    error, mismatch = float(errors[worst]), ""
    limit = min(tolerance.limit, sys.float_info.max)  # so that no limit admits inf
    if not error <= limit:
        axes = output.axes
        if len(axes) != len(worst):  # as when `Output.of` is left to name a stack of matrices
            axes = [f"axis {number}" for number in range(len(worst))]
        place = ", ".join(f"{axis} {at}" for axis, at in zip(axes, worst, strict=True))
        endpoint, address = output.locate(worst)
        wrong = np.count_nonzero(errors > limit)
        mismatch = (
            f"{name}[{place}] at {address:#x} of {endpoint}: got {got[worst]:.9g}, expected "
            f"{expected[worst]:.9g}; {wrong} of {errors.size} elements are out of tolerance"
        )
    moved = 0.0 if unquantised is None else scaled_errors(expected, unquantised, None).max()
    return Comparison(name, error, tolerance.limit, tolerance.reason, float(moved), mismatch)

"""What is multiplied: shapes, storage orders and reproducible operands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError

Floats = Sequence[float] | NDArray[np.float64]
"""An operand: a flat run of values, one matrix after another."""

_SEED_MIX = 0x9E3779B97F4A7C15
_MULTIPLIER = 6364136223846793005
_INCREMENT = 1442695040888963407


class Layout(StrEnum):
    """The storage order of a matrix."""

    ROW_MAJOR = "row_major"
    COLUMN_MAJOR = "column_major"


def row_major() -> Layout:
    """`Layout.ROW_MAJOR`."""
    return Layout.ROW_MAJOR


def column_major() -> Layout:
    """`Layout.COLUMN_MAJOR`."""
    return Layout.COLUMN_MAJOR


@dataclass(frozen=True)
class GemmScale:
    """`batch` products of an m x k matrix and a k x n one. No kernel reads `reuse_count`."""

    m: int
    n: int
    k: int
    batch: int = 1
    reuse_count: int = 1
    layout_a: Layout = Layout.ROW_MAJOR
    layout_b: Layout = Layout.ROW_MAJOR
    layout_c: Layout = Layout.ROW_MAJOR


@dataclass(frozen=True)
class GemmProblem:
    """A shape with its three arrays, which are kept as given and not checked."""

    scale: GemmScale
    a: Floats
    b: Floats
    c: Floats

    @classmethod
    def from_inputs(cls, scale: GemmScale, a: Floats, b: Floats) -> "GemmProblem":
        """The problem whose `c` is all zeros."""
        length = max(scale.batch, 0) * max(scale.m, 0) * max(scale.n, 0)
        return cls(scale, a, b, [0.0] * length)


def matrix_length(scale: GemmScale, operand: str) -> int:
    """How many values `"a"`, `"b"` or `"c"` holds; 0 for another name or an empty shape."""
    m, n, k = scale.m, scale.n, scale.k
    if min(m, n, k, scale.batch) <= 0:
        return 0
    return scale.batch * {"a": m * k, "b": k * n, "c": m * n}.get(operand, 0)


def boundary_shapes(scale: GemmScale) -> list[GemmScale]:
    """The shape with one row fewer (never below 0), as it is, and with one row more."""
    return [replace(scale, m=max(scale.m, 1) - 1), scale, replace(scale, m=scale.m + 1)]


def check_seed(seed: int) -> int:
    """Refuse a seed that a UInt64 cannot hold, since masking it would alias another."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**64:
        raise InputError(f"seed {seed} is outside 0..2**64-1")
    return int(seed)


def reproducible_matrix(seed: int, rows: int, cols: int, layout: Layout) -> list[float]:
    """A matrix of values in [-1, 1] that depends on the seed and not on the layout."""
    if rows <= 0 or cols <= 0:
        return []
    # Step t of the generator is A**t * x0 + C * (1 + A + ... + A**(t-1)), and uint64 arrays
    # wrap just as it does, so every step can be computed at once.
    factors = np.full(rows * cols + 1, _MULTIPLIER, np.uint64)
    factors[0] = 1
    powers = np.cumprod(factors)
    start = np.uint64(check_seed(seed) ^ _SEED_MIX)
    states = powers[1:] * start + np.cumsum(powers[:-1]) * np.uint64(_INCREMENT)
    # Dividing before subtracting fixes the last bit of each value.
    values = ((states >> np.uint64(32)) % np.uint64(2001)) / 1000.0 - 1.0
    matrix = values.reshape(rows, cols)
    stored = matrix if Layout(layout) is Layout.ROW_MAJOR else matrix.T
    result: list[float] = stored.ravel().tolist()
    return result


def reproducible_operands(
    scale: GemmScale, seed: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A and B for a whole batch. The matrices take consecutive seeds: A, B, A, B and so on."""

    seed = check_seed(seed)  # a NumPy integer would overflow in the sums below

    def operand(first: int, rows: int, cols: int, layout: Layout) -> NDArray[np.float64]:
        seeds = ((first + 2 * index) % 2**64 for index in range(scale.batch))
        return np.ravel([reproducible_matrix(each, rows, cols, layout) for each in seeds])

    return (
        operand(seed, scale.m, scale.k, scale.layout_a),
        operand(seed + 1, scale.k, scale.n, scale.layout_b),
    )

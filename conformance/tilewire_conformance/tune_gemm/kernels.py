"""The reference and the blocked product.

Both give every entry the same chain of roundings, s = fl(s + fl(a * b)) for ascending k from +0.0,
so they agree bit for bit. NumPy therefore works across entries and never along k: `@`, `einsum`
and `sum` would all reorder or fuse.

Public results are lists, so that an empty one is `[]` and `+` joins the matrices of a batch.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire_conformance.tune_gemm.candidates import (
    GemmCandidate,
    Packing,
    candidate_valid_for_shape,
    has_blocks,
)
from tilewire_conformance.tune_gemm.problem import Floats, GemmScale, Layout, matrix_length

Array = NDArray[np.float64]

# Products are formed for several k at once, in slabs small enough to stay in cache.
_SLAB_VALUES = 1 << 15


def flat(values: Floats) -> Array:
    """Values as a flat float64 array. Flattening a matrix here would be a guess at its layout."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"expected a flat sequence of numbers: {error}") from error
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise InputError(f"expected a flat sequence of real numbers, not of {array.dtype}")
    if array.ndim != 1:
        raise InputError(f"expected a flat sequence of numbers, not shape {array.shape}")
    return array.astype(np.float64, copy=False)


def matrices(scale: GemmScale, values: Floats, operand: str) -> Array:
    """A view of an operand that is indexed [batch, row, column] whatever its layout."""
    rows, cols, layout = {
        "a": (scale.m, scale.k, scale.layout_a),
        "b": (scale.k, scale.n, scale.layout_b),
        "c": (scale.m, scale.n, scale.layout_c),
    }[operand]
    if Layout(layout) is Layout.ROW_MAJOR:
        return flat(values).reshape(scale.batch, rows, cols)
    return flat(values).reshape(scale.batch, cols, rows).swapaxes(1, 2)


def _have_right_lengths(scale: GemmScale, **operands: Floats) -> bool:
    return all(0 < matrix_length(scale, name) == len(flat(v)) for name, v in operands.items())


def _as_list(array: Array) -> list[float]:
    values: list[float] = array.ravel().tolist()
    return values


def gemm_reference(scale: GemmScale, a: Floats, b: Floats) -> list[float]:
    """C = AB without blocking; `[]` for an empty shape or an operand of the wrong length."""
    if not _have_right_lengths(scale, a=a, b=b):
        return []
    left, right = matrices(scale, a, "a"), matrices(scale, b, "b").copy()
    total = np.zeros((scale.batch, scale.m, scale.n))
    term = np.empty_like(total)
    with np.errstate(all="ignore"):
        for k in range(scale.k):
            total += np.multiply(left[:, :, k, None], right[:, None, k, :], out=term)
    return _as_list(total if Layout(scale.layout_c) is Layout.ROW_MAJOR else total.swapaxes(1, 2))


def pack_operand(scale: GemmScale, values: Floats, operand: str) -> list[float]:
    """Operand `"a"` or `"b"` in row-major order; `[]` for another name or a wrong length."""
    if operand not in ("a", "b") or not _have_right_lengths(scale, **{operand: values}):
        return []
    return _as_list(matrices(scale, values, operand))


def spans(size: int, block: int, tile: int) -> Iterator[list[slice]]:
    """Cut an axis into cache blocks, and each block into at most two slices.

    The first covers all its whole register tiles, and the second what is left over.
    """
    for start in range(0, size, block):
        stop = min(start + block, size)
        edge = stop - (stop - start) % tile
        yield [slice(low, high) for low, high in ((start, edge), (edge, stop)) if low < high]


def accumulate(c: Array, a: Array, b: Array, scratch: Array) -> None:
    """Do `c += a @ b`, adding the terms one at a time in ascending k.

    `scratch` holds the running total, and as many planes of products as fit after it.
    """
    planes = scratch[: len(scratch) // c.size * c.size].reshape(-1, *c.shape)
    total, slab = planes[0], planes[1:]
    total[...] = c
    for first in range(0, len(b), len(slab)):
        k = slice(first, first + len(slab))
        for term in np.multiply(a.T[k, :, None], b[k, None, :], out=slab[: len(b[k])]):
            total += term
    c[...] = total


def prepare_blocked(
    scale: GemmScale, a: Floats, b: Floats, candidate: GemmCandidate
) -> Callable[[], Array]:
    """Pack and allocate, and return the function that computes, so each can be timed apart."""
    left, right = matrices(scale, a, "a"), matrices(scale, b, "b")
    if Packing(candidate.packing).covers(Packing.A):
        left = left.copy()
    if Packing(candidate.packing).covers(Packing.B):
        right = right.copy()
    stored = np.empty(matrix_length(scale, "c"))
    c = matrices(scale, stored, "c")
    block_values = min(candidate.mc, scale.m) * min(candidate.nc, scale.n)
    scratch = np.empty(block_values + max(block_values, _SLAB_VALUES))

    def compute() -> Array:
        stored.fill(0.0)
        blocks = product(
            range(scale.batch),
            spans(scale.m, candidate.mc, candidate.mr),
            spans(scale.n, candidate.nc, candidate.nr),
            [slice(k, k + candidate.kc) for k in range(0, scale.k, candidate.kc)],
        )
        with np.errstate(all="ignore"):
            for index, row_spans, column_spans, k in blocks:
                # Register tiles of one size are independent, so they advance together.
                for rows, cols in product(row_spans, column_spans):
                    operands = left[index, rows, k], right[index, k, cols]
                    accumulate(c[index, rows, cols], *operands, scratch)
        return stored

    return compute


def gemm_blocked(scale: GemmScale, a: Floats, b: Floats, candidate: GemmCandidate) -> list[float]:
    """C = AB in blocks; `[]` for an empty shape or block, or an operand of the wrong length."""
    if not has_blocks(candidate) or not _have_right_lengths(scale, a=a, b=b):
        return []
    return _as_list(prepare_blocked(scale, a, b, candidate)())


def execute_candidate(
    scale: GemmScale, a: Floats, b: Floats, candidate: GemmCandidate, max_workspace_bytes: int
) -> list[float] | None:
    """`gemm_blocked`, or None if the candidate, the shape or an operand is refused."""
    valid = candidate_valid_for_shape(candidate, scale, max_workspace_bytes)
    return (
        gemm_blocked(scale, a, b, candidate)
        if valid and _have_right_lengths(scale, a=a, b=b)
        else None
    )

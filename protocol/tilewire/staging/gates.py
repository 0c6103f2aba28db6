"""The operands that a host computes for the chunkwise gated delta net, as row-major arrays.

In float32 each step is one multiplication that flushes denormals, in the order that Foundry's host
and its COMPACT reader both use. Nothing is ever divided: with decays near 1e-7 a ratio of two
cumulative products is 0/0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tilewire.errors import InputError
from tilewire.tiles import TILE_ROWS

Array = NDArray[Any]
Multiply = Callable[[Array, Array], Array]

_COMPACT_HEADER_WORDS = 16
_COMPACT_HEAD_WORDS = 2 * TILE_ROWS
_COMPACT_LIMIT = np.float32(1e30)
_SMALLEST_NORMAL = 2.0**-126
# An exact product from here up rounds to a normal number, and so escapes the flush.
_SMALLEST_KEPT = _SMALLEST_NORMAL * (1 - 2.0**-25)


def band_tiles(taps: int) -> NDArray[np.float32]:
    """The matrices with which gdnc delays a strip for each tap, [2 * taps, 32, 32].

    Each tap has two. The first shifts the input's rows down, and the second fills the rows left
    at the top from the window.
    """
    if not 1 <= taps <= TILE_ROWS:
        raise InputError(f"taps = {taps} is outside 1..{TILE_ROWS}")
    bands = np.zeros((taps, 2, TILE_ROWS, TILE_ROWS), np.float32)
    for tap in range(taps):
        delay = taps - 1 - tap
        bands[tap, 0] = np.eye(TILE_ROWS, k=-delay)
        bands[tap, 1, :delay] = np.eye(delay, TILE_ROWS, k=tap)
    return bands.reshape(-1, TILE_ROWS, TILE_ROWS)


def delta_scale(state_size: int, *, dtype: DTypeLike = np.float32) -> float:
    """1 / sqrt(S), with the root and the division each rounded to `dtype`."""
    if state_size < 1:
        raise InputError(f"state_size = {state_size} is not positive")
    return float(1 / np.sqrt(np.array([state_size], dtype))[0])


def constant_tiles(scale: float, *, dtype: DTypeLike = np.float32) -> Array:
    """[4, 32, 32]: I, 2I, ones below the diagonal, and `scale` in column 0."""
    identity = np.eye(TILE_ROWS)
    column = np.zeros_like(identity)
    column[:, 0] = scale
    return np.array([identity, 2 * identity, np.tri(TILE_ROWS, k=-1), column], dtype)


def gate_runs(
    decay: ArrayLike,
    beta: ArrayLike,
    scale: float,
    *,
    first_row: int = 0,
    dtype: DTypeLike = np.float32,
) -> Array:
    """The five runs of 32 floats, [..., 5, 32], from the live rows' gates [..., chunk_rows].

    For each row, P is the product of the decays up to and including it, PS is P times `scale`,
    B is beta, F is the product of the decays after it, and G is the product of them all.
    """
    return _build_runs(
        *_gate_arrays(decay, beta, dtype), np.array(scale, dtype), first_row, _multiply
    )


def _build_runs(
    decay: Array, beta: Array, scale: Array, first_row: int, multiply: Multiply
) -> Array:
    live, dtype = _live_rows(decay, first_row), decay.dtype
    runs = np.zeros((*decay.shape[:-1], 5, TILE_ROWS), dtype)
    from_start, scaled, betas, to_end, whole = np.moveaxis(runs, -2, 0)
    from_start[..., live] = _running_products(decay, multiply)
    whole[...] = from_start[..., live.stop - 1, None]
    if first_row == 0:
        from_start[..., live.stop :] = whole[..., :1]
    scaled[...] = multiply(scale, from_start)
    betas[..., live] = beta
    to_end[...] = 1
    to_end[..., live][..., ::-1] = _running_products(_later_decays(decay)[..., ::-1], multiply)
    return runs


def decay_tiles(decay: ArrayLike, *, first_row: int = 0, dtype: DTypeLike = np.float32) -> Array:
    """D [..., 32, 32] from decays [..., chunk_rows]: D[t][s] is the product of decays s+1..t."""
    return _build_decay_tiles(_floats(decay, dtype), first_row, _multiply)


def _build_decay_tiles(decay: Array, first_row: int, multiply: Multiply) -> Array:
    live, dtype = _live_rows(decay, first_row), decay.dtype
    if first_row == 0:
        # Here the rows after the chunk are not cleared: they go on with a decay of 1.
        dead = np.ones((*decay.shape[:-1], TILE_ROWS - live.stop), dtype)
        decay, live = np.concatenate([decay, dead], axis=-1), slice(0, TILE_ROWS)
    products = _decay_products(decay, np.multiply)
    if _needs_flush(decay, products[np.tri(len(products), dtype=bool)]):
        products = _decay_products(decay, multiply)
    tiles = np.zeros((*decay.shape[:-1], TILE_ROWS, TILE_ROWS), dtype)
    tiles[..., live, live] = np.moveaxis(products, (0, 1), (-2, -1))
    return tiles


def compact_size_bytes(v_heads: int) -> int:
    """The size of a COMPACT block, which is also the offset of head number `v_heads`."""
    return 4 * (_COMPACT_HEADER_WORDS + _COMPACT_HEAD_WORDS * v_heads)


def compact_block(decay: ArrayLike, beta: ArrayLike, scale: float) -> bytes:
    """The COMPACT gate block, from gates [v_heads, chunk_rows]."""
    decay, beta = _gate_arrays(decay, beta, np.float32)
    if decay.ndim != 2:
        raise InputError(f"decay: expected shape [v_heads, chunk_rows], got {decay.shape}")
    live = _live_rows(decay, 0)
    words = np.zeros(compact_size_bytes(len(decay)) // 4, "<f4")
    words[0] = scale
    heads = words[_COMPACT_HEADER_WORDS:].reshape(-1, 2, TILE_ROWS)
    for run, (name, values) in enumerate((("decay", decay), ("beta", beta))):
        # The reader multiplies with integer instructions and knows neither inf nor NaN.
        if len(outside := np.argwhere(~(np.abs(values) < _COMPACT_LIMIT))):
            head, row = outside[0]
            raise InputError(
                f"{name} of head {head}, row {row} is {values[head, row]}: "
                "COMPACT gates must lie strictly within +-1e30"
            )
        heads[:, run, live] = values
    return words.tobytes()


def expand_compact(
    block: bytes | NDArray[np.uint8], *, chunk_rows: int, first_row: int = 0
) -> tuple[Array, Array]:
    """The gate runs and decay tiles that the reader builds from a COMPACT block.

    `block` is the header followed by any number of heads, so a slice can leave the others out.
    """
    raw = bytes(block)
    header_bytes, head_bytes = compact_size_bytes(0), 4 * _COMPACT_HEAD_WORDS
    if len(raw) < header_bytes or (len(raw) - header_bytes) % head_bytes:
        raise InputError(
            f"a COMPACT block has {header_bytes} bytes and {head_bytes} a head, got {len(raw)}"
        )
    _check_rows(chunk_rows, first_row)
    words = np.frombuffer(raw, "<f4")
    heads = words[_COMPACT_HEADER_WORDS:].reshape(-1, 2, TILE_ROWS)
    decay, beta = heads[:, 0, :chunk_rows], heads[:, 1, :chunk_rows]
    runs = _build_runs(decay, beta, words[0], first_row, _multiply_as_reader)
    return runs, _build_decay_tiles(decay, first_row, _multiply_as_reader)


@np.errstate(all="ignore")
def _floats(values: ArrayLike, dtype: DTypeLike) -> Array:
    return np.atleast_1d(np.asarray(values, dtype))


def _gate_arrays(decay: ArrayLike, beta: ArrayLike, dtype: DTypeLike) -> tuple[Array, Array]:
    decay, beta = _floats(decay, dtype), _floats(beta, dtype)
    if decay.shape != beta.shape:
        raise InputError(f"decay has shape {decay.shape} but beta has {beta.shape}")
    return decay, beta


def _check_rows(chunk_rows: int, first_row: int) -> None:
    if chunk_rows < 1 or not 0 <= first_row <= TILE_ROWS - chunk_rows:
        raise InputError(
            f"{chunk_rows} rows from row {first_row} are not a chunk of a {TILE_ROWS}-row strip"
        )


def _live_rows(decay: Array, first_row: int) -> slice:
    _check_rows(decay.shape[-1], first_row)
    return slice(first_row, first_row + decay.shape[-1])


def _later_decays(decay: Array) -> Array:
    """For each row, the next row's decay. The last row gets 1."""
    return np.concatenate([decay[..., 1:], np.ones_like(decay[..., :1])], axis=-1)


@np.errstate(all="ignore")
def _decay_products(decay: Array, multiply: Multiply) -> Array:
    """D with its row and column axes first. Each row is multiplied out from the diagonal."""
    steps = np.ascontiguousarray(np.moveaxis(decay, -1, 0))
    rows = np.arange(len(steps))
    products = np.zeros((len(steps), *steps.shape), decay.dtype)
    products[rows, rows] = 1
    for column in range(len(steps) - 1, 0, -1):
        products[column:, column - 1] = multiply(products[column:, column], steps[column])
    return products


@np.errstate(all="ignore")
def _running_products(factors: Array, multiply: Multiply) -> Array:
    """Cumulative products along the last axis."""
    products = np.multiply.accumulate(factors, axis=-1)
    if _needs_flush(factors, products):
        for index in range(1, factors.shape[-1]):
            products[..., index] = multiply(products[..., index - 1], factors[..., index])
    return products


def _needs_flush(factors: Array, products: Array) -> bool:
    """Whether plain multiplication may have met or made a float32 that is not normal."""
    return factors.dtype == np.float32 and not all(
        array.min(initial=1) > _SMALLEST_NORMAL and array.max(initial=1) < np.inf
        for array in map(np.abs, (factors, products))
    )


@np.errstate(all="ignore")
def _multiply(left: Array, right: Array) -> Array:
    """A product. In float32, denormal factors read as zero and a tiny result is flushed."""
    if left.dtype != np.float32:
        return np.asarray(left * right)
    return _flushed_product(left.astype(np.float64), right.astype(np.float64))


def _multiply_as_reader(left: Array, right: Array) -> Array:
    """`_multiply` as the reader does it in integers: exponent 255 is 2**128, not inf or NaN."""
    return _flushed_product(_widened(left), _widened(right))


@np.errstate(all="ignore")
def _widened(values: Array) -> Array:
    """Convert to float64, reading exponent 255 as an ordinary one: decode half, then double."""
    words = np.asarray(values).view(np.uint32)
    halved = (words - np.uint32(1 << 23)).view(np.float32)
    return np.where(np.isfinite(values), values, 2 * halved.astype(np.float64))


@np.errstate(all="ignore")
def _flushed_product(left: Array, right: Array) -> Array:
    exact = left * right
    kept = np.minimum(np.abs(left), np.abs(right)) >= _SMALLEST_NORMAL
    # Multiplying by False leaves a zero of the right sign.
    return np.asarray(exact * (kept & (np.abs(exact) >= _SMALLEST_KEPT)), np.float32)

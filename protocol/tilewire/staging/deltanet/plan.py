"""Cut a sequence of any length into the steps that the two delta-net families can run."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

from tilewire.errors import InputError
from tilewire.families.gdn.addresses import gate_stride
from tilewire.families.gdn.build import MAX_CARRIED_TILES
from tilewire.families.gdn.rules import MAX_ROWS
from tilewire.families.gdnc.blocks import TILE_BYTES
from tilewire.tiles import FACE_ROWS, TILE_ROWS

_MOST_SLICES = 64


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How to run each strip. Every plan computes the same function, up to rounding.

    By default each strip of 32 rows is one gdnc descriptor, and a CONV tail shorter than `taps - 1`
    goes through gdn. With `slices`, gdn leaves the columns whole if its `slice_granule` does not
    divide them. DELTA takes fewer positions than `decode_rows` if their gates would pass 4096
    bytes, and only one if S is above 128.
    """

    sub_chunks: bool = False
    """Run a strip's DELTA 16 rows at a time, which survives strongly correlated keys."""
    slices: int = 1
    """Share each step's columns or heads among up to this many descriptors."""
    decode: bool = False
    """Send every position through gdn. Otherwise only a CONV tail too short for gdnc goes there."""
    decode_rows: int = 1
    """Positions in one gdn descriptor, where the shape allows that many."""
    batch: bool = False
    """Let gdn's CONV run its rows in one pass, where they end by row 16."""

    def __post_init__(self) -> None:
        for name, most in (("slices", _MOST_SLICES), ("decode_rows", MAX_ROWS)):
            _require_count(name, getattr(self, name), most)


class Slice(NamedTuple):
    """The tile columns or value heads that one descriptor computes, as its block encodes them."""

    first: int = 0
    size: int = 0
    """0 means all."""


class Step(NamedTuple):
    """Rows of one strip that advance the window or the state together."""

    first_row: int
    rows: int
    decode: bool = False
    """Whether gdn runs it; if not, gdnc does."""
    batch: bool = False
    slices: tuple[Slice, ...] = (Slice(),)
    """One descriptor for each. They are independent, so they may run on different cores."""


def chunks(positions: int, chunk_rows: int = TILE_ROWS) -> list[range]:
    """The positions that each strip holds, from its row 0 down. The last takes what is left."""
    _require_count("chunk_rows", chunk_rows, TILE_ROWS)
    if positions < 1:
        raise InputError(f"a sequence has at least one position, got {positions}")
    return list(_split_range(positions, chunk_rows))


def conv_steps(rows: int, plan: Plan, *, columns: int, taps: int, granule: int = 1) -> list[Step]:
    """The CONV steps for a strip of `rows` positions and `columns` tile columns.

    `granule` is gdn's `slice_granule`. If it does not divide the columns, gdn runs them unsliced.
    """
    _require_count("rows", rows, TILE_ROWS)
    if not plan.decode and rows >= taps - 1:
        return [Step(0, rows, slices=even_slices(columns, plan.slices))]
    slices = even_slices(columns, plan.slices, granule=granule)
    return [
        Step(
            piece.start,
            len(piece),
            decode=True,
            batch=plan.batch and len(piece) > 1 and piece.stop <= FACE_ROWS,
            slices=slices,
        )
        for piece in _split_range(rows, plan.decode_rows)
    ]


def delta_steps(rows: int, plan: Plan, *, v_heads: int, state_tiles: int) -> list[Step]:
    """The DELTA steps for a strip of `rows` positions, in the order in which they must run."""
    _require_count("rows", rows, TILE_ROWS)
    if not plan.decode:
        at_once = FACE_ROWS if plan.sub_chunks else TILE_ROWS
    elif state_tiles > MAX_CARRIED_TILES:
        at_once = 1
    else:
        at_once = max(1, min(plan.decode_rows, TILE_BYTES // gate_stride(v_heads)))
    slices = even_slices(v_heads, plan.slices)
    return [
        Step(piece.start, len(piece), decode=plan.decode, slices=slices)
        for piece in _split_range(rows, at_once)
    ]


def even_slices(total: int, parts: int, *, granule: int = 1) -> tuple[Slice, ...]:
    """At most `parts` slices of whole granules that cover `total` and differ by one at most."""
    granules, left_over = divmod(total, granule)
    parts = min(parts, granules)
    if parts <= 1 or left_over:
        return (Slice(),)
    bounds = [granules * part // parts * granule for part in range(parts + 1)]
    return tuple(Slice(first, end - first) for first, end in pairwise(bounds))


def _split_range(total: int, most: int) -> Iterator[range]:
    return (range(first, min(first + most, total)) for first in range(0, total, most))


def _require_count(name: str, value: Any, most: int) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise InputError(f"{name} = {value!r} is outside 1..{most}")

"""The sanitizer's checks of how a host cuts a sequence into gdnc and gdn descriptors.

They find slices that overlap, sub-chunks that run out of order, and stale data in the rows after a
short chunk. Here a "unit" is what a slice is made of: a tile column in CONV, a value head in DELTA.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.families.gdnc.blocks import TILE_BYTES, Phase
from tilewire.tiles import FACE_ROWS, TILE_ROWS, element_index
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.deltanet.strips import Indices

NON_FINITE_TAIL = "non-finite-tail"
UNOWNED_TAIL = "unowned-tail"
SUB_CHUNK_ORDER = "sub-chunk-order"


@dataclass(eq=False)
class _UnownedRows:
    """Non-zero rows after a chunk, which a later descriptor may yet own."""

    units: Indices
    rows: NDArray[np.bool_]
    """[units, 32]."""
    is_open: NDArray[np.bool_]
    """For each unit: false once the strip has been started over, perhaps with other data."""


class _LastRun(NamedTuple):
    """The rows of a strip that a head ran most recently, and the descriptor that ran them."""

    rows: range
    follows: bool
    """Whether the rows before them had run."""
    by: str


def _strip_notes(job: Job, what: str, *key: Any, empty: type) -> Any:
    """The record called `what` that these checks keep for the block's input strip."""
    block = job.block
    strip = (block.phase, block.activation_x, block.activation_y, block.input_address)
    return job.notes.setdefault((what, *strip, *key), empty())


def check_rows(job: Job, units: Indices, rows: range, *, chunked: bool) -> None:
    """Record that a descriptor runs these rows of these units, and compare with earlier ones."""
    _check_slices(job, range(units[0], units[-1] + 1), rows)
    tails: list[_UnownedRows] = _strip_notes(job, "tails", empty=list)
    for tail in tails:
        mine = np.isin(tail.units, units) & tail.is_open
        if rows.start == 0:
            tail.is_open[mine] = False
        else:
            # A sub-chunk checks the rows after its own itself, so they are cleared here too.
            tail.rows[mine, rows.start : TILE_ROWS if chunked else rows.stop] = False
        if not tail.rows.any():
            job.clear(tail)
    tails[:] = [tail for tail in tails if tail.rows[tail.is_open].any()]
    if job.block.phase == Phase.DELTA:
        _check_order(job, units, rows, chunked=chunked)


def check_dead_rows(
    job: Job, port: Port, units: Indices, tiles: Indices, values: Array, rows: range
) -> None:
    """Check the rows outside a short chunk, since gdnc computes with all 32 rows of a strip.

    `tiles` is [units, n] and `values` is [units, n, 32, 32].
    """
    broken = ~np.isfinite(values)
    broken[..., rows.start : rows.stop, :] = False
    if broken.any():
        unit, part, row, column = np.argwhere(broken)[0]
        job.report(
            NON_FINITE_TAIL,
            f"row {row} is not among the live rows {rows.start}..{rows.stop - 1} and holds "
            f"{values[unit, part, row, column]}, which the zeros that mask it cannot cancel",
            at=port,
            offset=_element_offset(tiles[unit, part], row, column),
        )
        return
    filled = np.any(values, axis=-1)
    filled[..., : rows.stop] = False
    for unit, part in np.argwhere(filled.any(axis=-1)):
        # A ragged CONV leaves such rows in its own output, and that is nobody's mistake.
        filled[unit, part] &= port.is_from_host(tiles[unit, part] * TILE_BYTES, TILE_BYTES)
    if filled.any():
        row, unit, part = np.argwhere(np.moveaxis(filled, -1, 0))[-1]
        tail = _UnownedRows(units, filled.any(axis=1), np.ones(len(units), bool))
        _strip_notes(job, "tails", empty=list).append(tail)
        column = np.flatnonzero(values[unit, part, row])[0]
        job.report(
            UNOWNED_TAIL,
            f"the chunk ends at row {rows.stop - 1}, the host staged non-zero values as far as "
            f"row {row}, and no descriptor owns them all",
            at=port,
            offset=_element_offset(tiles[unit, part], row, column),
            unless_cleared=tail,
        )


def _element_offset(tile: int, row: int, column: int) -> int:
    return int(tile * TILE_BYTES + 4 * element_index(row, column))


def _check_slices(job: Job, own: range, rows: range) -> None:
    """Report slices that overlap. They advance a state twice, even if the host awaits each."""
    block = job.block
    is_conv = block.phase == Phase.CONV
    total = block.conv_tile_cols if is_conv else block.v_heads
    state = (block.state_x, block.state_y, block.state_address)
    seen: dict[range, str] = _strip_notes(job, "slices", *state, rows.start, empty=dict)
    if own in seen:
        return
    if sum(map(len, seen)) >= total:  # these rows are done, so the strip holds new ones
        seen.clear()
    for other, by in seen.items():
        shared = range(max(own.start, other.start), min(own.stop, other.stop))
        if shared:
            job.report(
                Kind.OVERLAPPING_SLICES,
                f"{'columns' if is_conv else 'heads'} {shared.start}..{shared.stop - 1} have "
                f"already run these rows, in {by}",
                at=job.operand("state"),
            )
    seen[own] = str(job.trace)


def _check_order(job: Job, heads: Indices, rows: range, *, chunked: bool) -> None:
    """Report a sub-chunk that repeats rows, or that runs after the rows which follow it."""
    last_runs: dict[int, _LastRun] = _strip_notes(
        job, "last_runs", job.block.output_address, empty=dict
    )
    this_descriptor, cause = str(job.trace), ""
    for head in heads.tolist():
        last = last_runs.get(head)
        follows = rows.start == 0 or (last is not None and last.rows.stop <= rows.start)
        last_runs[head] = _LastRun(rows, follows, this_descriptor)
        if last is None or cause or not chunked:
            continue
        if rows.stop <= FACE_ROWS <= last.rows.start and not last.follows:
            cause = f"head {head} runs rows 0..{rows.stop - 1} after its later rows, in {last.by}"
        elif last.rows.start < rows.start < last.rows.stop:
            cause = f"head {head} has already run row {rows.start}, in {last.by}"
    if cause:
        job.report(SUB_CHUNK_ORDER, cause, at=job.operand("output"), field="first_row")

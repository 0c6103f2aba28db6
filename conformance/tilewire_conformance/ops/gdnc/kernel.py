"""The gdnc kernel. It reads a descriptor's operands, calls `compute`, and writes the results."""

from typing import Any

import numpy as np

from tilewire.families.gdnc import Conv
from tilewire.families.gdnc import addresses as at
from tilewire.families.gdnc.blocks import TILE_BYTES
from tilewire.families.gdnc.build import GATE_SPAN, block_depth
from tilewire.formats.words import Bytes
from tilewire.staging.gates import expand_compact
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.device.memory import ADDRESS_SPACE
from tilewire_conformance.ops.deltanet import sequence_checks, strips, table_gates
from tilewire_conformance.ops.deltanet.strips import FP32, Indices
from tilewire_conformance.ops.gdnc import compute


def run(job: Job) -> None:
    """Execute a block of gdnc or of its later revision."""
    block = job.block
    if block.serialize:
        job.serialize()
    # The two phases use the circular buffers in different spans, so each descriptor resets them.
    job.reset_buffers()
    if isinstance(block, Conv):
        _conv(job, block)
    else:
        _delta(job, block)


def _conv(job: Job, block: Conv) -> None:
    taps, count = block.conv_taps, block.owned_cols
    job.spend(size_bytes=count * (taps + 2) * TILE_BYTES, products=count * 4 * taps)
    depth = block_depth(count, job.build.conv_depth)
    for name, span in (("in", depth), ("state", depth), ("vector", depth * taps)):
        job.push(name, pages=job.build.pages[name], span=span, count=count // depth)

    source, constants, state = map(job.operand, ("input", "constants", "state"))
    columns = block.first_owned_col + np.arange(count)
    x = source.load(columns[None], FP32)
    weights = constants.load(strips.plane_tiles(block, taps, columns)[:, None], FP32)
    band_tiles = at.band_base_tile(block) + np.arange(at.band_tiles(block))
    bands = constants.load(band_tiles[:, None, None], FP32)
    planes = strips.plane_tiles(block, taps - 1, columns)
    window = np.zeros_like(x)
    window[: taps - 1] = strips.load_rows(state, planes, at.WINDOW_ROW)

    rows = range(block.chunk_rows)
    sequence_checks.check_rows(job, columns, rows, chunked=True)
    if len(rows) < TILE_ROWS:
        tiles = _as_tiles(x)[:, None]
        sequence_checks.check_dead_rows(job, source, columns, columns[:, None], tiles, rows)

    y, raw = compute.conv(job.unit, x, window, weights, bands)
    job.operand("output").store(columns[None], y, FP32)
    strips.store_rows(state, planes, at.WINDOW_ROW, raw[roll_rows(block)])


def roll_rows(block: Conv) -> Indices:
    """The row of the chunk that becomes each plane of the window."""
    return at.roll_source_row.many(block, np.arange(block.conv_taps - 1))


def _delta(job: Job, block: Any) -> None:
    count, width = block.owned_heads, block.state_tiles
    moved_tiles = count * (2 * width * width + 4 * width + 1)
    job.spend(size_bytes=moved_tiles * TILE_BYTES, products=count * (4 * width**2 + 5 * width + 9))
    for name, span in (("in", 3 * width), ("state", width * width), ("vector", GATE_SPAN)):
        job.push(name, pages=job.build.pages[name], span=span, count=count)

    heads, streams, y_tiles, state_tiles, decay_tiles = strips.head_tiles(block)
    source, state = job.operand("input"), job.operand("state")
    # Value heads that share a key head share its products too, by broadcasting.
    period = _key_period(streams[at.Stream.K, :, 0], block.k_heads)
    q, k = (source.load(tiles[:period, None], FP32) for tiles in streams[:2])
    v = source.load(streams[at.Stream.V, :, None], FP32)
    # The header accepts a first_row that wraps. It then only decides where y is written.
    first_row = block.first_row if block.first_row < TILE_ROWS else 0
    rows = range(first_row, first_row + block.chunk_rows)
    gates, decay = _gates(job, heads, decay_tiles, rows)
    constants = job.operand("constants").load(np.arange(len(at.ConstantTile))[:, None, None], FP32)

    sequence_checks.check_rows(job, heads, rows, chunked=True)
    if len(rows) < TILE_ROWS:
        shared = np.arange(count) % period
        values = _as_tiles(np.concatenate([q[shared], k[shared], v], axis=-1))
        sequence_checks.check_dead_rows(job, source, heads, np.hstack(list(streams)), values, rows)

    held = state.load(state_tiles, FP32)
    v, held, gates, decay = (a.reshape(-1, period, *a.shape[1:]) for a in (v, held, gates, decay))
    rounds = bool(getattr(block, "state_round", False))  # the pinned revision lacks the flag
    y, held = compute.delta(job.unit, q, k, v, held, gates, decay, constants, state_round=rounds)
    pages = job.unit.pack(y, FP32).reshape(count, width, TILE_BYTES)
    write_y(job, y_tiles, pages, at.y_write_offset(block))
    state.store(state_tiles, held, FP32)


def write_y(job: Job, tiles: Indices, pages: Bytes, offset: int) -> None:
    """Write each tile from byte `offset` to its end.

    An offset that has wrapped is negative, so the write starts before the tile. What lies before
    the page in L1 is not modelled; zeros stand for it.
    """
    size_bytes = (TILE_BYTES - offset) % ADDRESS_SPACE
    if size_bytes > TILE_BYTES:
        pages = np.concatenate([np.zeros_like(pages), pages], axis=-1)
    pieces = pages[..., -size_bytes:]
    job.operand("output").write_pieces(tiles * TILE_BYTES + offset, pieces, tile_format=FP32)


def _gates(job: Job, heads: Indices, decay_tiles: Indices, rows: range) -> tuple[Array, Array]:
    """Read or expand the gate runs [heads, 5, 32] and the decay tiles [heads, 32, 32]."""
    port, first, end = job.operand("gates"), int(heads[0]), int(heads[-1]) + 1
    if getattr(job.block, "table", False):
        looked_up = table_gates.for_chunk(job, heads, rows, job.block.band).view(np.uint8)
        runs, decay = expand_compact(looked_up, chunk_rows=len(rows), first_row=rows.start)
    elif job.block.compact:
        header, start, stop = (4 * at.compact_gate_offset(head) for head in (0, first, end))
        raw = np.concatenate([port.read(header), port.read(stop - start, offset=start)])
        runs, decay = expand_compact(raw, chunk_rows=len(rows), first_row=rows.start)
    else:
        start, stop = (4 * at.gate_offset(head, 0) for head in (first, end))
        runs = port.read(stop - start, offset=start).view("<f4").reshape(len(heads), -1, TILE_ROWS)
        decay = job.operand("constants").load(decay_tiles[:, None, None], FP32)
    return runs, decay


def _key_period(key_tiles: Indices, k_heads: int) -> int:
    """The number of owned heads after which their key heads repeat, so that q and k broadcast."""
    repeats = len(key_tiles) % k_heads == 0 and (key_tiles[k_heads:] == key_tiles[:-k_heads]).all()
    return k_heads if repeats else len(key_tiles)


def _as_tiles(strip: Array) -> Array:
    """Split strips [..., 32, 32 n] into tiles [..., n, 32, 32]."""
    return strip.reshape(*strip.shape[:-1], -1, TILE_ROWS).swapaxes(-3, -2)


KERNEL = Kernel(run, exclusive=True)

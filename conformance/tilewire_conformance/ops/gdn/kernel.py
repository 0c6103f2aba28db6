"""The gdn kernel. It reads a descriptor's operands, calls `compute`, and writes the results."""

import numpy as np
from numpy.typing import NDArray

from tilewire.families import gdn
from tilewire.families.gdn import Conv, Delta
from tilewire.families.gdn import addresses as at
from tilewire.families.gdn.build import GATE_PAGES
from tilewire.families.gdnc.addresses import WINDOW_ROW
from tilewire.families.gdnc.blocks import TILE_BYTES
from tilewire.families.gdnc.build import block_depth
from tilewire.families.queue import BLOCK_BYTES
from tilewire.tiles import TileFormat
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.deltanet import sequence_checks, strips, table_gates
from tilewire_conformance.ops.deltanet.strips import FP32, Indices
from tilewire_conformance.ops.gdn import compute

WINDOW_OVERWRITTEN = "window-overwritten"


def run(job: Job) -> None:
    """Execute a gdn block."""
    block = job.block
    if isinstance(block, Delta):
        # DELTA checks the state buffer's position before the buffers are reset. So it is refused
        # if an earlier CONV left that position off DELTA's page grid.
        job.push("state", pages=job.build.pages["state"], span=block.state_tiles, count=0)
    job.reset_buffers()
    if isinstance(block, Conv):
        _conv(job, block)
    else:
        _delta(job, block)


def targets(job: Job, block: Conv | Delta) -> list[Port]:
    """The memory that receives the window or the state, one place for each row."""
    if not block.has_extension:
        return [job.operand("state-out" if block.state_out else "state")]
    addresses = gdn.decode_extension(block, job.extension(BLOCK_BYTES))
    return [
        job.port(f"extension word {row}", block.state_x, block.state_y, address)
        for row, address in enumerate(addresses)
    ]


def _rows(block: Conv | Delta) -> range:
    return range(block.row, block.row + block.rows)


def _source_rows(block: Conv | Delta) -> list[int]:
    """The input rows. The fault-injection flag makes every row read the first one's input."""
    return [block.row] * block.rows if block.red_rows_row0 else list(_rows(block))


def _conv(job: Job, block: Conv) -> None:
    if block.red_strip_half and block.conv_strip:
        job.not_modelled("RED_STRIP_HALF, which computes with what L1 happens to hold,")
    taps, count = block.conv_taps, block.owned_cols
    job.spend(size_bytes=count * 3 * taps * TILE_BYTES, products=count * 2 * taps * block.passes)
    depth = block_depth(count, job.build.conv_depth)
    for name, span in (("in", depth), ("state", depth * (taps - 1)), ("vector", depth * taps)):
        job.push(name, pages=job.build.pages[name], span=span, count=count // depth)
    # Each pass pushes the window to convolve it, and all but its oldest plane again to roll it.
    rest = count * ((2 * taps - 3) * block.passes - (taps - 1))
    job.push("state", pages=job.build.pages["state"], span=1, count=rest)
    columns = block.first_col + np.arange(count)
    sequence_checks.check_rows(job, columns, _rows(block), chunked=False)
    planes = strips.plane_tiles(block, taps, columns)
    if block.conv_strip:
        _conv_rows(job, block, columns, planes)
    else:
        _conv_tiles(job, block, columns, planes)


def _conv_tiles(job: Job, block: Conv, columns: Indices, planes: Indices) -> None:
    """CONV on whole tiles. All 32 rows are computed, though only row 0 means anything."""
    x = job.operand("input").load(columns[None], FP32)
    weights = job.operand("weights").load(planes[:, None], FP32)
    window = job.operand("state").load(planes[:-1, None], FP32)
    y, window = compute.conv_step(job.unit, x, window, weights)
    job.operand("output").store(columns[None], y, FP32)
    (target,) = targets(job, block)
    target.store(planes[:-1, None], window, FP32)


def _conv_rows(job: Job, block: Conv, columns: Indices, planes: Indices) -> None:
    """CONV on single rows. Row r sees the stored window, followed by the r rows before it."""
    state, window_planes = job.operand("state"), block.conv_taps - 1
    tile_format = TileFormat.BF16 if block.bf16_input else FP32
    stream = strips.load_rows(job.operand("input"), columns, _source_rows(block), tile_format)
    weights = strips.load_rows(job.operand("weights"), planes, WINDOW_ROW)
    outputs = []
    for row, target in enumerate(targets(job, block)):
        # A batch reads the stored window once. Otherwise each row that needs it reads it again.
        if row == 0 or (row < window_planes and not block.batch_rows):
            history = np.concatenate([strips.load_rows(state, planes[:-1], WINDOW_ROW), stream])
        y, window = compute.conv_step(
            job.unit, stream[row], history[row : row + window_planes], weights
        )
        outputs.append(y)
        strips.store_rows(target, planes[:-1], WINDOW_ROW, window)
        is_read_again = row + 1 < min(window_planes, block.passes)
        if is_read_again and abs(target.address - state.address) < at.state_bytes(block):
            cause = f"the window after row {row} lands on the one that row {row + 1} reads"
            job.report(WINDOW_OVERWRITTEN, cause, at=target)
    strips.store_rows(job.operand("output"), columns, _rows(block), np.array(outputs))


def _delta(job: Job, block: Delta) -> None:
    if block.red_no_copy:
        job.not_modelled("RED_NO_COPY, which computes with what L1 happens to hold,")
    count, width, unit = block.owned_heads, block.state_tiles, job.unit
    state_tiles = count * width * width
    job.spend(
        size_bytes=state_tiles * (block.rows + 1) * TILE_BYTES,
        products=5 * state_tiles * block.rows,
    )
    pages = job.build.pages
    job.push("state", pages=pages["state"], span=width, count=count * width)
    for name, span in (("scaler", 2 * width), ("vector", width + GATE_PAGES)):
        job.push(name, pages=pages[name], span=span, count=count * block.rows)

    heads, streams, y_tiles, tiles, _ = strips.head_tiles(block)
    sequence_checks.check_rows(job, heads, _rows(block), chunked=False)
    inputs = strips.load_rows(job.operand("input"), streams, _source_rows(block))
    decays, betas = _gates(job, block, heads)
    scale = float(np.array(block.scale_bits, "<u4").view("<f4"))
    state, outputs = job.operand("state").load(tiles, FP32), []
    for (q, k, v), decay, beta, target in zip(
        inputs, decays, betas, targets(job, block), strict=True
    ):
        y, state = compute.delta_step(
            unit,
            q,
            k,
            v,
            state,
            decay,
            beta,
            scale,
            state_round=bool(block.state_round),
            decay_swap=bool(block.decay_swap),
        )
        outputs.append(y)
        # The next row starts from the bytes that this one wrote, at every precision.
        packed = unit.pack(state, FP32)
        target.write_tiles(tiles, packed, FP32)
        state = unit.unpack(packed, FP32)
    strips.store_rows(job.operand("output"), y_tiles, _rows(block), np.array(outputs))


def _gates(job: Job, block: Delta, heads: Indices) -> NDArray[np.float32]:
    """The decays and the betas, [2, rows, heads]."""
    if block.table:
        return table_gates.for_rows(job, heads, _rows(block)).view("<f4")
    gates = job.operand("gates").read(at.gate_bytes(block)).view("<f4").reshape(block.rows, -1)
    return np.stack([gates[:, heads], gates[:, block.v_heads + heads]])


KERNEL = Kernel(run, pulls=True, exclusive=True)

"""The gate op's kernel: bf16 projections in, COMPACT blocks or rows of gates out."""

import numpy as np
from numpy.typing import NDArray

from tilewire.families.gdn_gate import Compact, Flat
from tilewire.families.gdn_gate import addresses as at
from tilewire.formats import untilize
from tilewire.formats.faces import TILE_ELEMENTS
from tilewire.formats.words import INFINITY, MAGNITUDE
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.ops.gdn_gate import WRONG_GATE, compute

Words = NDArray[np.uint32]

_SATURATING_RATE = (127 + 37) << 23
"""From this magnitude on, the kernel takes any product with A to be too large."""


def run(job: Job) -> None:
    """Execute one descriptor of either form."""
    block = job.block
    if isinstance(block, Compact):
        bands = np.arange(block.band_count) * block.band_stride
        _write_blocks(job, block, _gates(job, bands, np.arange(block.v_heads)))
        return
    if block.head_first >= block.v_heads or block.head_count > block.v_heads:
        job.not_modelled("a slice that wraps, which reads what lies beside the constants in L1,")
    heads = block.head_first + np.arange(block.head_count)
    _write_rows(job, block, _gates(job, np.zeros(1, np.int64), heads))


def _gates(job: Job, bands: NDArray[np.int64], heads: NDArray[np.int64]) -> Words:
    """The decays and the betas, [2, positions, heads]."""
    alpha, beta = (_projection(job, name, bands)[:, heads] for name in ("alpha", "beta"))
    a, dt = head_constants(job)[:, heads]
    decays, betas = compute.decay(alpha, dt, a), compute.beta(beta)
    _report_known_faults(job, heads, np.stack([decays, betas]), compute.has_tiny_sum(alpha, dt), a)
    return np.stack([betas if job.block.red_beta_as_decay else decays, betas])


def head_constants(job: Job) -> Words:
    """Read A and dt as [2, heads]. The room for heads depends on the kernel's revision."""
    size_bytes = job.regions["constants"].size_bytes
    assert size_bytes is not None
    return job.operand("constants").read(size_bytes).view("<u4").reshape(2, -1)


def _projection(job: Job, name: str, bands: NDArray[np.int64]) -> Words:
    """Read the bf16 projection `name` as fp32 words, [positions, columns]."""
    size_bytes = at.band_bytes(job.block.v_heads)
    data = job.operand(name).read_pieces(bands, size_bytes, tile_format=TileFormat.BF16)
    codes = untilize(data.view("<u2").reshape(len(bands), -1, TILE_ELEMENTS))
    return np.asarray(codes[: job.block.rows].astype(np.uint32) << 16, np.uint32)


def _write_blocks(job: Job, block: Compact, gates: Words) -> None:
    header = np.zeros(at.block_bytes(0) // 4, "<u4")
    header[0] = block.scale_bits
    for first in range(0, block.rows, block.sub_rows):
        own = gates[:, first : first + block.sub_rows]
        runs = np.zeros((block.v_heads, 2, TILE_ROWS), "<u4")
        runs[..., : own.shape[1]] = own.transpose(2, 0, 1)
        offset = slot_of(block, first) * block.slot_stride
        job.operand("output").write(np.concatenate([header, runs.reshape(-1)]), offset=offset)


def slot_of(block: Compact, position: int) -> int:
    """The slot of a position's block. Each band owns two, whether or not it fills them."""
    band, row = divmod(position, TILE_ROWS)
    return 2 * band + row // block.sub_rows


def _write_rows(job: Job, block: Flat, gates: Words) -> None:
    runs = at.FLOAT_BYTES * (block.head_first + np.array([0, block.v_heads]))
    offsets = np.add.outer(runs, np.arange(block.rows) * block.row_stride)
    job.operand("output").write_pieces(offsets, np.ascontiguousarray(gates, "<u4").view(np.uint8))


def _report_known_faults(
    job: Job, heads: NDArray[np.int64], gates: Words, is_tiny: NDArray[np.bool_], a: Words
) -> None:
    """Report the gates that upstream's arithmetic gets wrong. The model gives the same bits."""
    rate = a & MAGNITUDE
    faults = {
        "alpha + dt is nearer to 0 than 1.6e-10, so the decay is 1 and not 2**A": is_tiny,
        "|A| is 2**37 or more, so the decay saturates whatever alpha is": (
            (rate[None] >= _SATURATING_RATE) & (rate < INFINITY)
        ),
        "a gate is not finite, and DELTA's expansion would take it for a huge number": (
            (gates & MAGNITUDE >= INFINITY).any(axis=0)
        ),
    }
    for cause, places in faults.items():
        if places.any():
            row, head = np.argwhere(places)[0]
            message = f"at position {row} of head {heads[head]}, {cause}"
            job.report(WRONG_GATE, message, field="constant_address")


KERNEL = Kernel(run, exclusive=True)

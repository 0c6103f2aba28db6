"""The `block-scaled` extension's kernel: it moves bytes to and from the model of an AMD kernel.

That model, `BlockScaledMatmulAMD_PreB`, computes the same bits at every precision.
"""

from typing import Any, cast

import ml_dtypes
import numpy as np

from tilewire.extensions.block_scaled.blocks import Block, OutputType, row_bytes
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.block_scaled.kernel import BlockScaledMatmulAMD_PreB, store_tile
from tilewire_conformance.block_scaled.workgroup import Operands, Workgroup
from tilewire_conformance.device.job import Job, Kernel

OUT_DTYPES: dict[int, Any] = {
    OutputType.FLOAT32: np.float32,
    OutputType.BFLOAT16: ml_dtypes.bfloat16,
    OutputType.FLOAT16: np.float16,
}
# What the model itself needs: a small workgroup takes it as long as one of this many tiles,
# and an MFMA holds several float64 temporaries for each accumulator.
_LEAST_TILES = 4
_BYTES_PER_ACCUMULATOR = 64


def _spend(job: Job, sizes: dict[str, int]) -> None:
    """Charge the budget for the operands, the registers and the products."""
    block: Block = job.block
    tiles = max(_LEAST_TILES, block.bm * block.bn // TILE_ROWS**2)
    registers = block.bn * (row_bytes(block) + block.bm * _BYTES_PER_ACCUMULATOR)
    job.spend(
        size_bytes=sum(sizes.values()) + registers,
        products=block.own_workgroups * tiles * block.k // TILE_ROWS,
    )


def run(job: Job) -> None:
    """Execute one descriptor: its share of the grid, one workgroup after another."""
    block: Block = job.block
    if not block.own_workgroups:
        return
    sizes = {name: cast(int, region.size_bytes) for name, region in job.regions.items()}
    _spend(job, sizes)
    a, b, sfa, sfb = (job.operand(name).read(sizes[name]) for name in ("a", "b", "sfa", "sfb"))
    operands = Operands(a, b, sfa, sfb, row_bytes(block))
    kernel = BlockScaledMatmulAMD_PreB.from_block(block)
    operations, (across, _) = kernel.schedule(K=block.k), kernel.grid(M=block.m, N=block.n)

    c = np.zeros((block.m, block.n), OUT_DTYPES[block.out_type])
    stored = np.zeros(c.shape, bool)
    for index in range(block.first_workgroup, block.first_workgroup + block.own_workgroups):
        group = Workgroup(kernel, operands, index % across, index // across)
        sums = group.execute(operations)
        store_tile(c, sums.astype(c.dtype), group.first_row, group.first_column)
        store_tile(stored, np.ones(sums.shape, bool), group.first_row, group.first_column)
    job.count(workgroups=block.own_workgroups)
    if stored.all():  # one write is quicker than an element at a time
        job.operand("c").write(c)
    else:
        values = c[stored].view(np.uint8).reshape(-1, c.itemsize)
        job.operand("c").write_pieces(np.flatnonzero(stored) * c.itemsize, values)


KERNEL = Kernel(run, exclusive=True)

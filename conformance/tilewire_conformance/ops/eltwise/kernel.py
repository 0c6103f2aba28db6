"""The elementwise kernel."""

import numpy as np

from tilewire.families.eltwise import Block
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.ops import replicas
from tilewire_conformance.ops.eltwise import compute as eltwise


def run(job: Job) -> None:
    """Execute one descriptor."""
    block: Block = job.block
    build, depth = job.build, block.fetch_depth
    for buffer in "ab" if block.reads_b else "a":
        job.push(buffer, pages=build.input_pages, span=depth, count=block.tile_count // depth)
    for probe in ("probe_no_read", "probe_no_compute"):
        if getattr(block, probe):
            job.not_modelled(probe)
    job.spend(size_bytes=block.tile_count * (build.a_tile_bytes + build.output_tile_bytes))
    tiles = np.arange(block.tile_count)[:, None, None]
    a = job.operand("a").load(tiles, build.a, to_bf16=True)
    b = job.operand("b").load(tiles, build.b, to_bf16=True) if block.reads_b else a
    dst = eltwise.eltwise(job.unit, block.function, a, b, row0=bool(block.row0))
    if not block.probe_no_write:
        for port in replicas.outputs(job):
            port.store(tiles, dst, build.output)


KERNEL = Kernel(run, pulls=True, exclusive=True)

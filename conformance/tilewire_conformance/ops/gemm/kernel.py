"""The `gemm` extension: byte I/O around `tune_gemm`'s kernel. It is float64 at every precision."""

from tilewire.extensions.gemm import VALUE_BYTES, Block
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.tune_gemm import kernels, matrix_length, wire


def _products(block: Block) -> int:
    """The work in tile products. However small a cache block is, it costs the model a whole one."""
    total = block.batch
    for size, step in ((block.m, block.mc), (block.n, block.nc), (block.k, block.kc)):
        total *= -(-size // min(step, TILE_ROWS))
    return total


def run(job: Job) -> None:
    """Execute one descriptor."""
    scale, candidate = wire.from_block(job.block)
    sizes = {name: VALUE_BYTES * matrix_length(scale, name) for name in "abc"}
    job.spend(size_bytes=sum(sizes.values()), products=_products(job.block))
    a, b = (job.operand(name).read(sizes[name]).view("<f8") for name in "ab")
    job.operand("c").write(kernels.prepare_blocked(scale, a, b, candidate)().astype("<f8"))


KERNEL = Kernel(run)

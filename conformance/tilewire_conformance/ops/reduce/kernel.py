"""The kernel of softmax and the norms."""

import numpy as np
from numpy.typing import NDArray

from tilewire.families.opcodes import NORM_ROLE_MAGIC
from tilewire.families.reduce import FAMILY, Block, ConstantTile, Map, Pool, Source, addresses
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.ops import replicas
from tilewire_conformance.ops.reduce import compute
from tilewire_conformance.ops.rows import report_lower_rows
from tilewire_conformance.ops.scaler import check_scaler_of_maximum, load_scaler


def run(job: Job) -> None:
    """Execute one descriptor."""
    block: Block = job.block
    tile_format, row_blocks = job.build.format, block.tile_count // block.tile_cols
    _push_pages(job, row_blocks)
    _reject_unmodelled_modes(job)
    job.spend(size_bytes=2 * block.tile_count * tile_format.size_bytes)
    tiles = np.arange(block.tile_count).reshape(row_blocks, 1, block.tile_cols)
    owned = np.arange(block.owned_cols) + block.first_owned_col
    reducer = compute.Reducer(job.unit, block, tile_format, _constants(job, owned))
    y = reducer.run(_load_input(job, tiles))
    if block.half_tile:
        report_lower_rows(job, job.operand("input"), block.tile_count, field="half_tile")
    if not block.probe_no_write:
        for port in replicas.outputs(job):
            port.store(tiles[..., owned], y, tile_format)


def _push_pages(job: Job, row_blocks: int) -> None:
    block, build, depth = job.block, job.build, job.block.fetch_depth
    job.push("input", pages=build.input_pages, span=depth, count=block.tile_count // depth)
    if block.gamma:
        job.push("gamma", pages=build.gamma_pages, span=block.owned_cols, count=row_blocks)
    if block.beta:
        job.push("beta", pages=build.beta_pages, span=block.owned_cols, count=row_blocks)
    if block.tile_cols > build.tile_cols:
        job.abandon("the row is wider than its buffers, so it stalls (assumed)", field="tile_cols")


def _reject_unmodelled_modes(job: Job) -> None:
    block: Block = job.block
    modes = {
        "the norm role": FAMILY.to_words(block)[0] == NORM_ROLE_MAGIC,
        "the source MID after no map": block.source == Source.MID and block.last_map == Map.NONE,
        "red_face0": block.red_face0,
        "probe_no_read": block.probe_no_read,
    }
    for mode, is_asked_for in modes.items():
        if is_asked_for:
            job.not_modelled(mode)


def _constants(job: Job, owned: NDArray[np.int64]) -> compute.ConstantOperands:
    block: Block = job.block
    port, tile_format = job.operand("constants"), job.build.format
    scaler = load_scaler(job, ConstantTile.SCALER, tile_format)
    if any(step.pool == Pool.MAX for step in compute.passes(block)):
        check_scaler_of_maximum(job, scaler)
    gamma_tiles = addresses.gamma_tile(0) + owned[None]
    beta_tiles = addresses.beta_tile(block, 0) + owned[None]
    return compute.ConstantOperands(
        scaler,
        port.load([[ConstantTile.EPS]], tile_format),
        port.load(gamma_tiles, tile_format) if block.gamma else None,
        port.load(beta_tiles, tile_format) if block.beta else None,
    )


def _load_input(job: Job, tiles: NDArray[np.int64]) -> Array:
    port, tile_format = job.operand("input"), job.build.format
    if not job.block.reads_half:
        return port.load(tiles, tile_format)
    size_bytes = tile_format.size_bytes
    top = port.read_pieces(tiles * size_bytes, size_bytes // 2, tile_format=tile_format)
    return job.unit.unpack(np.concatenate([top, np.zeros_like(top)], axis=-1), tile_format)


KERNEL = Kernel(run, pulls=True, exclusive=True)

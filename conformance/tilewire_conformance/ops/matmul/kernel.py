"""The resident matmul.

A card computes C in passes of MB x NB tiles, and its reader fetches each pass's tiles in chunks.
`_fetch_a` and `_fetch_b` follow the tiles' numbers through the pages of the circular buffers, so
that a wrong page gives a wrong tile. The arithmetic does not depend on how C is cut, so all passes
are then computed together.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.families.descriptor import Descriptor
from tilewire.families.matmul import Block, addresses
from tilewire.formats import unpack_tiles
from tilewire.formats.words import Bytes
from tilewire.tiles import FACE_ROWS, TileFormat
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops import replicas
from tilewire_conformance.ops.matmul import experts, fused, reader, refusals, router
from tilewire_conformance.ops.rows import report_lower_rows

Tiles = NDArray[np.int64]

_STASH = 1 << 31
_RED_STASH = 1 << 30
_STASH_ADDRESS_MASK = 0xFFFFFF
_HALF_TILE_BYTES = addresses.A_TILE_BYTES // 2
# B is unpacked in strips of about this many tiles, which bounds the memory that it takes.
_STRIP_TILES = 4096
# What these bits make the reader do is on record only for the fused modes.
_FAULTS = ("red_no_wait", "red_row0_short", "red_a_reuse", "probe_no_read")


class Passes(NamedTuple):
    """The passes along one axis that have one size. Only the last pass can be short."""

    firsts: Tiles
    size: int


def run(job: Job) -> None:
    """Execute one descriptor."""
    block, build = job.block, job.build
    weights = TileFormat.BFP4 if block.weight_bfp4 and build.mixed_weights else build.weights
    pipelined, is_fused = _is_pipelined(block, job.descriptor), _is_fused(job)
    is_swiglu = is_fused and bool(block.swiglu)
    factors = 2 if is_swiglu else 1
    reader.check_grids(job)
    if is_fused:
        fused.push_panels(job)
    reader.push_chunks(job, factors, pipelined=pipelined)
    if build.router:
        router.refuse_rows(job)
    stashes = bool(pipelined and job.descriptor.a1 & _STASH and not (block.is_fused or build.moe))
    _decline_other_modes(job, weights, pipelined=pipelined, stashes=stashes)
    rows, inner, columns = block.tile_rows, block.tile_inner, block.tile_cols
    if not pipelined and 1 <= job.descriptor.a1 <= inner // block.fetch_depth:
        cause = f"the reader withholds its last {job.descriptor.a1} fetches and exits"
        job.abandon(cause, field="a1")
    job.spend(
        size_bytes=(rows * inner + rows * columns) * addresses.A_TILE_BYTES
        + factors * inner * columns * weights.size_bytes,
        products=factors * rows * inner * columns,
    )
    if is_fused and block.probe_no_read:
        _write(job, reader.undefined_c(job), is_mirrored=is_swiglu)
        return
    if stashes:
        _stash(job, inner * columns * weights.size_bytes)
    load_b = experts.loader(job) if build.moe else _loader(job.operand("b"), weights)
    _count_fetched_tiles(job, factors, pipelined=pipelined)
    a_tiles, b_tiles = _tiles_at_compute(block)
    a = _load_a(job, a_tiles, top_only=pipelined and block.is_half_height)
    if block.is_half_height and (pipelined or not block.full_height):
        report_lower_rows(job, job.operand("a"), inner, field="row0")
        a = a[:FACE_ROWS]  # that the rest of C is zero is an assumption
    _check_order(job)

    def times_a(load: Callable[[Tiles], Array]) -> Array:
        strips = np.array_split(b_tiles, min(columns, 1 + b_tiles.size // _STRIP_TILES))
        return np.hstack([job.unit.matmul(a, load(strip.T)) for strip in strips])

    c = times_a(load_b)
    if is_fused:
        c = fused.finish(job, c, lambda port: times_a(_loader(port, weights)))
    packed = job.unit.pack(c, build.output)
    if is_fused and fused.uses_stale_pages(job):
        packed = reader.undefined_c(job)
    _write(job, packed, is_mirrored=is_swiglu)


def _loader(port: Port, weights: TileFormat) -> Callable[[Tiles], Array]:
    return lambda tiles: port.load(tiles, weights)


def _is_fused(job: Job) -> bool:
    return bool(job.build.fused and job.block.is_fused)


def _write(job: Job, packed: Bytes, *, is_mirrored: bool) -> None:
    """Write C, its replicas, and what the router makes of it."""
    block, build, order = job.block, job.build, write_order(job.block)
    if not block.probe_no_write:
        tiles = output_tiles(block, job.descriptor, *order)
        ports = [job.operand("c")]
        if is_mirrored:
            ports = replicas.outputs(job, "c", skips_bad_counts=True)
        for port in ports:
            port.write_tiles(tiles, packed[order], build.output)
        job.count(c_tiles=tiles.size)
    if build.router:
        router.publish(job, unpack_tiles(packed, build.output), order)


def a_page(row: Tiles, step: Tiles, depth: int) -> Tiles:
    """Where compute looks for a tile of A in a chunk."""
    return row * depth + step


def b_page(column: Tiles, step: Tiles, depth: int) -> Tiles:
    """Where compute looks for a tile of B in a chunk."""
    return column * depth + step


def b_landing_page(column: Tiles, step: Tiles, depth: int, width: int) -> Tiles:
    """Where the reader puts a tile of B in a chunk: column by column, in either DRAM order."""
    return column * depth + step


def output_tiles(block: Block, descriptor: Descriptor, rows: Tiles, columns: Tiles) -> Tiles:
    """Where the writer puts the tiles that leave compute in this order."""
    return np.asarray(addresses.c_tile.many(block, descriptor, rows, columns))


def _passes(total: int, step: int) -> Iterator[Passes]:
    whole, rest = divmod(total, step)
    if whole:
        yield Passes(np.arange(whole) * step, step)
    if rest:
        yield Passes(np.array([whole * step]), rest)


def _count_fetched_tiles(job: Job, factors: int, *, pipelined: bool) -> None:
    """Put in the trace how many tiles of A and of B a card would fetch from DRAM."""
    block: Block = job.block
    row_passes, column_passes = reader.pass_counts(block)
    holds_a = block.pass_rows == 1 and job.build.a_pages == block.tile_inner
    a_fetches = 1 if pipelined and block.a_reuse and holds_a else factors * column_passes
    job.count(
        a_tiles=a_fetches * block.tile_rows * block.tile_inner,
        b_tiles=factors * row_passes * block.tile_cols * block.tile_inner,
    )


def _tiles_at_compute(block: Block) -> tuple[Tiles, Tiles]:
    """The numbers of the tiles that reach the compute kernel: [Mt, Kt] of A, and [Nt, Kt] of B."""
    a = [_fetch_a(block, rows) for rows in _passes(block.tile_rows, block.pass_rows)]
    b = [_fetch_b(block, columns) for columns in _passes(block.tile_cols, block.pass_columns)]
    return np.concatenate(a), np.concatenate(b)


def _chunk_axes(block: Block, passes: Passes) -> tuple[Tiles, Tiles, Tiles, Tiles]:
    """Index arrays that broadcast to [pass, K block, row or column of the pass, step]."""
    depth = block.fetch_depth
    lane, step = np.arange(passes.size)[:, None], np.arange(depth)
    inner = np.arange(0, block.tile_inner, depth)[:, None, None] + step
    return passes.firsts[:, None, None, None] + lane, inner, lane, step


def _through_chunks(fetched: Tiles, landing: Tiles, taken: Tiles, pages: int) -> Tiles:
    """Put each chunk's tiles on their pages, and take them off as [row or column, Kt]."""
    chunks = np.zeros((*fetched.shape[:2], pages), np.int64)
    chunks[..., landing] = fetched
    found = chunks[..., np.broadcast_to(taken, landing.shape)]
    return found.swapaxes(1, 2).reshape(fetched.shape[0] * fetched.shape[2], -1)


def _fetch_a(block: Block, rows: Passes) -> Tiles:
    row, inner, lane, step = _chunk_axes(block, rows)
    depth, fetched = block.fetch_depth, addresses.a_tile.many(block, row, inner)
    taken = a_page(lane, step, depth)
    return _through_chunks(fetched, lane * depth + step, taken, depth * block.pass_rows)


def _fetch_b(block: Block, columns: Passes) -> Tiles:
    column, inner, lane, step = _chunk_axes(block, columns)
    depth, fetched = block.fetch_depth, addresses.b_tile.many(block, inner, column)
    landing, taken = b_landing_page(lane, step, depth, columns.size), b_page(lane, step, depth)
    return _through_chunks(fetched, landing, taken, depth * block.pass_columns)


def write_order(block: Block) -> tuple[Tiles, Tiles]:
    """The row and column of each tile of C: pass by pass, and row by row within a pass."""
    rows, columns = np.indices((block.tile_rows, block.tile_cols)).reshape(2, -1)
    order = np.lexsort((columns, rows, columns // block.pass_columns, rows // block.pass_rows))
    return rows[order], columns[order]


def _is_pipelined(block: Block, descriptor: Descriptor) -> bool:
    """Whether the pipelined reader runs. An a1 that asks for withheld fetches turns it off."""
    withholds = descriptor.a1 and not descriptor.a1 & _STASH and not block.is_fused
    return bool(block.can_pipeline and not withholds)


def _decline_other_modes(job: Job, weights: TileFormat, *, pipelined: bool, stashes: bool) -> None:
    """Stop the run if the descriptor asks for a mode that the model does not have."""
    block, is_fused = job.block, _is_fused(job)
    modes = {
        "the cooperative mode": block.cooperative,
        "an expert build without Bfp6_b weights, or the reverse,": (
            (weights == TileFormat.BFP6) != bool(job.build.moe)
        ),
        "probe_no_compute": block.probe_no_compute and not is_fused,
        "the stash fault in bit 30 of a1": stashes and job.descriptor.a1 & _RED_STASH,
        **{flag: pipelined and not is_fused and getattr(block, flag) for flag in _FAULTS},
    }
    for mode, is_asked_for in modes.items():
        if is_asked_for:
            job.not_modelled(mode)


def _stash(job: Job, size_bytes: int) -> None:
    """Copy all of B to the place in L1 that a1 gives in units of 16 bytes."""
    stash = job.local("a1", 16 * (job.descriptor.a1 & _STASH_ADDRESS_MASK))
    stash.write(job.operand("b").read(size_bytes))


def _load_a(job: Job, tiles: Tiles, *, top_only: bool) -> Array:
    """Unpack A. With `top_only` only rows 0-15 of each tile are read, and the others are zero."""
    a = job.operand("a")
    if not top_only:
        return a.load(tiles, TileFormat.BF16)
    data = np.zeros((*tiles.shape, addresses.A_TILE_BYTES), np.uint8)
    offsets = tiles * addresses.A_TILE_BYTES
    size_bytes = _HALF_TILE_BYTES // 2 if job.block.red_row0_short else _HALF_TILE_BYTES
    data[..., :size_bytes] = a.read_pieces(offsets, size_bytes, tile_format=TileFormat.BF16)
    return job.unit.unpack(data, TileFormat.BF16)


def _check_order(job: Job) -> None:
    """Report a wrong `n_major`. Tiles have no header, so only the allocation can tell."""
    block, port = job.block, job.operand("b")
    home = job.buffer_at(port)
    matters = block.tile_inner > 1 and block.tile_cols > 1
    if home and home.shape and matters and home.column_major != bool(block.n_major):
        held = "N-major" if home.column_major else "K-major"
        message = f"n_major is {block.n_major}, and {home.name} is {held}"
        job.report("wrong-order", message, at=port, field="n_major")


KERNEL = Kernel(
    run,
    pulls=True,
    exclusive=True,
    only_reader_validates=True,
    stop_fails_pull=True,
    before_refusal=refusals.before_refusal,
)

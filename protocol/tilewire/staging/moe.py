"""Stage a mixture-of-experts layer: the router, the routed experts and the shared one.

The layer takes five steps:

1. The build `rtriad_router` multiplies, and writes a routing slot and a strip of scales.
2. The build `rtriad_bfp6` multiplies x by the gate and up weights of the experts in the slot.
3. `eltwise` applies SILU_MUL and then the scales.
4. One descriptor for each core multiplies by the down weights, and sums over the experts in DST.
5. The shared expert runs as plain matmuls, and is added.

What Foundry passes to these kernels as runtime arguments are fields of `matmul.Build`, from
`slot_x` on.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilewire.errors import InputError, unknown_name
from tilewire.families import matmul
from tilewire.families.matmul import experts
from tilewire.formats.bfp import fold_bfp6
from tilewire.formats.faces import tile_count
from tilewire.staging import eltwise
from tilewire.staging import matmul as plain
from tilewire.staging.allocator import BANKS
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.image import Image
from tilewire.staging.operands import require_within
from tilewire.staging.program import Program
from tilewire.tiles import TILE_ROWS, TileFormat

MOST_ROWS = {"decode": 1, "concatenated": TILE_ROWS, "union": experts.MOST_BANDS * TILE_ROWS}
"""The ways of routing, each with the most rows that it takes."""

_WEIGHT_BYTES = TileFormat.BFP6.size_bytes


class Mlp(NamedTuple):
    """(SiLU(x gate) times x up) down: three N-major matrices, or three stacks of experts."""

    gate: Buffer
    up: Buffer
    down: Buffer


class Routing(NamedTuple):
    """What the router leaves for the experts."""

    mode: str
    entries: int
    """How many entries of the slot the experts walk."""
    logits: Buffer
    slot: Buffer
    scales: Buffer


def upload_experts(image: Image, name: str, stack: ArrayLike, *, at: Endpoint = BANKS[0]) -> Buffer:
    """Put [experts, K, N] in a bank as the expert build reads it: N-major Bfp6_b, folded."""
    buffer = image.allocate(name, np.shape(stack), TileFormat.BFP6, at=at, column_major=True)
    image.write_bytes(buffer, fold_bfp6(buffer.pack(stack).reshape(-1, _WEIGHT_BYTES)))
    return buffer


def upload_router(
    image: Image, router: ArrayLike, shared: ArrayLike, *, at: Endpoint = BANKS[0]
) -> Buffer:
    """Put the router's [K, experts] in a bank, with the shared gate's [K] in the next tile."""
    padded = np.pad(router, [(0, 0), (0, -np.shape(router)[1] % TILE_ROWS)])
    values = np.column_stack([padded, shared])
    return image.upload("router", values, TileFormat.BF16, at=at, column_major=True)


def stage(
    image: Image,
    x: Buffer,
    router: Buffer,
    routed: Mlp,
    shared: Mlp,
    *,
    top_k: int,
    mode: str | None = None,
    cores: int = 1,
) -> tuple[Buffer, Routing]:
    """Enqueue and await the layer, and return its output and its routing.

    The routing mode decides what the router writes into its slot:

    - `decode` takes one row. The slot holds the chosen experts by rank, and their weights.
    - `concatenated` takes up to 32 rows, and lists each row's experts in turn. A row gets the same
      bits as in `decode`.
    - `union` takes up to 128 rows, and lists every expert that some row chose, padding rows
      included.

    Args:
        image: Where it all goes.
        x: [M, K], bf16.
        router: From `upload_router`.
        routed: From `upload_experts`. An expert's width is whole tiles, and at most 16.
        shared: The expert that every row uses, as wide as the others.
        top_k: How many experts a row chooses, at most 8.
        mode: One of `MOST_ROWS`. By default the first that takes M rows.
        cores: How many share the routed experts' columns.
    """
    rows, _ = plain.check_factors(x, router)
    count, width = _check_experts(x, routed, shared, top_k)
    mode = mode or next((name for name, most in MOST_ROWS.items() if rows <= most), "union")
    if mode not in MOST_ROWS:
        raise unknown_name("routing mode", mode, MOST_ROWS)
    if rows > MOST_ROWS[mode]:
        raise InputError(f"moe: {mode} routing takes {MOST_ROWS[mode]} rows, and x has {rows}")
    require_within("moe", "cores", cores, 1)
    routing = _route(image, x, router, mode, count, width, top_k)
    gate, up = (_project(image, x, stack, routing, cores) for stack in (routed.gate, routed.up))
    image.wait()
    hidden = _activate(image, gate, up, routing, 0, experts.BAND_SCALE_TILES)
    total = _project(image, hidden, routed.down, routing, cores, is_summed=True)
    image.wait()
    gate, up = plain.stage(image, x, shared.gate), plain.stage(image, x, shared.up)
    first_tile = top_k * width if mode == "decode" else experts.SHARED_SCALE_TILE
    hidden = _activate(image, gate, up, routing, first_tile, width)
    return eltwise.stage(image, "add", plain.stage(image, hidden, shared.down), total), routing


def _check_experts(x: Buffer, routed: Mlp, shared: Mlp, top_k: int) -> tuple[int, int]:
    """Check the weights' shapes. Returns the number of experts, and the width of one in tiles."""
    shapes, inner = [stack.shape or () for stack in (*routed, *shared)], (x.shape or ())[-1]
    count, width = shapes[0][0], shapes[0][-1]
    one = [(inner, width), (inner, width), (width, inner)]
    if shapes != [(count, *shape) for shape in one] + one:
        raise InputError(f"moe: gate, up and down must be {one} in each expert, got {shapes}")
    if width % TILE_ROWS or width > experts.MOST_EXPERT_TILES * TILE_ROWS:
        widest = experts.MOST_EXPERT_TILES * TILE_ROWS
        raise InputError(f"moe: an expert's width is a multiple of 32 up to {widest}, got {width}")
    if count > experts.LIST_ENTRIES:
        raise InputError(f"moe: there may be {experts.LIST_ENTRIES} experts, got {count}")
    require_within("moe", "top_k", top_k, 1, min(count, experts.MOST_CHOSEN))
    return count, width // TILE_ROWS


def _routed_program(name: str, depth: int, slot: Buffer, **arguments: Any) -> Program:
    arguments |= {"slot_x": slot.x, "slot_y": slot.y, "slot_address": slot.address}
    build = matmul.BUILDS[name]._replace(a_pages=2 * depth, b_pages=2 * depth, **arguments)
    return Program("matmul", {matmul.FAMILY: build})


def _route(
    image: Image, x: Buffer, router: Buffer, mode: str, count: int, width: int, top_k: int
) -> Routing:
    rows, columns = plain.check_factors(x, router)
    logits = image.allocate("logits", (rows, columns), TileFormat.FP32, at=x.endpoint)
    slot = image.allocate_bytes("slot", 4 * experts.SLOT_WORDS, at=x.endpoint, zero=True)
    bands, tile_inner = x.tile_grid
    tiles = (top_k + 1) * width if mode == "decode" else experts.SHARED_SCALE_TILE + bands * width
    strip = (TILE_ROWS, tiles * TILE_ROWS)
    scales = image.allocate("scales", strip, TileFormat.BF16, at=x.endpoint, zero=True)
    blocking = plain.choose_blocking(bands, tile_inner, 1, row_block=1, column_block=1)
    program = _routed_program(
        "rtriad_router",
        blocking.depth,
        slot,
        candidates=count,
        shared_column=columns - 1,
        top_k=top_k,
        scale_x=scales.x,
        scale_y=scales.y,
        scale_address=scales.address,
        expert_tiles=width,
        shared_tiles=width,
    )
    block = plain.slice_block(x, router, logits, range(tile_count(columns)), blocking)
    block = block._replace(pipelined=1, moe_route_rows=int(mode != "decode"))
    (core,) = image.cores_for(program)
    a4 = experts.route_word(0, rows) if mode == "concatenated" else 0
    image.enqueue(core, matmul.FAMILY, block, a4=a4)
    image.wait()
    return Routing(mode, count if mode == "union" else rows * top_k, logits, slot, scales)


def _activate(
    image: Image, gate: Buffer, up: Buffer, routing: Routing, first_tile: int, band_tiles: int
) -> Buffer:
    """SwiGLU times the routing scales. Band b's scales start at `first_tile + b * band_tiles`."""
    hidden = eltwise.stage(image, "silu-mul", gate, up)
    bands, tiles = hidden.tile_grid
    shape = TILE_ROWS, tiles * TILE_ROWS
    for band in range(bands):
        own = hidden.view(shape, first_tile=band * tiles)
        scales = routing.scales.view(shape, first_tile=first_tile + band * band_tiles)
        eltwise.stage(image, "mul", own, scales, out=own)
    return hidden


def _project(
    image: Image, a: Buffer, stack: Buffer, routing: Routing, cores: int, *, is_summed: bool = False
) -> Buffer:
    """Enqueue the product of `a` with each expert of `stack` that the routing slot lists.

    The products lie side by side in the output, or with `is_summed` are added together.
    """
    count, tile_inner, width = stack.tile_grid
    is_list = routing.mode != "decode"
    rows, columns = (a.shape or ())[0], (stack.shape or ())[-1]
    shape = rows, columns if is_summed else routing.entries * columns
    out = image.allocate(f"{stack.name}_out", shape, TileFormat.BF16, at=a.endpoint)
    blocking = plain.choose_blocking(
        1, tile_inner, 1, row_block=1, column_block=1, depth=tile_inner if is_summed else None
    )
    stacks = {"expert_count": count, "expert_stride": stack.size_bytes // count}
    program = _routed_program("rtriad_bfp6", blocking.depth, routing.slot, **stacks)
    total = out.tile_grid[1]
    loaded = image.cores_for(program, min(cores, total))
    for core_index, own in _column_runs(total, len(loaded), total if is_list else width):
        entry, column = divmod(own.start, width)
        skipped = 0 if is_list and not is_summed else column * tile_inner
        block = plain.slice_block(a, stack, out, own, blocking)._replace(
            b_address=stack.address + skipped * _WEIGHT_BYTES,
            pipelined=1,
            moe_indirect=int(not is_list),
            moe_rank=0 if is_list else entry,
            moe_k_experts=int(is_summed),
        )
        run = experts.ListRun() if is_summed else experts.ListRun(entry, column, width)
        a1, a2 = (run.a1, total) if is_list else (0, 0)
        image.enqueue(loaded[core_index], matmul.FAMILY, block, a1=a1, a2=a2)
    return out


def _column_runs(total: int, cores: int, cut_every: int) -> Iterator[tuple[int, range]]:
    """Each core's share of the tile columns, in runs that cross no multiple of `cut_every`."""
    for core in range(cores):
        start, end = total * core // cores, total * (core + 1) // cores
        cuts = [start, *(at for at in range(start + 1, end) if at % cut_every == 0), end]
        yield from ((core, range(*run)) for run in pairwise(cuts))

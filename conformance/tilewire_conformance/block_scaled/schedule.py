"""The order of loads, multiplies and barriers in one workgroup, as a list of operations.

A *ring* is a set of buffers that tiles use in turn, and *landing registers* hold data on its way
from memory to LDS.

An operation names the ring slots that it touches, and the workgroup obeys without checking. So a
schedule is right only if the right data is in each slot when it is read.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tilewire_conformance.block_scaled.parameters import KernelParameters


class FetchA(NamedTuple):
    """A tile of A, from memory to landing registers."""

    tile: int
    slot: int


class StoreA(NamedTuple):
    """Landing registers to LDS."""

    slot: int
    lds_slot: int


class CopyA(NamedTuple):
    """A tile of A, from memory straight to LDS."""

    tile: int
    lds_slot: int


class LoadB(NamedTuple):
    """One K step of a tile of B, from memory to registers."""

    tile: int
    step: int
    slot: int


class LoadScales(NamedTuple):
    """A tile's scales, from memory to registers."""

    tile: int
    slot: int


class FetchScaleGroup(NamedTuple):
    """The scales of a group of tiles, from memory to landing registers."""

    first_tile: int


class StoreScaleGroup(NamedTuple):
    """The group's landing registers to each warp's strip of LDS."""


class ReadScaleStrip(NamedTuple):
    """The scales of one tile of the group, from the strip to registers."""

    member: int
    slot: int


class Multiply(NamedTuple):
    """Every MFMA of one K step."""

    step: int
    lds_slot: int
    b_slot: int
    scale_slot: int


class Barrier(NamedTuple):
    """The warps meet. A full barrier also waits for loads, which costs only time."""

    full: bool


Operation = (
    FetchA
    | StoreA
    | CopyA
    | LoadB
    | LoadScales
    | FetchScaleGroup
    | StoreScaleGroup
    | ReadScaleStrip
    | Multiply
    | Barrier
)
Operations = Iterator[Operation]


def schedule(p: KernelParameters, tiles: int) -> list[Operation]:
    """What a workgroup does over `tiles` outer K tiles."""
    if not p.b_prefetch:
        return list(_serial(p, tiles))
    if 2 < p.pipeline_depth <= tiles:
        return list(_deeply_pipelined(p, tiles))
    return list(_double_buffered(p, tiles))


def _fetch_a(p: KernelParameters, tile: int, slot: int) -> Operations:
    if not p.dram_to_lds:
        yield FetchA(tile, slot)


def _a_to_lds(p: KernelParameters, tile: int, slot: int) -> Operation:
    lds_slot = tile % p.num_a_slots
    return CopyA(tile, lds_slot) if p.dram_to_lds else StoreA(slot, lds_slot)


def _load_b(p: KernelParameters, tile: int, slot: int) -> list[Operation]:
    return [LoadB(tile, step, slot) for step in range(p.num_k_mmas)]


def _multiply(p: KernelParameters, tile: int, b_slot: int, scale_slot: int) -> list[Operation]:
    lds_slot = tile % p.num_a_slots
    return [Multiply(step, lds_slot, b_slot, scale_slot) for step in range(p.num_k_mmas)]


def _interleaved(first: list[Operation], second: list[Operation]) -> Operations:
    for pair in zip(first, second, strict=True):
        yield from pair


def _serial(p: KernelParameters, tiles: int) -> Operations:
    for tile in range(tiles):
        yield from _fetch_a(p, tile, 0)
        yield _a_to_lds(p, tile, 0)
        yield LoadScales(tile, 0)
        yield Barrier(full=True)
        yield from _interleaved(_load_b(p, tile, 0), _multiply(p, tile, 0, 0))
        yield Barrier(full=True)


def _start_scales(p: KernelParameters, tile: int) -> Operations:
    if p.scale_group > 1 and tile % p.scale_group == 0:
        yield FetchScaleGroup(tile)


def _finish_scales(p: KernelParameters, tile: int) -> Operations:
    if p.scale_group == 1:
        yield LoadScales(tile, 0)
        return
    if tile % p.scale_group == 0:
        yield StoreScaleGroup()
    yield ReadScaleStrip(tile % p.scale_group, 0)


def _double_buffered(p: KernelParameters, tiles: int) -> Operations:
    yield from _start_scales(p, 0)
    yield from _fetch_a(p, 0, 0)
    yield _a_to_lds(p, 0, 0)
    yield from _load_b(p, 0, 0)
    yield from _finish_scales(p, 0)
    yield Barrier(full=True)
    for tile in range(tiles - 1):
        ahead = tile + 1
        loads, multiplies = _load_b(p, ahead, ahead % 2), _multiply(p, tile, tile % 2, 0)
        yield from _start_scales(p, ahead)
        if p.cluster_drain_sched:
            yield from _fetch_a(p, ahead, 0)
            yield from _interleaved(loads, multiplies)
        else:
            yield from loads + multiplies
            yield from _fetch_a(p, ahead, 0)
        yield _a_to_lds(p, ahead, 0)
        yield from _finish_scales(p, ahead)
        yield Barrier(full=p.pipeline_depth <= 2 and not p.cluster_drain_sched)
    last = _multiply(p, tiles - 1, (tiles - 1) % 2, 0)
    # With cluster_drain_sched, the last tile's K steps run in groups of mfma_cluster. That does not
    # reorder them, so it changes the result only if mfma_cluster is 0, when none of them runs.
    if not p.cluster_drain_sched or p.mfma_cluster > 0:
        yield from last
    yield Barrier(full=True)


def _deeply_pipelined(p: KernelParameters, tiles: int) -> Operations:
    def load(tile: int) -> Operations:
        yield from _fetch_a(p, tile, tile % p.num_a_load_slots)
        yield from _load_b(p, tile, tile % p.num_b_slots)
        yield LoadScales(tile, tile % p.num_scale_slots)

    lead = p.pipeline_depth - 1
    for tile in range(lead):
        yield from load(tile)
    yield _a_to_lds(p, 0, 0)
    yield Barrier(full=False)
    for tile in range(tiles):
        if tile + lead < tiles:
            yield from load(tile + lead)
        yield from _multiply(p, tile, tile % p.num_b_slots, tile % p.num_scale_slots)
        if tile + 1 < tiles:
            yield _a_to_lds(p, tile + 1, (tile + 1) % p.num_a_load_slots)
            yield Barrier(full=False)
    yield Barrier(full=True)

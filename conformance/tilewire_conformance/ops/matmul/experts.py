"""The expert build's reader, which looks each tile of B up through the routing slot."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tilewire.families.matmul import experts
from tilewire.families.queue import DRAM_ALIGNMENT, ErrorCode
from tilewire.formats.bfp import unfold_bfp6
from tilewire.tiles import TileFormat
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.port import Port

Tiles = NDArray[np.int64]

_TILE_BYTES = TileFormat.BFP6.size_bytes
_ABSENT = -1
_WORDS_IN_A_READ = DRAM_ALIGNMENT // 4


def loader(job: Job) -> Callable[[Tiles], Array]:
    """Read the slot, or refuse. The result loads tiles of B, numbered as in one N-major matrix."""
    block, a1 = job.block, job.descriptor.a1
    chosen = _read_slot(job) if experts.reads_slot(block, a1) else None
    weights = job.operand("b")
    if chosen is not None:
        _check_stack(job, weights)
    stack = job.port("experts", *weights.endpoint, weights.address)

    def load(tiles: Tiles) -> Array:
        expert = np.zeros_like(tiles)
        if chosen is not None:
            column, inner = np.divmod(tiles, block.tile_inner)
            entry, tiles = experts.place(block, a1, inner, column)
            expert = chosen[entry]
        offsets = expert * job.build.expert_stride + tiles * _TILE_BYTES
        is_read = expert != _ABSENT
        data = np.zeros((*tiles.shape, _TILE_BYTES), np.uint8)
        data[is_read] = stack.read_pieces(
            offsets[is_read], _TILE_BYTES, tile_format=TileFormat.BFP6
        )
        return job.unit.unpack(unfold_bfp6(data), TileFormat.BFP6)

    return load


def _check_stack(job: Job, weights: Port) -> None:
    """A card cannot tell that the stride or the depth does not suit a stack. Its allocation can."""
    block, stride, home = job.block, job.build.expert_stride, job.buffer_at(weights)
    if not (home and home.shape and len(home.shape) == 3):
        return
    count, tile_inner, _ = home.tile_grid
    if stride * count != home.size_bytes:
        size_bytes = home.size_bytes // count
        message = f"the stride is {stride}, and an expert of {home.name} has {size_bytes} bytes"
        job.report(Kind.RULE, message, field="expert_stride", rule="stride-is-an-expert")
    if block.moe_k_experts and block.fetch_depth != tile_inner:
        message = (
            f"the depth is {block.fetch_depth}, and an expert of {home.name} has Kt {tile_inner}"
        )
        job.report(Kind.RULE, message, field="depth", rule="depth-is-an-expert")


def _read_slot(job: Job) -> Tiles:
    """The expert of each entry that the descriptor uses."""
    block, build, a1 = job.block, job.build, job.descriptor.a1
    if not build.expert_count or build.expert_stride % DRAM_ALIGNMENT:
        _refuse(job, "the launch gave no experts, or a stride that is not a multiple of 64")
    slot = job.port("slot", build.slot_x, build.slot_y, build.slot_address)
    first, _ = experts.place(block, a1, 0, 0)
    last, _ = experts.place(block, a1, block.tile_inner - 1, block.tile_cols - 1)
    chosen = np.full(experts.LIST_ENTRIES, _ABSENT)
    if a1 & experts.LIST_MODE:
        words = slot.read_words(experts.LIST_BYTES // 4)
        length = int(words[experts.LIST_ENTRIES])
        if length > experts.LIST_ENTRIES:
            _refuse(job, f"the slot's list has {length} entries, and {len(chosen)} is the most")
        used = {entry: words[entry] for entry in range(first, min(last + 1, length))}
    else:
        start = first - first % _WORDS_IN_A_READ
        reads = (last - start) // _WORDS_IN_A_READ + 1
        words = slot.read_words(reads * _WORDS_IN_A_READ, offset=4 * start)
        used = {entry: words[entry - start] for entry in range(first, last + 1)}
    for entry, expert in used.items():
        if expert >= build.expert_count:
            _refuse(job, f"entry {entry} of the slot names expert {expert} of {build.expert_count}")
        chosen[entry] = expert
    return chosen


def _refuse(job: Job, cause: str) -> None:
    job.refuse(f"{cause}; a card also leaves garbage in C", error=ErrorCode.MOE_EXPERT_INDEX)

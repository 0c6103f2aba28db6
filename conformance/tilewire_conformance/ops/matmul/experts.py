"""The expert build's reader, which looks each tile of B up through the routing slot.

When this build refuses a descriptor, it leaves a reason and two values in mailbox words 8 to 10, at
0x1020 in the queue's region, and counts the refusal in word 11. The mailbox's other words are not
modelled. A refusal for the slot or the blocking also overwrites C: a card writes whatever its
buffers held, and the model writes NaN.
"""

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
from tilewire_conformance.ops.matmul import reader

Tiles = NDArray[np.int64]

_TILE_BYTES = TileFormat.BFP6.size_bytes
_ABSENT = -1
_WORDS_IN_A_READ = DRAM_ALIGNMENT // 4


def loader(job: Job) -> Callable[[Tiles], Array]:
    """Read the slot, or refuse. The result loads tiles of B, numbered as in one N-major matrix."""
    block, a1, chosen = job.block, job.descriptor.a1, read_slot(job)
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


def fetch_list(job: Job) -> NDArray[np.uint32] | None:
    """Check the launch's arguments, and in the list mode read the list and its length."""
    build, is_list = job.build, job.descriptor.a1 & experts.LIST_MODE
    if not build.expert_count or build.expert_stride % DRAM_ALIGNMENT:
        _refuse(job, "the launch gave no experts, or a stride that is not a multiple of 64")
    scratch = build.scratch_address
    if scratch is not None and (not scratch or (scratch % DRAM_ALIGNMENT and not is_list)):
        _refuse(job, f"the launch's scratch address {scratch:#x} is 0, or not a multiple of 64")
    return _slot(job).read_words(experts.LIST_BYTES // 4) if is_list else None


def read_slot(job: Job) -> Tiles | None:
    """The expert of each entry that the descriptor uses, or None if it reads no slot."""
    block, count, a1 = job.block, job.build.expert_count, job.descriptor.a1
    if block.probe_no_read or not experts.reads_slot(block, a1):
        return None
    listed = fetch_list(job)
    first, _ = experts.place(block, a1, 0, 0)
    last, _ = experts.place(block, a1, block.tile_inner - 1, block.tile_cols - 1)
    chosen = np.full(experts.LIST_ENTRIES, _ABSENT)
    if listed is not None:
        length = int(listed[experts.LIST_ENTRIES])
        if length > experts.LIST_ENTRIES:
            _refuse(job, f"the slot's list has {length} entries, and {len(chosen)} is the most")
        last = min(last, length - 1)
    for entry in range(first, last + 1):
        expert = _read_entry(job, entry) if listed is None else listed[entry]
        if expert >= count:
            _refuse(job, f"entry {entry} of the slot names expert {expert} of {count}")
        chosen[entry] = expert
    return chosen


def _slot(job: Job) -> Port:
    return job.port("slot", job.build.slot_x, job.build.slot_y, job.build.slot_address)


def _read_entry(job: Job, entry: int) -> int:
    line, word = divmod(entry, _WORDS_IN_A_READ)
    return int(_slot(job).read_words(_WORDS_IN_A_READ, offset=line * DRAM_ALIGNMENT)[word])


def _refuse(job: Job, cause: str) -> None:
    reader.drain(job, reader.Reason.BAD_SLOT)
    job.refuse(f"{cause}, and C is overwritten with garbage", error=ErrorCode.MOE_EXPERT_INDEX)

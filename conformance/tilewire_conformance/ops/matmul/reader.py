"""What the matmul reader does to its buffers, and what the expert build leaves when it refuses."""

import math
from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from tilewire.families import matmul
from tilewire.families.matmul import addresses
from tilewire.families.matmul.experts import MAILBOX_REASON
from tilewire.families.queue import ErrorCode
from tilewire.formats.words import Bytes
from tilewire_conformance.device.job import Job

_UNDEFINED_BYTE = 0xFF


class Reason(IntEnum):
    """Why the expert build refused a descriptor, as its mailbox tells the host."""

    NO_TILES = 1
    PASS_TOO_LARGE = 2
    A_OFF_GRID = 3
    B_OFF_GRID = 4
    NOT_PIPELINED = 6
    BAD_BLOCKING = 7
    BAD_SLOT = 9


def leave_reason(job: Job, reason: Reason, first: int, second: int) -> None:
    """In the expert build, put a reason and its two values in the mailbox, and count it."""
    if job.build.moe:
        l1 = job.banks[job.core]
        *_, count = l1.read(MAILBOX_REASON, 16).view("<u4").tolist()
        words = np.array([reason, first, second, count + 1]).astype("<u4")  # which wraps them
        l1.write(MAILBOX_REASON, words.view(np.uint8))


def undefined_c(job: Job) -> Bytes:
    """Tiles of NaN, which stand for a C that a card fills with whatever its buffers held."""
    shape = job.block.tile_rows, job.block.tile_cols, job.build.output.size_bytes
    return np.full(shape, _UNDEFINED_BYTE, np.uint8)


def pass_counts(block: matmul.Block) -> tuple[int, int]:
    """How many passes it takes to cover the rows of C, and how many to cover its columns."""
    return -(-block.tile_rows // block.pass_rows), -(-block.tile_cols // block.pass_columns)


def _chunks(job: Job) -> Iterator[tuple[str, int, int]]:
    """The name of each input buffer, its pages, and the pages of one chunk."""
    yield "a", job.build.a_pages, job.block.fetch_depth * job.block.pass_rows
    yield "b", job.build.b_pages, job.block.fetch_depth * job.block.pass_columns


def check_grids(job: Job, *, refuses: bool = True) -> None:
    """Refuse if a chunk of A or of B would straddle the end of its circular buffer."""
    for name, pages, span in _chunks(job):
        if pages < span or pages % span or job.state.positions.get(name, 0) % span:
            a_bytes = job.state.positions.get("a", 0) * addresses.A_TILE_BYTES
            reason = Reason.A_OFF_GRID if name == "a" else Reason.B_OFF_GRID
            leave_reason(job, reason, a_bytes, job.block.fetch_depth * job.block.pass_rows)
            if refuses:
                job.push(name, pages=pages, span=span)
            return


def push_chunks(job: Job, factors: int, *, pipelined: bool) -> None:
    """Advance both input buffers over a whole descriptor that multiplies by `factors` weights."""
    block = job.block
    count = factors * math.prod(pass_counts(block)) * (block.tile_inner // block.fetch_depth)
    for name, pages, span in _chunks(job):
        job.push(name, pages=pages, span=span, count=count)
    # Reusing A skips the read from DRAM, and not the wait for two free chunks.
    if pipelined and count > 1 and any(span == pages for _, pages, span in _chunks(job)):
        cause = "the pipelined reader needs room for two chunks in each circular buffer"
        job.refuse(cause, error=ErrorCode.CB_WAIT_TIMEOUT, field="pipelined")


def drain(job: Job, reason: Reason) -> None:
    """After a late refusal the expert build pushes empty chunks, so that C is overwritten."""
    block: matmul.Block = job.block
    leave_reason(job, reason, block.fetch_depth * block.pass_columns, block.pass_columns)
    if not block.probe_no_write:
        job.spend(size_bytes=block.tile_rows * block.tile_cols * job.build.output.size_bytes)
        places = np.indices((block.tile_rows, block.tile_cols))
        tiles = addresses.c_tile.many(block, job.descriptor, *places)
        job.operand("c").write_tiles(tiles, undefined_c(job), job.build.output)

"""Stage the puller's work: its three data movers, and programs for PULL."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewire.errors import InputError
from tilewire.families import copy, fill, pull, queue, row_copy
from tilewire.families import descriptor as descriptors
from tilewire.families.puller import program
from tilewire.families.puller.program import Entry, EntryKind, HeaderWord
from tilewire.layout import Family, RefusedError
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.image import Image
from tilewire.staging.operands import BF16_ONLY, matrix_shape, pointing, require_within
from tilewire.staging.program import Program
from tilewire.tiles import TILE_ROWS

PROGRAM = Program("puller", dict.fromkeys(m.FAMILY for m in (pull, row_copy, fill, copy)))
_LONGEST_MOVE_BYTES = 256 << 20
_WORD_LIMIT = 1 << 32


def stage_fill(image: Image, destination: Buffer, value: int) -> None:
    """Enqueue and await the storing of one word in all of a buffer."""
    pieces = _split_for_moves(destination)
    blocks = [
        fill.block(size_bytes=p.size_bytes, value=value, **pointing("destination", p))
        for p in pieces
    ]
    _enqueue_and_await(image, fill.FAMILY, blocks)


def stage_copy(image: Image, source: Buffer, destination: Buffer) -> None:
    """Enqueue and await the copying of a buffer to the start of another."""
    pairs = zip(
        _split_for_moves(source),
        _split_for_moves(destination.part(0, source.size_bytes)),
        strict=True,
    )
    blocks = [
        copy.block(size_bytes=a.size_bytes, **pointing("source", a), **pointing("destination", b))
        for a, b in pairs
    ]
    _enqueue_and_await(image, copy.FAMILY, blocks)


def row_copy_block(source: Buffer, row: int, destination: Buffer, to_row: int) -> row_copy.RowCopy:
    """The block that copies a row of one bf16 matrix to a row of another, or of the same."""
    fields: dict[str, int] = {}
    for name, buffer, matrix_row in (("source", source, row), ("destination", destination, to_row)):
        rows, _ = matrix_shape("row-copy", buffer, BF16_ONLY)
        require_within("row-copy", f"the row of {buffer.name}", matrix_row, 0, rows - 1)
        first_tile = matrix_row // TILE_ROWS * buffer.tile_grid[1]
        fields |= {
            f"{name}_row": matrix_row % TILE_ROWS,
            **pointing(name, buffer, first_tile=first_tile),
        }
    if source.tile_grid[1] != destination.tile_grid[1]:
        raise InputError(f"row-copy: {source.name} and {destination.name} differ in width")
    return row_copy.block(tile_count=source.tile_grid[1], **fields)


def stage_row_copy(
    image: Image, source: Buffer, row: int, destination: Buffer, to_row: int
) -> None:
    """Enqueue and await the copying of one row."""
    _enqueue_and_await(image, row_copy.FAMILY, [row_copy_block(source, row, destination, to_row)])


def stage_replay(
    image: Image,
    target: Endpoint,
    family: Family[Any],
    first: Any,
    second: Any,
    *,
    steps: int,
    nonce: int = queue.DEFAULT_NONCE,
) -> Buffer:
    """Have a puller send a core one block for each step, and await each. Returns its program.

    As upstream's host does, this takes the blocks of two steps, and advances each word by their
    difference from then on. The host itself must send that core nothing.

    Args:
        image: Where it all goes.
        target: A core that runs the family, and has not been sent anything.
        family: The family of both blocks.
        first: The block of step 0.
        second: The block of step 1.
        steps: The number of steps to run.
        nonce: The target's nonce, from which its tokens are derived.
    """
    require_within("pull", "steps", steps, 1)
    if target not in image.programs or family not in image.programs[target].builds:
        raise InputError(f"pull: no program that runs {family.name} is loaded on {target}")
    words, later = family.to_words(first), family.to_words(second)
    patches = [
        (n, (b - a) % _WORD_LIMIT)
        for n, (a, b) in enumerate(zip(words, later, strict=True))
        if a != b
    ]
    slot = queue.slot_address(0)
    sent = descriptors.FAMILY.make({"opcode": family.opcode, "a0": slot})
    last = family.from_words(
        (a + (b - a) * (steps - 1)) % _WORD_LIMIT for a, b in zip(words, later, strict=True)
    )
    for block in (first, last):
        if problems := image.programs[target].problems(family, block, sent):
            raise RefusedError(f"this {family.name} block", problems)
    publish = [
        Entry(EntryKind.WRITE, {"xy": queue.pack_xy(*target), "address": slot}, words, patches),
        Entry(EntryKind.RING, {"target": 0, "index": 0, "index_step": 1}, list(sent)),
        Entry(EntryKind.HEAD, {"target": 0, "head": 1, "head_step": 1}),
    ]
    wait = [Entry(EntryKind.AWAIT, {"queue": 0, "count": 1, "count_step": 1})]
    (core,) = image.cores_for(PROGRAM, pool="replay")
    queues = {target: (nonce, image.capacity)}
    uploaded = upload_program(image, core, queues, [publish, wait])
    for step in range(steps):
        block = pull.block(program_address=uploaded.address, step=step, last_segment=1)
        image.enqueue(core, pull.FAMILY, block)
    image.wait()
    return uploaded


def upload_program(
    image: Image,
    core: Endpoint,
    queues: Mapping[Endpoint, tuple[int, int]],
    segments: Sequence[Sequence[Entry]],
    *,
    groups: Sequence[Sequence[int]] = (),
    log: Buffer | None = None,
) -> Buffer:
    """Encode a program for PULL, and upload it to the L1 of the puller's `core`.

    `queues` gives the nonce and the ring's capacity of each core that the program sends work to.

    A group is a queue's index, x low, y low, x high, y high and the number of its cores. `log` is
    where a dry run keeps its records, on the same core.
    """
    table: list[int] = []
    for target, (nonce, capacity) in queues.items():
        table += [queue.pack_xy(*target), nonce, capacity - 1, 0]
    header = [0] * (program.HEADER_BYTES // 4)
    header[HeaderWord.MAGIC], header[HeaderWord.VERSION] = program.MAGIC, 1
    header[HeaderWord.QUEUE_COUNT], header[HeaderWord.SEGMENT_COUNT] = len(queues), len(segments)
    header[HeaderWord.QUEUE_TABLE] = 4 * len(header)
    if groups:
        header[HeaderWord.GROUP_COUNT] = len(groups)
        header[HeaderWord.GROUP_TABLE] = 4 * (len(header) + len(table))
        table += [word for group in groups for word in (*group, 0, 0)]
    if log:
        header[HeaderWord.LOG_ADDRESS], header[HeaderWord.LOG_BYTES] = log.address, log.size_bytes
    header[HeaderWord.SEGMENT_TABLE] = 4 * (len(header) + len(table))
    starts, body = [], list[int]()
    for segment in segments:
        starts.append(header[HeaderWord.SEGMENT_TABLE] + 4 * (len(segments) + len(body)))
        body += [
            word for entry in (*segment, Entry(EntryKind.SEGMENT)) for word in entry.to_words()
        ]
    words = np.array([*header, *table, *starts, *body, EntryKind.END], "<u4")
    earlier = (b.end for b in image.buffers.values() if b.endpoint == core)
    start = max(earlier, default=program.PROGRAM_ADDRESS)
    address = start + -start % queue.L1_ALIGNMENT
    return image.upload_bytes("pull program", words, at=core, address=address)


def _split_for_moves(buffer: Buffer) -> list[Buffer]:
    starts = range(0, buffer.size_bytes, _LONGEST_MOVE_BYTES)
    return [buffer.part(at, min(buffer.size_bytes - at, _LONGEST_MOVE_BYTES)) for at in starts]


def _enqueue_and_await(image: Image, family: Family[Any], blocks: Sequence[Any]) -> None:
    (core,) = image.cores_for(PROGRAM)
    for block in blocks:
        image.enqueue(core, family, block)
    image.wait()

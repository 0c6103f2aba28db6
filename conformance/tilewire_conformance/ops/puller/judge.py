"""Judges the puller's executed descriptors from their bytes."""

from collections.abc import Iterator

import numpy as np

from tilewire.families.puller.program import (
    HEADER_BYTES,
    QUEUE_WORDS,
    Entry,
    EntryKind,
    HeaderWord,
    entries,
)
from tilewire.families.queue import MAGIC, QUEUE_BASE
from tilewire.staging import Buffer
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.memory import on_noc_packed
from tilewire_conformance.models import parts
from tilewire_conformance.models.execution import Execution, elements

_MOST_QUEUES = 256


def judge_fill(run: Execution) -> None:
    """Every word must hold the value."""
    expected = np.full(run.block.size_bytes // 4, run.block.value)
    run.expect("words", parts.words_of(run.operand("destination")), expected)


def judge_copy(run: Execution) -> None:
    """Every word must be what the source held."""
    expected = run.operand("source").read_bytes(run.before).view("<u4")
    run.expect("words", parts.words_of(run.operand("destination")), expected)


def judge_row_copy(run: Execution) -> None:
    """The one row must be the source's, and the others as they were."""
    block = run.block
    if not block.tile_count:
        run.decline("it copies no tile")
    shape = TILE_ROWS, block.tile_count * TILE_ROWS
    source, out = (run.tensor(name, shape, TileFormat.BF16) for name in ("source", "destination"))
    expected = out.read(run.before).copy()
    expected[block.destination_row] = source.read(run.before)[block.source_row]
    run.expect("rows", elements(out, ("row", "column"), lambda rows: rows), expected)


def judge_pull(run: Execution) -> None:
    """A PULL computes nothing, and what it sends is judged where that runs.

    Its queue table can still be wrong: each queue's mask must be that of its ring.
    """
    run.writes_no_result = True
    header = Buffer("program", *run.core, run.block.program_address, HEADER_BYTES)
    words = header.read_bytes(run.before).view("<u4").tolist()
    count = min(words[HeaderWord.QUEUE_COUNT], _MOST_QUEUES)
    start = (header.address + words[HeaderWord.QUEUE_TABLE]) % 2**32
    table = Buffer("program", *run.core, start, 4 * QUEUE_WORDS * count)
    rows = table.read_bytes(run.before).view("<u4").reshape(count, QUEUE_WORDS).tolist()
    for number, (xy, _, mask, _) in enumerate(rows):
        core = on_noc_packed(xy)
        magic, capacity = run.before.read(core, QUEUE_BASE, 8).view("<u4").tolist()
        # A mask of 0xFFFF stands in a program that writes its descriptors by address.
        if magic == MAGIC and mask not in (capacity - 1, 0xFFFF):
            cause = f"queue {number} has mask {mask}, and core {core} a ring of {capacity}"
            run.wrong_operand(table, 4 * (QUEUE_WORDS * number + 2), cause)
    if any(entry.kind == EntryKind.ROW_COPY for entry in _entries_run(run, words)):
        run.take_on_trust("the rows that its ROWCOPY entries copy")


def _entries_run(run: Execution, header: list[int]) -> Iterator[Entry]:
    def read(offset: int, count: int) -> list[int]:
        address = (run.block.program_address + offset) % 2**32
        words: list[int] = run.before.read(run.core, address, 4 * count).view("<u4").tolist()
        return words

    for number in range(run.block.first_segment, run.block.last_segment + 1):
        (start,) = read(header[HeaderWord.SEGMENT_TABLE] + 4 * number, 1)
        yield from (entry for _, entry in entries(read, start))

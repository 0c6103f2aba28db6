"""The top-k kernel. It reads bf16 logits, and writes a result block in L1 for each row."""

import numpy as np
from numpy.typing import NDArray

from tilewire.families.selection import records, rules
from tilewire.families.selection.blocks import Block
from tilewire.families.selection.records import RESULT_BYTES, ResultWord
from tilewire.families.streaming import BF16_BYTES
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.rows import read_rows
from tilewire_conformance.ops.topk import compute

_SCANNERS = 4
"""With a helper area, this many scanners take the tiles in turn. RED_DROP_HELPER loses the last."""
_KEY_LIMIT = 1 << 16


def run(job: Job) -> None:
    """Execute one descriptor. The helper area's scratch contents are not modelled."""
    block: Block = job.block
    depth = block.fetch_depth
    job.push("logits", pages=job.build.logits_pages, span=depth, count=block.tile_count // depth)
    job.spend(size_bytes=block.tile_count * BF16_BYTES)
    rows = block.row + np.arange(block.result_rows)
    words = read_rows(job.operand("logits"), rows, np.arange(block.tile_count))
    scanned = np.arange(block.tile_count * TILE_ROWS)
    if block.uses_helper and block.red_drop_helper:
        scanned = scanned[scanned // TILE_ROWS % _SCANNERS != _SCANNERS - 1]
    count = 0 if block.drain_only else block.select_count
    for number, bits in enumerate(words.reshape(len(rows), -1).astype(np.int64)):
        result = job.local("result_address", block.result_address + number * RESULT_BYTES)
        chosen = scanned[compute.ranking(bits[scanned])[:count]]
        if block.tail_stats:
            _write_tail(block, result, bits)
        write_words(result, ResultWord.PAIRS, np.stack([chosen, bits[chosen] << 16], axis=1))
        (sequence,) = result.read_words(1, offset=4 * ResultWord.SEQUENCE).tolist()
        write_words(result, 0, [records.RESULT_MAGIC, len(chosen), sequence + 1, 0])


def write_words(port: Port, word_index: int, values: list[int] | NDArray[np.int64]) -> None:
    """Store values, wrapped to 32 bits, in a record."""
    port.write(np.asarray(values, np.int64).astype("<u4"), offset=4 * word_index)


def _write_tail(block: Block, result: Port, bits: NDArray[np.int64]) -> None:
    """Count the logits between the host's tail keys. Bad keys give status 0, not a refusal."""
    status = 0
    if 1 <= block.tail_bins <= records.MAX_TAIL_BINS and not block.drain_only:
        keys = result.read_words(block.tail_bins, offset=4 * ResultWord.TAIL_KEYS).astype(np.int64)
        if keys[0] < _KEY_LIMIT and (np.diff(keys) < 0).all():
            write_words(result, ResultWord.TAIL_COUNTS, compute.tail_counts(bits, keys))
            status = records.TAIL_MAGIC
    write_words(result, ResultWord.TAIL_STATUS, [status])


KERNEL = Kernel(run, writer_only={rule.name for rule in rules.TOPK_WRITER})

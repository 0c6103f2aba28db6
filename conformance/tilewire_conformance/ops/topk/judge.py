"""Judges an executed top-k descriptor from its bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families.selection import records
from tilewire.families.selection.records import RESULT_BYTES, ResultWord
from tilewire.staging import Buffer
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.execution import Execution, plain_values
from tilewire_conformance.ops.topk import oracle


def judge(run: Execution) -> None:
    """Each row's result block must list that row's largest logits, and count its tail."""
    block = run.block
    tiles = run.tensor("logits", (TILE_ROWS, block.tile_count * TILE_ROWS), TileFormat.BF16)
    rows = tiles.read(run.before)[block.row : block.row + block.result_rows]
    if np.isnan(rows).any():
        run.decline("a logit is NaN, which has no rank among numbers")
    for number, logits in enumerate(rows):
        address = block.result_address + number * RESULT_BYTES
        result = Buffer("result", *run.core, address, RESULT_BYTES)
        words = result.read_bytes(run.before).view("<u4")
        chosen = [] if block.drain_only else oracle.topk(logits, block.select_count)
        header = [
            records.RESULT_MAGIC,
            len(chosen),
            (int(words[ResultWord.SEQUENCE]) + 1) % 2**32,
            0,
        ]
        run.expect("result header", record_words(result, 0, len(header)), header)
        if chosen:
            pairs = np.stack([chosen, logits[chosen].view("<u4")], axis=1).ravel()
            run.expect("pairs", record_words(result, ResultWord.PAIRS, pairs.size), pairs)
        if block.tail_stats and not block.drain_only:
            _judge_tail(run, result, words, logits)


def record_words(record: Buffer, first: int, count: int) -> Output:
    """Some 32-bit words of a record, as an output."""
    return plain_values(record, "<u4", ("word",), lambda words: words[first : first + count])


def _judge_tail(run: Execution, result: Buffer, words: NDArray[Any], logits: NDArray[Any]) -> None:
    bins = run.block.tail_bins
    keys = words[ResultWord.TAIL_KEYS :][: min(bins, records.MAX_TAIL_BINS)].astype(np.int64)
    if not 1 <= bins <= records.MAX_TAIL_BINS or keys[0] >> 16 or (np.diff(keys) >= 0).any():
        message = (
            f"the {bins} tail keys must be 1 to 32 descending 16-bit numbers, so none is counted"
        )
        run.wrong_operand(result, 4 * ResultWord.TAIL_KEYS, message)
        return
    # A key is a bf16 word with its sign bit flipped, or all its bits if it is negative.
    bits = np.where(keys >> 15, keys ^ 0x8000, keys ^ 0xFFFF)
    edges = (bits << 16).astype("<u4").view("<f4")
    if np.isnan(edges).any():
        run.decline("a tail key stands for a NaN, which has no rank among numbers")
    counts = oracle.tail_counts(logits, edges.tolist())
    run.expect("tail counts", record_words(result, ResultWord.TAIL_COUNTS, len(counts)), counts)
    run.expect("tail status", record_words(result, ResultWord.TAIL_STATUS, 1), [records.TAIL_MAGIC])

"""Stage top-k: a core with its records in L1, the descriptor, and reading the result back."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.families import sample, topk
from tilewire.families.selection import records
from tilewire.families.selection.records import RESULT_BYTES, ResultWord
from tilewire.families.streaming import BF16_BYTES, fit
from tilewire.staging.allocator import place_circular_buffers
from tilewire.staging.buffer import Buffer, Memory
from tilewire.staging.image import Image
from tilewire.staging.operands import BF16_ONLY, matrix_shape, pointing, require_within, whole_tiles
from tilewire.staging.program import Program
from tilewire.tiles import TILE_ROWS


class Result(NamedTuple):
    """A decoded result block."""

    indices: NDArray[np.uint32]
    values: NDArray[np.float32]
    """Largest first."""
    sequence: int
    """How many times the block has been filled."""
    token: int | None
    """The token that the sampler drew from these logits, or None if it has not run."""
    tail_counts: NDArray[np.uint32] | None


class Selector(NamedTuple):
    """A core that selects and samples, with its records."""

    block: topk.Block
    """The fields that all its descriptors share."""
    results: Buffer
    state: Buffer

    def read(self, memory: Memory, *, row: int = 0, tail_bins: int = 0) -> Result:
        """Read back the result for one of the rows of the last descriptor."""
        data = self.results.part(row * RESULT_BYTES, RESULT_BYTES).read_bytes(memory)
        return decode_result(data.tobytes(), tail_bins=tail_bins)


def decode_result(data: bytes, *, tail_bins: int = 0) -> Result:
    """A result block from its 816 bytes. With `tail_bins`, it must hold counts."""
    if len(data) != RESULT_BYTES:
        raise InputError(f"topk: a result block is {RESULT_BYTES} bytes, got {len(data)}")
    words = np.frombuffer(data, "<u4")
    magic, count, sequence, has_token, token = words[: ResultWord.TOKEN + 1].tolist()
    if magic != records.RESULT_MAGIC:
        raise InputError(f"topk: no result was written here: the magic is {magic:#x}")
    require_within("topk", "the result's count", count, 0, records.MAX_SELECT)
    require_within("topk", "tail_bins", tail_bins, 0, records.MAX_TAIL_BINS)
    if tail_bins and words[ResultWord.TAIL_STATUS] != records.TAIL_MAGIC:
        raise InputError("topk: the result has no tail counts")
    indices, bits = words[ResultWord.PAIRS :][: 2 * count].reshape(count, 2).T.copy()
    tail = words[ResultWord.TAIL_COUNTS :][: tail_bins + 1] if tail_bins else None
    return Result(indices, bits.view("<f4"), sequence, token if has_token else None, tail)


def load(
    image: Image, *, vocabulary: int, count: int, helper: bool = False, prefetch: int = 48
) -> Selector:
    """Load a core to keep the `count` largest of `vocabulary` logits, a multiple of 64."""
    tiles = whole_tiles("topk", "the vocabulary", vocabulary, multiple=2 * TILE_ROWS)
    require_within("topk", "count", count, 1, records.MAX_SELECT)
    depth = fit(tiles // 2, prefetch)  # not fit(tiles), as the device wants whole pairs of fetches
    sizes = {
        "logits": 2 * depth * BF16_BYTES,
        "results": records.MAX_ROWS * RESULT_BYTES + records.HELPER_BYTES,
        "state": records.STATE_BYTES,
    }
    places, build = place_circular_buffers(sizes), topk.Build(depth)
    core = image.load(Program("topk", {topk.FAMILY: build, sample.FAMILY: build}))
    results, state = (
        image.allocate_bytes(name, sizes[name], at=core, address=places[name], zero=True)
        for name in ("results", "state")
    )
    block = topk.block(
        tile_count=tiles,
        select_count=count,
        depth=depth,
        result_address=results.address,
        state_address=state.address,
        helper_address=results.end - records.HELPER_BYTES if helper else 0,
    )
    return Selector(block, results, state)


def stage(
    image: Image,
    logits: Buffer,
    selector: Selector,
    *,
    row: int = 0,
    rows: int = 1,
    tail_keys: Sequence[int] = (),
) -> Selector:
    """Enqueue and await the selection from up to four rows, and return the selector.

    Args:
        image: Where it all goes.
        logits: [rows, vocabulary], bf16.
        selector: From `load`.
        row: The first row.
        rows: How many, within one band of 32.
        tail_keys: Descending `records.rank_keys` of bf16 values, to count the logits between.
    """
    height, width = matrix_shape("topk", logits, BF16_ONLY)
    tiles = selector.block.tile_count
    if width != tiles * TILE_ROWS:
        raise InputError(f"topk: {logits.name} is {width} wide, not {tiles * TILE_ROWS}")
    require_within("topk", "rows", rows, 1, min(height, records.MAX_ROWS))
    require_within("topk", "row", row, 0, height - rows)
    if len(tail_keys):
        require_within("topk", "the number of tail keys", len(tail_keys), 1, records.MAX_TAIL_BINS)
        if any(above <= below for above, below in pairwise([1 << 16, *map(int, tail_keys), -1])):
            raise InputError(f"topk: tail keys must be 16-bit and descend, got {list(tail_keys)}")
        keys = np.array(tail_keys, "<u4")
        image.write_bytes(selector.results, keys, offset=4 * ResultWord.TAIL_KEYS)
    block = selector.block._replace(
        **pointing("logits", logits, first_tile=row // TILE_ROWS * tiles),
        row=row % TILE_ROWS,
        rows=rows if rows > 1 else 0,
        tail_stats=int(len(tail_keys) > 0),
        tail_bins=len(tail_keys),
    )
    image.enqueue(selector.results.endpoint, topk.FAMILY, block)
    image.wait()
    return selector

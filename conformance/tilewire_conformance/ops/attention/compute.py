"""The online softmax of attention, on query rows [rows, head_dim]. Every store is bf16."""

from collections.abc import Iterable
from typing import NamedTuple

from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.arithmetic import Arithmetic, Array


class Sums(NamedTuple):
    """The state of the softmax after some positions. It is also what a partial holds."""

    weighted: Array
    """The values, weighted by e**(score - maximum)."""
    maximum: Array
    total: Array
    """The sum of those weights."""


class KvBlock(NamedTuple):
    """The keys and values of one step, [positions, head_dim]."""

    keys: Array
    values: Array
    masks: dict[int, Array]
    """The mask of each position tile that has one, by its index in the block."""


def attend(unit: Arithmetic, queries: Array, scale: Array, blocks: Iterable[KvBlock]) -> Sums:
    """Run the online softmax over one or more blocks. `scale` is a tile of 1/sqrt(head_dim)."""
    rows = len(queries)
    by_tile = queries.reshape(rows, -1, TILE_ROWS)
    scaled = _store(unit, unit.multiply(by_tile, scale[:rows, None]).reshape(rows, -1))
    sums = None
    for block in blocks:
        scores = masked_scores(unit, scaled, block)
        maximum = running_maximum(unit, scores, sums)
        weights = _relative_weights(unit, scores, maximum)
        weighted = _store(unit, unit.matmul(weights, block.values))
        total = _store(unit, unit.row_sum(weights))
        sums = accumulate(unit, sums, Sums(weighted, maximum, total))
    assert sums is not None
    return sums


def merge(unit: Arithmetic, partials: Iterable[Sums]) -> Sums:
    """Combine the sums of one or more partials, each as if it were a block."""
    sums = None
    for part in partials:
        maximum = unit.maximum(sums.maximum, part.maximum) if sums else part.maximum
        sums = accumulate(unit, sums, rescaled(unit, part, maximum))
    assert sums is not None
    return sums


def normalised(unit: Arithmetic, sums: Sums) -> Array:
    """Divide the weighted values by the total weight. The result is not yet rounded to bf16."""
    return unit.multiply(sums.weighted, _store(unit, unit.recip(sums.total)))


def masked_scores(unit: Arithmetic, scaled: Array, block: KvBlock) -> Array:
    """One block's scores. Masks are added, so they cannot hide a NaN."""
    scores = _store(unit, unit.matmul(scaled, unit.transpose(block.keys)))
    for tile, mask in block.masks.items():
        columns = scores[:, tile * TILE_ROWS : (tile + 1) * TILE_ROWS]
        columns[...] = _store(unit, unit.add(columns, mask[: len(scores)]))
    return scores


def running_maximum(unit: Arithmetic, scores: Array, earlier: Sums | None) -> Array:
    """The largest score of each row so far."""
    return unit.row_max(scores, into=earlier.maximum if earlier else None)


def accumulate(unit: Arithmetic, earlier: Sums | None, fresh: Sums) -> Sums:
    """Add a step's sums to the earlier ones, which are first brought to its maximum."""
    if earlier is None:
        return fresh
    carried = rescaled(unit, earlier, fresh.maximum)
    weighted = _store(unit, unit.add(carried.weighted, fresh.weighted))
    return Sums(weighted, fresh.maximum, _store(unit, unit.add(carried.total, fresh.total)))


def rescaled(unit: Arithmetic, sums: Sums, maximum: Array) -> Sums:
    """Restate the sums relative to another maximum, which is no smaller than their own."""
    factor = _relative_weights(unit, sums.maximum, maximum)
    weighted = _store(unit, unit.multiply(sums.weighted, factor))
    return Sums(weighted, maximum, _store(unit, unit.multiply(sums.total, factor)))


def _relative_weights(unit: Arithmetic, scores: Array, maximum: Array) -> Array:
    return _store(unit, unit.exp(unit.subtract(scores, maximum)))


def _store(unit: Arithmetic, dst: Array) -> Array:
    return unit.store(dst, TileFormat.BF16)

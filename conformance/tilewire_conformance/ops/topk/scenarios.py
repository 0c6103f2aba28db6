"""Hand-written vectors for top-k: extreme inputs, the fault flag and the tail keys' limits."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families import topk
from tilewire.families.selection import records
from tilewire.families.selection.records import ResultWord
from tilewire.formats import pack_tiles
from tilewire.staging import Image
from tilewire.staging import topk as stager
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.scenario import GUARD_WORD, Expected, Scenario
from tilewire_conformance.ops.high_addresses import allocate_high


def _words(selector: stager.Selector, first: int, words: Sequence[int]) -> Expected:
    return Expected(selector.results.part(4 * first, 4 * len(words)), np.array(words, "<u4"))


def _pairs(selector: stager.Selector, logits: NDArray[Any], tokens: Sequence[int]) -> Expected:
    pairs = np.stack([tokens, logits[0, list(tokens)].astype("<f4").view("<u4")], axis=1)
    return _words(selector, ResultWord.PAIRS, pairs.ravel().tolist())


def _drop_helper(image: Image, *, helper: bool, tiles: Sequence[int]) -> list[Expected]:
    """Each of eight tiles has one logit above 0, and a later tile has a larger one."""
    logits = np.zeros((1, 8 * TILE_ROWS))
    logits[0, 5::TILE_ROWS] = np.arange(1, 9)
    selector = stager.load(image, vocabulary=logits.size, count=len(tiles), helper=helper)
    stager.stage(image, image.upload("logits", logits, "bf16"), selector)
    parts.with_fields(topk.FAMILY, red_drop_helper=1)(image)
    tokens = [TILE_ROWS * tile + 5 for tile in tiles]
    return [_pairs(selector, logits, tokens)]


def _large_vocabulary(image: Image) -> list[Expected]:
    """The winners' indices need 17 bits, and one scanner finds all 64, in two of the last tiles.

    A fetch has 40 tiles. A second core counts the logits, and its count of zeros needs 17 bits.
    """
    allocate_high(image)
    logits, count = np.zeros((1, 2**16 + 32 * TILE_ROWS)), records.MAX_SELECT
    tokens = logits.size - np.append(1 + np.arange(TILE_ROWS), 129 + np.arange(TILE_ROWS))
    logits[0, tokens] = count - np.arange(count)
    buffer = image.allocate("logits", logits.shape, "bf16", zero=True)
    last_tiles = pack_tiles(logits[:, 2**16 :], "bf16").ravel()
    image.write_bytes(buffer, last_tiles, offset=buffer.size_bytes - last_tiles.size)
    selector = stager.load(image, vocabulary=logits.size, count=count, helper=True)
    stager.stage(image, buffer, selector)
    counter = stager.load(image, vocabulary=logits.size, count=1)
    stager.stage(image, buffer, counter, tail_keys=[0x8001])  # the least key above that of +0
    return [
        _pairs(selector, logits, tokens.tolist()),
        _words(counter, ResultWord.TAIL_COUNTS, [count, logits.size - count]),
    ]


def _lower_than_before(image: Image) -> list[Expected]:
    """Every scanner's second logits lie below its first, so none may keep a winner or a floor."""
    first = np.arange(100.0, 100 + 4 * TILE_ROWS)[None]
    selector = stager.load(image, vocabulary=first.size, count=2, helper=True)
    buffer = image.upload("logits", first, "bf16")
    stager.stage(image, buffer, selector)
    second = np.zeros_like(first)
    second[0, [40, 7]] = 2, 1
    image.write(buffer, second)
    stager.stage(image, buffer, selector)
    return [_pairs(selector, second, [40, 7])]


def _extremes(image: Image) -> list[Expected]:
    """Denormals are ranked by their values, and so are logits far below any stand-in for -inf."""
    tokens, logits = [9, 3, 40, 20], np.full((1, 2 * TILE_ROWS), -np.inf)
    logits[0, tokens] = 2.0**-130, 2.0**-131, -(2.0**100), -(2.0**127)
    selector = stager.load(image, vocabulary=logits.size, count=len(tokens))
    stager.stage(image, image.upload("logits", logits, "bf16"), selector)
    return [_pairs(selector, logits, tokens)]


def _tail(image: Image, *, keys: Sequence[int], counts: Sequence[int] = ()) -> list[Expected]:
    """Count 64 logits of +0, whose key is 0x8000. Without `counts`, the keys are to be rejected."""
    selector = stager.load(image, vocabulary=2 * TILE_ROWS, count=1)
    logits = image.allocate("logits", (1, 2 * TILE_ROWS), "bf16", zero=True)
    # A 33rd key would lie where the counts begin, so the guard goes in first.
    guards = np.full(ResultWord.TAIL_STATUS + 1 - ResultWord.TAIL_COUNTS, GUARD_WORD, "<u4")
    image.write_bytes(selector.results, guards, offset=4 * ResultWord.TAIL_COUNTS)
    if keys:
        image.write_bytes(selector.results, np.array(keys, "<u4"), offset=4 * ResultWord.TAIL_KEYS)
    stager.stage(image, logits, selector)
    parts.with_fields(topk.FAMILY, tail_stats=1, tail_bins=len(keys))(image)
    return [
        _words(selector, ResultWord.TAIL_STATUS, [records.TAIL_MAGIC if counts else 0]),
        _words(selector, ResultWord.TAIL_COUNTS, counts or [GUARD_WORD]),
    ]


_RED = ["no-fault-injection"]
SCENARIOS = (
    Scenario("extremes", _extremes),
    Scenario("large-vocabulary", _large_vocabulary),
    Scenario("lower-than-before", _lower_than_before),
    Scenario("red-drop-helper", partial(_drop_helper, helper=True, tiles=[6, 5, 4, 2, 1, 0]), _RED),
    Scenario("red-with-no-helper", partial(_drop_helper, helper=False, tiles=[7, 6]), _RED),
    Scenario(
        "tail-keys-adjoin", partial(_tail, keys=[0xFFFF, 0x8001, 0x8000], counts=[0, 0, 64, 0])
    ),
    Scenario("tail-key-of-17-bits", partial(_tail, keys=[0x10000, 0x8000])),
    Scenario("tail-with-no-bins", partial(_tail, keys=[]), ["tail-has-bins"]),
    Scenario(
        "tail-with-33-bins",
        partial(_tail, keys=range(GUARD_WORD + records.MAX_TAIL_BINS, GUARD_WORD - 1, -1)),
        ["tail-has-bins"],
    ),
)

"""The small attention cases that are published as execution vectors."""

from dataclasses import replace

import numpy as np

from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Tolerance
from tilewire_conformance.models.model import Arrays, Case, Op, Trial
from tilewire_conformance.ops.excerpts import checking_only
from tilewire_conformance.ops.second_runs import after_a_run_on_zeros

_CLASSES = 4
_SPREAD_FEATURES = (0, 95, 160, 255)


def normal_inputs(
    queries: int, length: int, heads: int, kv_heads: int, head_dim: int
) -> parts.Make:
    """Return a function that draws q, k and v from a normal distribution."""
    cache = length, kv_heads, head_dim
    return parts.normal(q=(queries, heads, head_dim), k=cache, v=cache)


def _lookups(queries: int, length: int, heads: int, head_dim: int = TILE_ROWS) -> parts.Make:
    """Each head asks for one class of keys, which tie and score far above the others.

    Every weight is then 0 or 1, and the result is a mean of small integers. Class 1 is only among
    the last keys and class 2 only among the first, so one maximum rises late and one never does.
    """

    def make(rng: np.random.Generator) -> Arrays:
        classes = rng.choice([0, 3], length)
        classes[:3], classes[-queries - 3 :: 2], classes[-1] = 2, 1, 0
        directions = 32 * np.eye(head_dim)[:: head_dim // _CLASSES]
        asked = (np.arange(queries)[:, None] + np.arange(heads)) % _CLASSES
        # Scores are near -300 or below, so a maximum that starts at 0 leaves nothing.
        q, k = directions[asked], directions[classes, None]
        q[..., 1], k[..., 1] = 64, -64
        return {"q": q, "k": k, "v": rng.integers(1, 4, (length, 1, head_dim))}

    return make


def _rising(length: int) -> parts.Make:
    """Scores that climb by about one a tile for one head, and fall for the other."""

    def make(rng: np.random.Generator) -> Arrays:
        arrays = dict(normal_inputs(1, length, 2, 1, TILE_ROWS)(rng))
        arrays["q"] /= 4
        arrays["q"][..., 0], arrays["k"][:, 0, 0] = [4, -4], np.arange(length) / 20
        arrays["v"] += np.linspace(-4, 4, length, dtype=np.float32)[:, None, None]
        return arrays

    return make


def _seven_equal_positions(_rng: np.random.Generator) -> Arrays:
    """The output is 7 v times the bf16 of 1/7, which is v only if the last store rounds."""
    q, k = np.zeros((1, 1, TILE_ROWS)), np.zeros((7, 1, TILE_ROWS))
    return {"q": q, "k": k, "v": k + np.resize([1, -2], TILE_ROWS)}


def _a_loud_future(_rng: np.random.Generator) -> Arrays:
    """Seven equal positions, and an eighth whose score only a mask of -1e30 hides from them.

    Each position's output is therefore its own value.
    """
    q, k = np.zeros((2, 8, 1, TILE_ROWS))
    v = k + np.resize([1, -2], TILE_ROWS)
    q[..., 0], k[-1, 0, 0], v[-1] = 1024, 1024, 3
    q[..., 1], k[..., 1] = 1024, -512  # so a maximum that starts at -65504 leaves nothing
    return {"q": q, "k": k, "v": v}


def _real_proportions(rng: np.random.Generator) -> Arrays:
    """Twenty query rows of eight tiles, over more than 256 tiles of keys, mostly zeros.

    Each head finds its own pair of keys, in other tiles than the next head does, and after a key
    that scores half as much. The last head's values are hundreds of times smaller than the others'.
    """
    pairs = [(1, 2), (70, 100), (130, 250), (230, 8290), (8200, 8230)]
    q, (k, v) = np.zeros((4, len(pairs), 256)), np.zeros((2, 8300, 1, 256))
    for head, pair in enumerate(pairs):
        feature = 50 * head + 40
        q[:, head, feature], k[0, 0, feature], k[pair, 0, feature] = 64, 32, 64
        v[np.ix_(pair, [0], _SPREAD_FEATURES)] = rng.integers(1, 9, (2, 1, len(_SPREAD_FEATURES)))
    v[pairs[-1], :] /= 512
    v[0, 0, _SPREAD_FEATURES] = -8
    return {"q": q, "k": k, "v": v}


def _sink(_rng: np.random.Generator) -> Arrays:
    """The first key takes nearly all the weight and has no value, so only tiny weights count."""
    q, (k, v) = np.zeros((1, 1, TILE_ROWS)), np.zeros((2, 4, 1, TILE_ROWS))
    q[..., 0], k[0, 0, 0], v[1:, 0, :2] = 8, 8, [1, -2]
    return {"q": q, "k": k, "v": v}


def _one_division(trial: Trial) -> Tolerance:
    limit = 2 * parts.BF16_ROUNDING + parts.RECIPROCAL_ERROR
    return Tolerance(limit, "exact sums, and one division in bf16", np.abs(trial.expected))


def tiny_cases(op: Op) -> list[Case]:
    """All five modes, each mask, and every format of keys and of values."""
    case, sums = parts.tiny_case_maker(op, _lookups), parts.overriding(tolerance=_one_division)
    small = {"program": "k4v4", "block_tiles": 1}
    exact = replace(op, tolerance=parts.exactly)
    own_values = parts.overriding(
        oracle=lambda given, _: {"y": given["v"]}, tolerance=parts.exactly
    )
    second_run = after_a_run_on_zeros(replace(op, tolerance=_one_division), "q", "k", "v")
    corners = checking_only(exact, y=([0, 3], range(5), _SPREAD_FEATURES))
    thirty_rows = checking_only(
        replace(op, tolerance=_one_division), y=([0, 1, 4, 6, 8, 9], range(3), [0, 31])
    )
    return [
        case("decode", (1, 70, 4), sums, row=17, **small),
        case("decode-whole-tiles", (1, 64, 4), second_run, **small),
        case("one-position", (1, 1, 2), parts.EXACT, row=31, **small),
        case("rounded-output", _seven_equal_positions, parts.EXACT, **small),
        case("two-tile-blocks", (1, 90, 4, 64), sums, program="k4v4", block_tiles=2),
        case("mask-within-a-block", (1, 40, 4), sums, program="k4v4", block_tiles=2),
        case("rows", (3, 40, 4), sums, row=14, **small),
        case("prefill", (35, 67, 1), sums, **small),
        case("parts", (1, 140, 4), sums, parts=3, cores=2, **small),
        case("rows-in-parts", (2, 70, 4, 64), sums, parts=2, row=3, **small),
        case("rows-end-a-tile", (10, 128, 3), thirty_rows, parts=2, row=22, **small),
        case("rising-maximum", _rising(96), program="k8v4", block_tiles=1),
        case("rising-maximum-in-parts", _rising(192), program="k8v4", block_tiles=1, parts=3),
        case("two-kv-heads", normal_inputs(1, 9, 4, 2, 32), program="k4v16", block_tiles=1),
        case("wide-prefill", normal_inputs(5, 5, 1, 1, 64), program="k8v8", block_tiles=1),
        case("loud-future", _a_loud_future, own_values, **small),
        case("sink", _sink, **small),
        case("real-proportions", _real_proportions, corners, program="k8v8", block_tiles=4),
    ]

"""The attention family's op, cases and seeded faults."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.families import attention
from tilewire.formats import quantize
from tilewire.staging import BANKS, Image, kv_append
from tilewire.staging import attention as stager
from tilewire.staging.operands import require_within
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Tolerance
from tilewire_conformance.models.faults import Fault
from tilewire_conformance.models.model import (
    Arrays,
    Choose,
    Drift,
    Input,
    Model,
    Op,
    Option,
    Options,
    Staged,
    Trial,
)
from tilewire_conformance.ops.attention import compute, kernel, oracle
from tilewire_conformance.ops.attention.judge import judge
from tilewire_conformance.ops.attention.scenarios import SCENARIOS
from tilewire_conformance.ops.attention.tiny_cases import normal_inputs, tiny_cases
from tilewire_conformance.precision import Precision

_PROGRAMS = tuple(name for name, build in attention.BUILDS.items() if not build.split)
_OPTIONS = (
    Option(
        "mode",
        ("prefill", "decode"),
        None,
        "By default prefill, if q starts a tile and has several rows.",
    ),
    Option("program", _PROGRAMS, "k16v16", "The bits in which keys and values are stored."),
    Option("block_tiles", int, 4, "B: position tiles in one step of the softmax."),
    Option("parts", int, 1, "For decode: into how many partials the positions are cut."),
    Option("row", int, 0, "For decode: the tile row that holds the first query."),
    Option("cores", int, 1, "How many cores share the descriptors."),
)


def _is_prefill(arrays: Arrays, options: Options) -> bool:
    queries, length = len(arrays["q"]), len(arrays["k"])
    if options["mode"] is None:
        return queries > 1 and (length - queries) % TILE_ROWS == 0 and options["parts"] == 1
    return bool(options["mode"] == "prefill")


def _cache(
    image: Image, name: str, values: NDArray[Any], tile_format: Any, block_tiles: int, bank: int
) -> tuple[kv_append.Cache, NDArray[np.float32]]:
    """Upload a cache, and also return its live values as stored. Stale rows follow those."""
    length, heads, head_dim = values.shape
    capacity = stager.cache_capacity(length, block_tiles=block_tiles)
    shape = {"heads": heads, "head_dim": head_dim, "capacity": capacity}
    cache = kv_append.allocate_cache(
        image, name, tile_format=tile_format, banks=[BANKS[bank]], **shape
    )
    kv_append.write_cache(image, cache, values[np.arange(capacity) % length])
    return cache, quantize(values.swapaxes(0, 1), tile_format).swapaxes(0, 1)


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    (queries, heads, head_dim), length = arrays["q"].shape, len(arrays["k"])
    build, block_tiles = attention.BUILDS[options["program"]], options["block_tiles"]
    is_prefill, row = _is_prefill(arrays, options), options["row"]
    require_within("attention", "the number of queries", queries, 1, length)
    require_within("attention", "block_tiles", block_tiles, 1, 1024)
    require_within("attention", "row", row, 0, TILE_ROWS - 1)
    if is_prefill and (row or options["parts"] != 1):
        raise InputError("attention: row and parts are for decode, and this is a prefill")
    keys, k = _cache(image, "k", arrays["k"], build.keys, block_tiles, 1)
    values, v = _cache(image, "v", arrays["v"], build.values, block_tiles, 4)
    layer = stager.load(
        image,
        keys,
        values,
        heads=heads,
        block_tiles=block_tiles,
        cores=options["cores"],
        at=BANKS[3],
    )
    q = image.upload("q", parts.as_rows(arrays["q"], first_row=row), "bf16", at=BANKS[0])
    out = image.allocate("y", q.shape or (), "bf16", at=BANKS[6])
    if is_prefill:
        stager.prefill(image, q, layer, position=length - queries, out=out)
    else:
        stager.decode(
            image,
            q,
            layer,
            length=length,
            row=row,
            positions=queries,
            parts=options["parts"],
            out=out,
        )
    stored = {"q": image.uploaded(q)[row:].reshape(arrays["q"].shape), "k": k, "v": v}
    return Staged(stored, {"y": parts.by_head(out, head_dim, first_row=row)})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    return {"y": oracle.attention(arrays["q"], arrays["k"], arrays["v"])}


@np.errstate(all="ignore")
def _tolerance(trial: Trial) -> Tolerance:
    """Scale each element's tolerance by its own size and the root sum of squares of its terms.

    The errors of the terms are independent. Adding them up as a worst case would allow more than
    the whole output of a long context.
    """
    q, k, v = (trial.stored[name].astype(np.float64) for name in "qkv")
    scale = np.abs(trial.expected) + parts.FLUSHED
    for head, kv_head, scores, weights in oracle.weights_by_head(q, k):
        # A rounded score, or a rounded product within it, is a relative error of the weight.
        products = q[:, head] ** 2 @ k[:, kv_head].T ** 2 / q.shape[-1]
        sensitivity = weights**2 * (1 + (scores**2 + products) / 4)
        own = trial.expected[:, head] ** 2 * sensitivity.sum(axis=1, keepdims=True)
        scale[:, head] += np.sqrt(sensitivity @ v[:, kv_head] ** 2 + own)
    steps = _steps(trial)
    # What a longer context adds to this is drift, and `_drift` accounts for it.
    limit = (3 + min(np.sqrt(steps), 3)) * parts.BF16_ROUNDING
    reason = f"bf16 stores of the scores, weights and output, and of {steps} running sums"
    return Tolerance(float(limit), reason, scale)


def _steps(trial: Trial) -> int:
    """How many additions to the running sums lie between a position and the output."""
    count, block = trial.options["parts"], trial.options["block_tiles"] * TILE_ROWS
    return int(-(-len(trial.stored["k"]) // (count * block)) + count - 1)


def _drift(trial: Trial) -> Drift:
    """Predict the result with bf16 running sums, which stall once a block adds too little."""
    q, k, v = (trial.stored[name] for name in "qkv")
    block_tiles = trial.options["block_tiles"]
    part = stager.cache_capacity(-(-len(k) // trial.options["parts"]), block_tiles=block_tiles)
    bits = 10 if trial.precision == Precision.TENSIX else 23
    expected = oracle.attention_as_rounded(
        q, k, v, block=block_tiles * TILE_ROWS, part=part, sum_bits=bits
    )
    cause = "running sums are stored as bf16; a long context needs more block_tiles or parts"
    return Drift(expected, (4 + _steps(trial) ** 0.5 / 3) * parts.BF16_ROUNDING, cause)


def _far_apart(rng: np.random.Generator) -> Arrays:
    """The later keys score about 100 higher, so powers overflow unless each maximum is kept."""
    arrays = dict(normal_inputs(1, 256, 4, 1, TILE_ROWS)(rng))
    arrays["q"][..., 0], arrays["k"][..., 0] = 24, 24 * (np.arange(256)[:, None] >= 160)
    return arrays


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    kv_heads, group, start = choose(1, 2), choose(1, 6), TILE_ROWS * choose(0, 8)
    options: dict[str, Any] = {
        "mode": parts.pick(choose, ("decode", "prefill")),
        "program": parts.pick(choose, _PROGRAMS),
        "block_tiles": choose(1, 4),
        "cores": choose(1, 3),
    }
    if options["mode"] == "prefill":
        queries = choose(1, 70)
    else:
        queries = choose(1, TILE_ROWS // group)
        start += choose(0, TILE_ROWS - queries)
        options |= {"row": choose(0, TILE_ROWS - queries), "parts": choose(1, 5)}
    make = normal_inputs(
        queries, start + queries, kv_heads * group, kv_heads, TILE_ROWS * choose(1, 3)
    )
    return make(parts.seeded(choose)), options


_case = parts.case_maker("attention", normal_inputs)
_QWEN = {"program": "k8v4", "block_tiles": 16}
_CASES = (
    _case("tiny", (1, 40, 2, 1, 32), parts.TINY, block_tiles=1),
    _case("decode", (1, 137, 6, 2, 64), block_tiles=2, row=8),
    _case("decode-whole-tiles", (1, 128, 4, 1, 32), block_tiles=1, program="k8v8"),
    _case("rows", (4, 70, 6, 2, 64), block_tiles=1, row=14, program="k16v8"),
    _case("prefill", (45, 77, 4, 2, 32), block_tiles=2, program="k4v16"),
    _case("parts", (1, 300, 4, 2, 64), block_tiles=1, parts=3, cores=3, program="k4v4"),
    _case("rows-in-parts", (3, 200, 4, 1, 32), block_tiles=1, parts=4, program="k16v4"),
    _case("scores-would-overflow", _far_apart, block_tiles=1, parts=2),
    _case("minicpm-decode", (1, 2048, 16, 2, 128), parts.REAL, block_tiles=16, row=31),
    _case("ornith-prefill", (32, 1056, 4, 1, 256), parts.REAL, block_tiles=16),
    _case("qwen-rows", (3, 2821, 24, 4, 256), parts.REAL, row=5, **_QWEN),
    _case("qwen-parts", (1, 8200, 6, 1, 256), parts.REAL, parts=8, cores=4, **_QWEN),
)


def _without_dead_masks(masks: Any, job: Any) -> Any:
    return {tile: mask for tile, mask in masks(job).items() if tile < job.block.live_tiles}


_FAULTS = (
    Fault(
        "running-maximum-forgotten",
        "Each block is taken relative to its own maximum, however low",
        "attention/tiny-decode",
        patch=(
            compute,
            "running_maximum",
            lambda largest, unit, scores, _: largest(unit, scores, None),
        ),
    ),
    Fault(
        "one-percent-high",
        "The output is 1% too large",
        "attention/tiny-decode",
        patch=(compute, "normalised", lambda divide, unit, sums: 1.01 * divide(unit, sums)),
    ),
    Fault(
        "padding-unmasked",
        "The tiles that pad the last blocks get no mask",
        "attention/decode",
        patch=(kernel, "masks", _without_dead_masks),
    ),
    Fault(
        "own-position-missing",
        "L does not count the query's own position",
        "attention/decode",
        upload=parts.with_fields(attention.FAMILY, kv_positions=lambda b: b.kv_positions - 1),
    ),
    Fault(
        "sums-not-rescaled",
        "Earlier sums are not brought to a new maximum",
        "attention/decode-whole-tiles",
        patch=(compute, "rescaled", lambda _, unit, sums, maximum: sums._replace(maximum=maximum)),
    ),
    Fault(
        "merge-ignores-maxima",
        "Partials are added as if they had one maximum",
        "attention/parts",
        patch=(
            compute,
            "merge",
            lambda merge, unit, found: merge(
                unit, [part._replace(maximum=found[0].maximum) for part in found]
            ),
        ),
    ),
    Fault(
        "rows-see-the-future",
        "Every query of ROWS gets the last one's mask",
        "attention/rows",
        patch=(
            stager,
            "rows_mask",
            lambda mask, length, count, group: mask(length, 1, count * group),
        ),
    ),
    Fault(
        "scale-missing",
        "The constants are built without 1 / sqrt(head_dim)",
        "attention/prefill",
        patch=(stager, "constant_tiles", lambda tiles, head_dim: tiles(1)),
    ),
)

OP = Op(
    "attention",
    "Causal attention of q, the last positions, over k and v",
    inputs=(
        Input("q", ("queries", "heads", "head_dim")),
        Input("k", ("positions", "kv_heads", "head_dim")),
        Input("v", ("positions", "kv_heads", "head_dim")),
    ),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=_tolerance,
    draw=_draw,
    drift=_drift,
)
MODEL = Model(
    attention.FAMILY,
    kernel.KERNEL,
    ops=[OP],
    cases=[*_CASES, *tiny_cases(OP)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)

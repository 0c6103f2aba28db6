"""Cases of the delta rule whose gates the device makes: by the gate op, or from tables."""

from functools import partial

import numpy as np

from tilewire.staging import BANKS, Buffer, Image, gate_tables, gdn_gate
from tilewire.staging.deltanet import DeltaLayer, Plan
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.model import Arrays, Op, Options, Staged
from tilewire_conformance.ops.excerpts import excerpt
from tilewire_conformance.ops.gdn_gate import oracle

_NARROW = 1, 4
"""A small table tells apart only the alphas whose magnitude is in this range."""


def _stage(image: Image, arrays: Arrays, options: Options, *, stripes: int) -> Staged:
    """Ignores the decays that the case gives, and draws both projections from its betas."""
    v_heads = arrays["v"].shape[1]
    spread = 11 * (arrays["beta"] - 0.5)
    alpha = image.upload("alpha", spread[::-1, ::-1], "bf16", at=BANKS[2])
    beta = image.upload("beta", spread, "bf16", at=BANKS[3])
    a, dt = -(1 + np.arange(v_heads) % 5) / 4, np.arange(v_heads) % 7 / 2 - 1
    stored_alpha = image.uploaded(alpha)
    source: gdn_gate.Constants | gate_tables.Tables
    if stripes:
        x = gate_tables.bf16_values()[:, None]
        decays, betas = oracle.gates(_narrowed(x), x[:, 0], a, dt)
        source = gate_tables.upload_tables(image, decays.T, betas, banks=BANKS[4:][:stripes])
        stored_alpha = _narrowed(stored_alpha)
    else:
        source = gdn_gate.upload_constants(image, a, dt, at=BANKS[4])
    outputs = _stage_layer(image, arrays, options, alpha, beta, source)
    gates = oracle.gates(stored_alpha, image.uploaded(beta), a, dt)
    return Staged({"decay": gates[0].astype("f4"), "beta": gates[1].astype("f4")}, outputs)


def _stage_layer(
    image: Image,
    arrays: Arrays,
    options: Options,
    alpha: Buffer,
    beta: Buffer,
    source: gdn_gate.Constants | gate_tables.Tables,
) -> dict[str, Output]:
    positions, v_heads, size = arrays["v"].shape
    layer = DeltaLayer(
        image, v_heads=v_heads, k_heads=arrays["k"].shape[1], head_size=size, state=arrays["state"]
    )
    qkv = np.hstack([arrays[name].reshape(positions, -1) for name in "qkv"])
    plan = Plan(
        sub_chunks=bool(options.get("sub_chunks")),
        slices=options["slices"],
        decode="rows" in options,
        decode_rows=options.get("rows", 1),
    )
    y = layer.stage_projected(image.upload("qkv", qkv, "fp32"), alpha, beta, source, plan=plan)
    return {
        "y": parts.by_head(y, size),
        "state": Output.of(layer.state, axes=("head", "row", "column")),
    }


def _narrowed(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.copysign(np.clip(np.abs(x), *_NARROW), x))


_HEADS, _CHECKED_HEADS = 36, (1, 17, 26, 34)
_BOUNDS = 0x3F80, 0x4000
"""The first code that a table of two entries lists, for positive and for negative alphas."""


def many_heads(positions: int) -> parts.Make:
    """Inputs for `by_small_tables`, with heads in three faces of the projections.

    Each position has a key of its own, so an element of the state is one beta times later decays.
    """

    def make(_rng: np.random.Generator) -> Arrays:
        keys = np.eye(positions, TILE_ROWS, min(0, TILE_ROWS - positions))[:, None]
        v, ones = np.zeros((positions, _HEADS, TILE_ROWS)), np.ones((positions, _HEADS))
        v[:, _CHECKED_HEADS, 0] = 1
        state = np.zeros((_HEADS, TILE_ROWS, TILE_ROWS))
        return {"q": 0 * keys, "k": keys, "v": v, "decay": ones, "beta": ones, "state": state}

    return make


def _stage_small_tables(image: Image, arrays: Arrays, options: Options) -> Staged:
    """Every gate is a power of two, and each alpha is within one code of a table's bound."""
    rng, shape, x = np.random.default_rng(0), arrays["beta"].shape, gate_tables.bf16_values()
    sign, magnitude = np.divmod(np.arange(len(x)), 0x8000)
    place = np.clip(magnitude - np.take(_BOUNDS, sign) + 1, 0, 3)
    # For each head and sign: the constant below the entries, the two entries, and the one above.
    levels = rng.permuted(np.tile(0.5 ** np.arange(4, dtype="f4"), (_HEADS, 2, 1)), axis=-1)
    signs, places = rng.integers(2, size=shape), rng.integers(4, size=shape)
    alpha = x[0x8000 * signs + np.take(_BOUNDS, signs) + places - 1]
    betas = rng.choice([0.5, 1], shape)
    sigmoid = oracle.gates(x, x, np.zeros(1), np.zeros(1))[1]
    source = gate_tables.upload_tables(image, levels[:, sign, place], sigmoid, banks=BANKS[4:7])
    projections = (
        image.upload("alpha", alpha, "bf16", at=BANKS[2]),
        image.upload("beta", np.where(betas == 1, 64, 0), "bf16", at=BANKS[3]),
    )
    state = _stage_layer(image, arrays, options, *projections, source)["state"]
    stored = {"decay": levels[np.arange(_HEADS), signs, places], "beta": betas}
    return Staged(stored, {"state": excerpt(state, _CHECKED_HEADS, [0], range(TILE_ROWS))})


def by_small_tables(op: Op) -> Options:
    """The keywords of a case that checks the lookups of a few of `many_heads`, exactly."""

    def first_rows(arrays: Arrays, options: Options) -> Arrays:
        return {"state": op.oracle(arrays, options)["state"][list(_CHECKED_HEADS), :1]}

    return parts.overriding(
        stage=_stage_small_tables,
        oracle=first_rows,
        tolerance=lambda _trial: Tolerance(0, "products of powers of two"),
    )


BY_GATE_OP = parts.overriding(stage=partial(_stage, stripes=0))
"""The keywords of a case whose gates come from the gate op."""
BY_TABLES = parts.overriding(stage=partial(_stage, stripes=2))
"""The keywords of a case whose gates come from tables in two stripes."""

"""Cases of the delta rule whose gates the device makes: by the gate op, or from tables."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families.gdnc.tables import HEADER_WORDS
from tilewire.staging import BANKS, Buffer, Image, gate_tables, gdn_gate
from tilewire.staging.deltanet import DeltaLayer
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.model import Arrays, Op, Options, Staged, Trial
from tilewire_conformance.ops.deltanet.cases import plan_of
from tilewire_conformance.ops.excerpts import excerpt
from tilewire_conformance.ops.gdn_gate import oracle


def _stage(image: Image, arrays: Arrays, options: Options, *, by_tables: bool) -> Staged:
    """Stage DELTA on projections. The case's betas only seed those, and its decays are unused."""
    v_heads = arrays["v"].shape[1]
    spread = 11 * (arrays["beta"] - 0.5)
    alpha = image.upload("alpha", spread[::-1, ::-1], "bf16", at=BANKS[2])
    beta = image.upload("beta", spread, "bf16", at=BANKS[3])
    a, dt = -(1 + np.arange(v_heads) % 5) / 4, np.arange(v_heads) % 7 / 2 - 1
    source: gdn_gate.Constants | gate_tables.Tables
    if by_tables:
        x = gate_tables.bf16_values()
        decays, betas = oracle.gates(x[:, None], x, a, dt)
        source = gate_tables.upload_tables(image, decays.T, betas, banks=BANKS[4:6])
    else:
        source = gdn_gate.upload_constants(image, a, dt, at=BANKS[4])
    outputs = _stage_layer(image, arrays, options, alpha, beta, source)
    gates = oracle.gates(image.uploaded(alpha), image.uploaded(beta), a, dt)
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
    rows = np.hstack([arrays[name].reshape(positions, -1) for name in "qkv"])
    qkv = image.upload("qkv", rows, "fp32")
    y = layer.stage_projected(qkv, alpha, beta, source, plan=plan_of(options))
    return {
        "y": parts.by_head(y, size),
        "state": Output.of(layer.state, axes=("head", "row", "column")),
    }


BY_GATE_OP = parts.overriding(stage=partial(_stage, by_tables=False))
"""The keywords of a case whose gates come from the gate op."""
BY_TABLES = parts.overriding(stage=partial(_stage, by_tables=True))
"""The keywords of a case whose gates come from a real model's tables, in two stripes."""

_HEADS, _CHECKED_HEADS = 36, (1, 17, 26, 34)
_DECAY_BOUNDS, _BETA_BOUNDS = (0x3F80, 0x4000), (0x4040, 0x3E00)
"""The first magnitude that a table of two entries lists, for positive and for negative codes."""


def many_heads(positions: int) -> parts.Make:
    """Inputs for `by_small_tables`, with heads in three faces of the projections.

    Each position has a key of its own, so an element of the state is one beta times later decays.
    Each query is the sum of two keys, so y also shows the state that a chunk was given.
    """

    def make(_rng: np.random.Generator) -> Arrays:
        keys = np.eye(positions, TILE_ROWS, min(0, TILE_ROWS - positions))[:, None]
        queries = keys + np.roll(keys, 1, axis=0)
        v, ones = np.zeros((positions, _HEADS, TILE_ROWS)), np.ones((positions, _HEADS))
        v[:, _CHECKED_HEADS, 0] = 1
        state = np.zeros((_HEADS, TILE_ROWS, TILE_ROWS))
        return {"q": queries, "k": keys, "v": v, "decay": ones, "beta": ones, "state": state}

    return make


def _small_tables(
    rng: np.random.Generator, bounds: tuple[int, int], count: int, shape: tuple[int, ...]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Make `count` gate functions whose values are powers of two, and a projection of this shape.

    For each sign, a function has four values: a constant, two entries, and another constant. Each
    code of the projection is within one of the entries. Returns the functions [count, 65536], the
    projection, and the gates that it selects.
    """
    x = gate_tables.bf16_values()
    sign, magnitude = np.divmod(np.arange(len(x)), 0x8000)
    place = np.clip(magnitude - np.take(bounds, sign) + 1, 0, 3)
    levels = rng.permuted(np.tile(0.5 ** np.arange(4, dtype="f4"), (count, 2, 1)), axis=-1)
    signs, places = rng.integers(2, size=shape), rng.integers(4, size=shape)
    projection = x[0x8000 * signs + np.take(bounds, signs) + places - 1]
    return levels[:, sign, place], projection, levels[np.arange(count), signs, places]


def _stage_small_tables(image: Image, arrays: Arrays, options: Options) -> Staged:
    rng, shape = np.random.default_rng(0), arrays["beta"].shape
    decay_functions, alpha, decays = _small_tables(rng, _DECAY_BOUNDS, _HEADS, shape)
    (beta_function,), beta, betas = _small_tables(rng, _BETA_BOUNDS, 1, shape)
    source = gate_tables.upload_tables(image, decay_functions, beta_function, banks=BANKS[4:7])
    # A descriptor takes beta's header from its first head's stripe. Here that is always stripe 0.
    for _, beta_table in source.stripes[1:]:
        image.write_bytes(beta_table, np.zeros(HEADER_WORDS, "<u4"))
    projections = (
        image.upload("alpha", alpha, "bf16", at=BANKS[2]),
        image.upload("beta", beta, "bf16", at=BANKS[3]),
    )
    whole = _stage_layer(image, arrays, options, *projections, source)
    outputs = {
        "y": excerpt(whole["y"], range(len(alpha)), _CHECKED_HEADS[-1:], [0]),
        "state": excerpt(whole["state"], _CHECKED_HEADS, [0], range(TILE_ROWS)),
    }
    return Staged({"decay": decays, "beta": betas}, outputs)


def by_small_tables(op: Op) -> Options:
    """The keywords of a case that checks the lookups of a few of `many_heads`."""

    def excerpts(arrays: Arrays, options: Options) -> Arrays:
        whole = op.oracle(arrays, options)
        return {
            "y": whole["y"][:, _CHECKED_HEADS[-1:], :1],
            "state": whole["state"][list(_CHECKED_HEADS), :1],
        }

    def tolerance(trial: Trial) -> Tolerance:
        if trial.output == "state":
            return Tolerance(0, "products of powers of two")
        reason = "two powers of two, each times the scale, with cuts to Tf32"
        return Tolerance(8 * parts.TF32_CUT, reason, np.abs(trial.expected))

    return parts.overriding(stage=_stage_small_tables, oracle=excerpts, tolerance=tolerance)

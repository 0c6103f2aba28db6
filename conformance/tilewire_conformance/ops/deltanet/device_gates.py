"""Cases of the delta rule whose gates the device makes: by the gate op, or from tables."""

from functools import partial

import numpy as np

from tilewire.staging import BANKS, Image, gate_tables, gdn_gate
from tilewire.staging.deltanet import DeltaLayer, Plan
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.model import Arrays, Options, Staged
from tilewire_conformance.ops.gdn_gate import oracle

_NARROW = 1, 4
"""A small table tells apart only the alphas whose magnitude is in this range."""


def _stage(image: Image, arrays: Arrays, options: Options, *, stripes: int) -> Staged:
    """Ignores the decays that the case gives, and draws both projections from its betas."""
    positions, v_heads, size = arrays["v"].shape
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
    gates = oracle.gates(stored_alpha, image.uploaded(beta), a, dt)
    outputs = {
        "y": parts.by_head(y, size),
        "state": Output.of(layer.state, axes=("head", "row", "column")),
    }
    return Staged({"decay": gates[0].astype("f4"), "beta": gates[1].astype("f4")}, outputs)


def _narrowed(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.copysign(np.clip(np.abs(x), *_NARROW), x))


BY_GATE_OP = parts.overriding(stage=partial(_stage, stripes=0))
"""The keywords of a case whose gates come from the gate op."""
BY_TABLES = parts.overriding(stage=partial(_stage, stripes=2))
"""The keywords of a case whose gates come from tables in two stripes."""

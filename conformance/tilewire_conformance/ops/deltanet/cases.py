"""The CONV and DELTA ops of `tilewire run`: their staging, their oracles and random inputs.

gdnc and gdn each build their two ops from these parts, with their own options.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.formats import quantize
from tilewire.staging import BANKS, Buffer, Image
from tilewire.staging.deltanet import (
    ConvLayer,
    DeltaLayer,
    Plan,
    Programs,
    needs_sub_chunks,
    read_strips,
    upload_strips,
)
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Index, Output
from tilewire_conformance.models.model import (
    Arrays,
    Choose,
    Input,
    Op,
    Option,
    Options,
    Staged,
)
from tilewire_conformance.ops.deltanet import oracle, tolerances

Draw = Callable[[Choose], tuple[Arrays, Options]]

SLOW_DECAY = (0.90, 0.999)
FAST_DECAY = (1e-7, 1e-3)
CHUNK_ROWS = Option("chunk_rows", int, TILE_ROWS, "Positions in each strip, up to 32.")
SLICES = Option("slices", int, 1, "How many cores share the columns or the heads.")
CONV_DEPTH = Option("conv_depth", int, None, "Tile columns that the program takes at a time.")
STATE_ROUND = Option("state_round", bool, False, "Round the state to Tf32 instead of cutting it.")

_BANKS: dict[str, Any] = {"constants_at": BANKS[1], "state_at": BANKS[6]}


def conv_op(family: str, summary: str, options: Sequence[Option], draw: Draw) -> Op:
    """Build the op `FAMILY-conv`."""
    return Op(
        f"{family}-conv",
        summary,
        inputs=(
            Input("x", ("positions", "channels")),
            Input("weight", ("channels", "taps")),
            Input("window", ("taps - 1", "channels"), optional=True),
        ),
        options=options,
        stage=_stage_conv,
        oracle=_conv_oracle,
        tolerance=tolerances.conv_tolerance,
        draw=draw,
    )


def delta_op(family: str, summary: str, options: Sequence[Option], draw: Draw) -> Op:
    """Build the op `FAMILY-delta`."""
    return Op(
        f"{family}-delta",
        summary,
        inputs=(
            Input("q", ("positions", "k_heads", "S")),
            Input("k", ("positions", "k_heads", "S")),
            Input("v", ("positions", "v_heads", "S")),
            Input("decay", ("positions", "v_heads")),
            Input("beta", ("positions", "v_heads")),
            Input("state", ("v_heads", "S", "S"), optional=True),
        ),
        options=options,
        stage=_stage_delta,
        oracle=_delta_oracle,
        tolerance=tolerances.delta_tolerance,
        drift=tolerances.delta_drift,
        draw=draw,
    )


def conv_data(positions: int, channels: int, taps: int, *, window: bool = True) -> parts.Make:
    """Return a function that draws normally distributed inputs for a convolution."""
    shapes = {"x": (positions, channels), "weight": (channels, taps)}
    shapes |= {"window": (taps - 1, channels)} if window else {}
    return parts.normal(spread=1, **shapes)


def delta_data(
    positions: int,
    v_heads: int,
    k_heads: int,
    size: int,
    *,
    decay: tuple[float, float] = SLOW_DECAY,
    state: bool = True,
) -> parts.Make:
    """Return a function that draws inputs for the delta rule, with q and k of unit length."""

    def make(rng: np.random.Generator) -> Arrays:
        q, k = rng.standard_normal((2, positions, k_heads, size), np.float32)
        arrays = {
            "q": q / np.linalg.norm(q, axis=-1, keepdims=True),
            "k": k / np.linalg.norm(k, axis=-1, keepdims=True),
            "v": rng.standard_normal((positions, v_heads, size), np.float32),
            "decay": rng.uniform(*decay, (positions, v_heads)).astype(np.float32),
            "beta": rng.uniform(0.1, 0.9, (positions, v_heads)).astype(np.float32),
        }
        if state:
            arrays["state"] = rng.standard_normal((v_heads, size, size), np.float32) / 4
        return arrays

    return make


def draw_conv(choose: Choose, *, positions: int) -> Arrays:
    """Choose the inputs of a small convolution, with at most this many positions."""
    make = conv_data(
        choose(1, positions), 32 * choose(1, 8), choose(2, 8), window=parts.flip(choose)
    )
    return make(parts.seeded(choose))


def draw_delta(choose: Choose, *, positions: int) -> Arrays:
    """Choose the inputs of a small delta rule, with at most this many positions."""
    k_heads = choose(1, 3)
    shape = choose(1, positions), k_heads * choose(1, 3), k_heads, 32 * choose(1, 5)
    make = delta_data(
        *shape, decay=FAST_DECAY if parts.flip(choose) else SLOW_DECAY, state=parts.flip(choose)
    )
    return make(parts.seeded(choose))


def plan_of(options: Options) -> Plan:
    """The staging plan for an op's options. Only gdn's ops have `rows`, so it means a decode."""
    return Plan(
        sub_chunks=bool(options.get("sub_chunks")),
        slices=options["slices"],
        decode="rows" in options,
        decode_rows=options.get("rows", 1),
        batch=options.get("batch", False),
    )


@np.errstate(over="ignore")
def _as_fp32(arrays: Arrays) -> dict[str, NDArray[np.float32]]:
    return {name: np.asarray(array, np.float32) for name, array in arrays.items()}


def _strips_as_output(buffer: Buffer, shape: tuple[int, ...], axes: Sequence[str]) -> Output:
    """Describe a tensor that is stored in strips as an output whose first axis is the position."""
    chunk_rows = (buffer.shape or ())[1]

    def locate(index: Index) -> tuple[tuple[int, int], int]:
        column = int(np.ravel_multi_index(index[1:], shape[1:]))
        return buffer.endpoint, buffer.address_of((*divmod(index[0], chunk_rows), column))

    return Output(lambda memory: read_strips(buffer, memory, shape[0]).reshape(shape), axes, locate)


def _stage_conv(image: Image, arrays: Arrays, options: Options) -> Staged:
    stored, x_format = _as_fp32(arrays), options.get("x_format", "fp32")
    x, weight = stored["x"], stored["weight"]
    layer = ConvLayer(
        image,
        weight,
        window=stored.get("window"),
        programs=Programs(weight.shape[1], conv_depth=options["conv_depth"]),
        serialize=options.get("serialize", False),
        **_BANKS,
    )
    strips = upload_strips(image, "x", x, chunk_rows=options["chunk_rows"], tile_format=x_format)
    keep = options.get("keep_states", False)
    y = layer.stage(strips, positions=len(x), plan=plan_of(options), keep_states=keep)
    window = layer.state
    planes = Output(
        lambda memory: window.read(memory)[:, 0],
        ("plane", "channel"),
        lambda index: (window.endpoint, window.address_of((index[0], 0, index[1]))),
    )
    outputs = {"y": _strips_as_output(y, x.shape, ("row", "channel")), "window": planes}
    return Staged(stored | {"x": oracle.widened(quantize(x, x_format), x_format)}, outputs)


def _stage_delta(image: Image, arrays: Arrays, options: Options) -> Staged:
    stored = _as_fp32(arrays)
    _, v_heads, size = stored["v"].shape
    flags = ("compact", "state_round", "decay_swap", "serialize")
    layer = DeltaLayer(
        image,
        v_heads=v_heads,
        k_heads=stored["k"].shape[1],
        head_size=size,
        state=stored.get("state"),
        **{name: options.get(name, False) for name in flags},
        **_BANKS,
    )
    if options.get("sub_chunks", False) is None:
        keys_correlate = needs_sub_chunks(
            stored["k"], stored["beta"], chunk_rows=options["chunk_rows"]
        )
        options = {**options, "sub_chunks": keys_correlate}
    qkv = (stored[name] for name in "qkv")
    y = layer.stage(
        upload_strips(image, "qkv", *qkv, chunk_rows=options["chunk_rows"]),
        stored["decay"],
        stored["beta"],
        plan=plan_of(options),
        keep_states=options.get("keep_states", False),
    )
    outputs = {
        "y": _strips_as_output(y, stored["v"].shape, ("row", "head", "column")),
        "state": Output.of(layer.state, axes=("head", "row", "column")),
    }
    return Staged(stored, outputs)


def _conv_oracle(arrays: Arrays, options: Options) -> Arrays:
    y, window = oracle.conv(arrays["x"], arrays["weight"], arrays.get("window"))
    return {"y": y, "window": window}


def _delta_oracle(arrays: Arrays, options: Options) -> Arrays:
    q, k, v, decay, beta = (arrays[name] for name in ("q", "k", "v", "decay", "beta"))
    y, state = oracle.delta(q, k, v, decay, beta, arrays.get("state"))
    return {"y": y, "state": state}

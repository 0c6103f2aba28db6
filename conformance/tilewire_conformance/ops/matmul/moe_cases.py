"""The op, cases and seeded faults of a whole mixture-of-experts layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families import matmul
from tilewire.staging import BANKS, Image
from tilewire.staging import moe as stager
from tilewire.staging.image import Enqueue, Write
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import Fault
from tilewire_conformance.models.model import (
    Arrays,
    Choose,
    Input,
    Op,
    Option,
    Options,
    Staged,
    Trial,
)
from tilewire_conformance.ops.matmul import oracle
from tilewire_conformance.ops.matmul.tolerances import (
    product_scale,
    product_tolerance,
    root_sum_square,
    swiglu_scale,
)

_MATRICES = {"gate": ("K", "H"), "up": ("K", "H"), "down": ("H", "K")}
_INPUTS = (
    Input("x", ("M", "K")),
    Input("router", ("K", "X")),
    *(Input(name, ("X", *axes)) for name, axes in _MATRICES.items()),
    Input("shared_router", ("K",)),
    *(Input(f"shared_{name}", axes) for name, axes in _MATRICES.items()),
)


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    x = image.upload("x", arrays["x"], "bf16")
    router = stager.upload_router(image, arrays["router"], arrays["shared_router"], at=BANKS[1])
    routed = [stager.upload_experts(image, name, arrays[name], at=BANKS[2]) for name in _MATRICES]
    shared = [
        image.upload(name, arrays[name], "bfp8", at=BANKS[3], column_major=True)
        for name in (f"shared_{matrix}" for matrix in _MATRICES)
    ]
    given = {"top_k": options["top_k"], "mode": options["routing"], "cores": options["cores"]}
    y, routing = stager.stage(image, x, router, stager.Mlp(*routed), stager.Mlp(*shared), **given)
    count, columns = arrays["router"].shape[1], image.uploaded(router)
    stored = {
        **{buffer.name: image.uploaded(buffer) for buffer in (x, *shared)},
        **{stack.name: stack.unpack(stack.pack(arrays[stack.name])) for stack in routed},
        "router": columns[:, :count],
        "shared_router": columns[:, -1],
    }
    whole = Output.of(routing.logits)
    logits = whole._replace(read=lambda memory: whole.read(memory)[:, :count])
    return Staged(stored, {"logits": logits, "y": Output.of(y)})


def _experts(arrays: Arrays, options: Options) -> list[tuple[Any, ...]]:
    """Each expert in use: the rows that use it, their weights, and its three matrices.

    Rounding can reorder logits that are nearly equal, so the device's own are routed.
    """
    weights = oracle.route(arrays["logits"], options["top_k"])
    shared = oracle.sigmoid(oracle.matmul(arrays["x"], arrays["shared_router"][:, None]))
    found: list[tuple[Any, ...]] = [
        (slice(None), shared, *(arrays[f"shared_{name}"] for name in _MATRICES))
    ]
    for expert in np.flatnonzero(weights.any(axis=0)):
        rows = np.flatnonzero(weights[:, expert])
        found.append((rows, weights[rows, expert, None], *(arrays[n][expert] for n in _MATRICES)))
    return found


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    x, logits = arrays["x"], oracle.matmul(arrays["x"], arrays["router"])
    y = np.zeros(x.shape)
    for rows, weight, gate, up, down in _experts({"logits": logits, **arrays}, options):
        y[rows] += weight * oracle.matmul(oracle.swiglu(x[rows], gate, up), down)
    return {"logits": logits, "y": y}


def _tolerance(trial: Trial) -> Tolerance:
    x = trial.stored["x"]
    if trial.output == "logits":
        return product_tolerance(trial, x, trial.stored["router"], "hifi4", "fp32")
    scale: NDArray[Any] = np.zeros(x.shape)
    # An error in the shared logit changes its sigmoid, and so the result, by at most this factor.
    doubt = 1 + product_scale(x, trial.stored["shared_router"][:, None]) / 4
    arrays = {"logits": oracle.matmul(x, trial.stored["router"]), **trial.stored}
    for rows, weight, gate, up, down in _experts(arrays, trial.options):
        own = np.abs(oracle.matmul(oracle.swiglu(x[rows], gate, up), down)) * doubt[rows]
        scale[rows] += weight * (own + root_sum_square(swiglu_scale(x[rows], gate, up), down))
    why = "the sums and bf16 stores of each expert that the device's logits choose"
    return Tolerance(4 * parts.BF16_ROUNDING, why, scale + parts.FLUSHED)


def _layer(rows: int, inner: int, width: int, count: int) -> parts.Make:
    sizes = {"M": rows, "K": inner, "H": width, "X": count}
    weights = parts.normal(
        spread=inner**-0.5, **{i.name: tuple(sizes[a] for a in i.axes or ()) for i in _INPUTS[1:]}
    )
    return lambda rng: {**parts.normal(x=(rows, inner))(rng), **weights(rng)}


def _tied_layer(rng: np.random.Generator) -> Arrays:
    """Two rows and three experts, of which the first two have equal logits.

    The first row puts the third expert before them, and the second row puts it after them.
    """
    arrays = dict(_layer(2, TILE_ROWS, TILE_ROWS, 3)(rng))
    arrays["x"][:, 0] = 1, -1
    arrays["router"] = np.zeros((TILE_ROWS, 3), np.float32)
    arrays["router"][0] = -0.25, -0.25, 0.25
    return arrays


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    mode, count = parts.pick(choose, list(stager.MOST_ROWS)), choose(2, 6)
    rows = choose(1, 40 if mode == "union" else min(4, stager.MOST_ROWS[mode]))
    make = _layer(rows, choose(1, 3 * TILE_ROWS), TILE_ROWS * choose(1, 2), count)
    options = {"top_k": choose(1, count), "routing": mode, "cores": choose(1, 3)}
    return make(parts.seeded(choose)), options


OP = Op(
    "moe",
    "A mixture-of-experts layer with a shared expert",
    inputs=_INPUTS,
    options=(
        Option("top_k", int, 2, "How many experts each row chooses."),
        Option("routing", tuple(stager.MOST_ROWS), None, "By default the first that takes M rows."),
        Option("cores", int, 1, "How many cores share the routed experts."),
    ),
    stage=_stage,
    oracle=_oracle,
    tolerance=_tolerance,
    draw=_draw,
    feedback=("logits",),
)


def _leave_stale_scales(image: Image) -> None:
    """Give the entry past the end of a list of two the scales of an earlier, longer list."""
    scales, ones = image.buffers["scales"], np.full(TILE_ROWS, 0x3F80, "<u2").view(np.uint8)
    first_send = next(n for n, step in enumerate(image.steps) if isinstance(step, Enqueue))
    address = scales.address + 2 * TileFormat.BF16.size_bytes
    image.steps.insert(first_send, Write(scales.endpoint, address, ones))


_STALE_SCALES = parts.overriding(stage=parts.staged_with(OP, _leave_stale_scales))
_case = parts.case_maker("moe", _layer)
_TINY = parts.TINY | {"precisions": ("fp32", "tf32", "tensix")}
CASES = (
    _case("tiny", (1, 32, 32, 3), _TINY, top_k=2),
    _case("tiny-concatenated", _tied_layer, _TINY, top_k=2),
    _case("tiny-union", _tied_layer, {**_TINY, **_STALE_SCALES}, top_k=1, routing="union"),
    _case("decode", (1, 96, 64, 8), top_k=3, cores=2),
    _case("concatenated", (3, 64, 64, 5), cores=5),
    _case("union", (40, 70, 32, 6), cores=2),
)
FAULTS = (
    Fault(
        "every-rank-zero",
        "Every entry's gate and up come from the best expert",
        "moe/decode",
        upload=parts.with_fields(matmul.FAMILY, moe_rank=0),
    ),
)

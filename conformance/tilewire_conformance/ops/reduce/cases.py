"""The reduce family's op, cases and seeded faults."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families import reduce
from tilewire.formats import quantize
from tilewire.staging import BANKS, Image
from tilewire.staging import reduce as stager
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import Fault, edit_uploads
from tilewire_conformance.models.model import (
    Arrays,
    Case,
    Choose,
    Input,
    Model,
    Op,
    Option,
    Options,
    Staged,
    Trial,
)
from tilewire_conformance.ops.reduce import compute, oracle
from tilewire_conformance.ops.reduce.judge import judge
from tilewire_conformance.ops.reduce.kernel import KERNEL
from tilewire_conformance.ops.reduce.scenarios import SCENARIOS
from tilewire_conformance.ops.reduce.tiny_cases import tiny_cases
from tilewire_conformance.precision import Precision

_OPTIONS = (
    Option("function", tuple(reduce.PROGRAMS), "rms-norm", "What to compute along each row."),
    Option("program", tuple(reduce.BUILDS), "bf16", "The format of every operand."),
    Option("epsilon", float, 1e-6, "What a norm adds under its root."),
    Option("cores", int, 1, "How many cores share the columns that are written."),
    Option("half_tile", bool, False, "Fetch and compute only rows 0-15."),
    Option("chunk", int, 1, "Tiles that the chain takes at a time."),
    Option("prefetch", int, 16, "The most tiles in a fetch."),
)
# How many roundings lie on the way to one element. One under a square root counts as a half.
_ROUNDINGS = {"softmax": 4, "rms-norm": 4.5, "layer-norm": 5.5, "router-normalise": 2, "l2-norm": 3}
_LARGEST_EXPONENT = 700
"""Its power still fits float64."""


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    function, tile_format = options["function"], options["program"]
    rows, width = arrays["x"].shape
    defaults = {"gamma": np.ones(width), "beta": np.zeros(width)}
    weights = {n: arrays.get(n, defaults[n]) for n in defaults if n in reduce.PROGRAMS[function]}
    x = image.upload("x", stager.padded(function, arrays["x"]), tile_format, at=BANKS[0])
    constants = stager.upload_constants(
        image,
        function,
        width,
        epsilon=options["epsilon"],
        tile_format=tile_format,
        at=BANKS[1],
        gamma=weights.get("gamma"),
        beta=weights.get("beta"),
    )
    out = image.allocate("y", x.shape or (), tile_format, at=BANKS[6])
    settings = {name: options[name] for name in ("cores", "half_tile", "chunk", "prefetch")}
    stager.stage(image, x, constants, out=out, **settings)
    stored = {n: quantize(v[None], tile_format)[0] for n, v in weights.items() if n in arrays}
    stored["x"] = image.uploaded(x)[:, :width]
    return Staged(stored, {"y": Output.of(out.view((rows, width)))})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    weights = {name: arrays[name] for name in ("gamma", "beta") if name in arrays}
    return {
        "y": oracle.reduce(options["function"], arrays["x"], epsilon=options["epsilon"], **weights)
    }


@np.errstate(all="ignore")
def _tolerance(trial: Trial) -> Tolerance:
    """Each element is judged by its own size, and by what cancellation may add to its error."""
    function, is_bf16 = trial.options["function"], trial.options["program"] == "bf16"
    cuts = trial.precision == Precision.TENSIX or (
        trial.precision == Precision.TF32 and not is_bf16
    )
    operand = 2 * parts.TF32_CUT if cuts else 2.0**-21
    step = parts.BF16_ROUNDING + operand / 2 if is_bf16 else 2 * operand
    limit = (1 + step) ** _ROUNDINGS[function] - 1
    divides = trial.precision == Precision.TENSIX and function in ("softmax", "router-normalise")
    if divides:
        limit += parts.RECIPROCAL_ERROR
    x, size = trial.stored["x"].astype(np.float64), np.abs(trial.expected)
    if function == "softmax":
        # An error in x - max is a relative error of the power, in the element and in the sum.
        own, top = np.abs(x), np.abs(x.max(axis=1, keepdims=True))
        # Ten fraction bits hold the difference of two bf16 values that are within a factor of 8.
        is_exact = is_bf16 & (np.maximum(own, top) <= 8 * np.minimum(own, top))
        magnitude = np.where(is_exact, 0, np.where(size > 0, own, 0) + top)
        typical = (size * magnitude).sum(axis=1, keepdims=True)
        # Large arguments make that error many times the element, but no share is off by over 1.
        growth = np.expm1(np.minimum((magnitude + typical) * operand, _LARGEST_EXPONENT))
        size = size + np.minimum(size * growth, 1) / limit
    elif function == "router-normalise":
        size = size * (1 + size.sum(axis=1, keepdims=True) * operand / limit)
    elif function == "layer-norm":
        deviation = np.sqrt(x.var(axis=1, keepdims=True) + trial.options["epsilon"])
        drift = 2 * step * np.abs(x).mean(axis=1, keepdims=True) / deviation
        drift = drift + operand * np.abs(x) / deviation
        scaled = np.abs(trial.expected - trial.stored.get("beta", 0))
        size = (
            size
            + scaled
            + (drift * np.abs(trial.stored.get("gamma", 1)) + drift**2 * scaled) / limit
        )
    how = "bf16 stores" if is_bf16 else "operations on Tf32" if cuts else "fp32 operations"
    if divides:
        how += ", and a reciprocal of 9 bits"
    return Tolerance(limit, f"{_ROUNDINGS[function]} {how}", size + parts.FLUSHED)


def _inputs(function: str, rows: int, width: int, spread: float = 2) -> parts.Make:
    def make(rng: np.random.Generator) -> Arrays:
        x = spread * rng.normal(0.5, 1, (rows, width))
        gamma, beta = rng.normal(1, 0.5, width), rng.normal(0, 0.5, width)
        return {
            "x": np.abs(x) if function == "router-normalise" else x,
            "gamma": gamma,
            "beta": beta,
        }

    return make


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    function, rows, tiles = parts.pick(choose, tuple(reduce.PROGRAMS)), choose(1, 70), choose(1, 8)
    width = tiles * TILE_ROWS - (0 if function == "layer-norm" else choose(0, TILE_ROWS - 1))
    options = {
        "function": function,
        "program": parts.pick(choose, tuple(reduce.BUILDS)),
        "epsilon": 10.0 ** -choose(1, 8),
        "cores": parts.pick(choose, [n for n in range(1, tiles + 1) if tiles % n == 0]),
        "half_tile": rows <= FACE_ROWS and parts.flip(choose),
        "chunk": choose(1, 16),
        "prefetch": choose(0, 8),
    }
    return _inputs(function, rows, width)(parts.seeded(choose)), options


def _case(name: str, function: str, shape: Any, flags: Any = (), **options: Any) -> Case:
    return Case(
        name, "reduce", _inputs(function, *shape), {"function": function, **options}, **dict(flags)
    )


_CASES = (
    _case("tiny", "rms-norm", (32, 32), parts.TINY),
    *(_case(function, function, (40, 128)) for function in reduce.PROGRAMS),
    _case("ragged-softmax", "softmax", (5, 75)),
    _case("ragged-rms-norm", "rms-norm", (5, 75)),
    _case("epsilon-matters", "rms-norm", (8, 128, 1e-3)),
    _case("epsilon-in-layer-norm", "layer-norm", (8, 128, 1e-3)),
    _case("epsilon-in-l2-norm", "l2-norm", (8, 128, 1e-4)),
    _case("sliced-layer-norm", "layer-norm", (40, 192), cores=3),
    _case("fp32-l2-norm", "l2-norm", (64, 128), program="fp32", epsilon=1e-12),
    _case("fp32-rms-norm", "rms-norm", (8, 96), program="fp32"),
    _case("fp32-layer-norm", "layer-norm", (8, 96), program="fp32"),
    _case("fp32-softmax", "softmax", (32, 96), program="fp32"),
    _case("minicpm-prefill", "rms-norm", (64, 1536), parts.REAL),
    _case("ornith-prefill", "rms-norm", (32, 4096), parts.REAL),
    _case("qwen-decode", "rms-norm", (1, 5120), parts.REAL, cores=2, half_tile=True, chunk=16),
    _case("gdn-head-norm", "rms-norm", (1024, 256), parts.REAL, program="fp32"),
)


def _unscaled_epsilon(strip: NDArray[Any]) -> NDArray[Any]:
    strip[:, TILE_ROWS : 2 * TILE_ROWS] *= strip[0, 0] * TILE_ROWS
    return strip


def _pooled_over_first_tile(pooled: Any, reducer: Any, step: compute.Pass, x: Any) -> Any:
    return pooled(reducer, step, x[..., :TILE_ROWS] if step.pool == reduce.Pool.MAX else x)


_FAULTS = (
    Fault(
        "no-epsilon",
        "Epsilon is not added under the root",
        "reduce/tiny-rms-norm-near-epsilon",
        patch=(compute, "passes", lambda passes, b: [p._replace(add_eps=0) for p in passes(b)]),
    ),
    Fault(
        "epsilon-unscaled",
        "The epsilon tile holds epsilon itself, not epsilon x width / 32",
        "reduce/epsilon-matters",
        upload=lambda image: edit_uploads(image, "reduce-constants", _unscaled_epsilon),
    ),
    Fault(
        "maximum-of-first-tile",
        "Softmax subtracts the maximum of each row's first tile",
        "reduce/tiny-softmax-overflow",
        patch=(compute.Reducer, "pooled", _pooled_over_first_tile),
    ),
    Fault(
        "softmax-padded-with-zeros",
        "A ragged row is padded with 0, which softmax counts",
        "reduce/ragged-softmax",
        patch=(stager, "padded", lambda pad, _, x: pad("rms-norm", x)),
    ),
    Fault(
        "slice-from-column-0",
        "Every member computes the first slice",
        "reduce/sliced-layer-norm",
        patch=(compute, "owned_columns", lambda columns, b: columns(b._replace(member=0))),
    ),
    Fault(
        "uncentred-variance",
        "Layer norm squares x, not x - mean",
        "reduce/layer-norm",
        upload=parts.with_fields(reduce.FAMILY, map1=reduce.Map.SQUARE_SELF),
    ),
    Fault(
        "half-tile-on-live-rows",
        "HALF_TILE is set although rows 16-31 hold data",
        "reduce/rms-norm",
        upload=parts.with_fields(reduce.FAMILY, half_tile=1),
    ),
)

OP = Op(
    "reduce",
    "Softmax or a norm along the rows of x",
    inputs=(
        Input("x", ("rows", "width")),
        Input("gamma", ("width",), optional=True),
        Input("beta", ("width",), optional=True),
    ),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=_tolerance,
    draw=_draw,
)
MODEL = Model(
    reduce.FAMILY,
    KERNEL,
    ops=[OP],
    cases=[*_CASES, *tiny_cases(OP)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)

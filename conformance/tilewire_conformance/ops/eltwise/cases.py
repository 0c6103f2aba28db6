"""The eltwise family's op, cases and seeded faults."""

import numpy as np

from tilewire.families import eltwise
from tilewire.families.eltwise import ROW0_ROWS, Function
from tilewire.staging import BANKS, Image
from tilewire.staging import eltwise as stager
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import Fault
from tilewire_conformance.models.model import (
    Arrays,
    Choose,
    Input,
    Model,
    Op,
    Option,
    Options,
    Staged,
    Trial,
)
from tilewire_conformance.ops.eltwise import compute, oracle
from tilewire_conformance.ops.eltwise.judge import judge
from tilewire_conformance.ops.eltwise.kernel import KERNEL
from tilewire_conformance.ops.eltwise.scenarios import SCENARIOS
from tilewire_conformance.ops.eltwise.tiny_cases import tiny_cases
from tilewire_conformance.precision import Precision

_OPTIONS = (
    Option("function", tuple(stager.FUNCTIONS), "add", "What to compute."),
    Option("program", tuple(eltwise.BUILDS), "eltwise", "Fixes the formats of a, b and y."),
    Option("row0", bool, False, "Apply SiLU or the sigmoid to rows 0-3 of each tile only."),
    Option("prefetch", int, 16, "The most tiles in a fetch."),
)
_UNARY = ("silu", "sigmoid")


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    function, build = options["function"], eltwise.BUILDS[options["program"]]
    inputs = {
        name: image.upload(name, arrays[name], getattr(build, name), at=bank)
        for name, bank in zip("a" if function in _UNARY else "ab", BANKS, strict=False)
        if name in arrays
    }
    out = image.allocate("y", arrays["a"].shape, str(build.output), at=BANKS[6])
    settings = {"row0": options["row0"], "prefetch": options["prefetch"]}
    stager.stage(image, function, inputs["a"], inputs.get("b"), out=out, **settings)
    # These programs read only the top half of an fp32 word.
    stored = {
        name: (image.uploaded(buffer).view(np.uint32) & 0xFFFF0000).view(np.float32)
        for name, buffer in inputs.items()
    }
    return Staged(stored, {"y": Output.of(out)})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    function, a, b = options["function"], arrays["a"], arrays.get("b", 0)
    y = oracle.eltwise(function, a, b)
    if options["row0"] and function in (*_UNARY, "silu-mul"):
        is_skipped = np.arange(len(a))[:, None] % TILE_ROWS >= ROW0_ROWS
        y = np.where(is_skipped, oracle.eltwise("mul", a, 1 if function in _UNARY else b), y)
    return {"y": y}


def _tolerance(trial: Trial) -> Tolerance:
    function, build = trial.options["function"], eltwise.BUILDS[trial.options["program"]]
    stores = (build.output == TileFormat.BF16) + (function == "silu-mul")
    limit = stores * parts.BF16_ROUNDING * (1 + parts.BF16_ROUNDING) + 2.0**-21
    reason, scale = f"{stores} bf16 stores, and fp32", np.abs(trial.expected) + parts.FLUSHED
    if trial.precision == Precision.TENSIX and function in ("add", "sub"):
        larger = np.maximum(np.abs(trial.stored["a"]), np.abs(trial.stored["b"]))
        scale = scale + larger * (parts.TF32_CUT / 2 / limit)
        reason += "; a sum keeps ten fraction bits of its larger term"
    return Tolerance(limit, reason, scale)


def _inputs(rows: int, columns: int) -> parts.Make:
    return parts.normal(a=(rows, columns), b=(rows, columns), spread=3)


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    function = parts.pick(choose, tuple(stager.FUNCTIONS))
    options = {
        "function": function,
        "program": parts.pick(choose, tuple(eltwise.BUILDS)),
        "row0": parts.flip(choose),
        "prefetch": choose(0, 12),
    }
    return _inputs(choose(1, 70), choose(1, 200))(parts.seeded(choose)), options


_case = parts.case_maker("eltwise", _inputs)
_CASES = (
    _case("tiny", (17, 40), parts.TINY, function="sub"),
    *(_case(function, (40, 100), function=function) for function in stager.FUNCTIONS),
    _case("row0", (40, 64), function="silu-mul", row0=True),
    _case("gate-narrow", (32, 96), function="silu-mul", program="gate_narrow"),
    _case("widen", (32, 96), program="render_widen"),
    _case("narrow", (32, 96), program="render_narrow"),
    _case("minicpm-residual", (1, 1536), parts.REAL, prefetch=32),
    _case("minicpm-swiglu", (64, 4608), parts.REAL, function="silu-mul"),
    _case("qwen-gate", (1, 5120), parts.REAL, function="sigmoid", row0=True),
)
_FAULTS = (
    Fault(
        "operands-exchanged",
        "SUB computes b - a",
        "eltwise/sub",
        patch=(compute, "eltwise", lambda run, unit, f, a, b, row0: run(unit, f, b, a, row0=row0)),
    ),
    Fault(
        "sigmoid-gate",
        "SILU_MUL gates with the sigmoid",
        "eltwise/silu-mul",
        patch=(
            compute,
            "activation",
            lambda run, unit, _, a, row0: run(unit, Function.SIGMOID, a, row0=row0),
        ),
    ),
    Fault(
        "row0-on-live-rows",
        "ROW0 is set although rows 4-31 hold data",
        "eltwise/silu",
        upload=parts.with_fields(eltwise.FAMILY, row0=1),
    ),
    Fault(
        "one-band-only",
        "The tile count leaves out the second band of rows",
        "eltwise/add",
        upload=parts.with_fields(eltwise.FAMILY, tile_count=lambda b: b.tile_count // 2),
    ),
)

OP = Op(
    "eltwise",
    "y = function(a, b), element by element",
    inputs=(Input("a", ("rows", "columns")), Input("b", ("rows", "columns"), optional=True)),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=_tolerance,
    draw=_draw,
)
MODEL = Model(
    eltwise.FAMILY,
    KERNEL,
    ops=[OP],
    cases=[*_CASES, *tiny_cases(OP)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)

"""The gate op's `run` op, cases and seeded faults."""

from pathlib import Path

import numpy as np

from tilewire.families import gdn_gate
from tilewire.staging import BANKS, Image
from tilewire.staging import gdn_gate as stager
from tilewire.staging.gates import compact_size_bytes, delta_scale
from tilewire.staging.image import Write
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import Fault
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
from tilewire_conformance.ops.excerpts import excerpt
from tilewire_conformance.ops.gdn_gate import compute, fixed_point, kernel, oracle
from tilewire_conformance.ops.gdn_gate.judge import judge
from tilewire_conformance.ops.gdn_gate.revisions import restage

_OUTPUTS = ("decay", "beta")
_OPTIONS = (
    Option("form", ("compact", "flat"), "compact", "Blocks for gdnc, or rows for gdn."),
    Option("sub_rows", int, 32, "The positions in one COMPACT block: 16 or 32."),
    Option("head_size", int, 128, "S. Each COMPACT block starts with 1 / sqrt(S)."),
    Option("cores", int, 1, "How many cores share the bands, or in the flat form the heads."),
)


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    alpha = image.upload("alpha", arrays["alpha"], "bf16", at=BANKS[0])
    beta = image.upload("beta", arrays["beta"], "bf16", at=BANKS[1])
    a, dt = (arrays[name].astype(np.float32) for name in ("a", "dt"))
    given = image, alpha, beta, stager.upload_constants(image, a, dt, at=BANKS[2])
    if options["form"] == "flat":
        gates = stager.stage_flat(*given, cores=options["cores"], at=BANKS[3])
    else:
        settings = {name: options[name] for name in ("sub_rows", "cores")}
        scale = delta_scale(options["head_size"])
        gates = stager.stage_compact(*given, scale=scale, at=BANKS[3], **settings)
    stored = {"alpha": image.uploaded(alpha), "beta": image.uploaded(beta), "a": a, "dt": dt}
    return Staged(stored, outputs_of(gates))


def outputs_of(gates: stager.Gates) -> dict[str, Output]:
    """The decays and the betas of a buffer of gates."""
    buffer = gates.buffer

    def output(run: int) -> Output:
        return Output(
            lambda memory: gates.read(memory)[run],
            ("position", "head"),
            lambda index: (buffer.endpoint, buffer.address + int(gates.offsets[run][index])),
        )

    return {name: output(run) for run, name in enumerate(_OUTPUTS)}


def _oracle(arrays: Arrays, _options: Options) -> Arrays:
    given = (arrays[name] for name in ("alpha", "beta", "a", "dt"))
    return dict(zip(_OUTPUTS, oracle.gates(*given), strict=True))


def _tolerance(trial: Trial) -> Tolerance:
    """Each gate is judged by its own size, however small."""
    scale = np.abs(trial.expected) + parts.FLUSHED
    if trial.output == "beta":
        return Tolerance(2.0**-22, "two fp32 steps", scale)
    alpha, a, dt = (np.abs(trial.stored[name], dtype=np.float64) for name in ("alpha", "a", "dt"))
    # The exponent has about 30 good bits, and its error is the decay's relative error.
    exponent = a * (1 + alpha + dt)
    return Tolerance(
        2.0**-21, "four fp32 steps, and a 30-bit exponent", scale * (1 + exponent / 512)
    )


def _inputs(positions: int, heads: int, spread: float = 3) -> parts.Make:
    """Rates from a head that forgets at once to one that hardly does, as a real model has."""

    def make(rng: np.random.Generator) -> Arrays:
        projections = parts.normal(spread=spread, alpha=(positions, heads), beta=(positions, heads))
        a = -np.exp(rng.uniform(np.log(0.001), np.log(64), heads))
        return {**projections(rng), "a": a, "dt": rng.normal(0, 3, heads)}

    return make


def _growing(rng: np.random.Generator) -> Arrays:
    """A positive A, which no model has but the kernel takes, and sums that cancel exactly."""
    arrays = dict(_inputs(3, 6)(rng))
    arrays["alpha"][0], arrays["beta"][0] = [2, -2, 0, 0, 70, -70], [0, 200, -200, 30, -30, 1e-12]
    return {
        **arrays,
        "a": np.array([-1, 0.5, 0, 2, -0.01, -9]),
        "dt": np.array([-2, 2, 0, 1, 3, 0]),
    }


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    options = {
        "form": parts.pick(choose, ("compact", "flat")),
        "sub_rows": parts.pick(choose, (32, 16)),
        "cores": choose(1, 4),
    }
    return _inputs(choose(1, 100), choose(1, 64))(parts.seeded(choose)), options


def _stage_with_header(image: Image, arrays: Arrays, options: Options) -> Staged:
    """Also reads back the header of the first COMPACT block, which DELTA takes its scale from."""
    staged = _stage(image, arrays, options)
    header = image.buffers["gates"].part(0, compact_size_bytes(0))
    return staged._replace(outputs={**staged.outputs, "header": parts.words_of(header)})


def _oracle_with_header(arrays: Arrays, options: Options) -> Arrays:
    header = np.zeros(compact_size_bytes(0) // 4, "<f4")
    header[0] = options["head_size"] ** -0.5
    return {**_oracle(arrays, options), "header": header.view("<u4")}


_WITH_HEADER = parts.TINY | dict(
    parts.overriding(
        stage=_stage_with_header,
        oracle=_oracle_with_header,
        tolerance=lambda trial: (parts.exactly if trial.output == "header" else _tolerance)(trial),
    )
)
_WIDE_SHAPE, _WIDE_PICKS = (34, 34), ((0, 31, 32, 33), (0, 17, 32))


def _stage_wide(image: Image, arrays: Arrays, options: Options) -> Staged:
    """Two bands of two tiles, in slots that have room for one head more than the 33 that are sent.

    It checks a few gates, and the header and one head's dead rows in the second band's block.
    """
    staged = _stage(image, arrays, options)
    parts.with_fields(gdn_gate.FAMILY, v_heads=33)(image)
    gates, slot = image.buffers["gates"], 2 * compact_size_bytes(34)
    header = gates.part(slot, compact_size_bytes(0))
    dead_rows = gates.part(slot + header.size_bytes + 8, 4 * (TILE_ROWS - 2))
    for stale in (header, dead_rows):
        image.steps.insert(0, Write(stale.endpoint, stale.address, np.ones(stale.size_bytes, "u1")))
    outputs = {name: excerpt(staged.outputs[name], *_WIDE_PICKS) for name in _OUTPUTS}
    outputs |= {"header": parts.words_of(header), "dead rows": parts.words_of(dead_rows)}
    return staged._replace(outputs=outputs)


def _picked(arrays: Arrays) -> Arrays:
    by_head = {name: arrays[name][list(_WIDE_PICKS[1])] for name in ("a", "dt")}
    return by_head | {name: arrays[name][np.ix_(*_WIDE_PICKS)] for name in ("alpha", "beta")}


def _wide_oracle(arrays: Arrays, options: Options) -> Arrays:
    dead_rows = np.zeros(TILE_ROWS - 2, "<u4")
    return {**_oracle_with_header(_picked(arrays), options), "dead rows": dead_rows}


def _wide_tolerance(trial: Trial) -> Tolerance:
    if trial.output not in _OUTPUTS:
        return parts.exactly(trial)
    return _tolerance(trial._replace(stored=_picked(trial.stored)))


_WIDE = parts.overriding(stage=_stage_wide, oracle=_wide_oracle, tolerance=_wide_tolerance)
_case = parts.case_maker("gdn-gate", _inputs, **parts.ANY_PRECISION)
_RECORDED = parts.recorded(
    Path(__file__).with_name("recorded.npz"),  # a sample of tests/golden/gdn_gate/sweeps.npz
    "gates",
    "ft_det_math.h",
    "Recorded from a retyped copy of Foundry's C, compiled for a host. Precision tensix must give "
    "these bits; the others are held to their distance from float64 mathematics, plus a tolerance.",
)
_CASES = (
    Case(
        "tiny-recorded",
        "gdn-gate",
        _RECORDED[0],
        **_RECORDED[1],
        **parts.TINY,
        precisions=("fp32", "tensix"),
    ),
    _case("tiny-two-bands", (55, 2), parts.TINY, sub_rows=16),
    _case("tiny-header", (1, 1), _WITH_HEADER, head_size=64),
    _case("tiny-whole-band", (33, 1), parts.TINY),
    _case("tiny-flat-slices", (3, 40, 12), parts.TINY, form="flat", cores=2),
    _case("tiny-edges", _growing, parts.TINY, form="flat"),
    _case("tiny-wide", _WIDE_SHAPE, {**parts.TINY, **_WIDE}, head_size=64),
    _case("wide", (100, 48), cores=3),
    _case("flat", (39, 6), form="flat"),
    _case("ornith", (512, 32), {"real": True}, sub_rows=16, cores=4),
)
_FAULTS = (
    Fault(
        "constants-of-32-heads",
        "dt is read where the kernel of the older revision has it",
        "gdn-gate/tiny-two-bands",
        patch=(kernel, "head_constants", lambda read, job: read(job)[0].reshape(2, -1)),
    ),
    Fault(
        "slots-are-dense",
        "A band of one block takes one slot, and not two",
        "gdn-gate/tiny-whole-band",
        patch=(kernel, "slot_of", lambda _, block, position: position // block.sub_rows),
    ),
    Fault(
        "no-dt",
        "The decay leaves dt out",
        "gdn-gate/tiny-flat-slices",
        patch=(compute, "decay", lambda decay, alpha, dt, a: decay(alpha, 0 * dt, a)),
    ),
    Fault(
        "rough-reciprocal",
        "Beta's reciprocal is good to 16 bits",
        "gdn-gate/tiny-two-bands",
        patch=(fixed_point, "reciprocal_1p", lambda exact, d: exact(d) & ~0xFFFF),
    ),
    Fault(
        "beta-as-decay",
        "The block asks for the kernel's deliberate fault",
        "gdn-gate/wide",
        upload=parts.with_fields(gdn_gate.FAMILY, red_beta_as_decay=1),
    ),
)

OP = Op(
    "gdn-gate",
    "decay = exp(a softplus(alpha + dt)) and beta = sigmoid(beta)",
    inputs=(
        *(Input(name, ("positions", "heads")) for name in ("alpha", "beta")),
        *(Input(name, ("heads",)) for name in ("a", "dt")),
    ),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=_tolerance,
    draw=_draw,
)
MODEL = Model(
    gdn_gate.FAMILY,
    kernel.KERNEL,
    ops=[OP],
    cases=_CASES,
    faults=_FAULTS,
    judge=judge,
    restage=restage,
)

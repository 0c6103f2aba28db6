"""The gate op's `run` op, cases and seeded faults."""

import numpy as np

from tilewire.families import gdn_gate
from tilewire.staging import BANKS, Image
from tilewire.staging import gdn_gate as stager
from tilewire.staging.gates import delta_scale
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
from tilewire_conformance.ops.gdn_gate import compute, fixed_point, kernel, oracle
from tilewire_conformance.ops.gdn_gate.judge import judge
from tilewire_conformance.ops.gdn_gate.revisions import restage
from tilewire_conformance.ops.gdn_gate.scenarios import SCENARIOS
from tilewire_conformance.ops.gdn_gate.tiny_cases import random_inputs, tiny_cases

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
    return Staged(stored, _outputs_of(gates))


def _outputs_of(gates: stager.Gates) -> dict[str, Output]:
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


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    options = {
        "form": parts.pick(choose, ("compact", "flat")),
        "sub_rows": parts.pick(choose, (32, 16)),
        "cores": choose(1, 4),
    }
    return random_inputs(choose(1, 100), choose(1, 64))(parts.seeded(choose)), options


_case = parts.case_maker("gdn-gate", random_inputs, **parts.ANY_PRECISION)
_CASES = (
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
    restage=restage,
    cases=[*_CASES, *tiny_cases(OP)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)

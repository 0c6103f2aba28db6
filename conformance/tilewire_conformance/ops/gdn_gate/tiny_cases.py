"""The small cases of the gate op that are published as execution vectors."""

from pathlib import Path

import numpy as np

from tilewire.families import gdn_gate
from tilewire.staging import Image
from tilewire.staging.gates import compact_size_bytes
from tilewire.staging.image import Write
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Tolerance
from tilewire_conformance.models.model import Arrays, Case, Op, Options, Staged, Trial
from tilewire_conformance.ops.excerpts import excerpt
from tilewire_conformance.ops.second_runs import after_a_run_on_zeros
from tilewire_conformance.precision import Precision

RECORDED = Path(__file__).with_name("recorded.npz")
"""Rows of tests/golden/gdn_gate: `gates` is a plain sample, and `rare` and `special` are chosen so
that each branch and constant of the arithmetic decides some bit."""
_SOURCE = (
    "Recorded from a retyped copy of Foundry's C, compiled for a host. Precision tensix must give "
    "these bits; the others are held to their distance from float64 mathematics, plus a tolerance."
)
_GATES = ("decay", "beta")
_WIDE_PICKS = (0, 31, 32, 33), (0, 17, 32)
"""The positions and the heads that the wide case checks."""


def random_inputs(positions: int, heads: int, spread: float = 3) -> parts.Make:
    """Inputs whose heads range from forgetting at once to hardly forgetting, as a model's do."""

    def make(rng: np.random.Generator) -> Arrays:
        projections = parts.normal(spread=spread, alpha=(positions, heads), beta=(positions, heads))
        a = -np.exp(rng.uniform(np.log(0.001), np.log(64), heads))
        return {**projections(rng), "a": a, "dt": rng.normal(0, 3, heads)}

    return make


def _edges(_rng: np.random.Generator) -> Arrays:
    """Sums that cancel or are huge, betas that saturate, and a positive A, which no model has."""
    heads = [
        # alpha, dt, A, beta
        (2, -2, -1, 0),
        (-2, 2, 0.5, 200),
        (0, 0, 0, -200),
        (0, 1, 2, 30),
        (70, 3, -0.01, -30),
        (-70, 0, -9, 1e-12),
        (2.0**70, -(2.0**70), -1, 1),
        (-(2.0**20), 0, -1, -1),
    ]
    alpha, dt, a, beta = np.array(heads).T
    return {"alpha": alpha[None], "beta": beta[None], "a": a, "dt": dt}


def _least_normal_decay(_rng: np.random.Generator) -> Arrays:
    """softplus(0) is ln 2, so the decay is exactly 2**-126."""
    zero = np.zeros((1, 1))
    return {"alpha": zero, "beta": zero, "a": np.array([-126.0]), "dt": zero[0]}


def _edge_tolerance(trial: Trial) -> Tolerance:
    """Each sum is exact here. Only a float model may flush the least normal number to zero."""
    flushed = 0 if trial.precision == Precision.TENSIX else parts.FLUSHED
    limit, size = 2.0**-21, np.abs(trial.expected)
    # What is far below the least normal number becomes 0 everywhere, and so is off by its own size.
    scale = np.where(size < 2.0**-150, 2 * size / limit, size)
    return Tolerance(limit, "four fp32 steps", scale + flushed)


def _header_words(options: Options) -> Arrays:
    header = np.zeros(compact_size_bytes(0) // 4, "<f4")
    header[0] = options["head_size"] ** -0.5
    return {"header": header.view("<u4")}


def _picked(arrays: Arrays) -> Arrays:
    by_head = {name: arrays[name][list(_WIDE_PICKS[1])] for name in ("a", "dt")}
    return by_head | {name: arrays[name][np.ix_(*_WIDE_PICKS)] for name in ("alpha", "beta")}


def _wide(op: Op) -> Options:
    """The keywords of a case with two bands of two tiles, whose slots have room for one more head.

    It checks a few gates, and the header and one head's dead rows in the second band's block.
    """

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        parts.with_fields(gdn_gate.FAMILY, v_heads=33)(image)
        gates, slot = image.buffers["gates"], 2 * compact_size_bytes(34)
        header = gates.part(slot, compact_size_bytes(0))
        dead_rows = gates.part(slot + header.size_bytes + 8, 4 * (TILE_ROWS - 2))
        for stale in (header, dead_rows):
            ones = np.ones(stale.size_bytes, "u1")
            image.steps.insert(0, Write(stale.endpoint, stale.address, ones))
        outputs = {name: excerpt(staged.outputs[name], *_WIDE_PICKS) for name in _GATES}
        outputs |= {"header": parts.words_of(header), "dead rows": parts.words_of(dead_rows)}
        return staged._replace(outputs=outputs)

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        gates, dead_rows = op.oracle(_picked(arrays), options), np.zeros(TILE_ROWS - 2, "<u4")
        return {**gates, **_header_words(options), "dead rows": dead_rows}

    def tolerance(trial: Trial) -> Tolerance:
        if trial.output not in _GATES:
            return parts.exactly(trial)
        return op.tolerance(trial._replace(stored=_picked(trial.stored)))

    return parts.overriding(stage=stage, oracle=oracle, tolerance=tolerance)


def _with_header(op: Op) -> Options:
    """The keywords of a case that also checks the first block's header, which holds the scale."""

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        header = image.buffers["gates"].part(0, compact_size_bytes(0))
        return staged._replace(outputs={**staged.outputs, "header": parts.words_of(header)})

    def tolerance(trial: Trial) -> Tolerance:
        return op.tolerance(trial) if trial.output in _GATES else parts.exactly(trial)

    return parts.overriding(
        stage=stage,
        oracle=lambda arrays, options: {**op.oracle(arrays, options), **_header_words(options)},
        tolerance=tolerance,
    )


def tiny_cases(op: Op) -> list[Case]:
    """Both forms, with short bands, slices and wide slots, and the bits of upstream's C."""
    case = parts.case_maker(op.name, random_inputs, tiny=True, **parts.ANY_PRECISION)
    both = parts.case_maker(op.name, random_inputs, tiny=True, precisions=("fp32", "tensix"))
    exact_sums = parts.overriding(tolerance=_edge_tolerance)
    return [
        both("tiny-recorded", *parts.recorded(RECORDED, "gates", "ft_det_math.h", _SOURCE)),
        both(
            "tiny-recorded-rare",
            *parts.recorded(RECORDED, "rare", "ft_det_math.h", _SOURCE),
            form="flat",
        ),
        both("tiny-edges", _edges, exact_sums, form="flat"),
        both("tiny-least-normal-decay", _least_normal_decay, exact_sums, form="flat"),
        case("tiny-two-bands", (55, 2), sub_rows=16),
        case("tiny-header", (1, 1), _with_header(op), head_size=64),
        case("tiny-whole-band", (33, 1), after_a_run_on_zeros(op, "gate constants")),
        case("tiny-flat-slices", (3, 40, 12), form="flat", cores=2),
        case("tiny-wide", (34, 34), _wide(op), head_size=64),
    ]

"""What the study claims. Each claim is measured afresh, and can fail."""

from tilewire.report import Claim, Evidence, Status
from tilewire_conformance.device.arithmetic import arithmetic_for
from tilewire_conformance.study import measure
from tilewire_conformance.study.data import FAST_DECAY, sequence
from tilewire_conformance.study.results import (
    C16,
    C32,
    COUPLING,
    NO_NEWTON,
    STEPS,
    errors_by_method,
)

# From Foundry's own tests: the most error allowed of its card, and the least that a seeded fault
# must cause.
_CARD_LIMIT = 1.5e-2
_FAULT_LIMIT = 1e-4
# Gates and decay tiles are fp32 products of up to 32 factors, each rounded by 6e-8 at most.
_FP64_LIMIT = 1e-6


def measure_claims() -> list[Claim]:
    """Measure each claim, at the precision that its summary names."""
    return [
        _transform_is_exact(),
        _newton_needed(),
        _chunks_beat_steps(),
        _short_chunks_survive(),
        _inverse_is_the_cause(),
    ]


def _transform_is_exact() -> Claim:
    unit = arithmetic_for("fp64")
    slow, fast = (
        measure.errors(data, measure.chunkwise(unit, data, 32))[0]
        for data in (sequence(), sequence(decay=FAST_DECAY))
    )
    summary = f"fp64: {slow:.1e}, and {fast:.1e} with decays from 1e-7; limit {_FP64_LIMIT:.0e}"
    return _claim("the transform is exact", max(slow, fast) < _FP64_LIMIT, summary)


def _newton_needed() -> Claim:
    data = sequence()
    (error,) = measure.errors(
        data, measure.chunkwise(arithmetic_for("fp64"), data, 32, doublings=0)
    )
    summary = f"fp64: {NO_NEWTON} gives {error:.1e}; a fault must exceed {_FAULT_LIMIT:.0e}"
    return _claim("Newton is needed", _FAULT_LIMIT < error < float("inf"), summary)


def _chunks_beat_steps() -> Claim:
    errors = errors_by_method(arithmetic_for("tf32"), sequence())
    summary = f"tf32: {errors[C32]:.1e} at {C32}, {errors[STEPS]:.1e} by {STEPS}"
    return _claim("chunks beat steps", errors[C32] < errors[STEPS] < float("inf"), summary)


def _short_chunks_survive() -> Claim:
    errors = errors_by_method(arithmetic_for("tf32"), sequence(correlation=0.99))
    summary = (
        f"tf32, correlation 0.99: {errors[C16]:.1e} at {C16}, {errors[C32]:.1e} at {C32}; "
        f"limit {_CARD_LIMIT:.1e}"
    )
    return _claim("only C = 16 survives", errors[C16] < _CARD_LIMIT < errors[C32], summary)


def _inverse_is_the_cause() -> Claim:
    short, long = (measure.inverse_error(arithmetic_for("tf32"), c, COUPLING) for c in (16, 32))
    summary = (
        f"tf32, L = {COUPLING}: the inverse is off by {short:.1e} at {C16}, {long:.1e} at {C32}"
    )
    return _claim("the inverse is the cause", short < _CARD_LIMIT < long, summary)


def _claim(subject: str, holds: bool, summary: str) -> Claim:
    status = Status.HOLDS if holds else Status.FAILS
    return Claim("study", subject, status, Evidence.ORACLE, summary)

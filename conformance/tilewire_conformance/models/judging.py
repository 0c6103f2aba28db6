"""Compares one output of an op with its oracle, allowing for the card's known rounding drift."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire_conformance.models.comparison import Comparison, Output, compare
from tilewire_conformance.models.model import Op, Trial


def judge_output(
    op: Op,
    trial: Trial,
    output: Output,
    got: NDArray[Any],
    *,
    unquantised: NDArray[Any] | None = None,
) -> Comparison:
    """Compare an output with the mathematics and, if that fails, with the card's known drift."""
    name, tolerance = trial.output, op.tolerance(trial)
    plain = compare(name, output, got, trial.expected, tolerance, unquantised=unquantised)
    drift = op.drift(trial) if op.drift and plain.mismatch and np.isfinite(plain.error) else None
    if drift is None:
        return plain
    tolerance = op.tolerance(trial._replace(expected=drift.expected))._replace(limit=drift.limit)
    rounded = compare(name, output, got, drift.expected, tolerance)
    distance = f"{rounded.error:.1e} from an oracle that rounds as the card does"
    if rounded.mismatch:
        return plain._replace(mismatch=f"{plain.mismatch}; it is also {distance}")
    return plain._replace(
        mismatch="",
        drift=f"{name} drifts {plain.error:.1e} from the mathematics, but is only {distance}: "
        f"{drift.cause}",
    )

"""Comparing a candidate's result with the reference."""

from dataclasses import dataclass
from math import isfinite

import numpy as np

from tilewire_conformance.tune_gemm.candidates import GemmCandidate
from tilewire_conformance.tune_gemm.kernels import execute_candidate, flat, gemm_reference
from tilewire_conformance.tune_gemm.problem import Floats, GemmScale


@dataclass(frozen=True)
class GemmValidation:
    """The outcome of a comparison. `max_abs_error` covers the pairs that are both finite."""

    valid: bool
    mismatches: int
    max_abs_error: float


def validate_gemm(expected: Floats, actual: Floats, tolerance: float) -> GemmValidation:
    """Count the values that are unpaired, not finite, or further apart than `tolerance`."""
    wanted, got = flat(expected), flat(actual)
    paired = min(len(wanted), len(got))
    if not isfinite(tolerance) or tolerance < 0:
        return GemmValidation(False, max(1, paired), 0.0)
    finite = np.isfinite(wanted[:paired]) & np.isfinite(got[:paired])
    with np.errstate(over="ignore"):
        errors = np.abs(wanted[:paired][finite] - got[:paired][finite])
    mismatches = max(len(wanted), len(got)) - int(np.count_nonzero(errors <= tolerance))
    return GemmValidation(mismatches == 0, mismatches, float(errors.max(initial=0.0)))


def gemm_is_correct(
    scale: GemmScale,
    a: Floats,
    b: Floats,
    candidate: GemmCandidate,
    tolerance: float,
    max_workspace_bytes: int,
) -> bool:
    """Whether the candidate runs, and comes within `tolerance` of `gemm_reference`."""
    actual = execute_candidate(scale, a, b, candidate, max_workspace_bytes)
    if actual is None:
        return False
    return validate_gemm(gemm_reference(scale, a, b), actual, tolerance).valid

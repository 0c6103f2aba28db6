"""One timing of a kernel, covering exactly what its scope says."""

from collections.abc import Callable

from tilewire.errors import InputError
from tilewire_conformance.tune_gemm.candidates import TimingScope

Clock = Callable[[], float]

STEADY_CALLS = 3
"""How many warm calls one steady-state sample averages."""


def measure(prepare: Callable[[], Callable[[], object]], scope: TimingScope, clock: Clock) -> float:
    """Seconds for one product. `prepare` packs and allocates, and returns what computes."""
    if scope == TimingScope.END_TO_END or scope.uses is not None:
        calls = 1 if scope.uses is None else scope.uses
        start = clock()
        compute = prepare()
    elif scope == TimingScope.STEADY_STATE:
        calls, compute = STEADY_CALLS, prepare()
        compute()
        start = clock()
    elif scope == TimingScope.COMPUTE_ONLY:
        calls, compute = 1, prepare()
        start = clock()
    else:
        raise InputError(f"unknown timing scope {str(scope)!r}")
    for _ in range(calls):
        compute()
    return (clock() - start) / calls

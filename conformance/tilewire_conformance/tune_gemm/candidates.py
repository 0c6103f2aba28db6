"""Kernel configurations: their names, their default grid and their constraints."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from typing import ClassVar

from tilewire_conformance.tune_gemm.problem import GemmScale

LOOP_ORDER = "m_n_k"


class Packing(StrEnum):
    """The operands that are copied to row-major order before the loops start."""

    NONE = "none"
    A = "a"
    B = "b"
    AB = "ab"

    def covers(self, other: "Packing") -> bool:
        """Whether this packs every operand that `other` does."""
        return other in (Packing.NONE, self) or self is Packing.AB


class AllocationMode(StrEnum):
    """Where buffers come from. It labels an experiment; the built-in kernel ignores it."""

    FRESH_PER_OPERATION = "fresh"
    REUSE_OUTPUT = "reuse_output"
    REUSABLE_WORKSPACE = "workspace"
    PREPACKED_A = "prepacked_a"
    PREPACKED_B = "prepacked_b"
    PREPACKED_AB = "prepacked_ab"


_NEEDS_PACKING = {
    AllocationMode.PREPACKED_A: Packing.A,
    AllocationMode.PREPACKED_B: Packing.B,
    AllocationMode.PREPACKED_AB: Packing.AB,
}


@dataclass(frozen=True)
class TimingScope:
    """What a timing includes: `COMPUTE_ONLY`, `END_TO_END`, `AMORTIZED(uses)` or `STEADY_STATE`.

    One variant carries a value, which an `Enum` cannot express.
    """

    kind: str
    uses: int | None = None

    COMPUTE_ONLY: ClassVar["TimingScope"]
    END_TO_END: ClassVar["TimingScope"]
    STEADY_STATE: ClassVar["TimingScope"]

    @classmethod
    def AMORTIZED(cls, uses: int) -> "TimingScope":
        """Set-up is paid once and shared among `uses` products."""
        return cls("amortized", uses)

    def __str__(self) -> str:
        return self.kind if self.uses is None else f"{self.kind}_{self.uses}"


TimingScope.COMPUTE_ONLY = TimingScope("compute")
TimingScope.END_TO_END = TimingScope("end_to_end")
TimingScope.STEADY_STATE = TimingScope("steady_state")


@dataclass(frozen=True)
class GemmCandidate:
    """Cache blocks of mc x nc x kc, register tiles of mr x nr, and how they are run and timed."""

    mc: int
    nc: int
    kc: int
    mr: int
    nr: int
    packing: Packing = Packing.AB
    loop_order: str = LOOP_ORDER
    microkernel_id: str = "scalar"
    allocation_mode: AllocationMode = AllocationMode.REUSABLE_WORKSPACE
    timing_scope: TimingScope = TimingScope.COMPUTE_ONLY


def pack_ab() -> Packing:
    """`Packing.AB`."""
    return Packing.AB


def reusable_workspace() -> AllocationMode:
    """`AllocationMode.REUSABLE_WORKSPACE`."""
    return AllocationMode.REUSABLE_WORKSPACE


def compute_only() -> TimingScope:
    """`TimingScope.COMPUTE_ONLY`."""
    return TimingScope.COMPUTE_ONLY


def supported_microkernels() -> list[str]:
    """The accepted values of `microkernel_id`. The built-in kernel treats them alike."""
    return ["scalar", "scalar_f64", "auto"]


def candidate_id(candidate: GemmCandidate) -> str:
    """A stable name, such as `64x64x32:4x4:scalar:m_n_k:ab:workspace:compute`."""
    c = candidate
    return (
        f"{c.mc}x{c.nc}x{c.kc}:{c.mr}x{c.nr}:{c.microkernel_id}:{c.loop_order}"
        f":{c.packing}:{c.allocation_mode}:{c.timing_scope}"
    )


def enumerate_gemm_candidates() -> list[GemmCandidate]:
    """The default grid of 486 candidates, always in the same order."""
    cache, depth, register = (32, 64, 128), (32, 64), (2, 4, 8)
    grid = product(cache, cache, depth, register, register, supported_microkernels())
    return [
        GemmCandidate(mc, nc, kc, mr, nr, microkernel_id=name) for mc, nc, kc, mr, nr, name in grid
    ]


def workspace_bytes(candidate: GemmCandidate) -> int:
    """The size of one cache block each of A, B and C in float64; 0 if a block is empty."""
    mc, nc, kc = candidate.mc, candidate.nc, candidate.kc
    return 8 * (mc * kc + kc * nc + mc * nc) if min(mc, nc, kc) > 0 else 0


def has_blocks(candidate: GemmCandidate) -> bool:
    """Whether all five block sizes are positive, which is all that the loops need."""
    return min(candidate.mc, candidate.nc, candidate.kc, candidate.mr, candidate.nr) > 0


def candidate_problems(candidate: GemmCandidate, max_workspace_bytes: int) -> list[str]:
    """Why `valid_candidate` is false: one sentence for each broken constraint."""
    c = candidate
    uses = c.timing_scope.uses
    needed = _NEEDS_PACKING.get(c.allocation_mode, Packing.NONE)
    size_bytes = workspace_bytes(c)
    constraints = [
        (has_blocks(c), "a block size is not positive"),
        (c.mr <= c.mc and c.nr <= c.nc, "the register tile is larger than the cache block"),
        (c.loop_order == LOOP_ORDER, f"the loop order is not {LOOP_ORDER}"),
        (c.microkernel_id in supported_microkernels(), "the microkernel is unknown"),
        (uses is None or uses > 0, "an amortized scope needs at least one use"),
        (Packing(c.packing).covers(needed), f"{c.allocation_mode} needs packing of {needed}"),
        (
            size_bytes <= max_workspace_bytes,
            f"the workspace of {size_bytes} bytes is over the limit of {max_workspace_bytes}",
        ),
    ]
    return [reason for holds, reason in constraints if not holds]


def valid_candidate(candidate: GemmCandidate, max_workspace_bytes: int) -> bool:
    """Whether the kernel supports the candidate within a workspace limit."""
    return not candidate_problems(candidate, max_workspace_bytes)


def candidate_valid_for_shape(
    candidate: GemmCandidate, scale: GemmScale, max_workspace_bytes: int
) -> bool:
    """`valid_candidate`, for a shape whose five counts are all positive."""
    counts = (scale.m, scale.n, scale.k, scale.batch, scale.reuse_count)
    return min(counts) > 0 and valid_candidate(candidate, max_workspace_bytes)

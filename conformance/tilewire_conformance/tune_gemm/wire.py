"""A shape and a candidate as a block of the `gemm` family, and back."""

from tilewire.errors import unknown_name
from tilewire.extensions import gemm
from tilewire_conformance.tune_gemm.candidates import (
    LOOP_ORDER,
    AllocationMode,
    GemmCandidate,
    Packing,
    TimingScope,
    supported_microkernels,
)
from tilewire_conformance.tune_gemm.problem import GemmScale, Layout

_LAYOUTS = (Layout.ROW_MAJOR, Layout.COLUMN_MAJOR)
_PACKINGS = (Packing.NONE, Packing.A, Packing.B, Packing.AB)


def _index_of_name(kind: str, name: str, names: list[str]) -> int:
    if name not in names:
        raise unknown_name(kind, name, names)
    return names.index(name)


def to_block(scale: GemmScale, candidate: GemmCandidate, max_workspace_bytes: int) -> gemm.Block:
    """The block, with no operand placed yet. A name or size that it cannot hold is an error."""
    c = candidate
    packing = Packing(c.packing)
    return gemm.block(
        m=scale.m,
        n=scale.n,
        k=scale.k,
        batch=scale.batch,
        reuse_count=scale.reuse_count,
        a_column_major=_LAYOUTS.index(scale.layout_a),
        b_column_major=_LAYOUTS.index(scale.layout_b),
        c_column_major=_LAYOUTS.index(scale.layout_c),
        mc=c.mc,
        nc=c.nc,
        kc=c.kc,
        mr=c.mr,
        nr=c.nr,
        pack_a=int(packing.covers(Packing.A)),
        pack_b=int(packing.covers(Packing.B)),
        loop_order=_index_of_name("loop order", c.loop_order, [LOOP_ORDER]),
        microkernel=_index_of_name("microkernel", c.microkernel_id, supported_microkernels()),
        allocation=gemm.Allocation[c.allocation_mode.upper()],
        timing=gemm.Timing[c.timing_scope.kind.upper()],
        amortized_uses=c.timing_scope.uses or 0,
        max_workspace_bytes=max_workspace_bytes,
    )


def from_block(block: gemm.Block) -> tuple[GemmScale, GemmCandidate]:
    """The shape and the candidate of a block that keeps the family's device rules."""
    b = block
    layouts = (_LAYOUTS[flag] for flag in (b.a_column_major, b.b_column_major, b.c_column_major))
    uses = b.amortized_uses if b.timing == gemm.Timing.AMORTIZED else None
    candidate = GemmCandidate(
        mc=b.mc,
        nc=b.nc,
        kc=b.kc,
        mr=b.mr,
        nr=b.nr,
        packing=_PACKINGS[b.pack_a + 2 * b.pack_b],
        microkernel_id=gemm.Microkernel(b.microkernel).name.lower(),
        allocation_mode=AllocationMode(gemm.Allocation(b.allocation).name.lower()),
        timing_scope=TimingScope(gemm.Timing(b.timing).name.lower(), uses),
    )
    return GemmScale(b.m, b.n, b.k, b.batch, b.reuse_count, *layouts), candidate

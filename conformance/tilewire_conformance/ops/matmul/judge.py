"""Judges an executed matmul descriptor from its bytes: plain, fused, of experts or routing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families.eltwise import ROW0_ROWS
from tilewire.staging import Buffer
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat
from tilewire_conformance.device.memory import on_noc_packed
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.execution import Execution, plain_values, stacked
from tilewire_conformance.ops.matmul import expert_judge
from tilewire_conformance.ops.replica_places import output_places
from tilewire_conformance.precision import Fidelity, Precision


def judge(run: Execution) -> None:
    """C must be the product of A and B as they lie in memory, with what its mode adds."""
    block, build = run.block, run.build
    if block.probe_no_write:
        run.decline("probe_no_write leaves no result")
    if run.program.dst_format != TileFormat.FP32:
        run.decline("no tolerance is known for sums that are kept as bf16")
    live = FACE_ROWS if block.is_half_height else TILE_ROWS
    shape = (block.tile_rows - 1) * TILE_ROWS + live, block.tile_inner * TILE_ROWS
    a = run.tensor("a", shape, TileFormat.BF16).read(run.before)
    if build.fused and block.is_fused:
        _judge_fused(run, a)
        return
    b = expert_judge.weights(run) if build.moe else _weights(run, "b").read(run.before)
    c, fidelity = _c(run, "c", live), Fidelity(run.program.fidelity).name.lower()
    run.expect_op(
        "matmul", {"a": a, "b": b}, {"c": c}, c_format=str(build.output), fidelity=fidelity
    )
    if build.router:
        expert_judge.judge_routing(run, _c(run, "c", TILE_ROWS).read(run.after))
    if block.can_pipeline and run.descriptor.a1 >> 31 and not (block.is_fused or build.moe):
        # The reader also leaves a copy of B in L1, at 16 times the low bits of a1.
        held = _weights(run, "b").read_bytes(run.before)
        stash = Buffer("stash", *run.core, 16 * (run.descriptor.a1 % 2**24), held.size)
        run.expect("the stash", plain_values(stash, "u1", ("byte",), np.asarray), held)


def _judge_fused(run: Execution, a: NDArray[Any]) -> None:
    """Descriptor words a1 and a2 name the up matrix, or the residual."""
    block = run.block
    if run.precision == Precision.TENSIX and run.program.fidelity < Fidelity.HIFI3:
        run.decline("no tolerance is known for a fused mode at this fidelity")
    further = Buffer("a1", *on_noc_packed(run.descriptor.a2), run.descriptor.a1, 0)
    b = _weights(run, "b").read(run.before)
    if not block.swiglu:
        shape = len(a), block.tile_cols * TILE_ROWS
        residual = run.tensor(further, shape, TileFormat.BF16).read(run.before)
        arrays = {"a": a, "b": b, "residual": residual}
        run.expect_op("matmul-residual", arrays, {"c": _c(run, "c", len(a))})
        return
    a = a[:ROW0_ROWS] if block.silu_row0 else a
    arrays = {"a": a, "gate": b, "up": _weights(run, further).read(run.before)}
    for place in output_places(run, "c"):
        run.expect_op("matmul-swiglu", arrays, {"c": _c(run, place, len(a))})


def _weights(run: Execution, place: str | Buffer) -> Buffer:
    block, build = run.block, run.build
    tile_format = TileFormat.BFP4 if block.weight_bfp4 and build.mixed_weights else build.weights
    shape = block.tile_inner * TILE_ROWS, block.tile_cols * TILE_ROWS
    return run.tensor(place, shape, tile_format, column_major=bool(block.n_major))


def _c(run: Execution, place: str | Buffer, live: int) -> Output:
    """The first rows of each band of C. The bands lie a row pitch apart."""
    block, columns = run.block, run.block.tile_cols * TILE_ROWS
    pitch = block.tile_cols if block.is_fused else run.descriptor.a2 or block.tile_cols
    bands = [
        run.tensor(place, (live, columns), run.build.output, first_tile=band * pitch)
        for band in range(block.tile_rows)
    ]
    by_band = stacked("band", [Output.of(band) for band in bands])
    return Output(
        lambda memory: by_band.read(memory).reshape(-1, columns),
        ("row", "column"),
        lambda index: by_band.locate((*divmod(index[0], live), index[1])),
    )

"""Judges an executed matmul descriptor from its bytes."""

from tilewire.staging import Buffer
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.execution import Execution, plain_values, stacked
from tilewire_conformance.precision import Fidelity


def judge(run: Execution) -> None:
    """C must be the product of A and B as they lie in memory."""
    block, build = run.block, run.build
    if (build.fused and block.is_fused) or (build.moe and block.is_moe):
        run.decline("the fused and expert modes have no judge")
    if block.probe_no_write:
        run.decline("probe_no_write leaves no result")
    if run.program.dst_format != TileFormat.FP32:
        run.decline("no tolerance is known for sums that are kept as bf16")
    rows, inner, columns = (
        TILE_ROWS * n for n in (block.tile_rows, block.tile_inner, block.tile_cols)
    )
    live = FACE_ROWS if block.is_half_height else TILE_ROWS
    weights = TileFormat.BFP4 if block.weight_bfp4 and build.mixed_weights else build.weights
    a = run.tensor("a", (rows - TILE_ROWS + live, inner), TileFormat.BF16)
    b = run.tensor("b", (inner, columns), weights, column_major=bool(block.n_major))
    pitch = block.tile_cols if block.is_fused else run.descriptor.a2 or block.tile_cols
    bands = [
        run.tensor("c", (live, columns), build.output, first_tile=band * pitch)
        for band in range(block.tile_rows)
    ]
    by_band = stacked("band", [Output.of(band) for band in bands])
    c = Output(
        lambda memory: by_band.read(memory).reshape(-1, columns),
        ("row", "column"),
        lambda index: by_band.locate((*divmod(index[0], live), index[1])),
    )
    arrays = {"a": a.read(run.before), "b": b.read(run.before)}
    fidelity = Fidelity(run.program.fidelity).name.lower()
    run.expect_op("matmul", arrays, {"c": c}, c_format=str(build.output), fidelity=fidelity)
    if block.can_pipeline and run.descriptor.a1 >> 31 and not block.is_fused:
        # The reader also leaves a copy of B in L1, at 16 times the low bits of a1.
        stash = Buffer("stash", *run.core, 16 * (run.descriptor.a1 % 2**24), b.size_bytes)
        copy = plain_values(stash, "u1", ("byte",), lambda data: data)
        run.expect("the stash", copy, b.read_bytes(run.before))

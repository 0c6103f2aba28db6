"""Judges an executed `block-scaled` descriptor from its bytes."""

import ml_dtypes
import numpy as np

from tilewire.extensions.block_scaled import CDNA4F8F6F4MatrixFormat, OutputType
from tilewire.formats.mx_shuffle import unshuffle_b, unshuffle_scales
from tilewire_conformance.models.execution import Execution, plain_values


def judge(run: Execution) -> None:
    """The part of C that the block's workgroups own must be the product of A and B."""
    block = run.block
    if not block.own_workgroups:
        run.decline("it owns no workgroup")
    elements = CDNA4F8F6F4MatrixFormat(block.matrix_format).elements
    a, b, sfa, sfb = (run.operand(name).read_bytes(run.before) for name in ("a", "b", "sfa", "sfb"))
    arrays = {
        "a": a.reshape(block.m, -1),
        "b": unshuffle_b(b, elements, rows=block.n),
        "sfa": unshuffle_scales(sfa, rows=block.m),
        "sfb": unshuffle_scales(sfb, rows=block.n),
    }
    out_type = OutputType(block.out_type).name.lower()
    dtype = ml_dtypes.bfloat16 if out_type == "bfloat16" else out_type
    stored = plain_values(
        run.operand("c"), dtype, ("row", "column"), lambda c: c.reshape(block.m, -1)
    )
    c = stored._replace(read=lambda memory: stored.read(memory).astype(np.float32))
    rows, columns = np.indices((block.m, block.n))
    workgroup = rows // block.bm * -(-block.n // block.bn) + columns // block.bn
    is_own = np.isin(workgroup - block.first_workgroup, range(block.own_workgroups))
    options = {"elements": elements, "out_type": out_type}
    run.expect_op("block-scaled", arrays, {"c": c}, where=is_own, **options)

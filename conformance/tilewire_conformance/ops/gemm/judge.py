"""Judges an executed `gemm` descriptor from its bytes."""

from typing import Any

from numpy.typing import NDArray

from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.execution import Execution, plain_values


def judge(run: Execution) -> None:
    """Each C of the batch must be the product of its A and B."""
    block = run.block
    a, b = _matrices(run, "a", block.m, block.k), _matrices(run, "b", block.k, block.n)
    arrays = {"a": a.read(run.before), "b": b.read(run.before)}
    run.expect_op("gemm", arrays, {"c": _matrices(run, "c", block.m, block.n)})


def _matrices(run: Execution, name: str, rows: int, columns: int) -> Output:
    def arrange(values: NDArray[Any]) -> NDArray[Any]:
        if getattr(run.block, f"{name}_column_major"):
            return values.reshape(-1, columns, rows).swapaxes(1, 2)
        return values.reshape(-1, rows, columns)

    return plain_values(run.operand(name), "<f8", ("batch", "row", "column"), arrange)

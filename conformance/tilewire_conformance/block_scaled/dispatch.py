"""Choosing a configuration: MAX's table for the MI355X, and a fallback for every other shape."""

from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

from tilewire.extensions.block_scaled import CacheOperation, CDNA4F8F6F4MatrixFormat
from tilewire_conformance.block_scaled.kernel import BlockScaledMatmulAMD_PreB

_STREAM: dict[str, Any] = {"b_cache_policy": CacheOperation.STREAMING}
_SPLIT: dict[str, Any] = {"b_addr_split": True}
_DRAIN: dict[str, Any] = {"cluster_drain_sched": True, **_SPLIT}
_DRAIN_2: dict[str, Any] = {"mfma_cluster": 2, **_DRAIN}


class DispatchRow(NamedTuple):
    """A configuration, and the most rows of A for which it is chosen."""

    most_rows: float
    kernel: BlockScaledMatmulAMD_PreB


def _row(most_rows: float, bm: int, bn: int, bk: int, wn: int, **flags: Any) -> DispatchRow:
    return DispatchRow(
        most_rows, BlockScaledMatmulAMD_PreB(bm, bn, bk, wn, b_prefetch=True, **flags)
    )


_FP6_WIDE = (
    _row(3, 16, 64, 512, 16, **_DRAIN_2),
    _row(7, 16, 128, 512, 32, **_DRAIN_2),
    _row(31, 16, 64, 256, 16, **_DRAIN_2),
    _row(255, 16, 128, 256, 32, **_DRAIN_2),
    _row(1023, 32, 128, 256, 64, **_DRAIN_2),
    _row(inf, 128, 128, 256, 64, **_DRAIN_2),
)

DISPATCH_TABLE: dict[tuple[int, int, int], tuple[DispatchRow, ...]] = {
    (4, 4096, 7168): (
        _row(20, 16, 64, 512, 16),
        _row(1023, 16, 128, 512, 32, **_STREAM),
        _row(2047, 32, 128, 512, 32, **_STREAM),
        _row(4095, 64, 128, 512, 64, **_STREAM),
        _row(inf, 64, 128, 512, 64),
    ),
    (4, 7168, 2048): (
        _row(3, 16, 64, 512, 16),
        _row(1023, 16, 128, 512, 32, **_STREAM),
        _row(2047, 32, 128, 512, 32),
        _row(3072, 64, 128, 512, 64),
        _row(6144, 128, 128, 512, 64),
        _row(inf, 64, 128, 512, 64),
    ),
    (8, 6144, 6144): (
        _row(256, 32, 128, 256, 32, **_STREAM, **_DRAIN),
        _row(512, 64, 128, 512, 32, **_SPLIT),
        _row(2048, 64, 128, 256, 32, **_DRAIN_2),
        _row(inf, 128, 256, 256, 64, **_DRAIN),
    ),
    (8, 6144, 3072): (
        _row(256, 32, 128, 256, 32, **_STREAM, pipeline_depth=3),
        _row(512, 64, 128, 512, 32, **_STREAM),
        _row(2048, 64, 64, 256, 16),
        _row(inf, 128, 256, 256, 64, **_DRAIN),
    ),
    (6, 4096, 7168): (
        _row(20, 16, 64, 512, 16),
        _row(127, 16, 128, 512, 32),
        _row(255, 32, 128, 512, 64),
        _row(inf, 32, 64, 256, 64),
    ),
    (6, 6144, 6144): _FP6_WIDE,
    (6, 6144, 3072): _FP6_WIDE,
}
"""The rows for each (element bits, N, K), in ascending M. `choose` fills in the format."""

_CAPPED_SHAPES = ((6144, 6144), (6144, 3072))
_CAPPED = _row(inf, 16, 64, 512, 16, **_STREAM, pipeline_depth=3)


def _fallback(bits: int, N: int, K: int) -> DispatchRow:
    """MAX's default of 64/128/512/64 (256 deep in FP8), shrunk until it divides the shape."""
    bn = next((size for size in (128, 64) if N % size == 0), 32)
    bk = 512 if bits < 8 and K % 512 == 0 else 256
    return _row(inf, 64, bn, bk, min(bn, 64))


def choose(
    matrix_format: CDNA4F8F6F4MatrixFormat, *, M: int, N: int, K: int, capped_grid: bool = False
) -> BlockScaledMatmulAMD_PreB:
    """Choose a configuration for the shape. If none can run it, raise `RefusedError`.

    Set `capped_grid` if the caller limits the size of the decode grid. Two shapes then get a
    different configuration.
    """
    bits = matrix_format.bits_per_element()
    if capped_grid and (N, K) in _CAPPED_SHAPES:
        table_rows: tuple[DispatchRow, ...] = (_CAPPED,)
    else:
        table_rows = DISPATCH_TABLE.get((bits, N, K)) or (_fallback(bits, N, K),)
    kernel = next(row.kernel for row in table_rows if row.most_rows >= M)
    kernel = replace(kernel, matrix_format=matrix_format)
    kernel.check(N=N, K=K)
    return kernel

"""BlockScaledMatmulAMD_PreB: checking a configuration, running a workgroup, storing its tile."""

from collections.abc import Sequence
from itertools import product
from typing import Any, Self

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tilewire.errors import InputError
from tilewire.extensions import block_scaled as family
from tilewire.extensions.block_scaled.rules import CONSTRAINTS
from tilewire.formats import mx
from tilewire.formats.mx_shuffle import padded_scale_rows
from tilewire.formats.words import Bytes
from tilewire.layout import Level, Problem, RefusedError
from tilewire_conformance.block_scaled.mfma import Float32
from tilewire_conformance.block_scaled.parameters import KernelParameters
from tilewire_conformance.block_scaled.schedule import Operation, schedule
from tilewire_conformance.block_scaled.workgroup import Operands, Workgroup

_CONSTRAINT_NAMES = frozenset(rule.name for rule in CONSTRAINTS)
_OUT_DTYPES = (np.float32, np.float16, np.float64, ml_dtypes.bfloat16)
_SIZES = ("BM", "BN", "BK_ELEMS", "WN", "mfma_cluster", "pipeline_depth", "scale_group")
_FLAGS = ("b_prefetch", "dram_to_lds", "cluster_drain_sched", "b_addr_split")


def row_elements(row_bytes: int, matrix_format: family.CDNA4F8F6F4MatrixFormat) -> int:
    """K, for packed rows of this size."""
    count, spare_bits = divmod(8 * row_bytes, matrix_format.bits_per_element())
    if spare_bits:
        raise InputError(
            f"k-multiple: rows of {row_bytes} bytes are not whole {matrix_format.elements} "
            "elements, and K must be a multiple of 256"
        )
    return count


def store_tile(c: NDArray[Any], values: NDArray[Any], first_row: int, first_column: int) -> None:
    """Store as the kernel does. Only C's size is a bound, so a wide tile spills to the next row."""
    rows, columns = np.indices(values.shape)
    places = (first_row + rows) * c.shape[1] + first_column + columns
    c.flat[places[places < c.size]] = values[places < c.size]


class BlockScaledMatmulAMD_PreB(KernelParameters):
    """Modular's MX product with preshuffled B for CDNA4, run on the CPU through its own layouts.

    Creating a configuration checks no constraint. `problems` lists the broken ones, and `check`,
    `run` and `launch` raise on them. Every derived member, such as `BK_BYTES`, is an attribute.

    Where Modular's API page and its source differ, the model follows the source: `BK_BYTES` depends
    on the format, `mfma_cluster` counts K steps, and depths above 2 have their own schedule.

    Args:
        BM: A workgroup's rows of C.
        BN: A workgroup's columns of C.
        BK_ELEMS: The elements in an outer K tile.
        WN: A warp's columns of C.
        b_prefetch: Load later tiles while multiplying.
        b_cache_policy: A hint, which changes no value.
        dram_to_lds: Copy A straight to LDS, without landing registers or padded rows.
        cluster_drain_sched: Load the next tile of B between the K steps.
        mfma_cluster: The K steps in a priority group of the drained last tile.
        pipeline_depth: The slots in B's ring and, above 2, in the rings of A and the scales too.
        scale_group: How many tiles' scales load together, by way of LDS.
        b_addr_split: Address B by a lane's part plus a tile's part.
        matrix_format: The elements of A and B. A name such as `"e2m1"` also works.
        elementwise_lambda_fn: Called as `fn((row, column), four_values)` in place of each store.
    """

    @classmethod
    def from_block(cls, block: family.Block) -> Self:
        """The configuration that a `block-scaled` block carries."""
        values: dict[str, Any] = {name: getattr(block, name.lower()) for name in _SIZES}
        values |= {name: bool(getattr(block, name)) for name in _FLAGS}
        return cls(
            b_cache_policy=family.CacheOperation(block.b_cache_policy),
            matrix_format=family.CDNA4F8F6F4MatrixFormat(block.matrix_format),
            **values,
        )

    def to_block(self, **fields: int) -> family.Block:
        """This configuration as a block with the given shape and places. No epilogue goes in it."""
        names = (*_SIZES, *_FLAGS, "b_cache_policy", "matrix_format")
        return family.FAMILY.make({name.lower(): getattr(self, name) for name in names} | fields)

    @property
    def lds_bytes(self) -> int:
        """The LDS that one workgroup takes."""
        return self.to_block().lds_bytes

    def problems(self, *, N: int, K: int) -> list[Problem]:
        """Every broken constraint, in upstream's order, and then every hazard. K is in elements."""
        found = family.problems(self.to_block(n=N, k=K))
        return [problem for problem in found if problem.name in _CONSTRAINT_NAMES]

    def check(self, *, N: int, K: int, strict: bool = True) -> None:
        """Raise `RefusedError` for any problem. With `strict=False`, hazards are allowed."""
        found = [p for p in self.problems(N=N, K=K) if strict or p.level is not Level.HAZARD]
        if found:
            raise RefusedError(f"a block-scaled product with N = {N} and K = {K}", found)

    def grid(self, *, M: int, N: int) -> tuple[int, int]:
        """How many values `n_tile_idx` and `m_tile_idx` take."""
        return -(-N // self.BN), -(-M // self.BM)

    def schedule(self, *, K: int) -> list[Operation]:
        """The loads, multiplies and barriers of one workgroup, with the slots that they use."""
        return schedule(self, K // self.BK_ELEMS)

    def run(
        self,
        c: NDArray[Any],
        a: ArrayLike,
        b_pre: ArrayLike,
        sfa: ArrayLike,
        sfb: ArrayLike,
        n_tile_idx: int,
        m_tile_idx: int,
        *,
        out_dtype: DTypeLike | None = None,
        N: int | None = None,
        K_BYTES: int | None = None,
        strict: bool = True,
        schedule: Sequence[Operation] | None = None,
    ) -> None:
        """Compute one BM x BN tile into `c`, or hand it to the epilogue.

        Args:
            c: [M, N], in row-major order. It is written in place.
            a: [M, K_BYTES] packed elements.
            b_pre: B after `preshuffle_b`.
            sfa: A's scales after `preshuffle_scales`.
            sfb: B's, likewise.
            n_tile_idx: The tile's place along N.
            m_tile_idx: Its place along M. A tile past the last row stores nothing.
            out_dtype: If given, `c` must have it.
            N: If given, `c` must have so many columns.
            K_BYTES: If given, `a` must have so many columns.
            strict: False runs a hazardous configuration, with its consequences.
            schedule: Operations to run in place of the configuration's own.
        """
        operands, k = self._checked_operands(c, a, b_pre, sfa, sfb, strict)
        for name, stated, found in (
            ("out_dtype", None if out_dtype is None else np.dtype(out_dtype), c.dtype),
            ("N", N, c.shape[1]),
            ("K_BYTES", K_BYTES, k * self.bits_per_element // 8),
        ):
            if stated is not None and stated != found:
                raise InputError(f"{name} is {stated}, but the arrays have {found}")
        across, _ = self.grid(M=len(c), N=c.shape[1])
        if not 0 <= n_tile_idx < across or m_tile_idx < 0:
            raise InputError(
                f"tile ({n_tile_idx}, {m_tile_idx}) is outside the grid: n_tile_idx must be in "
                f"0..{across - 1}, and m_tile_idx must not be negative"
            )
        operations = self.schedule(K=k) if schedule is None else schedule
        self._run_tile(c, operands, operations, n_tile_idx, m_tile_idx)

    def launch(
        self,
        c: NDArray[Any],
        a: ArrayLike,
        b_pre: ArrayLike,
        sfa: ArrayLike,
        sfb: ArrayLike,
        *,
        strict: bool = True,
    ) -> None:
        """`run` for every tile of the grid."""
        operands, k = self._checked_operands(c, a, b_pre, sfa, sfb, strict)
        across, down = self.grid(M=len(c), N=c.shape[1])
        operations = self.schedule(K=k)
        for m_tile_idx, n_tile_idx in product(range(down), range(across)):
            self._run_tile(c, operands, operations, n_tile_idx, m_tile_idx)

    def _checked_operands(
        self,
        c: NDArray[Any],
        a: ArrayLike,
        b_pre: ArrayLike,
        sfa: ArrayLike,
        sfb: ArrayLike,
        strict: bool,
    ) -> tuple[Operands, int]:
        """The flat buffers and K, once every size and constraint is checked."""
        if not isinstance(c, np.ndarray) or c.ndim != 2 or c.dtype not in _OUT_DTYPES:
            raise InputError("c must be a NumPy matrix of float32, float16, bfloat16 or float64")
        if not c.flags.writeable and self.elementwise_lambda_fn is None:
            raise InputError("c is read-only")
        rows, (m, n) = mx.as_bytes(a, "a"), c.shape
        if rows.ndim != 2 or len(rows) != m:
            raise InputError(f"c has {m} rows, so a must be [{m}, K_BYTES], not {list(rows.shape)}")
        k = row_elements(rows.shape[1], self.matrix_format)
        self.check(N=n, K=k, strict=strict)

        def buffer(name: str, values: ArrayLike, size_bytes: int) -> Bytes:
            data = mx.as_bytes(values, name).ravel()
            if data.size != size_bytes:
                raise InputError(
                    f"{name} has {data.size} bytes; preshuffled for M, N, K = {m}, {n}, {k} "
                    f"it would have {size_bytes}"
                )
            return data

        blocks = k // mx.BLOCK_ELEMENTS
        return Operands(
            rows.ravel(),
            buffer("b_pre", b_pre, n * rows.shape[1]),
            buffer("sfa", sfa, padded_scale_rows(m) * blocks),
            buffer("sfb", sfb, n * blocks),
            rows.shape[1],
        ), k

    def _run_tile(
        self,
        c: NDArray[Any],
        operands: Operands,
        operations: Sequence[Operation],
        n_tile_idx: int,
        m_tile_idx: int,
    ) -> None:
        if m_tile_idx * self.BM < len(c):
            group = Workgroup(self, operands, n_tile_idx, m_tile_idx)
            self._store(c, group.execute(operations), group.first_row, group.first_column)

    def _store(self, c: NDArray[Any], sums: Float32, first_row: int, first_column: int) -> None:
        with np.errstate(over="ignore"):
            values = sums[: len(c) - first_row].astype(c.dtype)
        if self.elementwise_lambda_fn is None:
            store_tile(c, values, first_row, first_column)
            return
        # One call for each lane of each MFMA, with the four values that the lane holds.
        warps = range(0, values.shape[1], self.WN)
        blocks = product(warps, range(0, self.BM, self.MMA_M), range(0, self.WN, self.MMA_N))
        for (warp, top, left), quarter, lane_row in product(blocks, range(4), range(self.MMA_M)):
            row, column = top + lane_row, warp + left + quarter * self.c_frag_size
            if row < len(values):
                fragment = values[row, column : column + self.c_frag_size]
                self.elementwise_lambda_fn((first_row + row, first_column + column), fragment)

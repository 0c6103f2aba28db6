"""The parameters of the PreB kernel and everything derived from them, under Modular's names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import NDArray

from tilewire.errors import unknown_name
from tilewire.extensions.block_scaled.blocks import (
    WARP_SIZE,
    CacheOperation,
    CDNA4F8F6F4MatrixFormat,
    padded_row_bytes,
)

Epilogue = Callable[[tuple[int, int], NDArray[Any]], None]
"""Takes the row and first column of C, and the four values that would be stored there."""


@dataclass(frozen=True)
class BlockScaledMmaOp_PreB:
    """One warp's share of a tile: the MFMAs that cover it and the registers that feed them."""

    mma_shape: tuple[int, int, int]
    warp_tile: tuple[int, int, int]
    num_b_slots: int
    num_scale_slots: int
    scale_group: int
    b_addr_split: bool
    matrix_format: CDNA4F8F6F4MatrixFormat
    pad_a_rows: bool

    @property
    def num_m_mmas(self) -> int:
        """MFMAs down the warp's rows."""
        return self.warp_tile[0] // self.mma_shape[0]

    @property
    def num_n_mmas(self) -> int:
        """MFMAs across the warp's columns."""
        return self.warp_tile[1] // self.mma_shape[1]

    @property
    def num_k_mmas(self) -> int:
        """K steps in one outer tile."""
        return self.warp_tile[2] // self.mma_shape[2]

    @property
    def c_frag_size(self) -> int:
        """The values of one MFMA's result that each lane holds."""
        return self.mma_shape[0] * self.mma_shape[1] // WARP_SIZE

    @property
    def MMA_K_BYTES(self) -> int:
        """The bytes of a row that one K step consumes."""
        return self.mma_shape[2] * self.matrix_format.bits_per_element() // 8

    @property
    def A_SMEM_ROW_BYTES(self) -> int:
        """The pitch of A's rows in LDS."""
        row_bytes = self.warp_tile[2] * self.matrix_format.bits_per_element() // 8
        return padded_row_bytes(row_bytes) if self.pad_a_rows else row_bytes


@dataclass(frozen=True)
class KernelParameters:
    """A configuration of the kernel. As upstream, creating one checks no constraint."""

    BM: int = 64
    BN: int = 128
    BK_ELEMS: int = 512
    WN: int = 64
    b_prefetch: bool = False
    """Load later tiles while multiplying."""
    b_cache_policy: CacheOperation = CacheOperation.ALWAYS
    """A hint, which changes no value."""
    dram_to_lds: bool = False
    """Copy A from memory straight to LDS, without the landing registers."""
    cluster_drain_sched: bool = False
    """The next tile of B loads between the K steps."""
    mfma_cluster: int = 4
    """K steps in a priority group of the drained last tile."""
    pipeline_depth: int = 2
    scale_group: int = 1
    b_addr_split: bool = False
    """Address B by a lane's part plus a tile's part."""
    matrix_format: CDNA4F8F6F4MatrixFormat = CDNA4F8F6F4MatrixFormat.FLOAT4_E2M1
    elementwise_lambda_fn: Epilogue | None = None

    MMA_M: ClassVar[int] = 16
    MMA_N: ClassVar[int] = 16
    MMA_K: ClassVar[int] = 128
    num_warps_m: ClassVar[int] = 1
    simd_width: ClassVar[int] = 16

    def __post_init__(self) -> None:
        formats = {key: f for f in CDNA4F8F6F4MatrixFormat for key in (f, f.elements)}
        if self.matrix_format not in formats:
            names = [f.elements for f in CDNA4F8F6F4MatrixFormat]
            raise unknown_name("matrix_format", str(self.matrix_format), names)
        object.__setattr__(self, "matrix_format", formats[self.matrix_format])

    @property
    def MmaOpType(self) -> BlockScaledMmaOp_PreB:
        """Each warp's MFMA operator."""
        return BlockScaledMmaOp_PreB(
            (self.MMA_M, self.MMA_N, self.MMA_K),
            (self.WM, self.WN, self.BK_ELEMS),
            self.num_b_slots,
            self.num_scale_slots,
            self.scale_group,
            self.b_addr_split,
            self.matrix_format,
            not self.dram_to_lds,
        )

    @property
    def bits_per_element(self) -> int:
        """The size of an element. A and B share one format."""
        return self.matrix_format.bits_per_element()

    a_bits = b_bits = bits_per_element

    @property
    def BK_BYTES(self) -> int:
        """The bytes of a row in one outer K tile."""
        return self.BK_ELEMS * self.bits_per_element // 8

    B_BK_BYTES = BK_BYTES

    @property
    def WM(self) -> int:
        """Every warp covers all the tile's rows."""
        return self.BM

    @property
    def num_warps_n(self) -> int:
        """The number of warps. They all lie side by side along N."""
        return self.BN // self.WN

    num_warps = num_warps_n

    @property
    def num_threads(self) -> int:
        """The size of a workgroup."""
        return self.num_warps * WARP_SIZE

    @property
    def num_a_slots(self) -> int:
        """The length of A's ring in LDS."""
        return 2 if self.b_prefetch else 1

    @property
    def num_b_slots(self) -> int:
        """The length of B's ring of registers."""
        return self.pipeline_depth if self.b_prefetch else 1

    @property
    def num_scale_slots(self) -> int:
        """The length of the scales' ring, and of the ring of A's landing registers."""
        return self.pipeline_depth if self.pipeline_depth > 2 else 1

    num_a_load_slots = num_scale_slots

    @property
    def num_m_mmas(self) -> int:
        """MFMAs down a warp's rows."""
        return self.MmaOpType.num_m_mmas

    @property
    def num_n_mmas(self) -> int:
        """MFMAs across a warp's columns."""
        return self.MmaOpType.num_n_mmas

    @property
    def num_k_mmas(self) -> int:
        """K steps in one outer tile."""
        return self.MmaOpType.num_k_mmas

    @property
    def c_frag_size(self) -> int:
        """The values of one MFMA's result that each lane holds."""
        return self.MmaOpType.c_frag_size

    @property
    def MMA_K_BYTES(self) -> int:
        """The bytes of a row that one K step consumes."""
        return self.MmaOpType.MMA_K_BYTES

    @property
    def A_SMEM_ROW_BYTES(self) -> int:
        """The pitch of A's rows in LDS: a power of two, unless they are copied straight in."""
        return self.MmaOpType.A_SMEM_ROW_BYTES

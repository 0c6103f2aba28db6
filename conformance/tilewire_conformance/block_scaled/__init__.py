"""A CPU model of Modular's BlockScaledMatmulAMD_PreB GPU kernel, with Modular's names.

The modules use AMD's terms. A *workgroup* computes one tile of C, and is made of *warps* of 64
*lanes*. *LDS* is its shared memory, and an *MFMA* is one matrix multiply-accumulate instruction.
"""

from tilewire.extensions.block_scaled import CacheOperation, CDNA4F8F6F4MatrixFormat
from tilewire_conformance.block_scaled.dispatch import choose
from tilewire_conformance.block_scaled.kernel import BlockScaledMatmulAMD_PreB

__all__ = ["BlockScaledMatmulAMD_PreB", "CDNA4F8F6F4MatrixFormat", "CacheOperation", "choose"]

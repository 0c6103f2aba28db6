"""Modular's BlockScaledMatmulAMD_PreB kernel, modelled on the CPU under its own names."""

from tilewire.extensions.block_scaled import CacheOperation, CDNA4F8F6F4MatrixFormat
from tilewire_conformance.block_scaled.dispatch import choose
from tilewire_conformance.block_scaled.kernel import BlockScaledMatmulAMD_PreB

__all__ = ["BlockScaledMatmulAMD_PreB", "CDNA4F8F6F4MatrixFormat", "CacheOperation", "choose"]

"""The weights in device memory, and what the layers do with them."""

from itertools import cycle

from tilewire.staging import BANKS, Buffer, Image, fused, matmul, reduce
from tilewire_conformance.ops.hybrid.weights import EPSILON, GAINS, MATRICES, Weights


class UploadedWeights:
    """The matrices and the norms' constants, which the constructor spreads over the banks."""

    def __init__(self, image: Image, weights: Weights):
        self._image, banks = image, cycle(BANKS)
        self._matrices = {
            name: image.upload(name, weights[name], "bf16", at=next(banks), column_major=True)
            for name in MATRICES
        }
        self._norms = {
            name: reduce.upload_constants(
                image,
                "rms-norm",
                width,
                gamma=weights[name],
                epsilon=EPSILON,
                tile_format="fp32" if name == "delta_out_norm" else "bf16",
                at=next(banks),
            )
            for name, width in GAINS.items()
        }

    def project(self, x: Buffer, name: str, *, out: Buffer | None = None) -> Buffer:
        """Stage `x` times the matrix `name`."""
        return matmul.stage(self._image, x, self._matrices[name], out=out)

    def add_mlp(self, residual: Buffer, x: Buffer) -> Buffer:
        """Stage `residual` plus the MLP of `x`, as two fused matmuls."""
        gate, up, down = (self._matrices[f"mlp_{name}"] for name in ("gate", "up", "down"))
        hidden = fused.swiglu(self._image, x, gate, up)
        return fused.add_residual(self._image, hidden, down, residual)

    def norm(self, x: Buffer, name: str) -> Buffer:
        """Stage the RMS norm of each row, or of each head if the gain `name` is one head wide."""
        return reduce.stage(self._image, x, self._norms[name])

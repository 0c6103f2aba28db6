"""The gated-delta layer: gdnc in prefill and gdn in decode, on one window and one state."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tilewire.staging import BANKS, Buffer, Image, Memory, deltanet, eltwise, reduce
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.ops.hybrid.parameters import Parameters
from tilewire_conformance.ops.hybrid.weights import (
    CONV_WIDTH,
    EPSILON,
    KEY_HEADS,
    KEY_WIDTH,
    STATE_DIM,
    TAPS,
    VALUE_HEADS,
    Weights,
)

Floats = NDArray[np.float32]


def gates(weights: Weights, projected: Floats) -> tuple[Floats, Floats]:
    """Decay and beta, [positions, heads]. No family has softplus, so the host does this."""
    alpha, beta = np.split(projected, 2, axis=1)
    softplus = np.logaddexp(0, alpha + weights["delta_bias"])
    return np.exp(-weights["delta_rate"] * softplus), 1 / (1 + np.exp(-beta))


class DeltaLayer:
    """Allocates a window and a state of zeros."""

    def __init__(self, image: Image, parameters: Parameters, weights: Weights):
        self._image, self._parameters, self._weights = image, parameters, weights
        programs = deltanet.Programs(TAPS, STATE_DIM // TILE_ROWS)
        self._conv = deltanet.ConvLayer(
            image,
            weights["delta_conv"],
            programs=programs,
            constants_at=BANKS[1],
            state_at=BANKS[2],
        )
        self._rule = deltanet.DeltaLayer(
            image,
            v_heads=VALUE_HEADS,
            k_heads=KEY_HEADS,
            head_size=STATE_DIM,
            compact=True,
            programs=programs,
            constants_at=BANKS[3],
            state_at=BANKS[4],
        )
        self._unit_length = reduce.upload_constants(
            image, "l2-norm", STATE_DIM, epsilon=EPSILON**2, tile_format="fp32", at=BANKS[5]
        )

    def stage(
        self, h: Buffer, rows: int, catch_up: Callable[[], Memory], *, is_decode: bool
    ) -> Buffer:
        """The layer's output for the next `rows` positions, which `h` holds normed."""
        image, parameters = self._image, self._parameters
        plan = deltanet.Plan(sub_chunks=True, decode=is_decode)
        # Zeroed, so that a device that has stopped still gives gates that can be staged.
        projected = image.allocate("gates", (rows, 2 * VALUE_HEADS), "fp32", at=BANKS[6], zero=True)
        parameters.project(h, "delta_gates", out=projected)
        decay, beta = gates(self._weights, projected.read(catch_up()))
        qkv = image.allocate("qkv", (rows, CONV_WIDTH), "fp32", at=BANKS[7])
        qkv = self._conv.stage(parameters.project(h, "delta_qkv", out=qkv), plan=plan)
        qk = qkv.view((rows, 2 * KEY_WIDTH))
        reduce.stage(image, qk, self._unit_length, out=qk)
        y = parameters.norm(self._rule.stage(qkv, decay, beta, plan=plan), "delta_out_norm")
        gated = eltwise.stage(image, "silu-mul", parameters.project(h, "delta_z"), y)
        return parameters.project(gated, "delta_out")

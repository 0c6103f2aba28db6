"""The gated-delta layer: gdnc in prefill and gdn in decode, on one window and one state."""

from tilewire.staging import BANKS, Buffer, Image, deltanet, eltwise, gdn_gate, reduce
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.ops.hybrid.parameters import UploadedWeights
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


class GatedDeltaLayer:
    """Stages the gated-delta layer. Its window and its state start as zeros."""

    def __init__(self, image: Image, parameters: UploadedWeights, weights: Weights):
        self._image, self._parameters = image, parameters
        rates, biases = weights["delta_rate"], weights["delta_bias"]
        self._gates = gdn_gate.upload_constants(image, -rates, biases, at=BANKS[6])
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
            programs=programs,
            constants_at=BANKS[3],
            state_at=BANKS[4],
        )
        self._unit_length = reduce.upload_constants(
            image, "l2-norm", STATE_DIM, epsilon=EPSILON**2, tile_format="fp32", at=BANKS[5]
        )

    def stage(self, h: Buffer, rows: int, *, is_decode: bool) -> Buffer:
        """Stage the layer for the next `rows` positions, whose normed inputs are in `h`."""
        image, parameters = self._image, self._parameters
        plan = deltanet.Plan(sub_chunks=True, decode=is_decode)
        alpha, beta = parameters.project(h, "delta_alpha"), parameters.project(h, "delta_beta")
        qkv = image.allocate("qkv", (rows, CONV_WIDTH), "fp32", at=BANKS[7])
        qkv = self._conv.stage(parameters.project(h, "delta_qkv", out=qkv), plan=plan)
        qk = qkv.view((rows, 2 * KEY_WIDTH))
        reduce.stage(image, qk, self._unit_length, out=qk)
        y = self._rule.stage_projected(qkv, alpha, beta, self._gates, plan=plan)
        y = parameters.norm(y, "delta_out_norm")
        gated = eltwise.stage(image, "silu-mul", parameters.project(h, "delta_z"), y)
        return parameters.project(gated, "delta_out")

"""Staging for the gated delta net's convolution."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tilewire.errors import InputError
from tilewire.families import gdn, gdnc
from tilewire.families.gdnc.rules import MAX_TAPS
from tilewire.formats import pack_tiles
from tilewire.formats.faces import tile_count
from tilewire.staging import gates
from tilewire.staging.allocator import BANKS
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.deltanet.layer import PhaseStager, Programs
from tilewire.staging.deltanet.plan import Plan, Step, conv_steps
from tilewire.staging.deltanet.strips import Strip
from tilewire.staging.image import Image
from tilewire.staging.operands import FLOAT_FORMATS
from tilewire.tiles import TILE_ROWS, TileFormat


class ConvLayer(PhaseStager):
    """A causal depthwise convolution with SiLU. Its `state` is the window, [taps - 1, 1, channels].

    Args:
        image: What it stages into.
        weight: [channels, taps]. The last tap meets the newest position.
        window: The taps - 1 positions before the first, oldest first. By default zeros.
        programs: By default the smallest that can run it.
        serialize: Chain gdnc descriptors with SERIALIZE. If not, the host awaits each.
        constants_at: The bank of the weights.
        state_at: The bank of the window.
    """

    def __init__(
        self,
        image: Image,
        weight: ArrayLike,
        *,
        window: ArrayLike | None = None,
        programs: Programs | None = None,
        serialize: bool = True,
        constants_at: Endpoint = BANKS[0],
        state_at: Endpoint = BANKS[0],
    ):
        self._weight, self._constants_at = np.array(weight), constants_at
        shape = self._weight.shape
        if len(shape) != 2 or not shape[0] or not 2 <= shape[1] <= MAX_TAPS:
            raise InputError(
                f"conv: weight must be [channels, taps] with 2 to {MAX_TAPS} taps, got {shape}"
            )
        self.channels, self.taps = shape
        planes = (self.taps - 1, self.channels)
        values = np.zeros(planes, np.float32) if window is None else np.asarray(window)
        if values.shape != planes:
            raise InputError(
                f"conv: window must be [taps - 1, channels], which is {planes}; got {values.shape}"
            )
        if programs and programs.conv_depth is not None and not 1 <= programs.conv_depth <= 255:
            raise InputError(f"conv: conv_depth = {programs.conv_depth} is outside 1..255")
        state = image.upload("window", values[:, None], TileFormat.FP32, at=state_at)
        super().__init__("conv", image, state, programs or Programs(self.taps), serialize)

    def stage(
        self,
        x: Buffer,
        *,
        out: Buffer | None = None,
        positions: int | None = None,
        plan: Plan | Sequence[Step] | None = None,
        keep_states: bool = False,
    ) -> Buffer:
        """Convolve the next positions, wait for them, and give the fp32 output.

        Args:
            x: [positions, channels], or a stack of strips. It is fp32; a decode also takes bf16.
            out: Where the output goes. gdn writes only the rows that it runs.
            positions: How many of the rows of `x` are live. By default all.
            plan: How to run each strip, or the steps themselves.
            keep_states: Write the window after each position to a new buffer of `kept`.
        """
        widths = self.channels, self.channels
        out, planned = self._schedule(x, out, widths, positions, plan, keep_states)
        takes_bf16 = all(step.decode and not step.batch for _, step in planned)
        if x.tile_format not in (FLOAT_FORMATS if takes_bf16 else [TileFormat.FP32]):
            raise InputError(
                f"conv: {x.name} is {x.tile_format}; it must be fp32, or bf16 in a decode "
                "with no batch"
            )
        for strip, step in planned:
            if step.decode:
                self._stage_rows(strip, step, keep_states)
            else:
                self._stage_chunk(strip, step)
        self._finish()
        return out

    def _steps(self, rows: int, plan: Plan) -> Sequence[Step]:
        depth, _, tiles = self.programs.build(gdn.FAMILY)
        return conv_steps(
            rows,
            plan,
            columns=tile_count(self.channels),
            taps=self.taps,
            granule=gdn.slice_granule(conv_taps=self.taps, state_tiles=tiles, conv_depth=depth),
        )

    def _shape_fields(self, step: Step) -> dict[str, int]:
        build = self.programs.build(gdn.FAMILY if step.decode else gdnc.FAMILY)
        return {
            "conv_taps": self.taps,
            "conv_tile_cols": tile_count(self.channels),
            "conv_depth": build.conv_depth,
            "state_tiles": build.state_tiles,
        }

    def _stage_chunk(self, strip: Strip, step: Step) -> None:
        fields = self._shape_fields(step) | self._operand_fields(strip, self._chunk_weights)
        fields |= {"chunk_rows": step.rows, "first_row": step.first_row}
        fields["constant_address"] = self._chunk_weights.address
        blocks = [gdnc.conv(**fields, first_col=at, col_count=size) for at, size in step.slices]
        self._send_chunk(step, blocks)

    def _stage_rows(self, strip: Strip, step: Step, keep: bool) -> None:
        fields = self._shape_fields(step) | self._operand_fields(strip, self._row_weights)
        # CONV has no heads, but the kernel still checks that both counts are valid.
        fields |= {"v_heads": 1, "k_heads": 1, "weight_address": self._row_weights.address}
        fields |= {"row": step.first_row, "batch_rows" if step.batch else "row_count": step.rows}
        if strip.source.tile_format == TileFormat.BF16:
            fields |= {"bf16_input": 1, "bf16_x": strip.source.x, "bf16_y": strip.source.y}
        fields["conv_strip"] = len(strip.positions) > 1 or "bf16_input" in fields
        blocks = [gdn.conv(**fields, first_col=at, col_count=size) for at, size in step.slices]
        # Each row reads the window anew, so only the last may write over it.
        discard = self._discarded_window if step.rows > 1 and not keep else None
        self._send_rows(step, blocks, keep=keep, discard=discard)

    @cached_property
    def _chunk_weights(self) -> Buffer:
        """The weights for gdnc: a plane for each tap with them in every row, then band tiles."""
        planes = np.broadcast_to(self._weight.T[:, None], (self.taps, TILE_ROWS, self.channels))
        parts = [
            pack_tiles(part, TileFormat.FP32) for part in (planes, gates.band_tiles(self.taps))
        ]
        data = np.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])
        shape = (len(data), TILE_ROWS, TILE_ROWS)
        buffer = self.image.allocate("weights", shape, TileFormat.FP32, at=self._constants_at)
        self.image.write_bytes(buffer, data)
        return buffer

    @cached_property
    def _row_weights(self) -> Buffer:
        """The weights for gdn: a plane for each tap, with them in row 0."""
        planes = self._weight.T[:, None]
        return self.image.upload("row weights", planes, TileFormat.FP32, at=self._constants_at)

    @cached_property
    def _discarded_window(self) -> Buffer:
        return self._spare_state("discarded window")

"""Staging for the gated delta rule."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.families import gdn, gdnc
from tilewire.families.gdnc import later
from tilewire.families.gdnc.rules import MAX_STATE_TILES
from tilewire.families.gdnc.tables import MAX_DECODE_HEADS
from tilewire.staging import gate_tables, gates, gdn_gate
from tilewire.staging.allocator import BANKS
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.deltanet.layer import PhaseStager, Programs
from tilewire.staging.deltanet.plan import Plan, Step, delta_steps
from tilewire.staging.deltanet.strips import Strip
from tilewire.staging.image import Image
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat

DecaysAndBetas = NDArray[np.float32]
"""[2, v_heads, rows]: the decays, and then the betas."""
FullGates = tuple[NDArray[np.float32], NDArray[np.float32]]
"""One step's gate runs and decay tiles."""


class DeltaLayer(PhaseStager):
    """The gated delta rule. Its `state` is [v_heads, S, S], with the value index first.

    Args:
        image: What it stages into.
        v_heads: Value heads. Head h reads key head h mod `k_heads`.
        k_heads: Key heads.
        head_size: S, a multiple of 32 up to 256.
        state: The state before the first position. By default zeros.
        compact: Send gdnc bare decays and betas, for the device to expand.
        state_round: Set STATE_ROUND. gdnc has it from revision 1f9084f, which is then loaded.
        decay_swap: Set gdn's DECAY_SWAP.
        programs: By default the smallest that can run it.
        serialize: Chain gdnc descriptors with SERIALIZE. If not, the host awaits each.
        constants_at: The bank of the constants and the gates.
        state_at: The bank of the state.
    """

    def __init__(
        self,
        image: Image,
        *,
        v_heads: int,
        k_heads: int,
        head_size: int,
        state: ArrayLike | None = None,
        compact: bool = False,
        state_round: bool = False,
        decay_swap: bool = False,
        programs: Programs | None = None,
        serialize: bool = True,
        constants_at: Endpoint = BANKS[0],
        state_at: Endpoint = BANKS[0],
    ):
        tiles, left_over = divmod(head_size, TILE_ROWS)
        if left_over or not 1 <= tiles <= MAX_STATE_TILES:
            raise InputError(f"delta: S must be a multiple of 32 from 32 to 256, got {head_size}")
        if min(v_heads, k_heads) < 1 or v_heads % k_heads:
            raise InputError(f"delta: {k_heads} key heads do not divide {v_heads} value heads")
        shape = (v_heads, head_size, head_size)
        if state is not None and np.shape(state) != shape:
            raise InputError(
                f"delta: state must be [v_heads, S, S] = {shape}, got {np.shape(state)}"
            )
        self.v_heads, self.k_heads, self.head_size = v_heads, k_heads, head_size
        self._shape_fields = {"v_heads": v_heads, "k_heads": k_heads, "state_tiles": tiles}
        self._compact, self._state_round, self._decay_swap = compact, state_round, decay_swap
        self._scale, self._constants_at = gates.delta_scale(head_size), constants_at
        buffer = image.allocate("state", shape, TileFormat.FP32, at=state_at, zero=state is None)
        if state is not None:
            image.write(buffer, state)
        super().__init__("delta", image, buffer, programs or Programs(state_tiles=tiles), serialize)

    def stage(
        self,
        qkv: Buffer,
        decay: ArrayLike,
        beta: ArrayLike,
        *,
        out: Buffer | None = None,
        plan: Plan | Sequence[Step] | None = None,
        keep_states: bool = False,
    ) -> Buffer:
        """Run the next positions, wait for them, and give y, fp32 [positions, v_heads * S].

        Args:
            qkv: fp32 [positions, (2 * k_heads + v_heads) * S], or a stack of strips. Each row is
                every q, every k and then every v. Nothing here normalises q or k.
            decay: [positions, v_heads], linear. Its length says how many rows of `qkv` are live.
            beta: [positions, v_heads].
            out: Where y goes. gdn writes only the rows that it runs.
            plan: How to run each strip, or the steps themselves.
            keep_states: Write the state after each position to a new buffer of `kept`.
        """
        all_gates = self._checked_gates(decay, beta)
        out, planned = self._schedule_qkv(qkv, out, all_gates.shape[-1], plan, keep_states)
        built = {} if self._compact else self._full_gates(all_gates, planned)
        for strip, step in planned:
            first = strip.positions.start + step.first_row
            step_gates = all_gates[..., first : first + step.rows]
            if step.decode:
                self._stage_rows(strip, step, self._upload_row_gates(step_gates), keep_states)
            else:
                constants, block = self._upload_gates(step_gates, built.get((first, step)))
                self._stage_chunk(strip, step, constants, block, compact=self._compact)
        self._finish()
        return out

    def stage_projected(
        self,
        qkv: Buffer,
        alpha: Buffer,
        beta: Buffer,
        source: gdn_gate.Constants | gate_tables.Tables,
        *,
        out: Buffer | None = None,
        plan: Plan | None = None,
        keep_states: bool = False,
    ) -> Buffer:
        """As `stage`, but the device makes the gates from their bf16 projections.

        Args:
            qkv: As for `stage`, but one matrix and not a stack.
            alpha: bf16 [positions, v_heads], from which the decay comes.
            beta: The same for beta.
            source: The layer's constants for the gate op, or its tables for TABLE.
            out: Where y goes.
            plan: How to run each strip.
            keep_states: Write the state after each position to a new buffer of `kept`.
        """
        plan = plan or Plan()
        positions, _ = gdn_gate.projection_shape(alpha, beta, self.v_heads)
        if source.v_heads != self.v_heads or len(qkv.shape or ()) != 2:
            raise InputError(
                f"delta: the gates must be of {self.v_heads} heads and {qkv.name} a matrix, "
                f"got {source.v_heads} and shape {qkv.shape}"
            )
        is_table = isinstance(source, gate_tables.Tables)
        if is_table and plan.decode and self.v_heads > MAX_DECODE_HEADS:
            plan = replace(plan, slices=max(plan.slices, 2))
        out, planned = self._schedule_qkv(qkv, out, positions, plan, keep_states)
        block_of = self._device_gates(alpha, beta, source, plan)
        for strip, step in planned:
            band = strip.positions.start // TILE_ROWS
            block = block_of(band, step.first_row)
            if step.decode:
                self._stage_rows(strip, step, block, keep_states, table=is_table)
            else:
                form = {"table": 1, "band": band} if is_table else {"compact": 1}
                self._stage_chunk(strip, step, self._constants, block, **form)
        self._finish()
        return out

    def _device_gates(
        self,
        alpha: Buffer,
        beta: Buffer,
        source: gdn_gate.Constants | gate_tables.Tables,
        plan: Plan,
    ) -> Callable[[int, int], Buffer]:
        """Stage the device's gates. Returns a function from (band, first row) to a gate block."""
        given, at = (self.image, alpha, beta), self._constants_at
        if isinstance(source, gate_tables.Tables):
            lookup = cache(
                partial(gate_tables.upload_lookup, *given, source, scale=self._scale, at=at)
            )
            # gdn has no word for the band, so each band gets a lookup block of its own.
            return lambda band, _row: lookup(first_band=band if plan.decode else 0)
        if plan.decode:
            rows = gdn_gate.stage_flat(*given, source, at=at)
            return lambda band, row: rows.buffer.part((band * TILE_ROWS + row) * rows.stride, 0)
        sub_rows = FACE_ROWS if plan.sub_chunks else TILE_ROWS
        slots = gdn_gate.stage_compact(*given, source, scale=self._scale, sub_rows=sub_rows, at=at)
        return lambda band, row: slots.buffer.part((2 * band + row // sub_rows) * slots.stride, 0)

    def _schedule_qkv(
        self,
        qkv: Buffer,
        out: Buffer | None,
        positions: int,
        plan: Plan | Sequence[Step] | None,
        keep_states: bool,
    ) -> tuple[Buffer, list[tuple[Strip, Step]]]:
        if qkv.tile_format != TileFormat.FP32:
            raise InputError(f"delta: {qkv.name} must be fp32, got {qkv.tile_format}")
        widths = (2 * self.k_heads + self.v_heads) * self.head_size, self.v_heads * self.head_size
        return self._schedule(qkv, out, widths, positions, plan, keep_states)

    @np.errstate(over="ignore")
    def _checked_gates(self, decay: ArrayLike, beta: ArrayLike) -> DecaysAndBetas:
        shapes = np.shape(decay), np.shape(beta)
        if shapes[0] != shapes[1] or shapes[0][1:] != (self.v_heads,):
            raise InputError(
                f"delta: decay and beta must both be [positions, {self.v_heads}], "
                f"got {shapes[0]} and {shapes[1]}"
            )
        return np.array([decay, beta], np.float32).swapaxes(1, 2)

    def _steps(self, rows: int, plan: Plan) -> Sequence[Step]:
        return delta_steps(
            rows, plan, v_heads=self.v_heads, state_tiles=self._shape_fields["state_tiles"]
        )

    def _stage_chunk(
        self, strip: Strip, step: Step, constants: Buffer, block: Buffer, **form: int
    ) -> None:
        fields = self._shape_fields | self._operand_fields(strip, constants)
        fields |= {"chunk_rows": step.rows, "first_row": step.first_row, **form}
        fields |= {"constant_address": constants.address, "gate_address": block.address}
        if self._state_round:
            fields["state_round"] = 1
        make = later.delta if self._state_round or "table" in form else gdnc.delta
        self._send_chunk(
            step, [make(**fields, head_first=at, head_count=n) for at, n in step.slices]
        )

    def _full_gates(
        self, all_gates: DecaysAndBetas, planned: Sequence[tuple[Strip, Step]]
    ) -> dict[tuple[int, Step], FullGates]:
        """Each gdnc step's gates, keyed by its first position and the step.

        Equal steps are built in one call, which is far faster.
        """
        firsts: dict[Step, list[int]] = {}
        for strip, step in planned:
            if not step.decode:
                firsts.setdefault(step, []).append(strip.positions.start + step.first_row)
        built: dict[tuple[int, Step], FullGates] = {}
        for step, starts in firsts.items():
            decay, beta = all_gates[..., np.add.outer(starts, np.arange(step.rows))].swapaxes(1, 2)
            runs = gates.gate_runs(decay, beta, self._scale, first_row=step.first_row)
            ratios = gates.decay_tiles(decay, first_row=step.first_row)
            built |= {(first, step): (runs[n], ratios[n]) for n, first in enumerate(starts)}
        return built

    def _upload_gates(
        self, step_gates: DecaysAndBetas, full: FullGates | None
    ) -> tuple[Buffer, Buffer]:
        """The constants and the gate block. Each step has its own, so the host need not wait."""
        image, at = self.image, self._constants_at
        if full is None:
            block = gates.compact_block(step_gates[0], step_gates[1], self._scale)
            return self._constants, image.upload_bytes("compact gates", block, at=at)
        tiles = np.concatenate([gates.constant_tiles(self._scale), full[1]])
        constants = image.upload("constants", tiles, TileFormat.FP32, at=at)
        return constants, image.upload_bytes("gates", full[0], at=at)

    def _upload_row_gates(self, step_gates: DecaysAndBetas) -> Buffer:
        rows = step_gates.shape[-1]
        floats = np.zeros((rows, gdn.addresses.gate_stride(self.v_heads) // 4), "<f4")
        floats[:, : 2 * self.v_heads] = step_gates.reshape(-1, rows).T
        return self.image.upload_bytes("row gates", floats, at=self._constants_at)

    def _stage_rows(
        self, strip: Strip, step: Step, block: Buffer, keep: bool, *, table: bool = False
    ) -> None:
        fields: dict[str, Any] = self._shape_fields | self._operand_fields(strip, block)
        fields |= {"gate_address": block.address, "row": step.first_row, "row_count": step.rows}
        fields |= {"state_round": self._state_round, "decay_swap": self._decay_swap, "table": table}
        blocks = [gdn.delta(**fields, head_first=at, head_count=n) for at, n in step.slices]
        self._send_rows(step, blocks, keep=keep)

    @cached_property
    def _constants(self) -> Buffer:
        tiles = gates.constant_tiles(self._scale)
        return self.image.upload("constants", tiles, TileFormat.FP32, at=self._constants_at)

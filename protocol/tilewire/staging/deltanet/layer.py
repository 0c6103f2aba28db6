"""The base of the CONV and DELTA stagers, which carries the state and orders the descriptors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from tilewire.errors import InputError
from tilewire.families import gdn, gdnc
from tilewire.families.gdnc import later
from tilewire.layout import Family
from tilewire.staging.buffer import Buffer
from tilewire.staging.deltanet.plan import Plan, Slice, Step
from tilewire.staging.deltanet.strips import Strip, live_chunks, sequence_shape, strip_of
from tilewire.staging.image import Image
from tilewire.staging.program import Program
from tilewire.tiles import TileFormat


class Programs(NamedTuple):
    """The sizes that gdn and gdnc are built for. Layers with equal sizes share their cores."""

    conv_taps: int = 2
    state_tiles: int = 1
    conv_depth: int | None = None
    """None for upstream's: 1 in gdnc and 2 in gdn."""

    def build(self, family: Family[Any]) -> Any:
        """The build of gdn, of gdnc or of its later revision."""
        default = gdn.Build() if family is gdn.FAMILY else gdnc.Build()
        depth = default.conv_depth if self.conv_depth is None else self.conv_depth
        return type(default)(depth, self.conv_taps, self.state_tiles)


class PhaseStager(ABC):
    """Stages one phase (CONV or DELTA) of a layer, and keeps its state between calls of `stage`.

    Attributes:
        state: The window or the recurrent state, as it stands after all that is staged.
        kept: With `keep_states`, the state after each position of the last call. To take back
            positions, as speculative decoding does, assign one of these to `state`.
    """

    def __init__(self, op: str, image: Image, state: Buffer, programs: Programs, serialize: bool):
        self.image, self.state, self.programs = image, state, programs
        self.kept: list[Buffer] = []
        self._op, self._serialize = op, serialize
        self._unawaited: tuple[Family[Any], tuple[Slice, ...]] | None = None

    @abstractmethod
    def _steps(self, rows: int, plan: Plan) -> Sequence[Step]:
        """The steps for a strip of this many rows."""

    def _schedule(
        self,
        source: Buffer,
        out: Buffer | None,
        widths: tuple[int, int],
        positions: int | None,
        plan: Plan | Sequence[Step] | None,
        keep_states: bool,
    ) -> tuple[Buffer, list[tuple[Strip, Step]]]:
        """Check a call of `stage`, and give its output and every step with its strip."""
        shape = sequence_shape(self._op, source, widths[0])
        strip_positions = live_chunks(self._op, source, positions)
        steps = [
            plan if isinstance(plan, Sequence) else self._steps(len(live), plan or Plan())
            for live in strip_positions
        ]
        for live, strip_steps in zip(strip_positions, steps, strict=True):
            ends = [step.first_row + step.rows for step in strip_steps]
            if not ends or max(ends) > len(live):
                raise InputError(f"{self._op}: {strip_steps} are not steps within {len(live)} rows")
        decodes = [step.decode for strip_steps in steps for step in strip_steps]
        if keep_states and not all(decodes):
            raise InputError(f"{self._op}: only gdn can keep each position's state; plan a decode")
        if out is None:
            # Whatever comes next reads whole tiles, and only gdnc's plans write them all.
            writes_all = not any(decodes) and not isinstance(plan, Sequence)
            writes_all &= len(strip_positions) == prod(source.tile_grid[:-1])
            shape = (*shape[:-1], widths[1])
            out = self.image.allocate(
                "y", shape, TileFormat.FP32, at=source.endpoint, zero=not writes_all
            )
        self._check_output(source, out, (*shape[:-1], widths[1]))
        self.kept = []
        strips = [
            Strip(live, strip_of(source, n), strip_of(out, n))
            for n, live in enumerate(strip_positions)
        ]
        return out, [
            (strip, step)
            for strip, strip_steps in zip(strips, steps, strict=True)
            for step in strip_steps
        ]

    def _check_output(self, source: Buffer, out: Buffer, shape: tuple[int, ...]) -> None:
        if (out.tile_format, out.shape, out.column_major) != (TileFormat.FP32, shape, False):
            raise InputError(f"{self._op}: {out.name} must be row-major fp32 of shape {shape}")
        if source.tile_format == TileFormat.FP32 and out.endpoint != source.endpoint:
            raise InputError(
                f"{self._op}: {source.name} is in bank {source.endpoint} and {out.name} in "
                f"{out.endpoint}, but a block has one word for the bank of both"
            )

    def _finish(self) -> None:
        self.image.wait()
        self._unawaited = None

    def _operand_fields(self, strip: Strip, constants: Buffer) -> dict[str, int]:
        """The fields that both families and both phases have for their operands."""
        return {
            "activation_x": strip.target.x,
            "activation_y": strip.target.y,
            "input_address": strip.source.address,
            "output_address": strip.target.address,
            "constant_x": constants.x,
            "constant_y": constants.y,
            "state_x": self.state.x,
            "state_y": self.state.y,
            "state_address": self.state.address,
        }

    def _spare_state(self, name: str) -> Buffer:
        shape = self.state.shape or ()
        return self.image.allocate(name, shape, TileFormat.FP32, at=self.state.endpoint, zero=True)

    def _send_chunk(self, step: Step, blocks: Sequence[Any]) -> None:
        family = later.FAMILY if isinstance(blocks[0], later.Delta) else gdnc.FAMILY
        self._send(family, step, [b._replace(serialize=int(self._serialize)) for b in blocks])

    def _send_rows(
        self, step: Step, blocks: Sequence[Any], *, keep: bool, discard: Buffer | None = None
    ) -> None:
        """Send a step's gdn blocks, telling them where to write the state after each row.

        With `keep`, each row gets a new buffer. Otherwise the last row writes over `state`, and
        the earlier ones write to `discard` if it is given.
        """
        targets = [discard or self.state] * (step.rows - 1) + [self.state]
        if keep:
            targets = [self._spare_state("kept") for _ in targets]
            self.kept += targets
        extension = b""
        if step.rows > 1:
            extension = gdn.encode_extension(blocks[0], [target.address for target in targets])
        elif keep:
            blocks = [b._replace(state_out=1, state_out_address=targets[0].address) for b in blocks]
        self._send(gdn.FAMILY, step, blocks, extension)
        self.state = targets[-1]

    def _send(
        self, family: Family[Any], step: Step, blocks: Sequence[Any], extension: bytes = b""
    ) -> None:
        # SERIALIZE orders one core's descriptors, so each slice must stay on its core.
        same_cores = self._unawaited == (family, step.slices)
        if step.decode or not (same_cores and self._serialize):
            self.image.wait()
        program = Program(family.base_name, {family: self.programs.build(family)})
        for core, block in zip(self.image.cores_for(program, len(blocks)), blocks, strict=True):
            self.image.enqueue(core, family, block, extension=extension)
        self._unawaited = family, step.slices

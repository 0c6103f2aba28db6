"""Elementwise functions of one or two runs of tiles (opcode 0x09)."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int32ul

from tilewire.families import vector
from tilewire.families.opcodes import Opcode
from tilewire.families.placement import holds_spans, placement_rules
from tilewire.families.queue import ARENA_BYTES, DRAM_BANK_BYTES
from tilewire.families.streaming import BF16_BYTES, double_buffered, run_depth, tile_bytes
from tilewire.families.transcribed import flag_names, value_names
from tilewire.layout import Family, Field, Rules, Span, effective, known, operand
from tilewire.tiles import TileFormat

__all__ = [
    "BUILDS",
    "FAMILY",
    "Block",
    "Build",
    "Function",
    "accepts_many",
    "block",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "problems",
    "schema",
]

ROW0_ROWS = 4
"""The rows of each tile that `row0` computes."""


class Function(IntEnum):
    """What is computed for each element."""

    SILU = 1
    SIGMOID = 2
    ADD = 3
    MUL = 4
    SUB = 5
    SILU_MUL = 6


class Block(NamedTuple):
    """output = function(a, b), element by element."""

    # fmt: off
    function: Annotated[int, Int32ul, Field(
        0, "What to compute", names=Function, c_word="kVecFunction")] = 0
    tile_count: vector.TileCount = 0
    row0: Annotated[int, Bit, Field(
        2, "Apply SiLU or the sigmoid to rows 0-3 of each tile only", c_word="kVecEltwiseFlags",
        c_bits="kVecEltwiseRow0")] = 0
    unused_flags: Annotated[int, BitsInteger(31), Field(
        2, "Unassigned", bit=1, kind="reserved", c_word="kVecEltwiseFlags")] = 0
    depth: vector.Depth = 1
    unused_half_tile: Annotated[int, Bit, Field(
        3, "Reduce's half_tile", bit=23, kind="reserved")] = 0
    probe_no_read: vector.ProbeNoRead = 0
    probe_no_write: vector.ProbeNoWrite = 0
    probe_barrier: vector.ProbeBarrier = 0
    probe_no_compute: Annotated[int, Bit, Field(3, "Timing: no arithmetic", bit=27)] = 0
    unused_probes: Annotated[int, BitsInteger(4), Field(
        3, "Unassigned", bit=28, kind="reserved")] = 0
    a_x: vector.AX = 0
    a_y: vector.AY = 0
    a_address: vector.AAddress = 0
    b_x: Annotated[int, Int32ul, Field(7, "NoC x of the second input", c_word="kVecBX")] = 0
    b_y: Annotated[int, Int32ul, Field(8, "NoC y of the second input", c_word="kVecBY")] = 0
    b_address: Annotated[int, Int32ul, Field(
        9, "The second input; SILU and SIGMOID leave it unread", kind="address",
        c_word="kVecBBase")] = 0
    output_x: vector.OutputX = 0
    output_y: vector.OutputY = 0
    output_address: vector.OutputAddress = 0
    unused_13: Annotated[int, Int32ul, Field(13, "Unassigned", kind="reserved")] = 0
    unused_14: Annotated[int, Int32ul, Field(14, "Unassigned", kind="reserved")] = 0
    unused_15: Annotated[int, Int32ul, Field(15, "Unassigned", kind="reserved")] = 0
    # fmt: on

    @effective
    def fetch_depth(self) -> int:
        """The depth that the device uses."""
        return run_depth(self.depth, self.tile_count)

    @effective
    def reads_b(self) -> bool:
        """Whether the second input is fetched, as it is for unknown functions too."""
        return self.function >= Function.ADD


class Build(NamedTuple):
    """An eltwise program on a core. A rule that reads a value left as None is not evaluated."""

    a: TileFormat | None = None
    b: TileFormat | None = None
    output: TileFormat | None = None
    depth: int | None = None
    """The depth that the input buffers were placed for."""

    @property
    def a_tile_bytes(self) -> int | None:
        """The size of a tile of the first input."""
        return tile_bytes(self.a)

    @property
    def b_tile_bytes(self) -> int | None:
        """The size of a tile of the second input."""
        return tile_bytes(self.b)

    @property
    def output_tile_bytes(self) -> int | None:
        """The size of a tile of the output."""
        return tile_bytes(self.output)

    @property
    def input_pages(self) -> int | None:
        """The pages of each input buffer."""
        return double_buffered(self.depth)


BUILDS = {
    "eltwise": Build(TileFormat.BF16, TileFormat.BF16, TileFormat.BF16),
    "gate_narrow": Build(TileFormat.BF16, TileFormat.FP32, TileFormat.BF16),
    "render_widen": Build(TileFormat.BF16, TileFormat.BF16, TileFormat.FP32),
    "render_narrow": Build(TileFormat.FP32, TileFormat.FP32, TileFormat.BF16),
}


@operand("a", "read")
def _a(b: Block, build: Build) -> Span:
    return Span(b.a_x, b.a_y, b.a_address, b.tile_count * known(build.a_tile_bytes))


@operand("b", "read")
def _b(b: Block, build: Build) -> Span:
    return Span(b.b_x, b.b_y, b.b_address, b.tile_count * known(build.b_tile_bytes), b.reads_b)


@operand("output", "write")
def _output(b: Block, build: Build) -> Span:
    size_bytes = b.tile_count * known(build.output_tile_bytes)
    return Span(b.output_x, b.output_y, b.output_address, size_bytes)


_OPERANDS = (_a, _b, _output)
_rules = Rules()


@_rules.device("Set tile_count.")
def has_tiles(b: Block) -> bool:
    """There is at least one tile."""
    return b.tile_count != 0


@_rules.device("Use the depth that the buffers were placed for.")
def depth_fits_buffers(b: Block, build: Build) -> bool:
    """The depth divides the pages of the input buffers."""
    return holds_spans(build.input_pages, b.fetch_depth)


@_rules.host("Use 1 to 6: SILU, SIGMOID, ADD, MUL, SUB or SILU_MUL.")
def function_is_known(b: Block) -> bool:
    """The function is one of the six. The device would complete and write zeros."""
    return Function.SILU <= b.function <= Function.SILU_MUL


@_rules.host("Lower depth.")
def fetch_fits_arena(b: Block) -> bool:
    """One fetch of both inputs fits L1. No placement holds more."""
    return b.fetch_depth <= ARENA_BYTES // (2 * BF16_BYTES)


@_rules.hazard("Check tile_count: no format makes it fit.")
def tiles_fit_a_bank(b: Block) -> bool:
    """The run fits a DRAM bank in its smallest format."""
    return b.tile_count <= DRAM_BANK_BYTES // BF16_BYTES


@_rules.hazard("Give the output a range of its own.")
def widening_is_not_in_place(b: Block, build: Build) -> bool:
    """An output with larger tiles does not replace an input, whose unread tiles it would cover."""
    output = _output.span(b, build)
    for source in (_a.span(b, build), _b.span(b, build)):
        if source.used and source[:3] == output[:3] and source.size_bytes < output.size_bytes:
            return False
    return True


@_rules.hazard("Clear the probe_no_ flags.")
def no_timing_probe(b: Block) -> bool:
    """No probe leaves out a stage. Each completes without computing the output."""
    return b.probe_no_read | b.probe_no_write | b.probe_no_compute == 0


FAMILY = Family(
    "eltwise",
    Block,
    summary="An elementwise function",
    opcode=Opcode.ELTWISE,
    rules=Rules(_rules, placement_rules(_OPERANDS, in_place=[("a", "output"), ("b", "output")])),
    operands=_OPERANDS,
    build=Build,
    builds=BUILDS,
    headers=[
        vector.vector_header(
            Block,
            **value_names("kVecFn", Function),
            **flag_names(Block, kVecProbeNoCompute="probe_no_compute"),
        )
    ],
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

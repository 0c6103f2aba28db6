"""The sixteen words of an eltwise block."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int32ul

from tilewire.families import vector
from tilewire.families.streaming import run_depth
from tilewire.layout import Field, effective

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

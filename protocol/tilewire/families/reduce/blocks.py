"""The sixteen words of a reduce block, which are a small program.

Each of one or two *passes* maps a row's elements, folds them to one value and applies a function to
that. Then a *chain* of elementwise steps combines the row with those results.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int8ul, Int32ul

from tilewire.families import vector
from tilewire.families.streaming import run_depth
from tilewire.layout import Field, effective


class Pool(IntEnum):
    """How a pass folds a row into one value."""

    SUM = 1
    MAX = 2


class Map(IntEnum):
    """What a pass does to each element first. The last two subtract the result of pass 0."""

    NONE = 0
    SQUARE_SELF = 1
    SUB_EXP = 2
    SUB_SQUARE = 3


class Verb(IntEnum):
    """What a pass does to the folded value."""

    NONE = 0
    RECIP = 1
    RSQRT = 2


class Source(IntEnum):
    """What the chain starts from: the input, or the last pass's mapped values."""

    IN = 0
    MID = 1


class ConstantTile(IntEnum):
    """The tiles at the head of the constants. Gamma starts at STREAM, and beta follows it."""

    SCALER = 0
    EPS = 1
    STREAM = 2


def _schedule(bit: int, meaning: str, c_bits: str) -> Field:
    return Field(0, meaning, bit=bit, c_word="kRedSchedule", c_bits=f"kRedSched{c_bits}")


def _pass(number: int, byte: int, meaning: str, names: type[IntEnum] | None = None) -> Field:
    c_byte = ("kRedBytePool", "kRedByteMap", "kRedByteVerb", "kRedByteAddEps")[byte]
    return Field(
        13 + number,
        f"Pass {number}: {meaning}",
        bit=8 * byte,
        names=names,
        c_word=f"kRedPass{number}",
        c_byte=c_byte,
    )


def _final(bit: int, meaning: str, c_byte: str = "", names: type[IntEnum] | None = None) -> Field:
    return Field(15, meaning, bit=bit, names=names, c_word="kRedFinal", c_byte=c_byte)


class Block(NamedTuple):
    """Softmax or a norm along each row. `PROGRAMS` has the fields of the usual five."""

    # fmt: off
    chunk: Annotated[int, Int8ul, Field(
        0, "Tiles that the chain takes at a time", zero_means="1", effective="chain_tiles",
        c_word="kRedSchedule", c_mask="kRedSchedChunkMask")] = 0
    stream: Annotated[int, Bit, _schedule(8, "Overlap the reads", "Stream")] = 0
    half_read: Annotated[int, Bit, _schedule(
        9, "Fetch only rows 0-15, if half_tile needs no others", "HalfRead")] = 0
    red_face0: Annotated[int, Bit, _schedule(10, "Fault: one face of each tile", "RedFace0")] = 0
    unused_schedule: Annotated[int, BitsInteger(21), Field(
        0, "Unassigned", bit=11, kind="reserved", c_word="kRedSchedule")] = 0
    tile_count: vector.TileCount = 0
    tile_cols: Annotated[int, Int32ul, Field(2, "Wt: tiles in a row", c_word="kVecTileCols")] = 0
    depth: vector.Depth = 1
    half_tile: Annotated[int, Bit, Field(3, "Compute only rows 0-15 of each tile", bit=23)] = 0
    probe_no_read: vector.ProbeNoRead = 0
    probe_no_write: vector.ProbeNoWrite = 0
    probe_barrier: vector.ProbeBarrier = 0
    unused_probes: Annotated[int, BitsInteger(5), Field(
        3, "Unassigned, but for eltwise's probe_no_compute", bit=27, kind="reserved")] = 0
    input_x: vector.AX = 0
    input_y: vector.AY = 0
    input_address: vector.AAddress = 0
    constant_x: Annotated[int, Int32ul, Field(7, "NoC x of the constants", c_word="kVecBX")] = 0
    constant_y: Annotated[int, Int32ul, Field(8, "NoC y of the constants", c_word="kVecBY")] = 0
    constant_address: Annotated[int, Int32ul, Field(
        9, "The scaler and epsilon tiles, then gamma and beta", kind="address",
        c_word="kVecBBase")] = 0
    output_x: vector.OutputX = 0
    output_y: vector.OutputY = 0
    output_address: vector.OutputAddress = 0
    pool0: Annotated[int, Int8ul, _pass(0, 0, "the fold", Pool)] = 0
    map0: Annotated[int, Int8ul, _pass(0, 1, "the map before it", Map)] = 0
    verb0: Annotated[int, Int8ul, _pass(0, 2, "the function after it", Verb)] = 0
    add_eps0: Annotated[int, Int8ul, _pass(0, 3, "sum the epsilon tile too")] = 0
    pool1: Annotated[int, Int8ul, _pass(1, 0, "the fold", Pool)] = 0
    map1: Annotated[int, Int8ul, _pass(1, 1, "the map before it", Map)] = 0
    verb1: Annotated[int, Int8ul, _pass(1, 2, "the function after it", Verb)] = 0
    add_eps1: Annotated[int, Int8ul, _pass(1, 3, "sum the epsilon tile too")] = 0
    pass_count: Annotated[int, Int8ul, _final(0, "Passes over each row", "kRedBytePassCount")] = 0
    source: Annotated[int, Int8ul, _final(
        8, "What the chain starts from", "kRedByteSource", Source)] = 0
    center: Annotated[int, Bit, _final(
        16, "Chain: subtract the result of pass 0", "kRedByteChain")] = 0
    gamma: Annotated[int, Bit, _final(17, "Chain: multiply by gamma")] = 0
    scale: Annotated[int, Bit, _final(18, "Chain: multiply by the last pass's result")] = 0
    beta: Annotated[int, Bit, _final(19, "Chain: add beta")] = 0
    unknown_steps: Annotated[int, BitsInteger(4), _final(20, "Chain: unassigned, and refused")] = 0
    member: Annotated[int, BitsInteger(4), _final(24, "Which slice of the columns to write")] = 0
    members: Annotated[int, BitsInteger(4), Field(
        15, "How many equal slices there are", bit=28, zero_means="the whole row",
        c_word="kRedFinal")] = 0
    # fmt: on

    @effective
    def fetch_depth(self) -> int:
        """The depth that the device uses."""
        return run_depth(self.depth, self.tile_cols)

    @effective
    def chain_tiles(self) -> int:
        """The chunk that the device uses."""
        return self.chunk or 1

    @effective
    def is_sliced(self) -> bool:
        """Whether the slice is in force. Any other value of its byte means the whole row."""
        return self.members > max(self.member, 1) and self.tile_cols % self.members == 0

    @effective
    def owned_cols(self) -> int:
        """The tiles of each row that are written."""
        return self.tile_cols // self.members if self.is_sliced else self.tile_cols

    @effective
    def first_owned_col(self) -> int:
        """The first of them."""
        return self.member * self.owned_cols if self.is_sliced else 0

    @effective
    def last_map(self) -> int:
        """The map of the last pass, whose values the source MID names."""
        return self.map1 if self.pass_count == 2 else self.map0

    @effective
    def reads_half(self) -> bool:
        """Whether half_read is in force."""
        squares = self.map0 == Map.SQUARE_SELF and self.last_map == Map.SQUARE_SELF
        plain_chain = self.source == Source.IN and self.center | self.beta == 0
        return self.half_read & self.half_tile == 1 and squares and plain_chain


_NORM = {"pool0": Pool.SUM, "map0": Map.SQUARE_SELF, "verb0": Verb.RSQRT, "add_eps0": 1}
# fmt: off
PROGRAMS: dict[str, dict[str, int]] = {
    "softmax": {
        "pool0": Pool.MAX, "pool1": Pool.SUM, "map1": Map.SUB_EXP, "verb1": Verb.RECIP,
        "pass_count": 2, "source": Source.MID, "scale": 1},
    "rms-norm": {**_NORM, "pass_count": 1, "gamma": 1, "scale": 1},
    "layer-norm": {
        "pool0": Pool.SUM, "pool1": Pool.SUM, "map1": Map.SUB_SQUARE, "verb1": Verb.RSQRT,
        "add_eps1": 1, "pass_count": 2, "center": 1, "gamma": 1, "scale": 1, "beta": 1},
    "router-normalise": {"pool0": Pool.SUM, "verb0": Verb.RECIP, "pass_count": 1, "scale": 1},
    "l2-norm": {**_NORM, "pass_count": 1, "scale": 1},
}
"""The fields of each function that upstream's host offers. Its name is not sent."""
# fmt: on

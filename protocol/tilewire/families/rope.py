"""The partial NeoX rotary embedding (opcode 0x0E). Positions and angles are in a table."""

from typing import Annotated, NamedTuple

from construct import Int32ul

from tilewire.families.opcodes import Opcode
from tilewire.families.placement import holds_spans, placement_rules
from tilewire.families.queue import BLOCK_BYTES
from tilewire.families.streaming import BF16_BYTES, double_buffered, run_depth
from tilewire.families.transcribed import transcribed
from tilewire.layout import Family, Field, Rules, Span, effective, formula, operand

__all__ = [
    "BUILDS",
    "FAMILY",
    "Block",
    "Build",
    "accepts_many",
    "block",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "problems",
    "schema",
]


def _word(word_index: int, meaning: str, c_name: str) -> Field:
    return Field(word_index, meaning, c_word=f"kRope{c_name}")


def _address(word_index: int, meaning: str, c_name: str) -> Field:
    return Field(word_index, meaning, kind="address", c_word=f"kRope{c_name}Base")


class Block(NamedTuple):
    """Rotate the first R tiles of each head by the table's angles, and copy the rest."""

    # fmt: off
    tile_count: Annotated[int, Int32ul, _word(0, "Row blocks x heads x H", "TileCount")] = 0
    head_tiles: Annotated[int, Int32ul, _word(1, "H: a head's width in tiles", "HeadTiles")] = 0
    rot_tiles: Annotated[int, Int32ul, _word(2, "R: how many of them rotate", "RotTiles")] = 0
    heads: Annotated[int, Int32ul, _word(3, "Heads in one row block", "Heads")] = 0
    depth: Annotated[int, Int32ul, Field(
        4, "Tiles in one fetch; the device takes 1 unless it divides H and R", zero_means="1",
        effective="fetch_depth", c_word="kRopeDepth")] = 1
    input_x: Annotated[int, Int32ul, _word(5, "NoC x of the input", "AX")] = 0
    input_y: Annotated[int, Int32ul, _word(6, "NoC y of the input", "AY")] = 0
    input_address: Annotated[int, Int32ul, _address(7, "The input", "A")] = 0
    table_x: Annotated[int, Int32ul, _word(8, "NoC x of the table", "TableX")] = 0
    table_y: Annotated[int, Int32ul, _word(9, "NoC y of the table", "TableY")] = 0
    table_address: Annotated[int, Int32ul, _address(
        10, "The first row block's R tiles of cosines and R of sines", "Table")] = 0
    output_x: Annotated[int, Int32ul, _word(11, "NoC x of the output", "CX")] = 0
    output_y: Annotated[int, Int32ul, _word(12, "NoC y of the output", "CY")] = 0
    output_address: Annotated[int, Int32ul, _address(13, "The output", "C")] = 0
    unused_14: Annotated[int, Int32ul, Field(14, "Unassigned", kind="reserved")] = 0
    unused_15: Annotated[int, Int32ul, Field(15, "Unassigned", kind="reserved")] = 0
    # fmt: on

    @effective
    def fetch_depth(self) -> int:
        """The depth that the device uses."""
        return run_depth(run_depth(self.depth, self.head_tiles), self.rot_tiles)

    @effective
    def row_blocks(self) -> int:
        """The blocks of the table that are read. The last may serve fewer heads."""
        if self.tile_count < self.head_tiles or not (self.head_tiles and self.heads):
            return 0
        return (self.tile_count // self.head_tiles - 1) // self.heads + 1


class Build(NamedTuple):
    """A rope program on a core. A rule that reads a value left as None is not evaluated."""

    depth: int | None = None
    """The depth that the input buffers were placed for."""

    @property
    def input_pages(self) -> int | None:
        """The pages of each of the four input buffers."""
        return double_buffered(self.depth)


BUILDS = {"rope": Build()}


@formula
def table_offset(rot_tiles: int, row_block: int) -> int:
    """Where the angles of 32 positions start in a table, in bytes."""
    return row_block * 2 * rot_tiles * BF16_BYTES


@operand("input", "read")
def _input(b: Block) -> Span:
    return Span(b.input_x, b.input_y, b.input_address, b.tile_count * BF16_BYTES)


@operand("table", "read")
def _table(b: Block) -> Span:
    return Span(b.table_x, b.table_y, b.table_address, table_offset(b.rot_tiles, b.row_blocks))


@operand("output", "write")
def _output(b: Block) -> Span:
    return Span(b.output_x, b.output_y, b.output_address, b.tile_count * BF16_BYTES)


_OPERANDS = (_input, _table, _output)
_rules = Rules()


@_rules.device("Set tile_count, head_tiles, rot_tiles and heads.")
def has_tiles(b: Block) -> bool:
    """The tile count, H, R and the heads are each at least 1."""
    return b.tile_count != 0 and b.head_tiles != 0 and b.rot_tiles != 0 and b.heads != 0


@_rules.device("Lower rot_tiles.")
def rotation_fits_head(b: Block) -> bool:
    """R is at most H."""
    return b.head_tiles == 0 or b.rot_tiles <= b.head_tiles


@_rules.device("Rotate a multiple of 64 features.")
def halves_are_whole_tiles(b: Block) -> bool:
    """R is even, so that the halves which change places are whole tiles."""
    return b.rot_tiles % 2 == 0


@_rules.device("Set tile_count to row blocks x heads x head_tiles.")
def heads_are_whole(b: Block) -> bool:
    """tile_count is a multiple of H."""
    return b.head_tiles == 0 or b.tile_count % b.head_tiles == 0


@_rules.device("Use the depth that the buffers were placed for.")
def depth_fits_buffers(b: Block, build: Build) -> bool:
    """The depth divides the pages of the input buffers."""
    return holds_spans(build.input_pages, b.fetch_depth)


FAMILY = Family(
    "rope",
    Block,
    summary="The rotary embedding",
    opcode=Opcode.ROPE,
    rules=Rules(_rules, placement_rules(_OPERANDS)),
    operands=_OPERANDS,
    build=Build,
    builds=BUILDS,
    headers=[transcribed("resident_rope_protocol.h", "kRope", kRopeWords=BLOCK_BYTES // 4)],
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many

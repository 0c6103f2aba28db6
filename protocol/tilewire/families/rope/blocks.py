"""The sixteen words of a rope block."""

from typing import Annotated, NamedTuple

from construct import Int32ul

from tilewire.families.streaming import run_depth
from tilewire.layout import Field, effective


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

"""The sixteen words of an attention block."""

from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int8ul, Int16ul, Int32ul

from tilewire.layout import Field, effective
from tilewire.tiles import TILE_ROWS

MAX_PARTIALS = 64


def _heads(bit: int, meaning: str) -> Field:
    return Field(0, meaning, bit=bit, c_word="kAttnHeads")


def _x(word_index: int, what: str, c_name: str) -> Field:
    return Field(word_index, f"NoC x of {what}", c_word=f"kAttn{c_name}Coord")


def _y(word_index: int, what: str, c_name: str) -> Field:
    return Field(word_index, f"NoC y of {what}", bit=16, c_word=f"kAttn{c_name}Coord")


def _address(word_index: int, meaning: str, c_name: str) -> Field:
    return Field(word_index, meaning, kind="address", c_word=f"kAttn{c_name}Base")


class Block(NamedTuple):
    """Attention over one KV head. With no flag set, it decodes one position for G query heads."""

    # fmt: off
    q_rows: Annotated[int, Int8ul, _heads(0, "G: query heads; with chunk, positions")] = 0
    query_row: Annotated[int, Int8ul, _heads(8, "q: the tile row of the first query")] = 0
    chunk: Annotated[int, Bit, _heads(16, "Prefill G positions of one head")] = 0
    rows: Annotated[int, Bit, _heads(17, "Decode n positions at once")] = 0
    partial: Annotated[int, Bit, _heads(18, "Write the sums undivided, with their statistics")] = 0
    merge: Annotated[int, Bit, _heads(19, "Combine partials, which lie at Q's address")] = 0
    unknown_flags: Annotated[int, BitsInteger(4), _heads(20, "Unassigned, and refused")] = 0
    positions: Annotated[int, Int8ul, Field(
        0, "n: the positions that rows decodes", bit=24, effective="query_positions",
        c_word="kAttnHeads")] = 0
    dim_tiles: Annotated[int, Int32ul, Field(
        1, "D: a head's width in tiles", c_word="kAttnDimTiles")] = 0
    kv_positions: Annotated[int, Int32ul, Field(
        2, "L: live positions; with merge, partials", c_word="kAttnKvPositions")] = 0
    block_tiles: Annotated[int, Int32ul, Field(
        3, "B: position tiles in one step of the softmax", c_word="kAttnBlockTiles")] = 0
    capacity_tiles: Annotated[int, Int32ul, Field(
        4, "Position tiles that may be read from K and V", c_word="kAttnCapacityTiles")] = 0
    mask_address: Annotated[int, Int32ul, Field(
        5, "With rows: the last live tile's mask, in the constants' bank", kind="address",
        c_word="kAttnReserved")] = 0
    q_x: Annotated[int, Int16ul, _x(6, "Q", "Q")] = 0
    q_y: Annotated[int, Int16ul, _y(6, "Q", "Q")] = 0
    q_address: Annotated[int, Int32ul, _address(7, "The query heads, or the partials", "Q")] = 0
    k_x: Annotated[int, Int16ul, _x(8, "K", "K")] = 0
    k_y: Annotated[int, Int16ul, _y(8, "K", "K")] = 0
    k_address: Annotated[int, Int32ul, _address(9, "This head's keys at position 0", "K")] = 0
    v_x: Annotated[int, Int16ul, _x(10, "V", "V")] = 0
    v_y: Annotated[int, Int16ul, _y(10, "V", "V")] = 0
    v_address: Annotated[int, Int32ul, _address(11, "This head's values at position 0", "V")] = 0
    constant_x: Annotated[int, Int16ul, _x(12, "the constants", "Const")] = 0
    constant_y: Annotated[int, Int16ul, _y(12, "the constants", "Const")] = 0
    constant_address: Annotated[int, Int32ul, _address(
        13, "Ones, the scale and 64 masks", "Const")] = 0
    output_x: Annotated[int, Int16ul, _x(14, "the output", "Out")] = 0
    output_y: Annotated[int, Int16ul, _y(14, "the output", "Out")] = 0
    output_address: Annotated[int, Int32ul, _address(15, "The first output head", "Out")] = 0
    # fmt: on

    @effective
    def query_positions(self) -> int:
        """The rows of each query head that are read and written, unless it is a chunk."""
        return self.positions if self.rows else 1

    @effective
    def live_tiles(self) -> int:
        """The position tiles that hold a live position."""
        return (self.kv_positions - 1) // TILE_ROWS + 1 if self.kv_positions else 0

    @effective
    def padded_tiles(self) -> int:
        """The position tiles that are read: the live ones, up to a whole pair of blocks."""
        if self.live_tiles == 0 or self.block_tiles == 0:
            return 0
        return ((self.live_tiles - 1) // self.block_tiles // 2 + 1) * 2 * self.block_tiles

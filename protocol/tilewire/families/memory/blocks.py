"""The sixteen words of an embedding or kv-append block."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int8ul, Int16ul, Int32ul

from tilewire.layout import Field, effective

MAX_BANKS = 4


class Format(IntEnum):
    """How the destination is stored. SAME is the program's own format."""

    SAME = 0
    BFP8 = 1
    BFP4 = 2


def _flag(bit: int, meaning: str, c_name: str) -> Field:
    return Field(0, meaning, bit=bit, c_word="kMemFlags", c_bits=f"kMemFlag{c_name}")


def _word(word_index: int, meaning: str, c_name: str) -> Field:
    return Field(word_index, meaning, c_word=f"kMem{c_name}")


def _raw(word_index: int, meaning: str, c_name: str) -> Field:
    return Field(word_index, meaning, kind="address", c_word=f"kMem{c_name}")


class Block(NamedTuple):
    """Copy up to 32 rows into one band of tiles, for each group. The flags decide the behaviour."""

    # fmt: off
    source_tiled: Annotated[int, Bit, _flag(
        0, "The source is tiles, not a row-major table", "SrcTiled")] = 0
    whole_tiles: Annotated[int, Bit, _flag(
        1, "Clear the other rows of the destination tiles", "DstWholeTiles")] = 0
    gather: Annotated[int, Bit, _flag(
        2, "A table's row numbers come from the index array in L1", "Gather")] = 0
    banked: Annotated[int, Bit, _flag(
        3, "The destination's coordinates hold a byte for each bank", "DstBanked")] = 0
    format: Annotated[int, BitsInteger(2), Field(
        0, "The destination's format", bit=4, names=Format, c_word="kMemFlags",
        c_shift="kMemKvFormatShift", c_mask="kMemKvFormatMask")] = 0
    unused_flags: Annotated[int, BitsInteger(2), Field(
        0, "Unassigned", bit=6, kind="reserved", c_word="kMemFlags")] = 0
    bank_groups: Annotated[int, Int8ul, Field(
        0, "Groups in each bank, if banked", bit=8, c_word="kMemFlags",
        c_shift="kMemBankHeadsShift")] = 0
    unused_high_flags: Annotated[int, Int16ul, Field(
        0, "Unassigned", bit=16, kind="reserved", c_word="kMemFlags")] = 0
    rows: Annotated[int, Int32ul, _word(1, "Rows to copy: the tokens", "RowCount")] = 0
    groups: Annotated[int, Int32ul, _word(2, "The KV heads; 1 for an embedding", "GroupCount")] = 1
    group_tiles: Annotated[int, Int32ul, _word(3, "A row's width in tiles", "GroupTiles")] = 0
    source_x: Annotated[int, Int32ul, _word(4, "NoC x of the source", "SrcX")] = 0
    source_y: Annotated[int, Int32ul, _word(5, "NoC y of the source", "SrcY")] = 0
    source_address: Annotated[int, Int32ul, _raw(
        6, "The table, or the source's band of tiles", "SrcBase")] = 0
    source_row_stride: Annotated[int, Int32ul, _word(
        7, "Bytes between a table's rows", "SrcRowStride")] = 0
    source_row: Annotated[int, Int32ul, _word(
        8, "The first source row, unless they are gathered", "SrcRow0")] = 0
    source_group_stride: Annotated[int, Int32ul, _word(
        9, "Bytes between the source's groups", "SrcGroupStride")] = 0
    destination_x: Annotated[int, Int32ul, _raw(10, "NoC x of the destination", "DstX")] = 0
    destination_y: Annotated[int, Int32ul, _raw(11, "NoC y of the destination", "DstY")] = 0
    destination_address: Annotated[int, Int32ul, _raw(
        12, "The output or the cache, in every bank", "DstBase")] = 0
    destination_group_stride: Annotated[int, Int32ul, _word(
        13, "Bytes that each group has there; also the bound on writes", "DstGroupStride")] = 0
    destination_row: Annotated[int, Int32ul, _word(
        14, "The first output row, or the first position", "DstRow0")] = 0
    source_row_limit: Annotated[int, Int32ul, _word(15, "Rows in the table", "SrcRowLimit")] = 0
    # fmt: on

    @effective
    def gathers(self) -> bool:
        """Whether the index array is read. A tiled source overrides `gather`."""
        return self.gather == 1 and self.source_tiled == 0

    @effective
    def groups_in_bank(self) -> int:
        """The groups behind one endpoint."""
        return self.bank_groups if self.banked else self.groups

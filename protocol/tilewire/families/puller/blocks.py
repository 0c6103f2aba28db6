"""The parameter blocks of the puller's four opcodes. The kernel reads no word after these."""

from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int32ul

from tilewire.layout import Field


def _address(word_index: int, meaning: str) -> Field:
    return Field(word_index, meaning, kind="address")


class Pull(NamedTuple):
    """Run some segments of a program that lies in the puller's own L1."""

    # fmt: off
    program_address: Annotated[int, Int32ul, _address(0, "The program's header, in L1")] = 0
    step: Annotated[int, Int32ul, Field(1, "k: what each patch and counter is advanced by")] = 0
    first_segment: Annotated[int, Int32ul, Field(2, "The first segment to run")] = 0
    last_segment: Annotated[int, Int32ul, Field(3, "The last segment to run")] = 0
    dry_run: Annotated[int, Bit, Field(4, "Touch no other core, and keep a log instead")] = 0
    red_no_patches: Annotated[int, Bit, Field(
        4, "A deliberate fault: WRITE entries are patched with k = 0", bit=1)] = 0
    red_token: Annotated[int, Bit, Field(
        4, "A deliberate fault: the first token has bit 0 inverted", bit=2)] = 0
    red_no_await: Annotated[int, Bit, Field(
        4, "A deliberate fault: an AWAIT does not wait", bit=3)] = 0
    unused_flag: Annotated[int, Bit, Field(4, "Unassigned", bit=4, kind="reserved")] = 0
    red_short_group: Annotated[int, Bit, Field(
        4, "A deliberate fault: the first RING to a group misses its last column", bit=5)] = 0
    lazy_heads: Annotated[int, Bit, Field(
        4, "Wait for heads to land at the segment's end, and not at each flush", bit=6)] = 0
    unknown_flags: Annotated[int, BitsInteger(25), Field(
        4, "Unassigned", bit=7, kind="reserved")] = 0
    # fmt: on


class RowCopy(NamedTuple):
    """Copy one row of each of a run of bf16 tiles."""

    source_x: Annotated[int, Int32ul, Field(0, "NoC x of the source")] = 0
    source_y: Annotated[int, Int32ul, Field(1, "NoC y of the source")] = 0
    source_address: Annotated[int, Int32ul, _address(2, "The source's first tile")] = 0
    source_row: Annotated[int, Int32ul, Field(3, "The row that is read")] = 0
    destination_x: Annotated[int, Int32ul, Field(4, "NoC x of the destination")] = 0
    destination_y: Annotated[int, Int32ul, Field(5, "NoC y of the destination")] = 0
    destination_address: Annotated[int, Int32ul, _address(6, "The destination's first tile")] = 0
    destination_row: Annotated[int, Int32ul, Field(7, "The row that is written")] = 0
    tile_count: Annotated[int, Int32ul, Field(8, "Tiles in the run")] = 0


class Fill(NamedTuple):
    """Store one value in every word of a range."""

    destination_x: Annotated[int, Int32ul, Field(0, "NoC x of the destination")] = 0
    destination_y: Annotated[int, Int32ul, Field(1, "NoC y of the destination")] = 0
    destination_address: Annotated[int, Int32ul, _address(2, "The range's start")] = 0
    size_bytes: Annotated[int, Int32ul, Field(3, "The range's size")] = 0
    value: Annotated[int, Int32ul, Field(4, "The word to store")] = 0


class Copy(NamedTuple):
    """Copy a range of bytes."""

    source_x: Annotated[int, Int32ul, Field(0, "NoC x of the source")] = 0
    source_y: Annotated[int, Int32ul, Field(1, "NoC y of the source")] = 0
    source_address: Annotated[int, Int32ul, _address(2, "The source's start")] = 0
    destination_x: Annotated[int, Int32ul, Field(3, "NoC x of the destination")] = 0
    destination_y: Annotated[int, Int32ul, Field(4, "NoC y of the destination")] = 0
    destination_address: Annotated[int, Int32ul, _address(5, "The destination's start")] = 0
    size_bytes: Annotated[int, Int32ul, Field(6, "The size of both")] = 0
